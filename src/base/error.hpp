#pragma once

#include <stdexcept>

namespace shardwise {

/// One input cannot be read, or not to its end. The message gives the cause; the caller knows the
/// path.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The command was called wrongly. The message quotes the bad value.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace shardwise
