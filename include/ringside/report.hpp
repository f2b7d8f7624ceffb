#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <numeric>
#include <optional>
#include <string>
#include <vector>

namespace ringside {

/// Shares of the training time after warm-up, which add up to 1. docs/concepts.md defines each.
/// One that could not be measured, as in some Python scripts, is NaN.
struct TimeShares {
  double input = 0;
  double copy = 0;
  double all_reduce = 0;
  double compute = 0;
  double other = 0;
  double optimizer = 0;
  double straggler = 0;
};

/// What NVML showed of a rank's GPU while it trained.
struct GpuUsage {
  /// The share of the time in which a kernel was running.
  std::optional<double> busy_fraction{};
  /// The multiprocessors' mean clock, and their highest, in MHz.
  std::optional<double> clock{};
  std::optional<double> max_clock{};
  std::vector<std::string> throttle_reasons{};
  int other_processes = 0;
};

/// What a rank's time went to, and what competed with it, after warm-up. Fractions are of that time.
struct RankUsage {
  /// As `RankReport::cpu_wait_fraction`, of the time in which the loader's threads were runnable.
  double loader_cpu_wait_fraction = 0;
  /// How many of the rank's CPUs were busy, on average: with the rank, its loader and its checkpoints' writer, and with
  /// other processes.
  double own_cpus = 0;
  double loader_cpus = 0;
  double saving_cpus = 0;
  double foreign_cpus = 0;
  /// The hypervisor ran something else, and a control group's quota had run out.
  double steal_fraction = 0;
  double throttled_fraction = 0;
  std::uint64_t major_faults = 0;
  std::uint64_t minor_faults = 0;
  /// The two parts of `TimeShares::other`.
  double saving_fraction = 0;
  double program_fraction = 0;
  /// The GPU was running steps as fast as the host could launch their kernels.
  double launch_bound_fraction = 0;
  /// Training stood still between two steps, for `Trainer::save` and for evaluations. No share includes these.
  double saving_seconds = 0;
  double evaluating_seconds = 0;
  std::optional<GpuUsage> gpu{};
};

/// Where a rank ran, as it turned out.
struct RankReport {
  std::string host{};
  /// "cpu" or "cuda".
  std::string device{};
  std::string device_name{};
  /// The PCI address of the GPU that the rank was placed beside.
  std::optional<std::string> gpu{};
  std::string cpus{};
  std::optional<int> numa_node{};
  bool pinned = false;
  std::optional<double> local_page_fraction{};
  std::uint64_t peak_resident_bytes = 0;
  std::string weights_digest{};
  TimeShares shares{};
  /// On a GPU: Ringside's own buffers and the model's, each at its most.
  std::optional<std::uint64_t> peak_device_bytes{};
  /// The share of the time in which a thread that runs the steps was runnable, but not running. Empty if the kernel
  /// does not say.
  std::optional<double> cpu_wait_fraction{};
  RankUsage usage{};
  /// The make and model of its host's CPU, if the kernel says.
  std::optional<std::string> processor{};
};

struct EpochReport {
  /// The mean over the epoch's samples.
  double loss = 0;
  double samples_per_second = 0;
};

/// Values by their names, such as "perplexity".
using Metrics = std::map<std::string, double>;

struct Evaluation {
  std::uint64_t samples = 0;
  double loss = 0;
  /// NaN if the model does not say which samples were right, or if the loss is not finite.
  double accuracy = 0;
  /// The steps that the weights had been trained for.
  std::uint64_t step = 0;
  /// As `Model::metrics` gives them.
  Metrics metrics{};
};

/// Quantiles of the time of a step on the slowest rank, in seconds.
struct StepSeconds {
  double median = 0;
  double p99 = 0;
};

/// The steps in which libraries were still loading kernels, trying algorithms or capturing graphs.
struct WarmUp {
  std::uint64_t steps = 0;
  double seconds = 0;
};

/// A rank's loader. The times are seconds summed over its workers, and averaged over the ranks.
struct LoaderReport {
  int workers = 0;
  double read = 0;
  double decode = 0;
  double transform = 0;
};

/// One stage on the way of a rank's bytes.
struct Hop {
  std::uint64_t bytes = 0;
  /// While the stage was busy. It is empty if nothing moved.
  std::optional<double> bytes_per_second{};
  /// The share of that time for which the step was not kept waiting, where that is measured.
  std::optional<double> hidden{};
};

struct Hops {
  Hop read{};
  Hop copy{};
  Hop all_reduce{};
};

/// The work of one rank's forward and backward passes in a step, beside what its device was measured to be able to do.
struct Roofline {
  double operations = 0;
  double bytes = 0;
  double operations_per_second = 0;
  double peak_operations_per_second = 0;
  double peak_bytes_per_second = 0;

  [[nodiscard]] double intensity() const { return operations / bytes; }
  [[nodiscard]] bool is_memory_bound() const {
    return intensity() < peak_operations_per_second / peak_bytes_per_second;
  }
};

/// When one part of a step ran, in seconds on a clock that all ranks share.
struct TimelineSpan {
  int rank = 0;
  std::uint64_t step = 0;
  std::string part{};
  double start = 0;
  double seconds = 0;
};

/// The outcome of a run, the same on every rank. `to_text` and `to_json` are two views of it.
struct Report {
  std::uint64_t steps = 0;
  /// These three leave out what came before a resume.
  std::uint64_t samples = 0;
  double seconds = 0;
  double samples_per_second = 0;
  /// Of the last step.
  std::optional<double> loss{};
  /// The latest one, if no step has followed it.
  std::optional<Evaluation> evaluation{};
  std::string weights_digest{};
  /// The mean over ranks.
  TimeShares shares{};
  /// What limits the run: "input", "copy", "compute", "communication", "straggler", "contention" or "other".
  std::string verdict{};
  /// The change that would help most, and how many times faster the run would be without the loss that it mends.
  std::string advice{};
  double expected_gain = 1;
  std::optional<int> slow_rank{};
  /// What carries the gradients, and the ranks in ring order.
  std::string transport{};
  std::vector<int> ring{};
  /// Those that NCCL built, with `ContextOptions::check_rings`.
  std::vector<std::vector<int>> built_rings{};
  std::vector<EpochReport> epochs{};
  std::vector<RankReport> ranks{};
  std::vector<std::string> warnings{};
  /// Without the steps of warm-up, if there were any others.
  std::optional<double> steady_samples_per_second{};
  /// Steps of this run that replayed captured graphs, and whether the model ran fused layers.
  std::uint64_t replayed_steps = 0;
  bool fused = false;
  /// Whether float32 products may have been rounded to TF32, if the model says.
  std::optional<bool> tf32{};

  StepSeconds step_seconds{};
  WarmUp warm_up{};
  /// By the host's clock, without evaluations and other pauses.
  double wall_seconds = 0;
  LoaderReport loader{};
  Hops hops{};
  /// Empty unless the model gives its `work`.
  std::optional<Roofline> roofline{};
  /// The last few steps of the first few ranks.
  std::vector<TimelineSpan> timeline{};

  /// The step that this run resumed at, or 0.
  std::uint64_t first_step = 0;
  /// Steps whose gradient was not finite, and different samples that were damaged.
  std::uint64_t skipped_steps = 0;
  std::uint64_t skipped_samples = 0;
  /// A signal has stopped the run.
  bool interrupted = false;

  std::size_t global_batch = 0;
  std::size_t parameters = 0;
  /// What each bucket of gradients weighs on the wire, in the order of their reduction.
  std::vector<std::size_t> bucket_bytes{};
  /// The fewest that any rank has.
  int cores_per_rank = 0;
  /// What ordered the hosts along the ring: "fabric", "slurm" or "ranks".
  std::string host_order = "ranks";
  /// What lies behind the verdict, such as "decoding" or "checkpoints". It is "unknown" if the run cannot tell.
  std::string cause{};
  /// When the report was made, as "2026-03-01T14:05:09Z".
  std::optional<std::string> date{};
  /// The model's name, for the title of a page. `ringside train` sets it, and any program may.
  std::optional<std::string> model{};
  /// The parts in which a trainer's ranks ran each batch.
  int accumulation = 1;
  /// Every validation since the start of training, across resumes. Without validation, those of `Trainer::evaluate`.
  std::vector<Evaluation> evaluations{};
  /// The step of the best of them, by the chosen metric, and whether training has stopped for want of a better one.
  std::optional<std::uint64_t> best_step{};
  bool stopped_early = false;
  /// For a model of text: the targets that counted, at the steady rate if there is one.
  std::optional<double> tokens_per_second{};

  /// The evaluation at `best_step`, or null.
  [[nodiscard]] const Evaluation* best() const {
    const auto found = std::ranges::find_if(evaluations, [&](const Evaluation& one) { return one.step == best_step; });
    return found == evaluations.end() ? nullptr : &*found;
  }
  [[nodiscard]] std::size_t gradient_bytes() const {
    return std::accumulate(bucket_bytes.begin(), bucket_bytes.end(), std::size_t{0});
  }
};

std::string to_text(const Report& report);
std::string to_json(const Report& report);
/// Such as "loss 0.2140, accuracy 93.10%, top5_accuracy 0.9985".
std::string to_text(const Evaluation& evaluation);

}  // namespace ringside
