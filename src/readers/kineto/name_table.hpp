#pragma once

#include <cstdint>
#include <deque>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>

namespace shardwise::kineto {

/// Gives each distinct string a small id, from any thread. Ids depend on how the threads happened
/// to run, so nothing may be ordered by them. The empty string is zero.
class NameTable {
 public:
  /// Once `capacity` strings are held, every new one gets zero.
  explicit NameTable(std::uint32_t capacity) : capacity_(capacity) { intern(""); }

  /// The id, and a view of the string that lasts as long as the table.
  std::pair<std::uint32_t, std::string_view> intern(std::string_view text) {
    const std::lock_guard lock(mutex_);
    auto found = ids_.find(text);
    if (found == ids_.end()) {
      if (texts_.size() == capacity_) return {0, {}};
      const auto id = static_cast<std::uint32_t>(texts_.size());
      found = ids_.emplace(texts_.emplace_back(text), id).first;
    }
    return {found->second, found->first};
  }

  std::string_view operator[](std::uint32_t id) const {
    const std::lock_guard lock(mutex_);
    return texts_[id];
  }

 private:
  std::uint32_t capacity_;
  mutable std::mutex mutex_;
  std::deque<std::string> texts_;
  std::unordered_map<std::string_view, std::uint32_t> ids_;
};

}  // namespace shardwise::kineto
