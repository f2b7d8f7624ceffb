#include "runtime/report/step_log.hpp"

#include <algorithm>

#include "platform/device/backend.hpp"

namespace ringside {

TimeShares seconds_of(const StepMarks& marks, const Event& previous_end) {
  TimeShares seconds{.all_reduce = marks.reduced.seconds_since(marks.computed),
                     .compute = marks.computed.seconds_since(marks.begun),
                     .optimizer = marks.ended.seconds_since(marks.reduced)};
  if (previous_end.backend() == nullptr) return seconds;

  const bool fresh_batch = marks.asked.backend() != nullptr && marks.asked.seconds_since(previous_end) >= 0;
  const double stall = fresh_batch ? marks.delivered.seconds_since(marks.asked) : 0;
  // Of the stall, the part during which the batch was being copied. Before that it was still being read.
  const double copying =
      fresh_batch ? std::min(marks.copied.seconds_since(marks.asked), marks.copied.seconds_since(marks.copy_started))
                  : 0;
  seconds.copy = std::clamp(copying, 0.0, stall);
  seconds.input = stall - seconds.copy;
  seconds.other = std::max(0.0, marks.begun.seconds_since(previous_end) - stall);
  return seconds;
}

StepLog::StepLog(detail::Job& job, std::size_t buckets, bool tracing, std::function<void(const StepRecord&)> on_retired)
    : job_(job),
      device_(job.device()),
      depth_(device_.is_cuda() ? std::tuple_size_v<decltype(in_flight_)> : 1),
      on_retired_(std::move(on_retired)),
      ledgers_(device_.allocate_pinned(in_flight_.size() * sizeof(kernels::Ledger)).buffer),
      timeline_(Timeline::capacity_for(job.group().size(), buckets, tracing)) {
  for (StepMarks& marks : in_flight_) marks.buckets.reserve(buckets);
  totals_.waits.reserve(StepTotals::kKeptWaits);
  totals_.epochs.reserve(1024);
  sizes_.reserve(16);
}

StepLog::~StepLog() { drain(device_.compute()); }

void StepLog::start_at(std::uint64_t step, double loss) {
  queued_ = step;
  progress_ = {.steps = step, .loss = loss};
  totals_.has_loss = step != 0;
  device_.backend()->activity->step = step + 1;
}

void StepLog::make_room() {
  while (queued_ - progress_.steps >= depth_) retire_oldest();
}

StepMarks& StepLog::open(const Batch* batch) {
  StepMarks& marks = in_flight_[queued_ % in_flight_.size()];
  auto buckets = std::move(marks.buckets);
  buckets.clear();
  marks = {.step = queued_ + 1, .buckets = std::move(buckets)};
  device_.backend()->activity->step = marks.step;
  if (batch != nullptr) {
    const detail::Delivery& delivery = *batch->delivery;
    marks.epoch = batch->epoch;
    marks.global_size = batch->global_size;
    marks.delivery = &delivery;
    marks.asked = delivery.asked;
    marks.delivered = delivery.delivered;
    marks.copy_started = delivery.copy_started;
    marks.copied = delivery.copied;
  }
  marks.warm_up = std::find(sizes_.begin(), sizes_.end(), marks.global_size) == sizes_.end();
  if (!running_since_) running_since_ = Clock::now();
  marks.begun = device_.compute().record();
  return marks;
}

void StepLog::close(const kernels::Ledger* ledger) {
  const std::size_t slot = queued_++ % in_flight_.size();
  StepMarks& marks = in_flight_[slot];
  if (std::find(sizes_.begin(), sizes_.end(), marks.global_size) == sizes_.end()) sizes_.push_back(marks.global_size);
  marks.has_ledger = ledger != nullptr;
  if (marks.has_ledger) device_.compute().copy(ledgers_.data<kernels::Ledger>() + slot, ledger, sizeof *ledger);
  marks.ended = device_.compute().record();
  if (marks.reduced.backend() == nullptr) marks.computed = marks.reduced = marks.ended;
  device_.backend()->activity->step = queued_ + 1;
  if (marks.delivery == nullptr) return;
  const detail::Delivery& delivery = *marks.delivery;
  totals_.loader = delivery.statistics;
  if (std::exchange(loader_, delivery.identity) != delivery.identity) {
    totals_.memory = delivery.memory;
    totals_.workers = delivery.options.workers;
    totals_.warnings.clear();
  }
  if (totals_.warnings.size() == delivery.warnings.size()) return;
  for (std::size_t index = totals_.warnings.size(); index < delivery.warnings.size(); ++index) {
    totals_.warnings.push_back(delivery.warnings[index]);
    if (index + delivery.skipped.size() >= delivery.warnings.size()) job_.warn_now(delivery.warnings[index]);
  }
  totals_.skipped_samples = delivery.skipped;
}

void StepLog::pause() {
  while (progress_.steps < queued_) retire_oldest();
  previous_end_ = {};
  if (running_since_) totals_.wall_seconds += std::max(0.0, Seconds(last_retired_ - *running_since_).count());
  running_since_.reset();
}

void StepLog::retire_oldest() {
  const std::size_t slot = progress_.steps % in_flight_.size();
  const StepMarks& marks = in_flight_[slot];
  {
    const During phase(*device_.backend(), Phase::kDevice);
    device_.backend()->activity->step = marks.step;
    marks.ended.synchronize();
    device_.backend()->activity->step = queued_ + 1;
  }
  last_retired_ = Clock::now();
  const TimeShares parts = seconds_of(marks, previous_end_);
  double seconds = 0;
  for (const auto part : kTimeParts) seconds += parts.*part;
  const kernels::Ledger* ledger = marks.has_ledger ? ledgers_.data<kernels::Ledger>() + slot : nullptr;
  add_to_totals(marks, parts, seconds, ledger);
  timeline_.add(marks, parts);
  previous_end_ = marks.ended;
  const StepTotals::Steady typical = totals_.typical();
  progress_ = {.steps = marks.step,
               .loss = ledger != nullptr ? ledger->loss / double{ledger->weight} : 0,
               .samples_per_second = static_cast<double>(typical.samples) / typical.seconds};
  if (ledger != nullptr) on_retired_({marks.step, marks.epoch, marks.global_size, seconds, ledger});
}

void StepLog::add_to_totals(const StepMarks& marks, const TimeShares& parts, double seconds,
                            const kernels::Ledger* ledger) {
  StepTotals& totals = totals_;
  for (const auto part : kTimeParts) totals.parts.*part += parts.*part;
  totals.seconds += seconds;
  totals.replayed += marks.replayed ? 1 : 0;
  if (!marks.warm_up) {
    ++totals.steady.steps;
    totals.steady.samples += marks.global_size;
    for (const auto part : kTimeParts) totals.steady.parts.*part += parts.*part;
    totals.steady.seconds += seconds;
  }
  totals.step_seconds.add(seconds);
  totals.samples += marks.global_size;
  totals.global_batch = std::max(totals.global_batch, marks.global_size);
  if (totals.waits.size() < StepTotals::kKeptWaits) totals.waits.emplace_back();
  // Ranks take different times to warm up, which does not make one a straggler.
  const bool is_typical = !marks.warm_up || totals.steady.steps == 0;
  if (!marks.warm_up && totals.steady.steps == 1) std::fill(totals.waits.begin(), totals.waits.end(), 0.0F);
  totals.waits[totals.steps++ % StepTotals::kKeptWaits] = is_typical ? static_cast<float>(parts.all_reduce) : 0;
  if (marks.copied.backend() != nullptr) totals.copying += marks.copied.seconds_since(marks.copy_started);
  for (const auto& [before, after] : marks.buckets) totals.reducing += after.seconds_since(before);
  totals.reductions += marks.buckets.empty() ? 0 : 1;

  if (totals.epochs.empty() || totals.epochs.back().epoch != marks.epoch)
    totals.epochs.push_back({.epoch = marks.epoch});
  StepTotals::Epoch& epoch = totals.epochs.back();
  epoch.samples += static_cast<double>(marks.global_size);
  epoch.seconds += seconds;
  if (ledger == nullptr) return;
  totals.has_loss = true;
  totals.skipped += ledger->gradient_scale < 0 ? 1 : 0;
  if (ledger->gradient_scale < 0) return;
  epoch.loss_sum += ledger->loss;
  epoch.scored += ledger->weight;
}

}  // namespace ringside
