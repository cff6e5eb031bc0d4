find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
set(CMAKE_UNITY_BUILD OFF)
nanobind_add_module(_native NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
target_compile_options(nanobind-static PRIVATE -w)
target_link_libraries(_native PRIVATE shardwise_cli shardwise_collective)
# PyTorch carries its own copies of some of our libraries, which must not meet ours.
target_link_options(_native PRIVATE LINKER:--exclude-libs,ALL)
target_compile_definitions(_native PRIVATE SHARDWISE_VERSION="${PROJECT_VERSION}")

if(SKBUILD)
  set_target_properties(_native PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS _native LIBRARY DESTINATION shardwise COMPONENT python)
else()
  # Beside the sources, so that PYTHONPATH=python gives the package as it is being edited.
  set_target_properties(_native PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_SOURCE_DIR}/python/shardwise)
endif()
