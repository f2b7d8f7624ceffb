#include <ringside/report.hpp>

#include "platform/topology/placement/binding.hpp"
#include "runtime/report/step_recorder.hpp"
#include "runtime/session/watchdog/watchdog.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/made_up_time.hpp"
#include "tests/support/thread_ranks.hpp"

namespace ringside::test {
namespace {

TEST(Accounting, PutsEachPartOfAStepDownToItsCause) {
  report::StepMarks marks{.asked = event_at(1),
                          .delivered = event_at(8),
                          .copy_started = event_at(6),
                          .copied = event_at(8),
                          .begun = event_at(9),
                          .computed = event_at(23),
                          .reduced = event_at(27),
                          .ended = event_at(30)};
  const auto parts = [&](const Event& previous_end) {
    const TimeShares seconds = report::seconds_of(marks, previous_end);
    return std::vector{seconds.input,   seconds.copy,      seconds.all_reduce,
                       seconds.compute, seconds.optimizer, seconds.other};
  };
  EXPECT_THAT(parts(event_at(0)), ElementsAre(5, 2, 4, 14, 3, 2));
  EXPECT_THAT(parts({}), ElementsAre(0, 0, 4, 14, 3, 0)) << "nothing counts before a step that follows a pause";
  EXPECT_THAT(parts(event_at(8.5)), ElementsAre(0, 0, 4, 14, 3, 0.5))
      << "a batch that is used again was not waited for again";
  marks.copy_started = event_at(-5);
  EXPECT_THAT(parts(event_at(0)), ElementsAre(0, 7, 4, 14, 3, 2));
  marks.copied = event_at(-4);
  marks.delivered = event_at(1);
  EXPECT_THAT(parts(event_at(0)), ElementsAre(0, 0, 4, 14, 3, 9)) << "a copy that finished in time costs nothing";
  marks.normalized = event_at(4);
  EXPECT_THAT(parts(event_at(0)), ElementsAre(0, 0, 4, 17, 3, 6)) << "normalising is not the program's own code";
}

TEST(Accounting, AStepIsLaunchBoundIfTheGpuKeepsUpWithTheHost) {
  EXPECT_TRUE(report::is_launch_bound({.begun = event_at(10), .ended = event_at(30), .queued = event_at(29)}));
  EXPECT_FALSE(report::is_launch_bound({.begun = event_at(10), .ended = event_at(30), .queued = event_at(20)}));
  EXPECT_FALSE(report::is_launch_bound({.begun = event_at(10), .ended = event_at(30)}));
}

TEST(Accounting, PutsTheKernelsCountersOverTheTimeOfTraining) {
  const report::CpuCounters before{.wall = 100,
                                   .threads = {{1, {false, 5, 5}}},
                                   .running = 5,
                                   .busy = 50,
                                   .quotas = {{"job", {0.1, 0.1, 7, 7}}},
                                   .major_faults = 3};
  // Thread 2 only polls, and thread 3 loads. Two CPUs were each held back for half of 40 periods.
  const report::CpuCounters after{.wall = 110,
                                  .threads = {{1, {false, 9, 8}}, {2, {false, 0.1, 9}}, {3, {true, 1, 3}}},
                                  .running = 11,
                                  .busy = 58.01,
                                  .stolen = 1.01,
                                  .quotas = {{"job", {0.1, 0.1, 47, 11}}},
                                  .major_faults = 10};
  report::CpuMeter meter;
  RankReport rank;
  meter.describe(rank);
  EXPECT_EQ(rank.cpu_wait_fraction, std::nullopt);
  meter.add(before, after);
  meter.describe(rank);
  const RankUsage& usage = rank.usage;
  EXPECT_THAT((std::vector{rank.cpu_wait_fraction.value_or(-1), usage.loader_cpu_wait_fraction, usage.own_cpus,
                           usage.loader_cpus, usage.foreign_cpus, usage.steal_fraction, usage.throttled_fraction}),
              testing::Pointwise(testing::DoubleNear(1e-9), {0.3, 0.75, 0.6, 0.1, 0.2, 0.1, 0.2}));
  EXPECT_EQ(usage.major_faults, 7);
}

TEST(Accounting, ReadsThisProcesssOwnCounters) {
  std::jthread loader([](const std::stop_token& stop) { eventually([&] { return stop.stop_requested(); }); });
  pthread_setname_np(loader.native_handle(), "loader");
  const auto counters = report::CpuCounters::read(topology::current_cpus());
  EXPECT_GT(counters.running, 0);
  EXPECT_GT(counters.minor_faults, 0);
  if (!std::filesystem::exists("/proc/self/schedstat")) GTEST_SKIP() << "this kernel keeps no figures of scheduling";
  EXPECT_FALSE(counters.threads.at(gettid()).loads);
  EXPECT_EQ(std::ranges::count_if(counters.threads, [](const auto& thread) { return thread.second.loads; }), 1);
}

TEST(Accounting, QuantilesAgreeWithSorting) {
  Dice dice(6);
  report::Histogram histogram;
  std::vector<double> values;
  for (const float exponent : dice.floats(1000)) histogram.add(values.emplace_back(std::exp(5 * exponent)));
  std::sort(values.begin(), values.end());
  EXPECT_NEAR(histogram.quantile(0.5) / values[499], 1, 0.006);
  EXPECT_NEAR(histogram.quantile(0.99) / values[989], 1, 0.006);
}

TEST(Accounting, ASlowRunKeepsTheDigitsOfItsSpeed) {
  EXPECT_THAT(to_text(Report{.samples_per_second = 0.2678}), HasSubstr(" 0.268 samples/s"));
  EXPECT_THAT(to_text(Report{.samples_per_second = 31535.4}), HasSubstr(" 31535 samples/s"));
}

TEST(Watchdog, BlamesAFailureThenSilenceThenWhoeverIsNotWaiting) {
  run_control_planes({.ranks = 3, .hosts = {"a", "b", "c"}}, [](collectives::ControlPlane& control) {
    const session::RankStatus waiting{"step 4, waiting for the device", true};
    EXPECT_EQ(session::diagnose(control, {{0, waiting}, {2, {.failure = "bad", .status = 2}}}, "").message,
              "rank 2 on c: bad");
    EXPECT_THAT(session::diagnose(control, {{0, waiting}, {2, {"forward"}}}, "why").message,
                AllOf(HasSubstr("no answer from rank 1 on b:"), HasSubstr("why")));
    EXPECT_THAT(session::diagnose(control, {{0, waiting}, {1, waiting}, {2, {"step 4, forward"}}}, "").message,
                HasSubstr("rank 2 on c is stuck in step 4, forward"));
    EXPECT_EQ(session::diagnose(control, {{0, waiting}, {1, waiting}, {2, waiting}}, "why").message, "why");
    EXPECT_THAT(session::diagnose(control, {{0, waiting}, {1, waiting}, {2, {"step 3, saving", true}}}, "why").message,
                HasSubstr("why. Every rank is waiting, rank 0 on a in step 4, waiting for the device, but rank 2 on c "
                          "in step 3, saving"));
  });
}

}  // namespace
}  // namespace ringside::test
