#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace ringside {

namespace detail {
/// The fields that only `to_text` and `to_json` show.
struct ReportDetails {
  std::string json = "{}";
};
}  // namespace detail

/// Shares of the training time after warm-up, which add up to 1. docs/reports.md defines each, and every other field
/// here.
struct TimeShares {
  double input = 0;
  double copy = 0;
  double all_reduce = 0;
  double compute = 0;
  double other = 0;
  double optimizer = 0;
  double straggler = 0;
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
};

struct EpochReport {
  /// The mean over the epoch's samples.
  double loss = 0;
  double samples_per_second = 0;
};

struct Evaluation {
  std::uint64_t samples = 0;
  double loss = 0;
  /// NaN if the model does not say which samples were right, or if the loss is not finite.
  double accuracy = 0;
};

/// The outcome of a run, the same on every rank.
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
  /// What limits the run: "input", "copy", "compute", "communication" or "straggler".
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
  detail::ReportDetails details{};
};

std::string to_text(const Report& report);
std::string to_json(const Report& report);

}  // namespace ringside
