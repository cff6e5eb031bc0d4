shardwise_library(readers
  PUBLIC shardwise_job
  PRIVATE simdjson::simdjson PkgConfig::re2 PkgConfig::yaml tomlplusplus::tomlplusplus
    nlohmann_json::nlohmann_json)
