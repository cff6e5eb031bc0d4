#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "readers/text/line.hpp"

namespace shardwise {

/// Follows which machine a listing is of: the one that a line's prefix names, else the last that a
/// prompt or an ssh command named, else the one that the file is named after.
class ListingHost {
 public:
  static std::vector<std::string_view> keywords() {
    return {"ssh ", ":~$ ", ":~# ", " ~]$ ", " ~]# ", "srun -w", "--nodelist"};
  }

  void watch(const Line& line);
  std::string of(const Line& line) const;

 private:
  std::string named_;
};

}  // namespace shardwise
