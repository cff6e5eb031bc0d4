#pragma once

#include <nanobind/nanobind.h>

namespace shardwise::bindings {

/// The slow-link layer's classes. _native.pyi states what they ask of Python.
void bind_layer(nanobind::module_& module);

}  // namespace shardwise::bindings
