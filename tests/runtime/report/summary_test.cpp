// Whole reports, from steps whose times are made up. bench/verdicts.py plants the same bottlenecks under a real clock.

#include "runtime/report/summary.hpp"

#include <algorithm>
#include <cmath>

#include <ringside/mlp.hpp>

#include "pipeline/loader/batch_info.hpp"
#include "platform/base/json.hpp"
#include "runtime/report/verdict.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/made_up_time.hpp"
#include "tests/support/thread_ranks.hpp"

namespace ringside::test {
namespace {

using testing::StartsWith;

/// For how many seconds each part of a step holds a rank up.
struct StepPlan {
  double read = 0;
  double decode = 0;
  double copy = 0;
  double compute = 1;
  double all_reduce = 0;
  double optimizer = 0;
  /// These come between steps. An evaluation is a pause, and one also follows the last step.
  double save = 0;
  double program = 0;
  double evaluation = 0;

  [[nodiscard]] double until_gradients() const { return read + decode + copy + compute; }
};

constexpr int kPlannedSteps = 5;
constexpr std::size_t kPlannedBatch = 8;
/// What the first step takes longer.
constexpr double kWarmUpSeconds = 10;

/// Marks the steps as a trainer does. No all-reduce can start until `slowest` seconds into its step.
void record_steps(report::StepRecorder& recorder, Stream& stream, MadeUpClock& clock, const StepPlan& plan,
                  double slowest) {
  const auto after = [&](double seconds) {
    clock += seconds;
    return stream.record();
  };
  detail::BatchInfo info{.identity = 1, .options = {.workers = 1}, .memory = {.pinned = true}};
  const Batch batch{.global_size = kPlannedBatch, .info = &info};
  for (int step = 1; step <= kPlannedSteps; ++step) {
    info.asked = after(0);
    info.copy_started = after(plan.read + plan.decode);
    info.copied = info.delivered = after(plan.copy);
    info.statistics.read += plan.read;
    info.statistics.decode += plan.decode;
    recorder.begin_step(step, &batch);
    clock += plan.compute + (step == 1 ? kWarmUpSeconds : 0);
    recorder.end_backward();
    recorder.begin_bucket(stream);
    clock += slowest - plan.until_gradients() + plan.all_reduce;
    recorder.end_bucket(stream);
    recorder.end_reduction();
    recorder.end_step(after(plan.optimizer));
    stream.synchronize();
    recorder.collect(std::nullopt);
    clock += plan.save;
    recorder.end_save();
    clock += plan.program;
    if (plan.evaluation == 0) continue;
    recorder.pause();
    recorder.add_pause(&report::StepTotals::Pauses::evaluating, base::Seconds(plan.evaluation));
  }
  recorder.pause();
}

/// Of a job with a rank for each plan.
Report report_of(const std::vector<StepPlan>& plans, const report::RunFacts& facts = {}) {
  const double slowest = std::ranges::max(plans, {}, &StepPlan::until_gradients).until_gradients();
  std::vector<MadeUpClock> clocks(plans.size());
  Report result;
  const auto body = [&](Context& context) {
    Stream& compute = context.device().compute();
    report::StepRecorder recorder(detail::Rank::of(context), 1, false);
    record_steps(recorder, compute, clocks[context.rank()], plans[context.rank()], slowest);
    Report own = report::summarise(detail::Rank::of(context), recorder, facts);
    if (context.rank() == 0) result = std::move(own);
  };
  run_ranks(
      {.ranks = static_cast<int>(plans.size()), .device = [&](int rank) { return device_timed_by(clocks[rank]); }},
      body);
  // What the kernel measured of these few real microseconds has no bearing on the made-up seconds.
  for (RankReport& rank : result.ranks) {
    rank.cpu_wait_fraction = 0;
    rank.usage = {.saving_fraction = rank.usage.saving_fraction,
                  .program_fraction = rank.usage.program_fraction,
                  .saving_seconds = rank.usage.saving_seconds,
                  .evaluating_seconds = rank.usage.evaluating_seconds};
  }
  report::add_verdict(result, report::Reader::kCommand, false);
  return result;
}

TEST(Summary, NamesEachPlantedBottleneckAndWhatMendingItGains) {
  for (const auto& [plan, verdict] : std::vector<std::pair<StepPlan, std::string>>{
           {{.read = 3}, "input: reading takes 100%"},
           {{.read = 0.75, .decode = 2.25}, "input: decoding and transforming take 75%"},
           {{.copy = 3}, "copy: copy fewer bytes"},
           {{.all_reduce = 3}, "communication: "},
           {{.save = 3}, "other: checkpoints take 75%"},
           {{.program = 3}, "other: the program's own code"},
           {{.evaluation = 3}, "other: evaluations take 75%"}}) {
    const Report report = report_of({plan, plan});
    EXPECT_THAT(report.verdict + ": " + report.advice, StartsWith(verdict));
    EXPECT_DOUBLE_EQ(report.expected_gain, 4) << verdict;
  }
  const Report healthy = report_of({{}, {}});
  EXPECT_EQ(healthy.verdict, "compute");
  EXPECT_EQ(healthy.expected_gain, 1);
}

TEST(Summary, TellsAStragglerFromTheAllReduce) {
  const Report report = report_of({{.all_reduce = 1}, {.all_reduce = 1}, {.compute = 7, .all_reduce = 1}});
  EXPECT_EQ(report.verdict, "straggler");
  EXPECT_EQ(report.slow_rank, 2);
  EXPECT_THAT(report.advice, testing::ContainsRegex("^rank 2 on .* mostly in its compute"));
  EXPECT_DOUBLE_EQ(report.ranks[0].shares.straggler, 6.0 / 8);
  EXPECT_EQ(report.ranks[2].shares.straggler, 0);
  for (const RankReport& rank : report.ranks) EXPECT_DOUBLE_EQ(rank.shares.all_reduce, 1.0 / 8);
}

TEST(Summary, AccountsForEverySecondAndKeepsTheWarmUpApart) {
  const StepPlan plan{.read = 1, .copy = 2, .compute = 8, .all_reduce = 4, .optimizer = 1};
  const Report report = report_of({plan, plan}, {.bucket_bytes = {400}});
  const double first_step = kWarmUpSeconds + 13;  // The wait for the first batch is set-up.
  EXPECT_EQ(report.seconds, first_step + 16 * (kPlannedSteps - 1));
  EXPECT_EQ(report.warm_up.steps, 1);
  EXPECT_EQ(report.warm_up.seconds, first_step);
  EXPECT_DOUBLE_EQ(report.samples_per_second, kPlannedSteps * kPlannedBatch / report.seconds);
  EXPECT_EQ(report.steady_samples_per_second, kPlannedBatch / 16.0);
  EXPECT_NEAR(report.step_seconds.median, 16, 0.1);
  const TimeShares& shares = report.shares;
  EXPECT_THAT(
      (std::vector{shares.input, shares.copy, shares.compute, shares.all_reduce, shares.optimizer, shares.other}),
      ElementsAre(1 / 16.0, 2 / 16.0, 8 / 16.0, 4 / 16.0, 1 / 16.0, 0));
  EXPECT_EQ(report.hops.all_reduce.bytes_per_second, 100);
  EXPECT_EQ(report.hops.all_reduce.hidden, 0);
}

TEST(Roofline, PutsTheModelsWorkOverItsComputeTimeBesideTheDevicesPeaks) {
  const auto with_bytes = [](double bytes) {
    const auto roof = [] { return report::Roof{.operations = 1000, .bytes = 100}; };
    return report_of({{.compute = 4, .optimizer = 0.25}},
                     {.work = Work{.operations = 2000, .bytes = bytes}, .roof = roof});
  };
  const Report light = with_bytes(125);
  EXPECT_EQ(nlohmann::json::parse(to_json(light)).at("roofline"), nlohmann::json::parse(R"({
    "operations": 2000, "bytes": 125, "intensity": 16, "operations_per_second": 500,
    "peak_operations_per_second": 1000, "peak_bytes_per_second": 100, "bound": "compute"})"));
  EXPECT_THAT(to_text(light), HasSubstr("Roofline   compute-bound at 16"));
  EXPECT_THAT(light.advice, Not(HasSubstr("memory")));

  const Report heavy = with_bytes(250);
  EXPECT_THAT(to_text(heavy), HasSubstr("Roofline   memory-bound at 8"));
  EXPECT_THAT(heavy.advice, HasSubstr("bound by memory"));
  EXPECT_FALSE(report_of({{}}).roofline.has_value()) << "a model that does not count its work has none";
}

TEST(Roofline, TheCpuHasBothPeaks) {
  Device device = Device::cpu();
  Mlp model({4, 2});
  const report::Roof roof = report::measure_roof(device, model, {});
  EXPECT_TRUE(std::isnormal(roof.operations));
  EXPECT_TRUE(std::isnormal(roof.bytes));
}

TEST(Roofline, IsNeverExceeded) {
  const auto low = [] { return report::Roof{.operations = 10, .bytes = 1}; };
  const Roofline roofline = report_of({{.compute = 4}}, {.work = Work{.operations = 2000, .bytes = 100}, .roof = low})
                                .roofline.value_or(Roofline{});
  EXPECT_EQ(roofline.peak_operations_per_second, 500);
  EXPECT_EQ(roofline.peak_bytes_per_second, 25);
}

/// Notes the products that it is asked for, and perhaps fails in them.
class Multiplier final : public Model {
 public:
  [[nodiscard]] std::vector<Parameter> parameters() const override { return {}; }
  void initialise(std::size_t /*parameter*/, std::span<float> /*values*/, std::uint64_t /*seed*/) const override {}
  void prepare(Device& /*device*/, const SampleSpec& /*spec*/, std::size_t /*max_batch*/) override {}
  void forward(Pass& /*pass*/) override {}
  void backward(Pass& /*pass*/) override {}
  [[nodiscard]] Execution execution() const override { return {.bf16 = true}; }
  bool multiply(void* memory, std::size_t size) override {
    if (fails) throw std::bad_alloc();
    place = memory;
    largest = std::max(largest, size);
    clock += 1e-6;
    return true;
  }

  MadeUpClock clock = 0;
  bool fails = false;
  void* place = nullptr;
  std::size_t largest = 0;
};

TEST(Roofline, IsMeasuredInTheModelsPrecisionAndInSpareMemory) {
  Multiplier model;
  Device device = device_timed_by(model.clock);
  std::vector<float> spare(3 * 1024 * 1024 / 2, 5);
  EXPECT_NEAR(report::measure_roof(device, model, spare).operations / (2e6 * 1024 * 1024 * 1024), 1, 1e-6);
  EXPECT_EQ(model.largest, 1024);
  EXPECT_EQ(model.place, spare.data());
  EXPECT_EQ(spare, std::vector<float>(spare.size()));

  model.fails = true;
  EXPECT_EQ(report::measure_roof(device, model, spare).operations, 0);
  EXPECT_EQ(spare, std::vector<float>(spare.size()));
}

}  // namespace
}  // namespace ringside::test
