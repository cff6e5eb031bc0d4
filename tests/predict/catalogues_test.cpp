#include <map>

#include "predict/workloads.hpp"
#include "readers/model_config.hpp"

namespace shardwise::predict {
namespace {

TEST(ModelCatalogue, CountsAreThePublishedOnes) {
  // In millions.
  const std::map<std::string, double> published = {{"gpt2", 124.44},
                                                   {"gpt2-medium", 354.82},
                                                   {"gpt2-large", 774.03},
                                                   {"gpt2-xl", 1557.6},
                                                   {"gpt-neox-20b", 20554.6},
                                                   {"pythia-1.4b", 1414.6},
                                                   {"pythia-2.8b", 2775.2},
                                                   {"pythia-6.9b", 6857.3},
                                                   {"pythia-12b", 11846.1},
                                                   {"tinyllama-1.1b", 1100.0},
                                                   {"llama2-7b", 6738.4},
                                                   {"llama2-13b", 13015.9},
                                                   {"llama2-70b", 68976.6},
                                                   {"codellama-34b", 33744.0},
                                                   {"llama3-8b", 8030.3},
                                                   {"llama3-70b", 70553.7},
                                                   {"llama3.1-405b", 405853.4},
                                                   {"llama3.2-1b", 1235.8},
                                                   {"llama3.2-3b", 3212.7},
                                                   {"mistral-7b", 7241.7},
                                                   {"mistral-7b-v0.2", 7241.7},
                                                   {"mistral-7b-v0.3", 7248.0},
                                                   {"mistral-nemo-12b", 12247.8},
                                                   {"qwen2.5-0.5b", 494.03},
                                                   {"qwen2.5-1.5b", 1543.7},
                                                   {"qwen2.5-3b", 3085.9},
                                                   {"qwen2.5-7b", 7615.6},
                                                   {"qwen2.5-14b", 14770.0},
                                                   {"qwen2.5-32b", 32763.9},
                                                   {"qwen2.5-72b", 72706.2},
                                                   {"qwen3-0.6b", 596.05},
                                                   {"qwen3-1.7b", 1720.6},
                                                   {"qwen3-4b", 4022.5},
                                                   {"qwen3-8b", 8190.7},
                                                   {"qwen3-14b", 14768.3},
                                                   {"qwen3-32b", 32762.1},
                                                   {"gemma-2b", 2506.2},
                                                   {"gemma-7b", 8537.7},
                                                   {"gemma2-2b", 2614.3},
                                                   {"gemma2-9b", 9241.7},
                                                   {"gemma2-27b", 27227.1},
                                                   {"gemma3-1b", 999.89},
                                                   {"phi3-mini", 3821.1},
                                                   {"phi4", 14659.5}};
  ASSERT_EQ(known_models().size(), published.size());
  for (const Model& model : known_models()) {
    EXPECT_THAT(model.parameters / 1e6, about(published.at(model.name), 2e-4)) << model.name;
    EXPECT_EQ(find_model(model.name)->name, model.name);
  }
}

TEST(ModelCatalogue, TakesHubIdsFoldersAndLooseSpellings) {
  for (const auto& [given, name] : std::map<std::string, std::string>{
           {"meta-llama/Meta-Llama-3-8B-Instruct", "llama3-8b"},
           {"meta-llama/Llama-2-13b-chat-hf", "llama2-13b"},
           {"/models/Qwen2.5-32B/", "qwen2.5-32b"},
           {"llama3 70B", "llama3-70b"},
           {"google/gemma-2-2b-it", "gemma2-2b"},
           {"google/gemma-2b", "gemma-2b"},
           {"mistralai/Mistral-7B-Instruct-v0.3", "mistral-7b-v0.3"},
           {"hub/models--Qwen--Qwen3-8B/snapshots/9c92", "qwen3-8b"}}) {
    ASSERT_TRUE(find_model(given)) << given;
    EXPECT_EQ(find_model(given)->name, name);
  }
}

TEST(ModelCatalogue, NeverAnswersWithAnotherModel) {
  for (const char* name : {"llama3-7b", "llama3-1.8b", "Qwen2.5-VL-32B", "llama2", "my-7b", "",
                           "Llama-3.2-11B-Vision", "qwen-32b", "7", "/"}) {
    ASSERT_FALSE(find_model(name)) << name;
    EXPECT_EQ(find_model(name).refusal().kind, Refusal::Kind::kUnknownModel);
  }
  EXPECT_THAT(find_model("lama2-13b").refusal().message, HasSubstr("names are llama2-13b,"));
  for (const char* name : {"mistralai/Mixtral-8x7B-v0.1", "Qwen3-30B-A3B", "DeepSeek-V3"}) {
    EXPECT_THAT(find_model(name).refusal().message, HasSubstr("mixture of experts"));
  }
}

TEST(ModelCatalogue, ABareSizeKeepsItsCountAndAdmitsItsGuess) {
  const Model model = *find_model("1.5B");
  EXPECT_EQ(model.parameters, 1.5e9);
  EXPECT_TRUE(model.is_shape_guessed);
  EXPECT_THAT(model_of_shape(model.shape).parameters, about(1.5e9, 0.05));
}

TEST(ModelCatalogue, CountsLoraAdapters) {
  EXPECT_EQ(lora_parameters(find_model("llama3-8b")->shape, 16), 41'943'040);
}

TEST(GpuCatalogue, TakesTheDriversNames) {
  for (const auto& [given, name] :
       std::map<std::string, std::string>{{"NVIDIA H100 80GB HBM3", "h100-sxm"},
                                          {"NVIDIA H100 PCIe", "h100-pcie"},
                                          {"NVIDIA H20", "h20"},
                                          {"NVIDIA H20-3e", "h20-3e"},
                                          {"NVIDIA H200", "h200"},
                                          {"NVIDIA A100-SXM4-40GB", "a100-40gb"},
                                          {"NVIDIA A100 80GB PCIe", "a100-pcie-80gb"},
                                          {"NVIDIA A800-SXM4-80GB", "a800"},
                                          {"Tesla V100-SXM2-32GB", "v100-32gb"},
                                          {"NVIDIA GeForce RTX 4090", "rtx-4090"},
                                          {"AMD Instinct MI300X", "mi300x"}}) {
    ASSERT_TRUE(find_gpu(given)) << given;
    EXPECT_EQ(find_gpu(given)->name, name);
    EXPECT_FALSE(find_gpu(given)->is_variant_guess);
  }
  for (const Gpu& gpu : known_gpus()) EXPECT_EQ(find_gpu(gpu.name)->name, gpu.name);
  EXPECT_TRUE(find_gpu("a100")->is_variant_guess);
}

TEST(GpuCatalogue, NamesTheNearestForAnUnknownOne) {
  for (const char* name : {"NVIDIA H100 NVL", "NVIDIA H200 NVL", "NVIDIA A10", "GH200", "?a100"}) {
    EXPECT_FALSE(find_gpu(name)) << name;
  }
  EXPECT_THAT(find_gpu("h100-smx").refusal().message, HasSubstr("names are h100-sxm,"));
}

TEST(ModelConfig, ReadsEachFamilysSpelling) {
  EXPECT_EQ(parse_model_config(R"({"model_type": "gpt2", "n_layer": 12, "n_embd": 768,
      "n_head": 12, "n_inner": null, "n_positions": 1024, "vocab_size": 50257})"),
            find_model("gpt2")->shape);
  EXPECT_EQ(parse_model_config(R"({"model_type": "qwen3", "num_hidden_layers": 28,
      "hidden_size": 1024, "num_attention_heads": 16, "num_key_value_heads": 8, "head_dim": 128,
      "intermediate_size": 3072, "vocab_size": 151936, "tie_word_embeddings": true,
      "hidden_act": "silu", "sliding_window": 4096, "use_sliding_window": false})"),
            find_model("qwen3-0.6b")->shape);
}

TEST(ModelConfig, IsNothingForOtherJson) {
  for (const char* text : {"", "[1]", "{", R"({"zero_optimization": {"stage": 3}})",
                           R"({"model_type": "llama", "hidden_size": -1})"}) {
    EXPECT_FALSE(parse_model_config(text)) << text;
  }
}

}  // namespace
}  // namespace shardwise::predict
