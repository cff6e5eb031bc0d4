shardwise_library(cli PUBLIC shardwise_host shardwise_readers shardwise_report PRIVATE CLI11::CLI11)
target_compile_definitions(shardwise_cli PRIVATE SHARDWISE_VERSION="${PROJECT_VERSION}")

add_executable(shardwise main.cpp)
target_link_libraries(shardwise PRIVATE shardwise_cli)
install(TARGETS shardwise)
