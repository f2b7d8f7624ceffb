#pragma once

// Writes a model's folder, as other libraries load it.

#include <filesystem>
#include <functional>
#include <vector>

#include "runtime/train/weights/config.hpp"

namespace ringside::train {

inline constexpr const char* kModelFile = "model.safetensors";
inline constexpr const char* kConfigFile = "config.json";

/// The files that an export would write, for `check_outputs`. Throws if one is there that no export of the same
/// network wrote.
std::vector<base::NamedPath> export_outputs(const std::filesystem::path& folder, const WeightScheme& scheme);

/// Gives the bytes of one of the model's tensors.
using TensorReader = std::function<std::vector<std::byte>(const NamedTensor&)>;

/// No file changes until all are safe on disk.
void write_export(const std::filesystem::path& folder, const WeightScheme& scheme, const DataTraits& data,
                  const std::vector<NamedTensor>& tensors, const TensorReader& read);

}  // namespace ringside::train
