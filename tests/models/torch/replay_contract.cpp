// What replay must do on any number of ranks: with CUDA's graphs on a GPU, and with their stand-in on the CPU. The
// same training without replay is the oracle.

#include <torch/nn/modules/batchnorm.h>
#include <torch/nn/modules/linear.h>

#include <ringside/torch.hpp>

#include "platform/base/json.hpp"
#include "runtime/session/rank.hpp"
#include "tests/contract/contract.hpp"
#include "tests/models/torch/recorded_graphs.hpp"
#include "tests/support/datasets.hpp"
#include "tests/support/files.hpp"

namespace ringside::test {
namespace {

using at::Tensor;
using testing::Contains;

/// The device's graphs, with a log of their use.
class WatchedGraphs final : public torch::detail::Graphs {
 public:
  WatchedGraphs(std::string& log, bool room) : log_(log), room_(room) { log_ += '('; }
  ~WatchedGraphs() override { log_ += ')'; }

  void begin() override { graphs_->begin(); }
  std::size_t end() override { return graphs_->end(); }
  void abandon() override { graphs_->abandon(); }
  void launch(std::size_t graph) override {
    log_ += 'g';
    graphs_->launch(graph);
  }
  [[nodiscard]] bool leaves_room() const override { return room_ && graphs_->leaves_room(); }

 private:
  std::string& log_;
  bool room_;
  std::unique_ptr<Graphs> graphs_ = graphs_for(device())();
};

/// It has statistics, dropout, a shared layer, an unused one, and a bias whose gradient is only rounding.
struct Noisy : ::torch::nn::Module {
  Noisy() {
    at::manual_seed(0);
    first = register_module("first", ::torch::nn::Linear(6, 6));
    norm = register_module("norm", ::torch::nn::BatchNorm1d(6));
    register_module("unused", ::torch::nn::Linear(2, 2));
    middle = register_module("middle", ::torch::nn::Linear(12, 12));
    last = register_module("last", ::torch::nn::Linear(12, 4));
  }

  Tensor forward(const Tensor& inputs) {
    const Tensor x = norm(first(inputs.view({-1, 2, 6})).transpose(1, 2)).reshape({-1, 12}).tanh();
    return last(middle(at::dropout(twist(middle(x).tanh()), 0.25, is_training())));
  }

  ::torch::nn::Linear first{nullptr};
  ::torch::nn::BatchNorm1d norm{nullptr};
  ::torch::nn::Linear middle{nullptr};
  ::torch::nn::Linear last{nullptr};
  std::function<Tensor(const Tensor&)> twist = [](const Tensor& x) { return x; };
};

struct Recipe {
  bool replay = true;
  bool bf16 = false;
  int accumulation = 1;
  bool room = true;
  /// An epoch has four full batches and a short one.
  std::uint64_t steps = 12;
  std::filesystem::path checkpoints{};
  std::function<Tensor(const Tensor&)> twist{};
};

struct Outcome {
  Report report;
  std::map<std::string, Tensor> tensors;
  /// Brackets for a capture's life, `g` for a graph's launch, and `r` for a gradient that the trainer hears of.
  std::string log;
};

/// Logs the gradients that a model signals.
class WatchedModel final : public torch::Model, private Pass {
 public:
  WatchedModel(const std::shared_ptr<Noisy>& module, const Recipe& recipe, std::string& log)
      : Model(
            context(), module,
            [module](const torch::Fields& batch) {
              return torch::classify(module->forward(batch["input"]), batch["target"]);
            },
            {.bf16 = recipe.bf16, .replay = recipe.replay},
            [&log, room = recipe.room] { return std::make_unique<WatchedGraphs>(log, room); }),
        log_(log) {}

  void forward(Pass& pass) override {
    pass_ = &pass;
    Model::forward(*this);
  }
  void backward(Pass& /*pass*/) override { Model::backward(*this); }

 private:
  Stream& stream() override { return pass_->stream(); }
  [[nodiscard]] const Batch& batch() const override { return pass_->batch(); }
  [[nodiscard]] bool training() const override { return pass_->training(); }
  [[nodiscard]] std::uint64_t seed() const override { return pass_->seed(); }
  [[nodiscard]] const float* weights(std::size_t parameter) const override { return pass_->weights(parameter); }
  float* gradient(std::size_t parameter) override { return pass_->gradient(parameter); }
  float* scores() override { return pass_->scores(); }
  [[nodiscard]] std::size_t bucket(std::size_t parameter) const override { return pass_->bucket(parameter); }
  void gradient_ready(std::size_t parameter) override {
    log_ += 'r';
    pass_->gradient_ready(parameter);
  }

  std::string& log_;
  Pass* pass_ = nullptr;
};

Outcome train_by(const Recipe& recipe) {
  Outcome outcome;
  {
    const auto module = std::make_shared<Noisy>();
    if (recipe.twist) module->twist = recipe.twist;
    WatchedModel model(module, recipe, outcome.log);
    const auto data = std::make_shared<Rows>(42, 12, 4);
    Loader loader(device(), data, {.shard = context().shard(), .global_batch = 10});
    Trainer trainer(context(), model, Sgd{.learning_rate = 0.1F, .momentum = 0.9F},
                    {.bucket_bytes = 512, .accumulation = recipe.accumulation});
    // Keeping only one makes the trainer remove folders, which LibTorch's own std::filesystem would crash on.
    std::uint64_t step =
        recipe.checkpoints.empty() ? 0 : trainer.resume(loader, {.folder = recipe.checkpoints, .keep = 1});
    while (step < recipe.steps) {
      trainer.step(loader.next());
      // A checkpoint has only rank 0's statistics, which an evaluation at the end leaves on all ranks.
      if (++step != 7 && step != 14) continue;
      Loader validation(device(), data, {.shard = context().shard(), .global_batch = 16, .shuffle = false});
      outcome.tensors["evaluation " + std::to_string(step)] = at::scalar_tensor(trainer.evaluate(validation).loss);
    }
    if (!recipe.checkpoints.empty()) trainer.save();
    outcome.report = trainer.report();
    outcome.tensors["loss"] = at::scalar_tensor(outcome.report.loss.value());
    for (const auto& named : {module->named_parameters(), module->named_buffers()}) {
      for (const auto& entry : named) outcome.tensors[entry.key()] = entry.value().detach().cpu().clone();
    }
  }
  return outcome;
}

/// The CPU's kernels add in a fixed order, so there every bit must agree.
void expect_alike(const Outcome& outcome, const Outcome& oracle) {
  const double tolerance = device().is_cuda() ? 1e-5 : 0;
  for (const auto& [name, tensor] : outcome.tensors)
    EXPECT_LE((tensor - oracle.tensors.at(name)).abs().max().item<double>(), tolerance) << name;
}

bool is_last_rank() { return context().rank() + 1 == context().world_size(); }

/// A number from the pass's seed, which the host works out, and so a capture freezes.
double host_dice() { return 1 + static_cast<double>(at::detail::getDefaultCPUGenerator().current_seed() % 1009) / 100; }

TEST(TorchContractReplay, TrainsAsPlainPassesDo) {
  for (const auto& [accumulation, bf16] : {std::pair{1, false}, {3, false}, {2, true}}) {
    const Outcome plain = train_by({.replay = false, .bf16 = bf16, .accumulation = accumulation});
    const Outcome replayed = train_by({.bf16 = bf16, .accumulation = accumulation});
    EXPECT_EQ(plain.report.replayed_steps, 0);
    EXPECT_THAT(plain.log, Not(HasSubstr("(")));
    EXPECT_EQ(replayed.report.replayed_steps, 7) << "of 12, two are short and three come before the capture";
    EXPECT_EQ(std::count(replayed.log.begin(), replayed.log.end(), '('), 1);
    expect_alike(replayed, plain);
  }
}

TEST(TorchContractReplay, SignalsGradientsBetweenItsGraphs) {
  EXPECT_THAT(train_by({.steps = 6}).log, testing::ContainsRegex("ggr+(gr+)+\\)$"));
}

TEST(TorchContractReplay, ResumesFromEitherPath) {
  const Outcome straight = train_by({.replay = false, .steps = 14});
  for (const auto& [before, after] : {std::pair{true, true}, {true, false}, {false, true}}) {
    const Scratch own;
    const std::string folder =
        detail::Rank::of(context()).control.exchange("sharing a folder", own.path().string()).front();
    train_by({.replay = before, .steps = 6, .checkpoints = folder});
    const Outcome resumed = train_by({.replay = after, .steps = 14, .checkpoints = folder});
    EXPECT_EQ(resumed.report.replayed_steps, after ? 4 : 0);
    expect_alike(resumed, straight);
  }
}

TEST(TorchContractReplay, MakesRoomOnAllRanksForPassesThatItCannotReplay) {
  const Outcome crowded = train_by({.room = !is_last_rank(), .steps = 15});
  EXPECT_EQ(std::count(crowded.log.begin(), crowded.log.end(), '('), 3) << "once in each epoch";
  EXPECT_EQ(crowded.report.replayed_steps, 3);
  expect_alike(crowded, train_by({.replay = false, .steps = 15}));
}

TEST(TorchContractReplay, AllRanksGoOnPlainWhenOneCaptureIsWrong) {
  const auto frozen_factor = [](const Tensor& x) { return x * (host_dice() / 10); };
  const auto frozen_gradient = [](const Tensor& x) {
    if (x.requires_grad()) x.register_hook([](const Tensor& gradient) { return gradient * (host_dice() / 10); });
    return x;
  };
  const auto reading_back = [](const Tensor& x) { return x.sum().item<double>() > 1e9 ? -x : x; };
  const std::vector<std::pair<std::function<Tensor(const Tensor&)>, std::string>> cases{
      {frozen_factor, "in the losses, a replayed pass differs from a plain one"},
      {frozen_gradient, "in the gradient of middle."},
      {reading_back, "the pass cannot be captured: called a synchronizing"}};
  for (const auto& [twist, cause] : cases) {
    const auto own_twist = is_last_rank() ? twist : nullptr;
    const Outcome refused = train_by({.twist = own_twist});
    EXPECT_EQ(refused.report.replayed_steps, 0);
    EXPECT_THAT(refused.report.warnings, Contains(AllOf(HasSubstr("goes on without replay"), HasSubstr(cause))));
    EXPECT_THAT(refused.log, testing::ContainsRegex("\\(g*\\)r+$")) << "the capture goes before it trains anything";
    expect_alike(refused, train_by({.replay = false, .twist = own_twist}));
  }
}

TEST(TorchContractReplay, GoesOnPlainAfterCudaRefusesACapture) {
  if (!device().is_cuda()) GTEST_SKIP() << "only CUDA can refuse a capture";
#ifdef RINGSIDE_TORCH_CUDA
  const auto waiting = [](const Tensor& x) {
    C10_CUDA_CHECK(cudaStreamSynchronize(c10::cuda::getCurrentCUDAStream()));
    return x;
  };
  const Outcome refused = train_by({.twist = waiting});
  EXPECT_EQ(refused.report.replayed_steps, 0);
  expect_alike(refused, train_by({.replay = false}));
  EXPECT_EQ(train_by({}).report.replayed_steps, 7);
#endif
}

TEST(TorchReference, AllowsRoundingAndNothingMore) {
  using torch::detail::PassResults;
  at::manual_seed(1);
  const Tensor losses = at::rand({5}) + 1;
  const Tensor weight = at::randn({300'000});  // More than one piece.
  const Tensor mask = at::full({2}, -INFINITY);
  const auto results = [&](const Tensor& own_losses, const Tensor& own_weight, double noise) {
    return PassResults{{{"losses", own_losses}, {"mask", mask}},
                       {{"weight", own_weight}, {"noise", at::randn({50}) * noise}}};
  };
  torch::detail::Reference reference(results(losses, weight, 1e-3), 0x1p-8);
  reference.widen(results(losses * 2, weight * 2, 1e-3));
  EXPECT_EQ(reference.difference(results(losses, weight.to(at::kBFloat16).to(at::kFloat), 1e-3)), "");
  EXPECT_THAT(reference.difference(results(losses * 1.01, weight, 1e-3)), HasSubstr("in losses"));
  EXPECT_THAT(reference.difference(results(losses, weight * 1.1, 1e-3)), HasSubstr("in weight"))
      << "plain passes that disagree by more than rounding excuse nothing";
  EXPECT_THAT(reference.difference(results(losses, weight, 1e-1)), HasSubstr("in noise"));
  const Tensor unwritten = weight.clone();
  unwritten[-1] = NAN;
  EXPECT_THAT(reference.difference(results(losses, unwritten, 1e-3)), HasSubstr("in weight"));
  PassResults fewer = results(losses, weight, 1e-3);
  fewer.gradients.pop_back();
  EXPECT_THAT(reference.difference(fewer), HasSubstr("a plain pass gives noise"));
}

}  // namespace
}  // namespace ringside::test
