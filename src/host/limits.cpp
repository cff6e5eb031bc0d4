#include <algorithm>

#include <sys/statvfs.h>

#include "base/text.hpp"
#include "host/survey.hpp"

namespace shardwise::host {
namespace {

/// The rest of the line that starts with `label`.
std::string labelled(const Path& path, std::string_view label) {
  const std::string text = read_value(path);
  for (const std::string_view line : split(text, '\n')) {
    if (line.starts_with(label)) return std::string(trim(line.substr(label.size())));
  }
  return "";
}

/// Of "0-23,48-71".
std::optional<int> count_cpus(std::string_view list) {
  constexpr std::int64_t kMostCpus = 1 << 20;
  std::int64_t count = 0;
  for (const std::string_view range : split(list, ',')) {
    const auto first = leading_integer(range);
    const auto last = leading_integer(range.substr(range.find('-') + 1));
    if (!first || !last || *first < 0 || *last < *first || *last > kMostCpus) return {};
    count += *last - *first + 1;
  }
  return count > 0 && count < kMostCpus ? std::optional(static_cast<int>(count)) : std::nullopt;
}

std::optional<double> quota_in(const Path& group) {
  const std::string unified = read_value(group / "cpu.max");  // "max 100000", "50000 100000"
  const auto period = leading_integer(std::string_view(unified).substr(unified.find(' ') + 1));
  if (const auto quota = read_positive(group / "cpu.max"); quota && period > 0)
    return *quota / static_cast<double>(*period);
  const auto quota = read_positive(group / "cpu.cfs_quota_us");
  const auto old_period = read_positive(group / "cpu.cfs_period_us");
  return quota && old_period ? std::optional(*quota / *old_period) : std::nullopt;
}

/// The tightest of the process's own control group and those above it.
std::optional<double> find_quota(const Path& root) {
  std::optional<double> tightest;
  const std::string groups = read_value(root / "proc/self/cgroup");
  for (const std::string_view line : split(groups, '\n')) {
    const std::vector<std::string_view> fields = split(line, ':');
    if (fields.size() < 3) continue;
    const std::vector<std::string_view> controllers = split(fields[1], ',');
    if (!fields[1].empty() && std::ranges::count(controllers, "cpu") == 0) continue;
    const Path mount = root / "sys/fs/cgroup" / fields[1];
    const std::string_view name = line.substr(fields[0].size() + fields[1].size() + 2);
    for (Path group = Path(name).relative_path();; group = group.parent_path()) {
      if (const std::optional<double> quota = quota_in(mount / group))
        tightest = std::min(*quota, tightest.value_or(*quota));
      if (group.empty()) break;
    }
  }
  return tightest;
}

}  // namespace

void survey_limits(const Path& root, HostSurvey& host) {
  const std::string locked = labelled(root / "proc/self/limits", "Max locked memory");
  if (locked.starts_with("unlimited")) host.locked_memory_bytes = HostSurvey::kUnlimited;
  if (const auto bytes = leading_integer(locked))
    host.locked_memory_bytes = static_cast<double>(*bytes);

  if (struct statvfs shared{};
      statvfs((root / "dev/shm").c_str(), &shared) == 0 && shared.f_blocks > 0) {
    host.shared_memory_bytes =
        static_cast<double>(shared.f_blocks) * static_cast<double>(shared.f_frsize);
  }
  host.cpus_online = count_cpus(read_value(root / "sys/devices/system/cpu/online"));
  host.cpus_allowed = count_cpus(labelled(root / "proc/self/status", "Cpus_allowed_list:"));
  host.cpu_quota = find_quota(root);
}

}  // namespace shardwise::host
