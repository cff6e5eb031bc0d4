#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "job/job.hpp"
#include "rules/finding.hpp"

namespace shardwise {

// What several rules ask of logs, scripts and listings.

/// A line of a file, or a flag.
Evidence quoted(const Source& source);
/// What a probe or a recording found on a host.
Evidence seen_on(const SurveyedHost& host, std::string_view text);
/// "line 9 of train.slurm", or the flag.
std::string place_of(const Source& source);
/// A cause where the source is certain, and otherwise a suspect.
Severity severity_of(const Source& source);

/// A variable as the ranks get it.
struct SetVariable {
  std::string name;
  std::string value;
  Source source;                  ///< the strongest
  std::optional<Source> origin;   ///< where the user's own files set it
  bool is_origin_output = false;  ///< that is a log's echo of it, and nothing to edit

  bool is_logged() const { return source.strength == Strength::kRecorded; }
  /// "NAME=value".
  std::string setting() const;
  std::vector<Evidence> evidence() const;
  /// How to take it away, in the user's terms.
  std::string removal() const;
  /// A command that shows whether a job gets it.
  std::string check() const;
};

/// Nothing where it is not set, or not to a value that passes `test`.
std::optional<SetVariable> find_variable(const Job& job, std::string_view name,
                                         const std::function<bool(std::string_view)>& test = {});
/// NCCL reads a switch as an integer, so "true" is off.
bool is_switched_on(std::string_view value);

/// A probe is all that was given, so the question is about the machines and not about a run.
bool is_probe_alone(const Job& job);

enum class Spread : std::uint8_t { kOneNode, kUnknown, kSeveralNodes };
Spread spread_of(const Job& job);

/// Where NCCL, on any host, or a flag says that traffic between nodes goes over TCP.
std::optional<Source> socket_use(const Job& job);
/// Whether NCCL or a flag names a network that is not TCP, and nothing says otherwise.
bool uses_rdma(const Job& job);
std::optional<Source> efa_hardware(const Job& job);
/// A sign of InfiniBand or RoCE adapters in a listing or a log.
std::optional<Source> rdma_hardware(const Job& job);
/// A setting that only makes sense with such adapters.
std::optional<SetVariable> rdma_hint(const Job& job);
/// The machine's network is listed, and nothing points to RDMA.
bool lacks_rdma(const Job& job);

/// NCCL's matching for NCCL_IB_HCA and NCCL_SOCKET_IFNAME.
bool passes_filter(std::string_view filter, std::string_view name, int port = 0);

inline constexpr std::string_view kShowNetwork =
    "run once with NCCL_DEBUG=INFO, then: grep -m2 'Using network' LOG";
inline constexpr std::string_view kTimeTheLink =
    "time the link alone: launch '-m shardwise probe --out DIR' in place of the script";
inline constexpr std::string_view kTimeBothWays =
    "time 20 steps with the fix and without, then: shardwise compare BEFORE AFTER";

}  // namespace shardwise
