shardwise_library(readers PUBLIC shardwise_job PRIVATE simdjson::simdjson)
