add_executable(generate_traces generate_traces.cpp)
target_link_libraries(generate_traces PRIVATE fmt::fmt)
