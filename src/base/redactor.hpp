#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>

namespace shardwise {

/// Replaces host names, addresses and paths, each with the same stand-in throughout: "host-2",
/// "address-1", "folder-1/file-3.sh". Addresses and paths are known by their form. A host's name is
/// known once it was added, or was seen where only a host can stand.
class Redactor {
 public:
  void add_host(std::string_view name);
  /// Needed for a path that has spaces, and for its last component alone. Without a dot that may be
  /// a word of our own, as a folder "torchtitan" is, so it stays unless `is_private`.
  void add_path(std::string_view path, bool is_private = false);

  /// Also learns from `text`, so a report that is made twice hides more the second time.
  std::string redact(std::string_view text);

 private:
  /// The length of what was found at the start of a text, and what takes its place.
  struct Found {
    size_t length = 0;
    std::string stand_in;
  };

  /// Strings that can be looked for at the start of a text.
  struct Names {
    std::set<std::string, std::less<>> all;
    std::set<size_t, std::greater<>> lengths;

    void add(std::string_view name);
    /// The length of the longest that starts `text` and ends with a word; zero for none.
    size_t longest_in(std::string_view text) const;
  };

  void learn_hosts(std::string_view text);
  Found find_path(std::string_view text);
  Found find_address(std::string_view text);
  Found find_host(std::string_view text);
  std::string hidden_path(std::string_view path);
  bool is_common_file_name(std::string_view name) const;
  std::string numbered(const std::string& kind, std::string_view original);

  Names hosts_;
  Names paths_;
  std::set<std::string> host_shapes_;  ///< "gpu-#", since a host's siblings go unlisted
  std::map<std::string, std::map<std::string, size_t>> numbers_;
};

/// `safe_to_show`, and redacted unless `redactor` is null.
std::string shown(std::string_view text, Redactor* redactor);

}  // namespace shardwise
