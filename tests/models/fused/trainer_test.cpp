// The whole tuned path: fused networks under a trainer, fed in their own layout, and replayed.

#include <ringside/torch.hpp>

#include "models/torch/gpt.hpp"
#include "models/torch/resnet.hpp"
#include "tests/contract/contract.hpp"
#include "tests/emulator/emulator.hpp"
#include "tests/models/fused/operands.hpp"
#include "tests/models/torch/recorded_graphs.hpp"
#include "tests/support/files.hpp"

void emulator::on_launch(const std::function<void()>& again) { ringside::test::RecordedGraphs::record_launch(again); }

namespace ringside::test {
namespace {

/// An epoch has four full batches and a short one.
struct Lesson {
  bool images;
  bool fused = true;
  bool replay = false;
  std::uint64_t steps = 7;
  std::filesystem::path checkpoints{};
  /// With frozen layers before and among the others, label smoothing, and for text dropout.
  bool fine_tunes = false;
};

struct Learnt {
  Report report;
  std::map<std::string, Tensor> tensors;
};

std::shared_ptr<networks::Network> network_for(const Lesson& lesson) {
  at::manual_seed(3);
  if (lesson.images) return std::make_shared<networks::ResNet>(false, 3, 7, lesson.fused);
  networks::GptShape shape{67, 8, 2, 2, 32};
  if (lesson.fine_tunes) shape.embedding_dropout = shape.attention_dropout = shape.residual_dropout = 0.25;
  return std::make_shared<networks::Gpt>(shape, lesson.fused);
}

Learnt learn(const Lesson& lesson) {
  const auto network = network_for(lesson);
  std::vector<ParameterGroup> groups;
  if (lesson.fine_tunes) {
    network->label_smoothing = 0.2;
    for (const char* pattern : lesson.images ? std::array{"conv1", "bn1", "layer[23]"}
                                             : std::array{"token_embedding", "blocks.0.ln_1", "blocks.1.mlp_*"})
      groups.push_back({.pattern = pattern, .frozen = true});
  }
  torch::Model model(
      context(), network, [&](const torch::Fields& batch) { return network->score(batch["input"], batch["target"]); },
      {.bf16 = true, .replay = lesson.replay}, graphs_for(device()));
  const auto data = lesson.images
                        ? open_dataset("synthetic:shape=19x18x3,classes=7,samples=14", {.transform = "flip,normalize"})
                        : open_dataset("synthetic:tokens=8,classes=67,samples=14");
  const LoaderOptions loading{
      .shard = context().shard(),
      .global_batch = 3,
      .layout = InputLayout{.type = DataType::kBfloat16, .channels_last = true, .folded = lesson.fused}};
  Loader loader(device(), data, loading);
  EXPECT_EQ(loader.spec().folded, lesson.images && lesson.fused);
  Trainer trainer(context(), model, Sgd{.learning_rate = 1e-3F, .momentum = 0.9F}, {.groups = groups});
  std::uint64_t step = lesson.checkpoints.empty() ? 0 : trainer.resume(loader, {.folder = lesson.checkpoints});
  for (; step < lesson.steps; ++step) trainer.step(loader.next());
  if (!lesson.checkpoints.empty()) trainer.save();
  Loader validation(device(), data, loading);
  trainer.evaluate(validation);

  Learnt learnt{trainer.report(), {}};
  for (const auto& named : {network->named_parameters(), network->named_buffers()}) {
    for (const auto& entry : named) learnt.tensors[entry.key()] = entry.value().detach().cpu().clone();
  }
  return learnt;
}

TEST(FusedTraining, ReplayChangesNothing) {
  at::globalContext().setDeterministicCuDNN(true);
  for (const auto& [images, fine_tunes] : {std::pair{true, false}, {false, false}, {true, true}, {false, true}}) {
    const Learnt plain = learn({.images = images, .fine_tunes = fine_tunes});
    const Learnt replayed = learn({.images = images, .replay = true, .fine_tunes = fine_tunes});
    EXPECT_EQ(replayed.report.replayed_steps, 3) << testing::PrintToString(replayed.report.warnings);
    for (const auto& [name, tensor] : replayed.tensors)
      EXPECT_LE(relative_error(tensor, plain.tensors.at(name)), device().is_cuda() ? 0.01 : 0) << name;
  }
}

TEST(FusedTraining, FineTunesAsThePlainLayersDo) {
  for (const bool images : {true, false}) {
    const Learnt start = learn({.images = images, .steps = 0, .fine_tunes = true});
    const Learnt plain = learn({.images = images, .fused = false, .steps = 1, .fine_tunes = true});
    const Learnt fused = learn({.images = images, .steps = 1, .fine_tunes = true});
    EXPECT_NEAR(fused.report.loss.value() / plain.report.loss.value(), 1, 0.02);
    int kept = 0;
    for (const auto& [name, first] : start.tensors) {
      EXPECT_EQ(fused.tensors.at(name).equal(first), plain.tensors.at(name).equal(first)) << name;
      kept += fused.tensors.at(name).equal(first) ? 1 : 0;
      // With the same draws of dropout, the gradients differ only by rounding.
      if (images || first.dim() != 2 || plain.tensors.at(name).equal(first)) continue;
      EXPECT_LT(relative_error(fused.tensors.at(name) - first, plain.tensors.at(name) - first), 0.05) << name;
    }
    EXPECT_EQ(kept, images ? 66 : 7);
  }
}

TEST(FusedTraining, EitherKindOfLayerResumesTheOthersCheckpoint) {
  for (const auto& [images, fused] : {std::pair{true, true}, {true, false}, {false, true}, {false, false}}) {
    const Scratch folder;
    const Learnt saved = learn({.images = images, .fused = fused, .steps = 1, .checkpoints = folder.path()});
    const Learnt opened = learn({.images = images, .fused = !fused, .steps = 1, .checkpoints = folder.path()});
    EXPECT_EQ(opened.report.samples, 0);
    for (const auto& [name, tensor] : opened.tensors) EXPECT_TRUE(tensor.equal(saved.tensors.at(name))) << name;
    EXPECT_NEAR(opened.report.evaluation.value().loss / saved.report.evaluation.value().loss, 1, 0.02);
  }
}

}  // namespace
}  // namespace ringside::test
