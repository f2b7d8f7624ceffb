#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <ringside/loader.hpp>

namespace ringside::bench {

struct LoaderBenchOptions {
  /// Without it, 3 epochs, or as many as fill a second.
  std::optional<std::uint64_t> epochs{};
  /// Stops after this long, even within an epoch. 0 is no limit.
  double seconds = 0;
  /// For how long the compute stream is held with each batch, as a model would hold it.
  double step_seconds = 0;
  /// Hears of the samples so far, after each batch.
  std::function<void(std::uint64_t)> progress{};
};

struct EpochMeasure {
  double samples_per_second = 0;
  /// Heap and pools, without mapped files, whose pages are the page cache's.
  std::uint64_t private_bytes = 0;
};

struct LoaderMeasure {
  std::uint64_t samples = 0;
  double seconds = 0;
  /// From before the loader was made.
  double first_batch_seconds = 0;
  /// For making the loader, which comes before `seconds`.
  double start_seconds = 0;
  /// How long the compute stream waited for batches after the first. Measured only with `step_seconds`.
  std::optional<double> input_share{};
  /// Up to the first hundred.
  std::vector<EpochMeasure> epochs{};
  LoaderStatistics statistics{};
  LoaderOptions options{};
  std::size_t pool_bytes = 0;
  std::vector<std::string> warnings{};
};

/// Takes batches as fast as they reach the device. Throws unless the last one is what the data set itself gives.
LoaderMeasure measure_loader(Device& device, const std::shared_ptr<const Dataset>& data, const LoaderOptions& loading,
                             const LoaderBenchOptions& options);

/// As in `EpochMeasure`, for this process now.
std::uint64_t private_bytes();

}  // namespace ringside::bench
