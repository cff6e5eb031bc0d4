#include "cli/job_flags.hpp"

#include <charconv>
#include <filesystem>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/byte_source.hpp"
#include "base/enum_array.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "predict/models.hpp"
#include "readers/model_config.hpp"

namespace shardwise {
namespace {

int parse_up_to(std::string_view text, int largest) {
  const std::int64_t value = leading_integer(text).value_or(0);
  if (value < 1 || value > largest || !std::all_of(text.begin(), text.end(), is_digit)) {
    throw UsageError(fmt::format("'{}' is not a whole number from 1 to {}", text, largest));
  }
  return static_cast<int>(value);
}

/// Small enough for two of them to multiply to a world size.
int parse_count(std::string_view text) { return parse_up_to(text, 40'000); }
int parse_large_count(std::string_view text) { return parse_up_to(text, 100'000'000); }
bool parse_switch(std::string_view text) { return text == "true"; }

std::string parse_name(std::string_view text) {
  if (trim(text).empty()) throw UsageError("the name is empty");
  return std::string(trim(text));
}

double parse_positive(std::string_view text) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || !(value > 0 && value < 1e15)) {
    throw UsageError(fmt::format("'{}' is not a positive number", text));
  }
  return value;
}

double parse_size(std::string_view text) {
  if (const std::optional<double> size = predict::parse_parameter_count(text)) return *size;
  return parse_positive(text);
}

Dtype parse_training_dtype(std::string_view text) {
  const Dtype dtype = parse_dtype(text);
  if (dtype == Dtype::kBf16 || dtype == Dtype::kFp16 || dtype == Dtype::kFp32) return dtype;
  throw UsageError(fmt::format("'{}' is not one of bf16, fp16, fp32", text));
}

template <typename Enum, std::optional<Enum> (*parse)(std::string_view)>
Enum parse_choice(std::string_view text) {
  if (const std::optional<Enum> value = parse(text)) return *value;
  std::vector<std::string_view> names;
  for (const Enum member : all_of_enum<Enum>()) names.push_back(name_of(member));
  throw UsageError(fmt::format("'{}' is not one of {}", text, fmt::join(names, ", ")));
}

template <auto fact, auto parse>
void state_parsed(std::string_view text, const Source& source, Job& job) {
  (job.*fact).state(parse(text), source);
}

ModelShape read_model_config(const std::string& path) {
  constexpr size_t kLargestConfig = size_t{4} << 20;
  try {
    ByteCounter counter = 0;
    FileSource file(path, counter);
    PeekableSource content(file);
    if (const auto shape = parse_model_config(content.peek(kLargestConfig))) return *shape;
  } catch (const InputError& error) {
    throw UsageError(fmt::format("{}: {}", path, error.what()));
  }
  throw UsageError(fmt::format(
      "{} is not a Hugging Face config.json with a model_type, layers, widths and a vocabulary",
      path));
}

/// A folder without a config is taken by its name: the job's files may lie on another machine.
void state_model(std::string_view text, const Source& source, Job& job) {
  const std::string name = parse_name(text);
  std::error_code ignored;
  const std::filesystem::path in_folder = std::filesystem::path(name) / "config.json";
  const bool is_file =
      std::filesystem::exists(name, ignored) && !std::filesystem::is_directory(name, ignored);
  if (const std::optional<double> size = predict::parse_parameter_count(name)) {
    job.parameters.state(*size, source);
  } else if (std::filesystem::exists(in_folder, ignored)) {
    job.model_shape.state(read_model_config(in_folder.string()), source);
  } else if (name.ends_with(".json") || (is_file && !predict::find_model(name))) {
    job.model_shape.state(read_model_config(name), source);
  } else {
    job.model_name.state(name, source);
  }
}

void state_offload(std::string_view text, const Source& source, Job& job) {
  job.offloads_optimizer.state(parse_switch(text), source);
  job.offloads_parameters.state(parse_switch(text), source);
}

constexpr JobFlag kJobFlags[] = {
    {"--model", "MODEL", "A name (llama2-13b), a size (1.5B) or a Hugging Face config.json",
     state_model},
    {"--gpu", "NAME", "h100-sxm, h200, a100-80gb, ... or the driver's name",
     state_parsed<&Job::gpu_name, parse_name>},
    {"--nodes", "N", "Nodes in the job", state_parsed<&Job::nodes, parse_count>},
    {"--gpus-per-node", "N", "Ranks on each node", state_parsed<&Job::gpus_per_node, parse_count>},
    {"--inter-node", "RATE", "A node's total link rate, one way: 400Gbit, 12.5GB/s",
     state_parsed<&Job::link_bytes_per_second, parse_link_rate>},
    {"--network", "KIND", "ib, roce, efa or socket",
     state_parsed<&Job::network, parse_choice<Network, parse_network>>},
    {"--framework", "NAME",
     "fsdp1, fsdp2, lightning, litgpt, accelerate, hf-trainer, torchtitan or deepspeed",
     state_parsed<&Job::framework, parse_choice<Framework, parse_framework>>},
    {"--strategy", "NAME", "full-shard, shard-grad-op, hybrid-shard, zero1 or ddp",
     state_parsed<&Job::strategy, parse_choice<Strategy, parse_strategy>>},
    {"--tp", "N", "Tensor-parallel degree", state_parsed<&Job::tensor_parallel, parse_count>},
    {"--shard-degree", "N", "Data-parallel ranks that share one copy under hybrid sharding",
     state_parsed<&Job::shard_degree, parse_count>},
    {"--reshard-within-node", "", "Backward gathers weights inside the node, as ZeRO++ does",
     state_parsed<&Job::reshards_within_node, parse_switch>},
    {"--seq-len", "N", "Tokens in a sample",
     state_parsed<&Job::sequence_length, parse_large_count>},
    {"--micro-batch", "N", "Samples at a time, for one tensor-parallel group",
     state_parsed<&Job::micro_batch, parse_count>},
    {"--grad-accum", "N", "Micro-batches in an optimizer step",
     state_parsed<&Job::accumulation, parse_count>},
    {"--sync-every-microbatch", "", "Gradients are reduced in every micro-batch",
     state_parsed<&Job::syncs_every_micro_batch, parse_switch>},
    {"--activation-checkpointing", "KIND", "none, selective or full",
     state_parsed<&Job::checkpointing, parse_choice<Checkpointing, parse_checkpointing>>},
    {"--precision", "DTYPE", "Of matrix products: bf16, fp16 or fp32",
     state_parsed<&Job::precision, parse_training_dtype>},
    {"--gather-dtype", "DTYPE", "Of gathered weights",
     state_parsed<&Job::gather_dtype, parse_training_dtype>},
    {"--reduce-dtype", "DTYPE", "Of reduced gradients",
     state_parsed<&Job::reduce_dtype, parse_training_dtype>},
    {"--compile", "", "The model is compiled", state_parsed<&Job::is_compiled, parse_switch>},
    {"--lora-rank", "N", "Only adapters of this rank are trained",
     state_parsed<&Job::lora_rank, parse_count>},
    {"--trained-parameters", "SIZE", "Weights that are not frozen: 40M",
     state_parsed<&Job::trained_parameters, parse_size>},
    {"--cpu-offload", "", "Weights and optimizer live on the host", state_offload},
    {"--offload-optimizer", "", "Only the optimizer does",
     state_parsed<&Job::offloads_optimizer, parse_switch>},
    {"--step-time", "TIME", "This run's step: 26s, 700ms",
     state_parsed<&Job::step_seconds, parse_duration>},
    {"--baseline-step-time", "TIME", "The same timer on one node, or in a healthy run",
     state_parsed<&Job::baseline_step_seconds, parse_duration>},
    {"--tokens-per-s", "N", "This run's tokens a second, for one GPU",
     state_parsed<&Job::tokens_per_second, parse_positive>},
    {"--total-time", "TIME", "The whole run: 18h",
     state_parsed<&Job::total_seconds, parse_duration>},
    {"--baseline-total-time", "TIME", "The whole of a healthy run: 26min",
     state_parsed<&Job::baseline_total_seconds, parse_duration>},
    {"--steps", "N", "Optimizer steps in the whole run",
     state_parsed<&Job::total_steps, parse_large_count>},
};

}  // namespace

std::span<const JobFlag> all_job_flags() { return kJobFlags; }

void state_flags(const JobFlags& flags, Job& job) {
  for (const JobFlag& flag : kJobFlags) {
    const auto given = flags.find(flag.name);
    if (given == flags.end()) continue;
    try {
      flag.state(given->second, {flag.name, Strength::kFlag}, job);
    } catch (const UsageError& error) {
      throw UsageError(fmt::format("{}: {}", flag.name, error.what()));
    }
  }
}

}  // namespace shardwise
