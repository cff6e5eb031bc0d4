shardwise_library(codec PRIVATE PkgConfig::hwy PkgConfig::xxhash)
set_target_properties(shardwise_codec PROPERTIES POSITION_INDEPENDENT_CODE ON)
# A fused multiply-add rounds once where other CPUs round twice, and replicas must agree.
target_compile_options(shardwise_codec PRIVATE -ffp-contract=off)
# Highway includes this file again for each instruction set.
set_source_files_properties(kernels/vector.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# Only some builds of xxHash choose their vector width at run time.
include(CheckCXXSymbolExists)
set(CMAKE_REQUIRED_LIBRARIES PkgConfig::xxhash)
check_cxx_symbol_exists(XXH3_64bits_dispatch xxh_x86dispatch.h SHARDWISE_XXHASH_DISPATCHES)
if(SHARDWISE_XXHASH_DISPATCHES)
  target_compile_definitions(shardwise_codec PRIVATE SHARDWISE_XXHASH_DISPATCHES)
endif()
