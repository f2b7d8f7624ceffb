// Each ordering in docs/architecture.md, against a checker that needs no bad luck to notice that one is missing.

#include <ringside/mlp.hpp>
#include <ringside/trainer.hpp>

#include "tests/support/datasets.hpp"
#include "tests/support/files.hpp"
#include "tests/support/probe_device.hpp"
#include "tests/support/thread_ranks.hpp"

namespace ringside::test {
namespace {

using testing::Contains;

struct Outcome {
  std::set<std::string> races;
  std::string weights_digest;
  double loss = 0;
};

/// Two ranks train across epochs and short batches, evaluate, take a snapshot of the weights, and train on.
Outcome train_probed(const ProbeOptions& options, int workers = 2, bool elaborate = false) {
  const Scratch folder;
  const std::vector checkers{std::make_shared<RaceChecker>(), std::make_shared<RaceChecker>()};
  Outcome outcome;
  const auto body = [&](Context& context) {
    RaceChecker& checker = *checkers[context.rank()];
    const auto data = std::make_shared<Rows>(25, 6, 4);
    data->on_read = [&](std::size_t, const Sample& sample) {
      checker.access(checker.this_thread(), "refill", sample.input.data(), sample.input.size(), Use::kWrite);
      std::fill(sample.input.begin(), sample.input.end(), std::byte{0xff});
      if (options.slow_stream == "the loader") std::this_thread::sleep_for(std::chrono::milliseconds(1));
    };
    Loader loader(context.device(), data,
                  {.shard = context.shard(), .global_batch = 6, .workers = workers, .depth = 2});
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
    const Report report = trainer.report();
    if (context.rank() == 0) outcome = {{}, report.weights_digest, report.loss.value()};
    trainer.step(loader.next());  // Still in flight as everything is destroyed.
  };
  run_ranks({.ranks = 2,
             .device = [&](int rank) { return probe_device(checkers[rank], options); },
             .connector = connect_probed},
            body);
  for (const auto& checker : checkers) outcome.races.merge(checker->races());
  return outcome;
}

TEST(Ordering, TrainingHasNoUnorderedAccess) {
  for (const int workers : {1, 3}) EXPECT_THAT(train_probed({}, workers, workers == 3).races, IsEmpty());
}

TEST(Ordering, ForwardMustWaitForTheCopy) {
  EXPECT_THAT(train_probed({.waiter = "compute", .awaited = "copy"}).races,
              Contains("Gemm on compute (reads) is not ordered after copy on copy (writes)"));
}

TEST(Ordering, ARefillMustWaitForTheCopy) {
  EXPECT_THAT(train_probed({.waiter = "the loader", .awaited = "copy"}).races,
              Contains("refill on the loader (writes) is not ordered after copy on copy (reads)"));
}

TEST(Ordering, TheNextCopyMustWaitForTheLastUseOfABatch) {
  EXPECT_THAT(train_probed({.waiter = "copy", .awaited = "compute"}).races,
              Contains("copy on copy (writes) is not ordered after Gemm on compute (reads)"));
}

TEST(Ordering, AnAllReduceMustWaitForItsGradients) {
  EXPECT_THAT(train_probed({.waiter = "reduce", .awaited = "compute"}).races,
              Contains("all-reduce on reduce (writes) is not ordered after Gemm on compute (writes)"));
}

TEST(Ordering, TheOptimizerMustWaitForTheAllReduce) {
  EXPECT_THAT(train_probed({.waiter = "compute", .awaited = "reduce"}).races,
              Contains("AdamWStep on compute (reads) is not ordered after all-reduce on reduce (writes)"));
}

TEST(Ordering, TheNextOptimizerStepMustWaitForASnapshotOfTheWeights) {
  EXPECT_THAT(train_probed({.snapshots_aside = true}, 2, true).races,
              Contains("AdamWStep on compute (writes) is not ordered after copy on snapshot (reads)"));
}

TEST(Ordering, MemoryMustNotBeFreedUnderQueuedWork) {
  EXPECT_THAT(train_probed({.waiter = "the host", .awaited = "compute"}).races,
              Contains("free on the host (writes) is not ordered after AdamWStep on compute (writes)"));
}

TEST(Ordering, WeightsAreBitIdenticalWhicheverPartIsSlow) {
  const Outcome usual = train_probed({});
  ASSERT_TRUE(std::isfinite(usual.loss));
  for (const char* part : {"compute", "copy", "reduce", "the loader"}) {
    const Outcome slowed = train_probed({.slow_stream = part});
    EXPECT_EQ(slowed.weights_digest, usual.weights_digest) << part;
    EXPECT_EQ(slowed.loss, usual.loss) << part;
  }
}

}  // namespace
}  // namespace ringside::test
