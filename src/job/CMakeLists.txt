shardwise_library(job PUBLIC shardwise_base)
