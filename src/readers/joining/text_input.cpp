#include "readers/joining/text_input.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "readers/joining/job_files.hpp"
#include "readers/joining/logged_runs.hpp"
#include "readers/settings/state_job.hpp"

namespace shardwise {
namespace {

void state_benchmark_size(Job& job) {
  for (const CollectiveBenchmark& run : job.hardware.benchmarks) {
    const Source source = run.source.with_strength(Strength::kDefault);
    const auto is_largest = [&](const CollectiveBenchmark& other) {
      return std::pair(other.hosts.size(), other.ranks) <= std::pair(run.hosts.size(), run.ranks);
    };
    if (!std::ranges::all_of(job.hardware.benchmarks, is_largest)) continue;
    // With as many ranks as the job, it ran on as many nodes, whatever a config says.
    const bool is_whole_job = job.world_size.value() == run.ranks &&
                              job.world_size.best()->source.strength == Strength::kRecorded;
    if (is_whole_job && !run.hosts.empty())
      job.nodes.state(static_cast<int>(run.hosts.size()), run.source);
    if (job.nodes.value() && job.nodes.value() != std::ssize(run.hosts)) return;
    if (!run.hosts.empty()) job.nodes.state(static_cast<int>(run.hosts.size()), source);
    if (run.ranks > 0) job.world_size.state(run.ranks, source);
    return;
  }
}

/// A config that the log could not open is missing, wherever a copy may lie.
void mark_failed_configs(const JoinedLogs& logs, Job& job) {
  for (const auto& [path, source] : logs.files_not_found) {
    if (!is_config_name(path)) continue;
    auto& missing = job.launch.missing_files;
    const auto known = std::ranges::find(
        missing, base_name(path), [](const MissingFile& file) { return base_name(file.named); });
    (known != missing.end() ? *known : missing.emplace_back(MissingFile{path, "", source}))
        .is_fatal = true;
  }
}

void settle_input(const TextInput& text, Input& input) {
  const std::set<std::string_view>& kinds = text.facts.kinds;
  if (kinds.empty()) {
    input.status = InputStatus::kSkipped;
    input.bystander = !text.named && input.note.empty();
    if (input.note.empty())
      input.note = "text, but no trace, log, script, config or listing that shardwise knows";
    return;
  }
  input.kind = fmt::format("{}", fmt::join(kinds, ", "));
  input.is_output = text.facts.is_log && !kinds.contains("script");
  if (text.set_aside.empty()) return;
  input.note = text.set_aside;
  input.bystander = !text.named;
  if (!text.facts.is_log) input.status = InputStatus::kSkipped;
}

}  // namespace

void join_texts(std::vector<TextInput> texts, Job& job) {
  if (texts.empty()) return;
  const JoinedLogs logs = join_logs(texts, job);
  const Stated stated = join_job_files(texts, job);
  Settings settings = logs.settings;
  settings.add_all(stated.settings);
  for (const auto& [name, values] : stated.environment) job.environment[name].add_all(values);
  for (const TextInput& text : texts) {
    settings.add_all(text.facts.machine);
    job.signs.add_all(text.facts.signs);
    job.hardware.add_all(text.facts.hardware);
    for (const auto& [name, versions] : text.facts.packages) job.packages[name].add_all(versions);
    settle_input(text, job.inputs[text.input]);
  }
  if (const auto nccl = job.packages.find("nccl");
      nccl != job.packages.end() && !job.nccl_version.value())
    job.nccl_version = nccl->second;
  state_launch(settings, job);
  state_benchmark_size(job);
  state_sharding(settings, job);
  state_training(settings, job);
  state_timings(logs, settings, job);
  mark_failed_configs(logs, job);
}

}  // namespace shardwise
