#include "base/enum_array.hpp"
#include "predict/framework_settings.hpp"
#include "predict/plan.hpp"
#include "predict/workloads.hpp"

namespace shardwise::predict {
namespace {

TEST(LayoutSearch, OnASlowLinkShardsWithinTheNode) {
  const Plan plan = *make_plan(workload_with({{"--inter-node", "25Gbit"}}));
  ASSERT_NE(plan.advised(), nullptr);
  EXPECT_EQ(plan.advised()->workload.layout.strategy, Strategy::kHybridShard);
  EXPECT_THAT(plan.current.step_seconds / plan.advised()->prediction.step_seconds, about(2.7, 0.1));
}

TEST(LayoutSearch, LeavesAGoodLayoutAlone) {
  EXPECT_EQ(make_plan(workload_with({{"--model", "llama2-7b"}, {"--micro-batch", "4"}}))->advised(),
            nullptr);
}

TEST(LayoutSearch, NeverOffers70BHybridWithoutTensorParallelism) {
  Workload workload = workload_with({{"--model", "llama3-70b"},
                                     {"--gpu", "h200"},
                                     {"--nodes", "4"},
                                     {"--tp", "8"},
                                     {"--seq-len", "8192"},
                                     {"--micro-batch", "8"},
                                     {"--activation-checkpointing", "full"},
                                     {"--inter-node", "25Gbit"},
                                     {"--framework", "torchtitan"}});
  ASSERT_FALSE(best_layouts(workload).empty());
  for (const Alternative& each : best_layouts(workload)) {
    EXPECT_GT(each.workload.weight_shards() * each.workload.layout.tensor_parallel, 8);
  }
  workload.layout = {.strategy = Strategy::kHybridShard, .checkpointing = Checkpointing::kFull};
  EXPECT_FALSE(predict_step(workload)->fits());
}

TEST(LayoutSearch, EveryAlternativeFitsKeepsTheBatchAndCanBeSet) {
  for (const Framework framework : all_of_enum<Framework>()) {
    Workload workload = workload_with({{"--model", "llama3.2-3b"}, {"--grad-accum", "12"}});
    workload.framework = framework;
    const std::vector<Alternative> found = best_layouts(workload);
    ASSERT_GE(found.size(), 3U) << name_of(framework);
    double previous = 0;
    for (const auto& [other, prediction] : found) {
      EXPECT_EQ(prediction.fit, Fit::kRoomy);
      EXPECT_EQ(other.tokens_per_step(), workload.tokens_per_step());
      EXPECT_GE(prediction.step_seconds, std::exchange(previous, prediction.step_seconds));
      EXPECT_EQ(settings_for(other, workload.layout, framework).empty(),
                other.layout == workload.layout)
          << name_of(framework) << ": " << describe_layout(other);
    }
  }
}

TEST(LayoutSearch, OffloadsOnlyWhenNothingElseFits) {
  const auto on_one_node = [](const char* model) {
    return best_layouts(workload_with({{"--model", model}, {"--nodes", "1"}}));
  };
  EXPECT_FALSE(on_one_node("llama2-13b").at(0).workload.layout.offloads());
  EXPECT_TRUE(on_one_node("llama2-70b").at(0).workload.layout.offloads());
  EXPECT_THAT(best_layouts(workload_with({{"--model", "llama3-405b"},
                                          {"--nodes", "1"},
                                          {"--gpus-per-node", "1"},
                                          {"--gpu", "a10g"}})),
              IsEmpty());
}

TEST(FrameworkSettings, SpellHybridShardingInEachFramework) {
  const Workload hybrid = workload_with({{"--strategy", "hybrid-shard"}});
  const auto in = [&](Framework framework) { return settings_for(hybrid, Layout{}, framework); };
  EXPECT_THAT(in(Framework::kFsdp1), ElementsAre(HasSubstr("ShardingStrategy.HYBRID_SHARD")));
  EXPECT_THAT(in(Framework::kFsdp2), ElementsAre(HasSubstr("(2, 8)")));
  EXPECT_THAT(in(Framework::kLightning), ElementsAre(HasSubstr("auto_wrap_policy={Block}")));
  EXPECT_THAT(in(Framework::kAccelerate), ElementsAre(HasSubstr("strategy: HYBRID_SHARD")));
  EXPECT_THAT(in(Framework::kHfTrainer), ElementsAre(HasSubstr("\"hybrid_shard auto_wrap\"")));
  EXPECT_THAT(in(Framework::kTorchtitan), ElementsAre(HasSubstr("replicate_degree = 2")));
  EXPECT_THAT(in(Framework::kDeepSpeed), ElementsAre(HasSubstr("\"mics_shard_size\": 8")));
}

TEST(FrameworkSettings, LeavingDdpTurnsFsdpOnAndStayingNeedsNoneOfIt) {
  const Layout ddp{.strategy = Strategy::kDdp};
  EXPECT_THAT(settings_for(workload_with({}), ddp, Framework::kAccelerate),
              ElementsAre(HasSubstr("FULL_SHARD"), HasSubstr("distributed_type: FSDP")));
  const Workload stays =
      workload_with({{"--strategy", "ddp"}, {"--activation-checkpointing", "full"}});
  EXPECT_THAT(settings_for(stays, ddp, Framework::kHfTrainer),
              ElementsAre("--gradient_checkpointing True"));
}

TEST(FrameworkSettings, KnowWhatAFrameworkCannotDo) {
  EXPECT_FALSE(can_set(workload_with({{"--tp", "2"}}), {}, Framework::kHfTrainer));
  const Workload skips =
      workload_with({{"--grad-accum", "2"}, {"--sync-every-microbatch", "false"}});
  EXPECT_FALSE(can_set(skips, {}, Framework::kDeepSpeed));
  EXPECT_TRUE(can_set(skips, {}, Framework::kFsdp1));
}

}  // namespace
}  // namespace shardwise::predict
