shardwise_library(host PUBLIC shardwise_job)
