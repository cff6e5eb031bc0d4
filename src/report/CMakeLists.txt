shardwise_library(report PUBLIC shardwise_rules PRIVATE nlohmann_json::nlohmann_json)
