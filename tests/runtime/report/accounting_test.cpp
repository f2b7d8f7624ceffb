#include <ringside/report.hpp>

#include "runtime/report/step_recorder.hpp"
#include "runtime/report/verdict.hpp"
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
}

report::Verdict verdict_of(const std::vector<TimeShares>& shares) {
  std::vector<RankReport> ranks;
  ranks.reserve(shares.size());
  for (const TimeShares& own : shares) ranks.push_back({.host = "h", .shares = own});
  return report::judge(ranks, {});
}

TEST(Accounting, NamesTheLargestLossAndWhatItIsWorth) {
  EXPECT_EQ(verdict_of({{.input = 0.1, .compute = 0.9}}).name, "compute");
  EXPECT_EQ(verdict_of({{.input = 0.3, .compute = 0.7}}).name, "input");
  EXPECT_EQ(verdict_of({{.input = 0.2, .copy = 0.3, .compute = 0.5}}).name, "copy");
  EXPECT_EQ(
      verdict_of({{.all_reduce = 0.4, .compute = 0.6}, {.all_reduce = 0.4, .compute = 0.55, .straggler = 0.05}}).name,
      "communication");
  const report::Verdict slow = verdict_of(
      {{.compute = 0.25, .straggler = 0.75}, {.input = 0.75, .compute = 0.25}, {.compute = 0.25, .straggler = 0.75}});
  EXPECT_EQ(slow.name, "straggler");
  EXPECT_EQ(slow.slow_rank, 1);
  EXPECT_EQ(slow.gain, 4);
  EXPECT_THAT(slow.advice, HasSubstr("rank 1 on h holds the others up, mostly in its input"));
  EXPECT_EQ(verdict_of({{.compute = 0.7, .straggler = 0.3}, {.compute = 0.75, .straggler = 0.25}}).slow_rank,
            std::nullopt);
}

TEST(Accounting, AdvisesOnlyWhatIsLeftToDo) {
  EXPECT_THAT(verdict_of({{.all_reduce = 0.1, .compute = 0.3, .other = 0.6}}).advice, HasSubstr("own code"));
  const std::vector<RankReport> slow_links(4, {.shares = {.all_reduce = 0.5, .compute = 0.5}});
  EXPECT_THAT(report::judge(slow_links, {.hosts = 4}).advice, HasSubstr("order the hosts"));
  EXPECT_THAT(report::judge(slow_links, {.hosts = 4, .hosts_ordered = true}).advice, Not(HasSubstr("order the hosts")));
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
  });
}

}  // namespace
}  // namespace ringside::test
