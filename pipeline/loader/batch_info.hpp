#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <vector>

#include <ringside/dataset.hpp>
#include <ringside/loader.hpp>

#include "platform/device/phase.hpp"

namespace ringside::pipeline {

inline constexpr device::Phase kWaitingForInput{"waiting for input"};

}  // namespace ringside::pipeline

namespace ringside::detail {

/// Where a batch came from, and when it moved: what a trainer needs besides the samples.
struct BatchInfo {
  static std::uint64_t new_identity() {
    static std::atomic<std::uint64_t> last = 0;
    return ++last;
  }

  /// Tells this loader from any other in the process, even one that later has its address. Never 0.
  std::uint64_t identity = 0;
  /// Null for a batch that the program made.
  const Dataset* dataset = nullptr;
  /// As on the device, after normalisation.
  SampleSpec spec{};
  /// An input's shape as the transform gives it, whatever the layout. Ranks and checkpoints compare this one.
  std::vector<std::size_t> transformed_shape{};
  LoaderOptions options{};
  std::uint64_t dataset_size = 0;
  std::uint64_t fingerprint = 0;
  /// The most samples in any of this loader's batches.
  std::size_t largest_batch = 0;
  PinStatus memory{};
  /// Of pinned memory and of device memory together.
  std::size_t pool_bytes = 0;
  /// As `Loader::warnings`: it only grows.
  std::vector<std::string> warnings{};
  /// The damaged samples in the batches so far. The last warnings are theirs.
  std::set<std::uint64_t> skipped{};
  /// Called when this batch's lease ends.
  mutable std::vector<std::function<void()>> on_release{};
  /// This batch's number, and the loader's totals when it was handed out.
  std::uint64_t position = 0;
  LoaderStatistics statistics{};
  /// Every rank's share has its usual size and shape, unlike in an epoch's short last batch.
  bool is_full = true;

  /// On the compute stream, before and after its wait for this batch.
  Event asked{};
  Event delivered{};
  /// After its images have been normalised, if they are.
  Event normalized{};
  /// On the copy stream.
  Event copy_started{};
  Event copied{};
};

}  // namespace ringside::detail
