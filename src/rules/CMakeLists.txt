shardwise_library(rules PUBLIC shardwise_analysis)
shardwise_embed(shardwise_rules pages.inc
  ${PROJECT_SOURCE_DIR}/docs/rules/*.md ${PROJECT_SOURCE_DIR}/docs/capture.md)
