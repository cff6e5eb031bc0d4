#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>

#include <nlohmann/json.hpp>

#include "base/error.hpp"

namespace shardwise::own {

using Json = nlohmann::ordered_json;

/// Null where `object` lacks it.
inline const Json& member(const Json& object, const char* key) {
  static const Json absent;
  return object.is_object() && object.contains(key) ? object.at(key) : absent;
}

/// Nothing where it is absent or null. Throws InputError, naming the key, for another type or for a
/// number that no run could have.
template <typename Value>
std::optional<Value> field(const Json& object, const char* key) {
  constexpr double kLargest = std::is_same_v<Value, int> ? 1 << 30 : 1e18;
  const Json& value = member(object, key);
  if (value.is_null()) return {};
  // Lists and maps hold integers, and converting a large float to one is undefined.
  const auto is_large_float = [](const Json& item) {
    return item.is_number_float() && std::abs(item.get<double>()) > 1 << 30;
  };
  if (value.is_number() ? std::abs(value.get<double>()) > kLargest
                        : std::any_of(value.begin(), value.end(), is_large_float))
    throw InputError(std::string("the value of '") + key + "' is out of range");
  try {
    return value.get<Value>();
  } catch (const Json::exception&) {
    throw InputError(std::string("the value of '") + key + "' has the wrong type");
  }
}

inline std::string text_field(const Json& object, const char* key) {
  return field<std::string>(object, key).value_or("");
}

}  // namespace shardwise::own
