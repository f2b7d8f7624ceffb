// A LibTorch module under a Trainer, with sentences of varying length, a mask, a loss for each token, and F1.
// The task is to tag the tokens that are above their sentence's mean.

#include <torch/nn/modules/embedding.h>
#include <torch/nn/modules/linear.h>

#include <cstring>
#include <numeric>
#include <random>

#include <ringside/torch.hpp>
namespace rs = ringside;
namespace nn = torch::nn;

namespace {

constexpr std::size_t kLongest = 24;
constexpr std::int64_t kVocabulary = 50;

class Sentences final : public rs::Dataset {
 public:
  Sentences(std::size_t first, std::size_t count) : first_(first), count_(count) {}

  [[nodiscard]] std::size_t size() const override { return count_; }
  [[nodiscard]] rs::SampleSpec spec() const override {
    return {.input = {rs::DataType::kInt64, {kLongest}},
            .target = {rs::DataType::kInt64, {kLongest}},
            .classes = 2,
            .extra = {{"mask", {rs::DataType::kUint8, {kLongest}}}},
            .varying = {"input", "target", "mask"}};
  }

  void read(std::size_t index, const rs::Sample& sample) const override {
    std::mt19937_64 random(first_ + index);
    std::vector<std::int64_t> tokens(3 + random() % (kLongest - 2));
    for (std::int64_t& token : tokens) token = static_cast<std::int64_t>(random() % kVocabulary);
    const std::int64_t total = std::accumulate(tokens.begin(), tokens.end(), std::int64_t{0});
    std::vector<std::int64_t> tags = tokens;
    for (std::int64_t& tag : tags) tag = tag * std::ssize(tokens) > total ? 1 : 0;

    const std::size_t length = tokens.size();
    std::memcpy(sample.field("input", length).data(), tokens.data(), length * sizeof tokens[0]);
    std::memcpy(sample.field("target", length).data(), tags.data(), length * sizeof tags[0]);
    std::ranges::fill(sample.field("mask", length), std::byte{1});
  }

 private:
  std::size_t first_;
  std::size_t count_;
};

/// Each token sees itself, and the mean of its sentence without the padding.
struct Tagger : nn::Module {
  torch::Tensor forward(const torch::Tensor& tokens, const torch::Tensor& mask) {
    const torch::Tensor own = embedding(tokens);
    const torch::Tensor mean = (own * mask.unsqueeze(2)).sum(1, true) / mask.sum(1).view({-1, 1, 1});
    return output(torch::cat({own, mean.expand_as(own)}, 2));
  }

  nn::Embedding embedding = register_module("embedding", nn::Embedding(kVocabulary, 8));
  nn::Linear output = register_module("output", nn::Linear(16, 2));
};

void train(rs::Context& context) {
  torch::manual_seed(0);
  const auto tagger = std::make_shared<Tagger>();
  const auto score = [&](const rs::torch::Fields& batch) {
    const torch::Tensor logits = tagger->forward(batch["input"], batch["mask"]);
    rs::torch::Scores scores = rs::torch::classify(logits, batch["target"]);  // Each token counts alike.
    const torch::Tensor tagged = logits.argmax(2).eq(1).logical_and(batch["mask"]);
    const torch::Tensor wanted = batch["target"].eq(1);
    scores.sums = {tagged.logical_and(wanted).sum(1), tagged.sum(1), wanted.sum(1)};
    return scores;
  };
  const auto f1 = [](const rs::Evaluation& summed) {
    const rs::Metrics& sums = summed.metrics;
    return rs::Metrics{{"f1", 2 * sums.at("found") / (sums.at("tagged") + sums.at("wanted"))}};
  };
  rs::torch::Model model(context, tagger, score, {.sums = {"found", "tagged", "wanted"}, .metrics = f1});

  const rs::LoaderOptions loading{.shard = context.shard(), .global_batch = 64};
  rs::Loader loader(context.device(), std::make_shared<Sentences>(0, 4000), loading);
  rs::Loader test_loader(context.device(), std::make_shared<Sentences>(4000, 500), loading);
  rs::Trainer trainer(context, model, rs::AdamW{.learning_rate = 0.03F},
                      {.groups = {{.pattern = "*.bias", .weight_decay = 0}}});
  trainer.validate_with(test_loader, {.every_steps = 50, .metric = "f1", .lower_is_better = false, .patience = 3});
  for (int step = 0; step < 300 && !trainer.should_stop(); ++step) trainer.step(loader.next());
  context.print(trainer.report());
}

}  // namespace

int main(int argc, char** argv) { return rs::run(argc, argv, train); }
