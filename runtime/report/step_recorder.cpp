#include "runtime/report/step_recorder.hpp"

#include <algorithm>

#include "pipeline/loader/batch_info.hpp"
#include "platform/device/backend.hpp"
#include "platform/topology/placement/binding.hpp"

namespace ringside::report {

StepRecorder::StepRecorder(detail::Rank& rank, std::size_t buckets, bool tracing)
    : compute_(rank.device.compute()),
      cpus_(topology::current_cpus()),
      alone_(rank.control.size() == 1),
      timeline_(Timeline::capacity_for(rank.control.size(), buckets, tracing)) {
  if (rank.device.is_cuda()) {
    idle_ = rank.device.make_stream("clock");
    const auto address = topology::PciAddress::parse(rank.site.gpu_address().value_or(""));
    if (auto monitor = address ? topology::GpuMonitor::open(*address) : std::nullopt)
      gpu_meter_.emplace(std::move(*monitor));
  }
  for (StepMarks& marks : in_flight_) marks.buckets.reserve(buckets);
  totals_.waits.reserve(StepTotals::kKeptWaits);
  totals_.epochs.reserve(1024);
  sizes_.reserve(16);
}

void StepRecorder::start_at(std::uint64_t step, double loss) {
  totals_.first_step = step;
  if (step != 0) totals_.loss = loss;
}

void StepRecorder::begin_meeting() {
  if (!alone_) arrived_ = compute_.record();
}

void StepRecorder::end_meeting() {
  if (!alone_) met_ = compute_.record();
}

void StepRecorder::begin_step(std::uint64_t step, const Batch* batch) {
  current_ = &in_flight_[step % kMaxInFlight];
  StepMarks& marks = *current_;
  auto buckets = std::move(marks.buckets);  // Their memory is kept.
  buckets.clear();
  marks = {.step = step,
           .saved = std::exchange(saved_, {}),
           .arrived = std::exchange(arrived_, {}),
           .met = std::exchange(met_, {}),
           .buckets = std::move(buckets)};
  batch_info_ = batch != nullptr ? batch->info : nullptr;
  if (batch != nullptr) {
    marks.epoch = batch->epoch;
    marks.global_size = batch->global_size;
    marks.asked = batch_info_->asked;
    marks.delivered = batch_info_->delivered;
    marks.normalized = batch_info_->normalized;
    marks.copy_started = batch_info_->copy_started;
    marks.copied = batch_info_->copied;
  }
  marks.warm_up = std::find(sizes_.begin(), sizes_.end(), marks.global_size) == sizes_.end();
  if (!running_since_) running_since_ = base::Clock::now();
  marks.begun = compute_.record();
}

void StepRecorder::note_replay(bool replayed, bool warm_up) {
  current_->replayed = replayed;
  current_->warm_up = current_->warm_up || warm_up;
}

void StepRecorder::begin_bucket(Stream& stream) { current_->buckets.emplace_back(stream.record(), Event()); }

void StepRecorder::end_bucket(Stream& stream) { current_->buckets.back().second = stream.record(); }

void StepRecorder::end_backward() {
  if (!alone_) current_->computed = compute_.record();
}

void StepRecorder::end_reduction() {
  current_->reduced = compute_.record();
  if (alone_) current_->computed = current_->reduced;  // A lone rank waits for nobody.
}

void StepRecorder::end_step(const Event& ended) {
  StepMarks& marks = *current_;
  marks.ended = ended;
  if (!device::is_recorded(marks.reduced)) marks.computed = marks.reduced = ended;
  if (idle_) marks.queued = idle_->record();
  if (std::find(sizes_.begin(), sizes_.end(), marks.global_size) == sizes_.end()) sizes_.push_back(marks.global_size);
  if (batch_info_ != nullptr) note_loader(*batch_info_);
  totals_.pauses.saving += std::exchange(pending_pauses_.saving, 0);
  totals_.pauses.evaluating += std::exchange(pending_pauses_.evaluating, 0);
  if (!marks.warm_up && !counters_at_start_) start_meters();
}

void StepRecorder::end_save() { saved_ = compute_.record(); }

void StepRecorder::start_meters() {
  counters_at_start_ = CpuCounters::read(cpus_);
  if (gpu_meter_) gpu_meter_->set_training(true);
}

void StepRecorder::note_loader(const detail::BatchInfo& info) {
  totals_.loader = info.statistics;
  if (loader_ != info.identity) {
    loader_ = info.identity;
    totals_.memory = info.memory;
    totals_.workers = info.options.workers;
    totals_.warnings.clear();
  }
  if (totals_.warnings.size() == info.warnings.size()) return;
  totals_.warnings.insert(totals_.warnings.end(), info.warnings.begin() + std::ssize(totals_.warnings),
                          info.warnings.end());
  totals_.skipped_samples = info.skipped;
}

FinishedStep StepRecorder::collect(const std::optional<StepOutcome>& outcome) {
  const StepMarks& marks = in_flight_[(totals_.first_step + totals_.steps + 1) % kMaxInFlight];
  last_collected_ = base::Clock::now();
  const TimeShares parts = seconds_of(marks, previous_end_);
  if (!marks.warm_up && device::is_recorded(marks.saved) && device::is_recorded(previous_end_))
    totals_.steady.saving += std::min(parts.other, marks.saved.seconds_since(previous_end_));
  previous_end_ = marks.ended;
  const double seconds = sum_of(parts);
  add_times(marks, parts);
  timeline_.add(marks, parts);

  if (totals_.epochs.empty() || totals_.epochs.back().epoch != marks.epoch)
    totals_.epochs.push_back({.epoch = marks.epoch});
  StepTotals::Epoch& epoch = totals_.epochs.back();
  epoch.samples += static_cast<double>(marks.global_size);
  epoch.seconds += seconds;
  if (outcome) totals_.loss = outcome->loss_sum / outcome->loss_weight;
  if (outcome && outcome->skipped) {
    ++totals_.skipped;
  } else if (outcome) {
    epoch.loss_sum += outcome->loss_sum;
    epoch.scored += outcome->loss_weight;
  }
  return {marks.step, marks.epoch, marks.global_size, seconds};
}

void StepRecorder::add_times(const StepMarks& marks, const TimeShares& parts) {
  StepTotals& totals = totals_;
  totals.add(parts, marks.global_size, marks.warm_up);
  totals.replayed += marks.replayed ? 1 : 0;
  if (!marks.warm_up && is_launch_bound(marks)) totals.steady.launch_bound += parts.compute + parts.optimizer;
  if (device::is_recorded(marks.copied)) totals.copying += marks.copied.seconds_since(marks.copy_started);
  for (const auto& [before, after] : marks.buckets) totals.reducing += after.seconds_since(before);
  totals.reductions += marks.buckets.empty() ? 0 : 1;
}

void StepRecorder::pause() {
  previous_end_ = {};
  if (running_since_) totals_.wall_seconds += std::max(0.0, base::Seconds(last_collected_ - *running_since_).count());
  running_since_.reset();
  if (!counters_at_start_) return;
  cpu_meter_.add(*counters_at_start_, CpuCounters::read(cpus_));
  counters_at_start_.reset();
  if (gpu_meter_) gpu_meter_->set_training(false);
}

void StepRecorder::add_pause(double StepTotals::Pauses::*kind, base::Seconds length) {
  if (totals_.steps != 0) pending_pauses_.*kind += length.count();
}

void StepRecorder::describe_usage(RankReport& rank) const {
  cpu_meter_.describe(rank);
  RankUsage& usage = rank.usage;
  if (gpu_meter_) usage.gpu = gpu_meter_->usage();
  usage.saving_seconds = totals_.pauses.saving;
  usage.evaluating_seconds = totals_.pauses.evaluating;
  const StepTotals::Steady typical = totals_.typical();
  if (typical.seconds <= 0) return;
  usage.saving_fraction = typical.saving / typical.seconds;
  usage.program_fraction = (typical.parts.other - typical.saving) / typical.seconds;
  usage.launch_bound_fraction = typical.launch_bound / typical.seconds;
}

}  // namespace ringside::report
