#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include <ringside/loader.hpp>

#include "pipeline/builtin_dataset.hpp"

namespace ringside::data {

struct BadSample {
  std::size_t index = 0;
  /// Where it lies.
  std::string name{};
  /// It includes the name.
  std::string problem{};
};

struct CheckOptions {
  /// Also asks that every image comes out of the transform, in the one size that a batch needs.
  bool as_batched = false;
  /// 0 takes one for each CPU.
  int workers = 0;
  /// Called on the caller's thread, a few times a second, with the number of samples done.
  std::function<void(std::size_t)> progress{};
};

/// Reads all of every sample, and lists those that are damaged or hold numbers that are not finite, in order.
std::vector<BadSample> check_dataset(const Dataset& data, const CheckOptions& options = {});

/// The same data, in which a sample with a value that is not finite counts as damaged.
std::shared_ptr<const pipeline::BuiltinDataset> refusing_non_finite(
    std::shared_ptr<const pipeline::BuiltinDataset> data);

/// Loads this rank's share of one epoch, and so throws now whatever a loader with these options would throw later.
void read_once(Device& device, const std::shared_ptr<const Dataset>& data, LoaderOptions options,
               const std::function<void(std::size_t)>& progress);

}  // namespace ringside::data
