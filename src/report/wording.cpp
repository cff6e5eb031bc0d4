#include "report/wording.hpp"

#include <fmt/format.h>

#include "base/statistics.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

namespace shardwise {
namespace {

std::string describe_hardware(const Report& report) {
  const Analysis& analysis = report.analysis;
  const std::string device = analysis.device == Device::kCpu
                                 ? "CPU process"
                                 : shortened(report.job->gpu_name.value().value_or("GPU"), 40);
  const std::optional<int> world = analysis.topology.world_size();
  std::string text = world ? fmt::format("{} x {}", *world, device) : device;
  if (const std::optional<int> nodes = analysis.topology.nodes(); nodes && world != 1) {
    text += " on " + counted(*nodes, "node");
  }
  return text;
}

std::string describe_layout(const Report& report) {
  const Layout& layout = report.analysis.layout;
  std::string text(layout.wrapper ? name_of(*layout.wrapper) : "");
  if (const std::optional<Strategy> strategy = report.strategy();
      strategy && !(strategy == Strategy::kDdp && layout.wrapper == Wrapper::kDdp)) {
    const EnumArray<Strategy, std::string_view> words{"full shard", "shard-grad-op", "hybrid shard",
                                                      "ZeRO-1", "replicated weights"};
    text += fmt::format(" {}", words[*strategy]);
  }
  return std::string(trim(text));
}

}  // namespace

std::string describe_job(const Report& report) {
  const Layout& layout = report.analysis.layout;
  std::vector<std::string> pieces{describe_hardware(report), describe_layout(report)};
  if (const std::optional<int> degree = report.tensor_parallel(); degree > 1) {
    pieces.push_back(fmt::format("tensor parallel over {}", *degree));
  } else if (layout.has_tensor_parallelism) {
    pieces.emplace_back("tensor parallel");
  }
  if (layout.micro_batches > 1)
    pieces.push_back(fmt::format("{} micro-batches a step", layout.micro_batches));
  std::erase(pieces, "");
  return fmt::format("{}", fmt::join(pieces, ", "));
}

std::string describe_step(const Report& report) {
  const Analysis& analysis = report.analysis;
  const double mean = analysis.step_seconds();
  std::string text = fmt::format("{} {}", analysis.has_steps ? "A step takes" : "The trace covers",
                                 format_seconds(mean));
  const double typical = analysis.median_step_seconds.value_or(mean);
  if (std::abs(mean - typical) > 0.1 * mean) {
    text += fmt::format(" on average (median {})", format_seconds(typical));
  }
  if (analysis.has_breakdown()) {
    text += fmt::format(", and {} of it is compute",
                        format_percent(ratio(analysis.mean[Part::kCompute], mean)));
  }
  return text + ".";
}

std::string describe_verdict(const Report& report) {
  switch (report.verdict) {
    case Verdict::kHealthy:
      return "This run looks healthy: nothing that was checked points to a fault.";
    case Verdict::kInconclusive:
      return "No cause was found, but this input does not show that the run is healthy.";
    case Verdict::kSuspect:
      return "No cause is proven. Confirm a suspect before you act on it.";
    default:
      return "";
  }
}

std::string describe_cost(const Finding& finding, const Report& report) {
  if (!finding.seconds_lost || *finding.seconds_lost <= 0) return "";
  return fmt::format("{} {} a step, {} ({})",
                     finding.severity == Severity::kSuspect ? "may cost" : "costs about",
                     format_seconds(*finding.seconds_lost),
                     format_percent(ratio(*finding.seconds_lost, report.analysis.step_seconds())),
                     name_of(finding.basis));
}

std::string describe_source(const Evidence& evidence, bool whole_path) {
  const std::string path =
      whole_path ? evidence.path : evidence.path.substr(evidence.path.find_last_of("/!") + 1);
  return evidence.line ? fmt::format("{}:{}", path, *evidence.line) : path;
}

std::string describe_inputs(const Report& report) {
  const auto with = [&](InputStatus status) {
    return std::count_if(report.job->inputs.begin(), report.job->inputs.end(),
                         [&](const Input& input) { return input.status == status; });
  };
  std::string text =
      "Read " + counted(with(InputStatus::kRead) + with(InputStatus::kPartial), "trace");
  if (const auto partial = with(InputStatus::kPartial))
    text += fmt::format(" ({} partial)", partial);
  std::vector<int> ranks;
  for (const Timeline& timeline : report.job->timelines) {
    if (timeline.rank) ranks.push_back(*timeline.rank);
  }
  if (!ranks.empty()) text += ": " + name_ranks(ranks);
  if (report.analysis.has_steps) {
    const RankAnalysis& first = report.analysis.ranks.front();
    text += ", " + counted(first.steady_steps, "step");
    if (const auto warm_up = std::ssize(first.steps) - first.steady_steps) {
      text += fmt::format(" after {} of warm-up", warm_up);
    }
  }
  if (const auto skipped = with(InputStatus::kSkipped))
    text += "; skipped " + counted(skipped, "file");
  return text + ".";
}

std::string_view label_of(Part part) {
  return EnumArray<Part, std::string_view>{
      "compute",       "transfer", "transfer or waiting", "waiting for ranks", "waiting for input",
      "memory copies", "host gaps"}[part];
}

}  // namespace shardwise
