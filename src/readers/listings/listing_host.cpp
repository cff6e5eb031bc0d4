#include "readers/listings/listing_host.hpp"

#include <re2/re2.h>

namespace shardwise {

void ListingHost::watch(const Line& line) {
  static const RE2 remote(R"((?:\bssh (?:\w+@)?|srun -w ?|--nodelist[ =])([A-Za-z][\w.-]*) )");
  static const RE2 prompt(R"(^(?:\(\S+\) )?\[?\w+@([\w.-]+)[: ])");
  if (!RE2::PartialMatch(line.body, remote, &named_)) RE2::PartialMatch(line.body, prompt, &named_);
}

std::string ListingHost::of(const Line& line) const {
  if (!line.label.empty()) return std::string(line.label);
  if (!named_.empty()) return named_;
  const std::string file = line.path->substr(line.path->find_last_of("/!") + 1);
  return file.substr(0, file.rfind('.'));
}

}  // namespace shardwise
