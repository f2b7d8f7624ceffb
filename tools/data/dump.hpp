#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <ringside/loader.hpp>

namespace ringside::data {

struct Dump {
  std::size_t samples = 0;
  std::vector<std::filesystem::path> files{};
  /// One line for each sample that was skipped.
  std::vector<std::string> skipped{};
};

/// Writes up to `max_samples` samples, in order and as a loader delivers them, to inputs.npy and targets.npy in
/// `folder`. bfloat16 is widened to float32. The first images also go on contact-sheet.png. A failure leaves no new
/// file. It replaces only the files of an earlier dump, and never writes into the data.
Dump dump_dataset(const std::shared_ptr<const Dataset>& data, LoaderOptions options, std::size_t max_samples,
                  const std::filesystem::path& folder, const std::function<void(std::size_t)>& progress = {});

}  // namespace ringside::data
