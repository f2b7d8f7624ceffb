// The orderings in docs/contributing/architecture.md, against a checker that needs no bad luck to find a gap.
//
// The `Ordering` tests guard the product: they fail if one of its waits is removed. The `RaceCheckerSelfTest` ones test
// only the checker. Each hides one wait from it and expects the race, so it would pass without that wait too. They show
// that the guards would notice each row of the table.

#include <array>
#include <cmath>

#include <ringside/detail/gradient_sync.hpp>
#include <ringside/mlp.hpp>
#include <ringside/trainer.hpp>

#include "tests/support/datasets.hpp"
#include "tests/support/files.hpp"
#include "tests/support/probe_device.hpp"
#include "tests/support/thread_ranks.hpp"

namespace ringside::test {
namespace {

using testing::Contains;

/// The CPU's, and a GPU's.
constexpr std::array kQueueDepths{1, 2};

/// 25 samples of 6 values, whose reading the checker is told of.
class WatchedSamples final : public Dataset {
 public:
  /// With `images`, they are bytes that the loader normalises on the device.
  WatchedSamples(RaceChecker& checker, bool images, bool slow) : checker_(checker), images_(images), slow_(slow) {}

  [[nodiscard]] std::size_t size() const override { return rows_.size(); }
  [[nodiscard]] SampleSpec spec() const override {
    if (!images_) return rows_.spec();
    return {.input = {DataType::kUint8, {2, 3, 1}}, .classes = rows_.classes, .channels_last = true};
  }
  [[nodiscard]] std::optional<Normalization> normalization() const override {
    if (!images_) return std::nullopt;
    return Normalization{.mean = {0.5F}, .deviation = {0.25F}};
  }

  void read(std::size_t index, const Sample& sample) const override {
    checker_.access(checker_.this_thread(), "refill", sample.input.data(), sample.input.size(), Use::kWrite);
    std::fill(sample.input.begin(), sample.input.end(), std::byte{0xff});
    if (slow_) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    rows_.read(index, sample);
  }

 private:
  RaceChecker& checker_;
  bool images_;
  bool slow_;
  Rows rows_{25, 6, 4};
};

struct Workload {
  int workers = 2;
  bool images = false;
  /// With accumulation, gradients in bf16, and checkpoints.
  bool elaborate = false;
  /// `DataParallel`'s `GradientSync` runs the steps, and no `Trainer`.
  bool own_loop = false;
};

struct Outcome {
  std::set<std::string> races;
  std::string weights_digest;
  std::optional<double> loss;
};

/// Trains across epochs and short batches, evaluates, takes a snapshot of the weights, and trains on.
Report run_trainer(Context& context, Loader& loader, bool elaborate, const Scratch& folder) {
  Mlp model({6, 9, 4});
  Trainer trainer(context, model, AdamW{},
                  {.bucket_bytes = 1,
                   .clip_norm = 1,
                   .accumulation = elaborate ? 2 : 1,
                   .wire = elaborate ? DataType::kBfloat16 : DataType::kFloat32});
  if (elaborate) trainer.resume(loader, {.folder = folder.path(), .every_steps = 2});
  for (int step = 0; step < 10; ++step) trainer.step(loader.next());
  trainer.evaluate(loader);
  static_cast<void>(trainer.weights(0));
  for (int step = 0; step < 3; ++step) trainer.step(loader.next());
  Report report = trainer.report();
  for (int step = 0; step < 2; ++step) trainer.step(loader.next());  // Still in flight as everything is destroyed.
  return report;
}

/// Makes the calls that `DataParallel` makes. A gradient is the sum of the batch's inputs, and replaces its weights.
Report run_own_loop(Context& context, Loader& loader, bool elaborate) {
  constexpr std::size_t kWidth = 6;
  Stream& compute = context.device().compute();
  const Buffer memory = context.device().allocate(2 * kWidth * sizeof(float));
  const std::vector<NamedTensor> weights{{"first", {.shape = {kWidth}}, memory.data<float>()},
                                         {"second", {.shape = {kWidth}}, memory.data<float>() + kWidth}};
  detail::GradientSync sync(context, weights, 1, elaborate ? DataType::kBfloat16 : DataType::kFloat32);
  const auto step = [&] {
    const Batch& batch = loader.next();
    sync.take(batch);
    sync.begin(true);
    for (const std::size_t parameter : {1, 0}) {
      device::launch(compute, kernels::SumColumns{.sums = static_cast<float*>(sync.gradient(parameter)),
                                                  .values = static_cast<const float*>(batch.inputs),
                                                  .rows = batch.size,
                                                  .columns = kWidth});
      sync.ready(parameter);
    }
    device::launch(compute, kernels::Fill{sync.flags(), 1.0F, weights.size()});
    sync.finish();
    for (const std::size_t parameter : {0, 1})
      compute.copy(weights[parameter].data, sync.gradient(parameter), kWidth * sizeof(float));
  };
  for (int steps = 0; steps < 12; ++steps) step();
  EXPECT_TRUE(sync.finite());
  Report report = sync.report(weights);
  step();
  return report;
}

/// On two ranks, each with its own checker.
Outcome train_probed(const ProbeOptions& options, const Workload& work = {}) {
  const Scratch folder;
  const std::vector checkers{std::make_shared<RaceChecker>(), std::make_shared<RaceChecker>()};
  Outcome outcome;
  const auto body = [&](Context& context) {
    const bool slow = options.slow_stream == "the loader";
    Loader loader(context.device(), std::make_shared<WatchedSamples>(*checkers[context.rank()], work.images, slow),
                  {.shard = context.shard(), .global_batch = 6, .workers = work.workers, .depth = 2});
    const Report report = work.own_loop ? run_own_loop(context, loader, work.elaborate)
                                        : run_trainer(context, loader, work.elaborate, folder);
    if (context.rank() == 0) outcome = {{}, report.weights_digest, report.loss};
  };
  run_ranks({.ranks = 2,
             .device = [&](int rank) { return probe_device(checkers[rank], options); },
             .connector = connect_probed},
            body);
  for (const auto& checker : checkers) outcome.races.merge(checker->races());
  return outcome;
}

void expect_no_race(const Workload& work) {
  for (const int depth : kQueueDepths)
    EXPECT_THAT(train_probed({.queue_depth = depth}, work).races, IsEmpty()) << "at depth " << depth;
}

TEST(Ordering, TrainingHasNoUnorderedAccess) {
  expect_no_race({.workers = 1});
  expect_no_race({.workers = 3, .elaborate = true});
}

TEST(Ordering, NormalisingHasNoUnorderedAccess) { expect_no_race({.images = true}); }

TEST(Ordering, AUsersOwnLoopHasNoUnorderedAccess) {
  expect_no_race({.own_loop = true});
  expect_no_race({.images = true, .elaborate = true, .own_loop = true});
}

TEST(Ordering, WeightsAreBitIdenticalWhicheverPartIsSlow) {
  for (const Workload& work : {Workload{}, Workload{.images = true}, Workload{.own_loop = true}}) {
    const Outcome usual = train_probed({}, work);
    ASSERT_TRUE(work.own_loop || std::isfinite(usual.loss.value()));
    for (const int depth : kQueueDepths) {
      for (const char* part : {"compute", "copy", "reduce", "the loader"}) {
        const Outcome slowed = train_probed({.slow_stream = part, .queue_depth = depth}, work);
        EXPECT_EQ(slowed.weights_digest, usual.weights_digest) << part << " at depth " << depth;
        EXPECT_EQ(slowed.loss, usual.loss) << part << " at depth " << depth;
      }
    }
  }
}

TEST(Ordering, TwoStepsAreQueuedWhileTheDeviceIsHeld) {
  const auto deep = [](int) { return probe_device(std::make_shared<RaceChecker>(), {.queue_depth = 2}); };
  run_ranks({.ranks = 2, .device = deep, .connector = connect_probed}, [](Context& context) {
    std::atomic<bool> queued = false;
    Loader loader(context.device(), std::make_shared<Rows>(64, 6, 4), {.shard = context.shard(), .global_batch = 8});
    Mlp model({6, 4});
    Trainer trainer(context, model, Sgd{});
    trainer.step(loader.next());
    context.device().compute().enqueue([&queued] { EXPECT_TRUE(eventually([&] { return queued.load(); })); });
    for (int step = 0; step < 2; ++step) trainer.step(loader.next());
    queued = true;
  });
}

void expect_race(ProbeOptions options, const std::string& race, const Workload& work = {}) {
  for (const int depth : kQueueDepths) {
    options.queue_depth = depth;
    EXPECT_THAT(train_probed(options, work).races, Contains(race)) << "at depth " << depth;
  }
}

TEST(RaceCheckerSelfTest, NoticesAUseOfABatchThatDoesNotWaitForItsCopy) {
  const ProbeOptions hidden{.waiter = "compute", .awaited = "copy"};
  expect_race(hidden, "Gemm on compute (reads) is not ordered after copy on copy (writes)");
  expect_race(hidden, "NormalizeImages on compute (reads) is not ordered after copy on copy (writes)",
              {.images = true});
}

TEST(RaceCheckerSelfTest, NoticesARefillThatDoesNotWaitForTheCopy) {
  expect_race({.waiter = "the loader", .awaited = "copy"},
              "refill on the loader (writes) is not ordered after copy on copy (reads)");
}

TEST(RaceCheckerSelfTest, NoticesACopyThatDoesNotWaitForTheLastUseOfItsSlot) {
  const ProbeOptions hidden{.waiter = "copy", .awaited = "compute"};
  expect_race(hidden, "copy on copy (writes) is not ordered after Gemm on compute (reads)");
  expect_race(hidden, "copy on copy (writes) is not ordered after NormalizeImages on compute (reads)",
              {.images = true});
}

TEST(RaceCheckerSelfTest, NoticesAnAllReduceThatDoesNotWaitForItsGradients) {
  const ProbeOptions hidden{.waiter = "reduce", .awaited = "compute"};
  expect_race(hidden, "all-reduce on reduce (writes) is not ordered after Gemm on compute (writes)");
  expect_race(hidden, "all-reduce on reduce (writes) is not ordered after SumColumns on compute (writes)",
              {.own_loop = true});
}

TEST(RaceCheckerSelfTest, NoticesAnOptimizerThatDoesNotWaitForTheAllReduce) {
  const ProbeOptions hidden{.waiter = "compute", .awaited = "reduce"};
  expect_race(hidden, "AdamWStep on compute (reads) is not ordered after all-reduce on reduce (writes)");
  expect_race(hidden, "copy on compute (reads) is not ordered after all-reduce on reduce (writes)", {.own_loop = true});
}

// The product takes its snapshots on the compute stream, so there is no wait to hide. The probe invents a stream.
TEST(RaceCheckerSelfTest, NoticesAnOptimizerThatDoesNotWaitForASnapshotOfTheWeights) {
  expect_race({.snapshots_aside = true}, "AdamWStep on compute (writes) is not ordered after copy on snapshot (reads)",
              {.elaborate = true});
}

TEST(RaceCheckerSelfTest, NoticesMemoryThatIsFreedUnderQueuedWork) {
  expect_race({.waiter = "the host", .awaited = "compute"},
              "free on the host (writes) is not ordered after AdamWStep on compute (writes)");
}

}  // namespace
}  // namespace ringside::test
