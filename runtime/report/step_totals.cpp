#include "runtime/report/step_totals.hpp"

#include <algorithm>
#include <numeric>

#include "runtime/report/step_marks.hpp"

namespace ringside::report {

void StepTotals::add(const TimeShares& step, std::size_t step_samples, bool warm_up) {
  const double length = sum_of(step);
  for (const auto part : kTimeParts) parts.*part += step.*part;
  seconds += length;
  if (!warm_up) {
    ++steady.steps;
    steady.samples += step_samples;
    for (const auto part : kTimeParts) steady.parts.*part += step.*part;
    steady.seconds += length;
  }
  step_seconds.add(length);
  samples += step_samples;
  global_batch = std::max(global_batch, step_samples);
  if (waits.size() < kKeptWaits) waits.emplace_back();
  // Ranks take different times to warm up, which does not make one a straggler.
  const bool is_typical = !warm_up || steady.steps == 0;
  if (!warm_up && steady.steps == 1) std::fill(waits.begin(), waits.end(), 0.0F);
  waits[steps++ % kKeptWaits] = is_typical ? static_cast<float>(step.all_reduce) : 0;
}

TimeShares StepTotals::shares(double straggling) const {
  const Steady measured = typical();
  TimeShares result;
  for (const auto part : kTimeParts) result.*part = measured.seconds > 0 ? measured.parts.*part / measured.seconds : 0;
  result.straggler = result.all_reduce * straggling;
  result.all_reduce -= result.straggler;
  return result;
}

double sum_of(const TimeShares& parts) {
  double sum = 0;
  for (const auto part : kTimeParts) sum += parts.*part;
  return sum;
}

double straggling_share(const std::vector<float>& own, const std::vector<std::vector<float>>& all_waits) {
  std::vector<float> least = own;
  for (const std::vector<float>& theirs : all_waits) {
    for (std::size_t step = 0; step < std::min(least.size(), theirs.size()); ++step)
      least[step] = std::min(least[step], theirs[step]);
  }
  const double waited = std::accumulate(own.begin(), own.end(), 0.0);
  return waited > 0 ? 1 - std::accumulate(least.begin(), least.end(), 0.0) / waited : 0;
}

}  // namespace ringside::report
