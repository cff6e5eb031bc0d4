// Lets fit_constants.py run the cost model with constants of its choice. The first line of input
// is a JSON list of runs, each an object of job flags. Every further line is an object of
// constants, and is answered with one line of predictions.
#include <iostream>
#include <map>

#include <nlohmann/json.hpp>

#include "base/units.hpp"
#include "cli/job_flags.hpp"
#include "predict/from_job.hpp"
#include "predict/prediction.hpp"

namespace {

using namespace shardwise;
using nlohmann::json;
using predict::Constants;

Constants constants_from(const json& values) {
  static const std::map<std::string, double Constants::*> members = {
      {"ampere_matmul_share", &Constants::ampere_matmul_share},
      {"hopper_matmul_share", &Constants::hopper_matmul_share},
      {"ampere_attention_share", &Constants::ampere_attention_share},
      {"hopper_attention_share", &Constants::hopper_attention_share},
      {"power_capped_share", &Constants::power_capped_share},
      {"eager_activation_passes", &Constants::eager_activation_passes},
      {"compiled_activation_passes", &Constants::compiled_activation_passes},
      {"bytes_moved_per_weight", &Constants::bytes_moved_per_weight},
      {"host_seconds_per_layer", &Constants::host_seconds_per_layer},
      {"rdma_share", &Constants::rdma_share},
      {"efa_share", &Constants::efa_share},
      {"rdma_hop_seconds", &Constants::rdma_hop_seconds},
      {"efa_hop_seconds", &Constants::efa_hop_seconds},
      {"overlap_cost", &Constants::overlap_cost},
      {"selective_kept_share", &Constants::selective_kept_share},
      {"unsplit_vectors", &Constants::unsplit_vectors},
      {"allocator_factor", &Constants::allocator_factor}};
  Constants constants;
  for (const auto& [name, value] : values.items()) constants.*members.at(name) = value;
  return constants;
}

template <typename Value>
Value or_throw(const predict::Outcome<Value>& outcome) {
  if (!outcome) throw std::runtime_error(outcome.refusal().message);
  return *outcome;
}

void serve() {
  std::string line;
  std::getline(std::cin, line);
  std::vector<predict::Workload> workloads;
  for (const json& flags : json::parse(line)) {
    Job job;
    state_flags(flags.get<JobFlags>(), job);
    workloads.push_back(or_throw(predict::workload_from(job)));
  }
  while (std::getline(std::cin, line)) {
    const Constants constants = constants_from(json::parse(line));
    json answers = json::array();
    for (const predict::Workload& workload : workloads) {
      const predict::Prediction got = or_throw(predict::predict_step(workload, constants));
      answers.push_back({got.tokens_per_second_per_gpu, got.memory.total() / kBytesPerGibibyte,
                         got.fastest_step_seconds / got.step_seconds,
                         got.slowest_step_seconds / got.step_seconds, got.fits()});
    }
    std::cout << answers << std::endl;
  }
}

}  // namespace

int main() {
  try {
    serve();
  } catch (const std::exception& error) {
    std::cerr << "fit_driver: " << error.what() << '\n';
    return 1;
  }
}
