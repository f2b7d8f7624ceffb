#include "runtime/script/observer.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include "platform/base/processes.hpp"
#include "platform/base/text.hpp"
#include "runtime/report/summary.hpp"

namespace ringside::script {
namespace {

/// Calls such as init_process_group have no marks, so the innermost frame must show that they wait.
bool is_in_collective(std::string_view stack) {
  const std::string_view innermost = stack.substr(stack.rfind('\n') + 1);
  return innermost.find("/torch/distributed/") != std::string_view::npos ||
         innermost.find("/torch/nn/parallel/distributed.py") != std::string_view::npos;
}

}  // namespace

Observer::Observer(const session::BoundRank& rank, Interpreter interpreter, std::size_t spans)
    : rank_(rank),
      interpreter_(std::move(interpreter)),
      thread_(gettid()),
      recorder_(spans),
      by_passes_(spans),
      noted_{.rank = {.device = "cpu"}} {}

void Observer::reach(Mark mark) {
  progress_ = true;
  const std::lock_guard lock(mutex_);
  last_mark_ = mark;
  const bool is_call = mark == Mark::kBackwardBegin || mark == Mark::kBackwardEnd || mark == Mark::kWaitBegin;
  calls_ += is_call || mark == Mark::kOptimizerEnd ? 1 : 0;
  steps_ahead_ += mark == Mark::kOptimizerEnd ? 1 : 0;
  has_trained_ = has_trained_ || (mark != Mark::kWaitBegin && mark != Mark::kWaitEnd);
}

bool Observer::record(const Moment& moment) {
  const std::lock_guard lock(mutex_);
  recorder_.record(moment);
  steps_ahead_ -= moment.mark == Mark::kOptimizerEnd ? 1 : 0;
  if (moment.mark == Mark::kOptimizerBegin) by_passes_.reset();
  if (by_passes_) by_passes_->record(moment);
  if (by_passes_ && moment.mark == Mark::kBackwardEnd) {
    by_passes_->record({Mark::kOptimizerBegin, moment.time});
    by_passes_->record({Mark::kOptimizerEnd, moment.time});
  }
  return recorder_.needs_forward();
}

void Observer::note(bool Sightings::*sighting) {
  const std::lock_guard lock(mutex_);
  recorder_.seen.*sighting = true;
}

void Observer::note_loader(int workers, bool pinned) {
  const std::lock_guard lock(mutex_);
  if (recorder_.seen.loader) return;  // A later one is probably for evaluation.
  noted_.workers = workers;
  noted_.rank.pinned = pinned;
}

void Observer::note_warning(const std::string& warning) {
  const std::lock_guard lock(mutex_);
  if (std::ranges::count(noted_.warnings, warning) == 0) noted_.warnings.push_back(warning);
}

void Observer::note_parameters(std::size_t count) {
  const std::lock_guard lock(mutex_);
  noted_.parameters += count;
}

void Observer::note_gpu(const std::string& name, const std::optional<std::string>& pci_address) {
  const auto address = topology::PciAddress::parse(pci_address.value_or(""));
  auto monitor = address ? topology::GpuMonitor::open(*address) : std::nullopt;
  const std::lock_guard lock(mutex_);
  noted_.rank.device = "cuda";
  noted_.rank.device_name = name;
  noted_.rank.gpu = pci_address;
  if (monitor) gpu_meter_.emplace(std::move(*monitor));
}

void Observer::note_peak_device_bytes(std::uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  noted_.rank.peak_device_bytes = bytes;
}

bool Observer::has_progressed(double idle) {
  const bool has_moved = has_moved_files();
  if (progress_.exchange(false) || has_moved) return true;
  if (idle < 0.2) {
    childrens_seconds_.reset();
    return false;
  }
  if (interpreter_.look_for_progress) interpreter_.look_for_progress();
  return has_busy_children();
}

/// As when it imports, downloads, prepares data or saves. A loop that only prints or polls moves too little.
bool Observer::has_moved_files() {
  constexpr std::uint64_t kLeastBytes = 32 << 10;
  auto counts = base::status_fields(fmt::format("/proc/self/task/{}/io", thread_));
  const std::uint64_t before = bytes_moved_;
  bytes_moved_ = 0;
  for (const char* name : {"rchar", "wchar", "read_bytes"})  // The last has the pages of libraries that are mapped.
    bytes_moved_ += base::parse_integer<std::uint64_t>(counts[name]).value_or(0);
  return bytes_moved_ >= before + kLeastBytes;
}

/// Before its first step, a script may leave all the work to other processes. Those of a loader do not count.
bool Observer::has_busy_children() {
  {
    const std::lock_guard lock(mutex_);
    if (recorder().totals().steps != 0 || last_mark_ == Mark::kFetchBegin) return false;
  }
  constexpr double kLeastSeconds = 0.05;
  const double seconds = base::descendants_cpu_seconds();
  return seconds > std::exchange(childrens_seconds_, seconds).value_or(seconds) + kLeastSeconds;
}

/// A loader's workers are processes, whose time would otherwise seem to be another program's.
report::CpuCounters Observer::read_counters() const {
  const double children = base::descendants_cpu_seconds();
  report::CpuCounters counters = report::CpuCounters::read(rank_.chosen.placement.cpus);
  counters.running += children;
  counters.threads[-1] = {.loads = true, .running = children};
  return counters;
}

void Observer::tend_meters() {
  if (counters_at_start_) return;
  {
    const std::lock_guard lock(mutex_);
    if (recorder().totals().steps < Recorder::kWarmUpSteps) return;
    if (gpu_meter_) gpu_meter_->set_training(true);
  }
  counters_at_start_ = read_counters();
}

Position Observer::position(bool ended) const {
  std::string stack = ended || !interpreter_.read_stack ? "" : interpreter_.read_stack();
  const std::lock_guard lock(mutex_);
  const bool waiting = last_mark_ == Mark::kWaitBegin || last_mark_ == Mark::kGradientsDone || is_in_collective(stack);
  return {has_trained_ ? recorder().totals().steps + steps_ahead_ + 1 : 0, calls_, waiting, ended, std::move(stack)};
}

Figures Observer::figures(double clock_offset) const {
  const topology::Placement& placement = rank_.chosen.placement;
  Figures own{.rank = report::describe_site(placement, base::this_host()),
              .cores = rank_.host.machine.count_cores(placement.cpus),
              .warnings = placement.warnings};
  if (counters_at_start_) {
    report::CpuMeter meter;
    meter.add(*counters_at_start_, read_counters());
    meter.describe(own.rank);
  }
  const std::lock_guard lock(mutex_);
  own.take(recorder(), clock_offset);
  own.seen = recorder_.seen;
  own.warnings.insert(own.warnings.end(), noted_.warnings.begin(), noted_.warnings.end());
  own.parameters = noted_.parameters;
  own.workers = noted_.workers;
  own.rank.device = noted_.rank.device;
  own.rank.device_name = noted_.rank.device_name;
  own.rank.gpu = noted_.rank.gpu;
  own.rank.pinned = noted_.rank.pinned;
  own.rank.peak_device_bytes = noted_.rank.peak_device_bytes;
  if (gpu_meter_) own.rank.usage.gpu = gpu_meter_->usage();
  return own;
}

}  // namespace ringside::script
