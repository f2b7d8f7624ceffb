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
};

struct Learnt {
  Report report;
  std::map<std::string, Tensor> tensors;
};

std::shared_ptr<networks::Network> network_for(const Lesson& lesson) {
  at::manual_seed(3);
  if (lesson.images) return std::make_shared<networks::ResNet>(false, 3, 7, lesson.fused);
  return std::make_shared<networks::Gpt>(networks::GptShape{67, 8, 2, 2, 32}, lesson.fused);
}

Learnt learn(const Lesson& lesson) {
  const auto network = network_for(lesson);
  torch::Model model(
      context(), network, [&](const Tensor& inputs, const Tensor& targets) { return network->score(inputs, targets); },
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
  Trainer trainer(context(), model, Sgd{.learning_rate = 1e-3F, .momentum = 0.9F});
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
  for (const bool images : {true, false}) {
    const Learnt plain = learn({.images = images});
    const Learnt replayed = learn({.images = images, .replay = true});
    EXPECT_EQ(replayed.report.replayed_steps, 3) << testing::PrintToString(replayed.report.warnings);
    for (const auto& [name, tensor] : replayed.tensors)
      EXPECT_LE(relative_error(tensor, plain.tensors.at(name)), device().is_cuda() ? 0.01 : 0) << name;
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
