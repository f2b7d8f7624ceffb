#include "runtime/script/recorder.hpp"

#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "runtime/script/hang.hpp"
#include "runtime/script/summary.hpp"
#include "tests/support/thread_ranks.hpp"

namespace ringside::test {
namespace {

using script::Mark;

/// Plays a script's moments, in made-up time. Each call takes `seconds` after a gap of `before`.
class PlayedScript {
 public:
  void fetch(std::uint64_t source, std::size_t samples, double seconds = 1, double before = 0) {
    mark(Mark::kFetchBegin, before);
    mark(samples == 0 ? Mark::kEpochEnd : Mark::kFetchEnd, seconds, source, samples);
  }

  void passes(double seconds = 4, double waiting = 0) {
    mark(Mark::kBackwardBegin, seconds / 2);
    mark(Mark::kGradientsDone, seconds / 2);
    mark(Mark::kBackwardEnd, waiting);
  }

  void collective(double seconds, double before) {
    mark(Mark::kWaitBegin, before);
    mark(Mark::kWaitEnd, seconds);
  }

  void optimize(std::uint64_t optimizer = 1, double seconds = 2) {
    mark(Mark::kOptimizerBegin, 0);
    mark(Mark::kOptimizerEnd, seconds, optimizer);
  }

  void steps(int count, double seconds = 4, double waiting = 0) {
    for (int step = 0; step < count; ++step) {
      fetch(1, 8);
      passes(seconds, waiting);
      optimize();
    }
  }

  void mark(Mark mark, double after, std::uint64_t source = 0, std::size_t samples = 0) {
    recorder.record({mark, time += after, source, samples});
  }

  [[nodiscard]] script::Figures figures() {
    recorder.seen.ddp = true;
    script::Figures own{.rank = {.device = "cpu", .cpus = "0"}, .seen = recorder.seen};
    own.take(recorder, 0);
    return own;
  }

  [[nodiscard]] const report::StepTotals& totals() const { return recorder.totals(); }

  script::Recorder recorder{100};
  double time = 0;
};

TEST(ScriptRecorder, GivesEachStretchToThePartThatEndsIt) {
  PlayedScript played;
  played.collective(100, 100);  // Set-up is no part of training.
  played.fetch(1, 8, 1, 100);
  played.collective(0.5, 0.25);  // DDP's buffers, at the start of forward.
  played.passes(4, 3);
  played.optimize();
  played.collective(0.5, 0.125);  // A loss for the log.
  played.fetch(1, 5, 1, 0.125);
  played.passes(4, 3);
  played.optimize();
  const TimeShares& parts = played.totals().parts;
  EXPECT_THAT((std::array{parts.input, parts.compute, parts.all_reduce, parts.optimizer, parts.other}),
              testing::ElementsAre(2, 8.25, 7, 4, 0.25));
  EXPECT_EQ(played.totals().samples, 13);
  EXPECT_EQ(played.totals().steady.steps, 0);
}

TEST(ScriptRecorder, CountsEachTrainingSampleOnceHoweverAFrameworkFetches) {
  std::mt19937 random(0);
  for (int trial = 0; trial < 500; ++trial) {
    const std::size_t accumulation = 1 + random() % 3;
    const bool looks_ahead = random() % 2 == 0;
    const bool fetches_all_first = random() % 2 == 0;
    const bool has_closure = random() % 2 == 0;
    PlayedScript played;
    std::uint64_t sources = 0;
    std::uint64_t steps = 0;
    std::size_t samples = 0;
    double evaluating = 0;
    for (int epoch = 0; epoch < 3; ++epoch) {
      const std::uint64_t source = ++sources;
      const std::size_t batches = accumulation * (3 + random() % 3);
      std::size_t fetched = 0;
      const auto fetch_until = [&](std::size_t wanted) {
        for (; fetched < wanted + (looks_ahead ? 1 : 0); ++fetched) {
          const std::size_t size = fetched < batches ? 1 + random() % 9 : 0;
          samples += size;
          played.fetch(source, size);
        }
      };
      for (std::size_t used = 0; used < batches; ++steps) {
        if (fetches_all_first) fetch_until(used + accumulation);
        for (std::size_t part = 0; part < accumulation; ++part) {
          fetch_until(++used);
          if (has_closure && part + 1 == accumulation) played.mark(Mark::kOptimizerBegin, 0);
          played.passes();
        }
        if (!has_closure) played.mark(Mark::kOptimizerBegin, 0);
        played.mark(Mark::kOptimizerEnd, 2, 1);
        if (steps == 0 || used == batches || random() % 3 != 0) continue;
        const std::uint64_t evaluation = ++sources;
        for (int batch = 0; batch < 3; ++batch) played.fetch(evaluation, 100);
        evaluating += 3;
        if (random() % 2 == 0) played.fetch(evaluation, 0, 0);
      }
    }
    ASSERT_EQ(played.totals().steps, steps) << trial;
    ASSERT_EQ(played.totals().samples, samples) << trial;
    ASSERT_EQ(played.recorder.usual_passes(), accumulation) << trial;
    ASSERT_EQ(played.totals().pauses.evaluating, evaluating) << trial;
    ASSERT_EQ(played.totals().seconds + evaluating, played.time) << trial;
  }
}

TEST(ScriptRecorder, SeveralOptimizersMakeOneStepOfABatch) {
  PlayedScript gan;
  PlayedScript two_groups;
  for (int step = 0; step < 5; ++step) {
    gan.fetch(1, 8);
    two_groups.fetch(1, 8);
    two_groups.passes();
    for (const std::uint64_t optimizer : {1, 2}) {
      gan.passes();
      gan.optimize(optimizer);
      two_groups.optimize(optimizer);
    }
  }
  for (const PlayedScript* played : {&gan, &two_groups}) {
    EXPECT_EQ(played->totals().steps, 5);
    EXPECT_EQ(played->totals().samples, 40);
    EXPECT_EQ(played->recorder.usual_passes(), 1);
  }
}

TEST(ScriptRecorder, APeekAndAListOfBatchesAreNoTraining) {
  PlayedScript played;
  played.fetch(7, 100);
  played.steps(3);
  EXPECT_EQ(played.totals().samples, 24);

  PlayedScript listed;
  for (const std::size_t size : {8, 8, 8, 0}) listed.fetch(1, size);
  listed.mark(Mark::kForward, 1, 0, 8);
  listed.passes();
  listed.optimize();
  EXPECT_EQ(listed.totals().samples, 8);
  EXPECT_TRUE(listed.recorder.needs_forward());
}

TEST(ScriptSummary, SplitsWaitsAndNamesTheSlowRank) {
  PlayedScript quick;
  PlayedScript slow;
  quick.steps(10, 4, 13);
  slow.steps(10, 16, 1);
  const Report report = script::summarise({quick.figures(), slow.figures()});
  EXPECT_DOUBLE_EQ(report.samples_per_second, 16.0 / 20);
  EXPECT_NEAR(report.shares.all_reduce, 1.0 / 20, 1e-12);
  EXPECT_NEAR(report.shares.straggler, 6.0 / 20, 1e-12);
  EXPECT_EQ(report.slow_rank, 1);
  EXPECT_EQ(report.global_batch, 16);
}

TEST(ScriptSummary, WithNoBackwardPassInSightItCountsStepsAndCallsTheirPartsUnknown) {
  PlayedScript played;
  for (int step = 0; step < 10; ++step) {
    played.fetch(1, 8);
    played.mark(Mark::kOptimizerBegin, 7);
    played.mark(Mark::kOptimizerEnd, 2, 1);
  }
  const Report report = script::summarise({played.figures()});
  EXPECT_DOUBLE_EQ(report.samples_per_second, 0.8);
  EXPECT_DOUBLE_EQ(report.shares.input, 0.1);
  EXPECT_TRUE(std::isnan(report.shares.compute) && std::isnan(report.shares.other));
  EXPECT_THAT(report.advice, testing::StartsWith("cannot tell"));
}

TEST(ScriptHang, OnGpusTheRankThatIsFurthestBehindIsTheStuckOne) {
  run_control_planes({.ranks = 4, .hosts = {"a", "a", "b", "b"}}, [](collectives::ControlPlane& control) {
    const script::Position reading{.step = 9, .calls = 25, .stack = "  item"};
    EXPECT_THAT(
        script::describe_hang(control, {{0, reading}, {1, {.step = 8, .calls = 22, .stack = "  open"}}, {3, reading}},
                              {2}, base::Seconds(5)),
        testing::EndsWith("\nno answer from rank 2 on b: dead, stopped or cut off\nrank 1 on a is stuck in step 8:\n  "
                          "open\nrank 0 on a, rank 3 on b are waiting in step 9:\n  item"));
  });
}

}  // namespace
}  // namespace ringside::test
