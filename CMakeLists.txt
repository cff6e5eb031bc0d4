cmake_minimum_required(VERSION 3.22)
project(shardwise VERSION 0.1.0 LANGUAGES CXX)

option(SHARDWISE_TESTS "Build the tests and the benchmark's trace generator" OFF)
option(SHARDWISE_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(SHARDWISE_WERROR "Treat compiler warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

include(GNUInstallDirs)
include(cmake/dependencies.cmake)
include(cmake/targets.cmake)

foreach(folder base codec job readers analysis predict rules report cli)
  add_subdirectory(src/${folder})
endforeach()
add_subdirectory(scripts/fit EXCLUDE_FROM_ALL)

if(SHARDWISE_TESTS)
  enable_testing()
  add_subdirectory(bench)
  add_subdirectory(tests)
endif()
