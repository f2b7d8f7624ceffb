// Verdicts on made-up measurements. bench/verdicts.py plants the causes for real.

#include "runtime/report/verdict.hpp"

#include <set>

#include "runtime/report/losses.hpp"
#include "runtime/report/step_marks.hpp"
#include "tests/support/checks.hpp"

namespace ringside::test {
namespace {

RankReport rank_with(const TimeShares& shares, double cpu_wait = 0, RankUsage usage = {}) {
  usage.program_fraction = shares.other - usage.saving_fraction;
  return {.host = "h",
          .device = usage.gpu ? "cuda" : "cpu",
          .cpus = "0",
          .pinned = true,
          .shares = shares,
          .cpu_wait_fraction = cpu_wait,
          .usage = usage};
}

Report judged(const std::vector<RankReport>& ranks, Report report = {},
              report::Reader reader = report::Reader::kCommand) {
  if (report.steps == 0) report.steps = 100;
  report.ranks = ranks;
  report.shares = report::mean_shares(ranks);
  report::add_verdict(report, reader, false);
  return report;
}

void expect_named(const Report& report, const std::string& verdict, double gain, std::optional<int> slow_rank = {}) {
  EXPECT_EQ(report.verdict + ": " + report.cause, verdict);
  EXPECT_NEAR(report.expected_gain, gain, 0.01) << verdict;
  EXPECT_EQ(report.slow_rank, slow_rank) << verdict;
}

TEST(Verdict, NamesTheLargestLossAndWhatItIsWorth) {
  expect_named(judged({rank_with({.input = 0.1, .compute = 0.9})}), "compute: model", 1);
  expect_named(judged({rank_with({.input = 0.3, .compute = 0.7})}), "input: storage", 1 / 0.7);
  expect_named(judged({rank_with({.input = 0.2, .copy = 0.3, .compute = 0.5})}), "copy: copying", 1 / 0.7);
  expect_named(judged({rank_with({.all_reduce = 0.4, .compute = 0.6}),
                       rank_with({.all_reduce = 0.4, .compute = 0.55, .straggler = 0.05})}),
               "communication: links", 1 / 0.6);
  expect_named(judged({rank_with({.all_reduce = 0.1, .compute = 0.3, .other = 0.6})}), "other: program", 2.5);
  const RankReport waiting = rank_with({.compute = 0.25, .straggler = 0.75});
  const Report slow = judged({waiting, rank_with({.input = 0.75, .compute = 0.25}), waiting});
  expect_named(slow, "straggler: slow rank", 4, 1);
  EXPECT_THAT(slow.advice, HasSubstr("rank 1 on h holds the others up, mostly in its input"));
}

TEST(Verdict, SuspectsAProgramsOwnLoaderOnlyIfItHasOne) {
  const RankReport idle = rank_with({.compute = 0.4, .other = 0.6});
  EXPECT_THAT(judged({idle}).advice, HasSubstr("which includes getting its batches, takes 60% of the time"));
  EXPECT_THAT(judged({idle}, {.loader = {.workers = 1}}).advice, HasSubstr("or its logging, takes 60% of the time"));
}

TEST(Verdict, SaysWhenItCannotTell) {
  const Report in_turn =
      judged({rank_with({.compute = 0.7, .straggler = 0.3}), rank_with({.compute = 0.75, .straggler = 0.25})});
  expect_named(in_turn, "straggler: unknown", 1 / 0.725);
  const Report brief = judged({rank_with({.input = 0.5, .compute = 0.5})}, {.steps = 3, .warm_up = {.steps = 1}});
  expect_named(brief, "other: unknown", 1);
  const Report shared = judged({rank_with({.compute = 1}, 0, {.gpu = GpuUsage{.other_processes = 1}})});
  for (const Report& report : {in_turn, brief, shared}) EXPECT_THAT(report.advice, testing::StartsWith("cannot tell"));
}

TEST(Verdict, BlamesWhoeverTookTheCoreAndNotTheWaitsThatFollow) {
  const RankReport waiting = rank_with({.all_reduce = 0.3, .compute = 0.4, .straggler = 0.3});
  const auto beside = [&](const RankUsage& usage) {
    return judged({waiting, rank_with({.all_reduce = 0.3, .compute = 0.7}, 0.5, usage)});
  };
  expect_named(beside({.own_cpus = 0.5, .foreign_cpus = 0.5}), "contention: shared cores", 2, 1);
  expect_named(beside({.own_cpus = 1, .saving_cpus = 0.5}), "other: checkpoints", 2);
  expect_named(beside({.throttled_fraction = 0.5}), "contention: CPU quota", 2, 1);
  expect_named(beside({.steal_fraction = 0.5}), "contention: stolen time", 2, 1);
  expect_named(judged({rank_with({.input = 0.05, .compute = 0.95}, 0.4, {.own_cpus = 1, .loader_cpus = 0.9})},
                      {.loader = {.decode = 9}}),
               "input: decoding", 10);
}

TEST(Verdict, PromisesNoMoreThanTheLoadersShareOfFullCores) {
  const RankReport crowded = rank_with({.input = 0.2, .compute = 0.8}, 0.9, {.own_cpus = 1, .loader_cpus = 0.9});
  expect_named(judged({crowded}, {.loader = {.decode = 9}}), "input: decoding", 10);
}

/// The steps' thread runs for 0.4 and waits for 0.2, so a third of the half that it spends on steps is waiting.
TEST(Verdict, CountsAWaitForTheWritersCoreDuringASaveOnce) {
  const RankUsage usage{.own_cpus = 0.7, .saving_cpus = 0.3, .saving_fraction = 0.5};
  expect_named(judged({rank_with({.compute = 0.5, .other = 0.5}, 0.2, usage)}), "other: checkpoints", 3);
}

TEST(Verdict, AQuotaAlsoCostsTheWaitsOfRanksThatItStopsInTurn) {
  const RankReport stopped = rank_with({.compute = 0.8, .straggler = 0.2}, 0.5, {.throttled_fraction = 0.5});
  expect_named(judged({stopped, stopped}), "contention: CPU quota", 2.5);
}

TEST(Verdict, ASharedCoreSlowsTheAllReduceTooUnlessThatWaitsForALink) {
  const RankReport crowded =
      rank_with({.all_reduce = 0.25, .compute = 0.75}, 0.5, {.own_cpus = 0.3, .foreign_cpus = 0.7});
  RankReport waiting = rank_with({.all_reduce = 0.25, .compute = 0.25, .straggler = 0.5});
  expect_named(judged({waiting, crowded}), "contention: shared cores", 1 / 0.3, 1);
  waiting.host = "elsewhere";
  expect_named(judged({waiting, crowded}), "contention: shared cores", 2, 1);
}

TEST(Verdict, OtherProcessesCostNothingUnlessARankWaitsForThem) {
  expect_named(judged({rank_with({.compute = 1}, 0.01, {.own_cpus = 1, .foreign_cpus = 3})}), "compute: model", 1);
  const RankUsage crowded{
      .loader_cpu_wait_fraction = 0.5, .own_cpus = 2, .loader_cpus = 2, .foreign_cpus = 2, .gpu = GpuUsage{}};
  expect_named(judged({rank_with({.compute = 1}, 0.5, crowded)}), "compute: model", 1);
  expect_named(judged({rank_with({.input = 0.4, .compute = 0.6}, 0, crowded)}), "contention: shared cores", 1 / 0.6);
}

TEST(Verdict, TellsAGpuThatWaitsForLaunchesFromOneThatIsBusyOrThrottled) {
  const auto with = [](double launch_bound, const GpuUsage& gpu) {
    return judged({rank_with({.compute = 1}, 0, {.launch_bound_fraction = launch_bound, .gpu = gpu})}, {.tf32 = true});
  };
  expect_named(with(1, {.busy_fraction = 0.33}), "other: launching", 3.03);
  EXPECT_THAT(with(1, {.busy_fraction = 0.33}).advice, HasSubstr("--replay on"));
  expect_named(with(1, {}), "other: launching", 1);
  expect_named(with(0, {.busy_fraction = 0.99, .clock = 1650, .max_clock = 2000, .throttle_reasons = {"power cap"}}),
               "compute: model", 1);
  expect_named(with(0, {.busy_fraction = 0.99, .clock = 800, .max_clock = 2000, .throttle_reasons = {"thermal"}}),
               "contention: GPU clock", 2);
}

TEST(Verdict, NamesABatchThatIsTooSmallForItsOptimizer) {
  expect_named(judged({rank_with({.compute = 0.4, .other = 0.1, .optimizer = 0.5})}), "other: small batches", 2.5);
  const std::vector ranks{rank_with({.compute = 0.85, .optimizer = 0.15})};
  expect_named(judged(ranks, {.roofline = Roofline{600, 100, 45, 100, 50}}), "other: small batches", 1 / 0.425);
  expect_named(judged(ranks, {.roofline = Roofline{6000, 100, 45, 100, 50}}), "compute: model", 1);
}

TEST(Verdict, AdvisesOnlyWhatIsLeftToDo) {
  std::vector<RankReport> ranks(4, rank_with({.all_reduce = 0.5, .compute = 0.5}));
  for (std::size_t index = 0; index < ranks.size(); ++index) ranks[index].host = std::to_string(index);
  EXPECT_THAT(judged(ranks).advice, AllOf(HasSubstr("--wire bf16"), HasSubstr("order the hosts")));
  EXPECT_THAT(judged(ranks, {.parameters = 10, .bucket_bytes = {20}, .host_order = "fabric"}).advice,
              AllOf(Not(HasSubstr("--wire")), Not(HasSubstr("order the hosts"))));
}

TEST(Verdict, NamesOnlySettingsThatItsReaderHas) {
  const auto advice = [](const TimeShares& shares, report::Reader reader) {
    return judged({rank_with(shares), rank_with(shares)}, {}, reader).advice;
  };
  for (const auto& [shares, of_command, of_program, of_script] :
       {std::tuple{TimeShares{.input = 0.5, .compute = 0.5}, "raise --workers", "raise workers", "raise num_workers"},
        {{.all_reduce = 0.5, .compute = 0.5}, "raise --global-batch", "raise global_batch", "no_sync()"},
        {{.compute = 0.4, .optimizer = 0.6}, "raise --global-batch", "raise global_batch", "fused=True"}}) {
    EXPECT_THAT(advice(shares, report::Reader::kCommand), HasSubstr(of_command));
    EXPECT_THAT(advice(shares, report::Reader::kProgram), AllOf(HasSubstr(of_program), Not(HasSubstr("--"))));
    EXPECT_THAT(advice(shares, report::Reader::kScript), AllOf(HasSubstr(of_script), Not(HasSubstr("--"))));
  }
}

TEST(Verdict, TheGainAgreesWithTheVerdictWhateverWasMeasured) {
  Dice dice(16);
  const auto fraction = [&] { return dice.one_in(3) ? dice.between(0, 100) / 100.0 : 0; };
  std::set<std::string> verdicts;
  for (int round = 0; round < 2000; ++round) {
    std::vector<RankReport> ranks(dice.between(1, 4));
    for (RankReport& rank : ranks) {
      TimeShares shares{.compute = 2};
      double sum = 0;
      for (const auto part : report::kTimeParts) sum += shares.*part += fraction();
      for (const auto part : report::kTimeParts) shares.*part /= sum;
      rank = rank_with(shares, fraction(),
                       {.own_cpus = fraction(), .loader_cpus = fraction() / 4, .foreign_cpus = fraction() / 4});
    }
    const Report report = judged(ranks);
    verdicts.insert(report.verdict);
    ASSERT_TRUE(report.verdict == "compute" ? report.expected_gain == 1
                                            : report.expected_gain > 1.1 && report.expected_gain < 1001)
        << report.advice;
    ASSERT_LT(report.slow_rank.value_or(0), std::ssize(ranks));
  }
  EXPECT_EQ(verdicts.size(), 7);
}

}  // namespace
}  // namespace ringside::test
