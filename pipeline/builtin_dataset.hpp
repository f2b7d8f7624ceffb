#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include <ringside/dataset.hpp>

namespace ringside {

/// What a data set says of the work behind its samples. The rest of its time counts as reading.
struct detail::SampleCosts {
  std::chrono::steady_clock::duration decode{};
  std::chrono::steady_clock::duration transform{};
  /// If it stays 0, the samples count at their own size.
  std::uint64_t bytes_read = 0;
};

/// What Ringside's own data sets offer beyond a user's.
class BuiltinDataset : public Dataset {
 public:
  /// Throws if any part of a sample is damaged, even one that a transform would leave out. False if it has no more
  /// to check than `read` does.
  [[nodiscard]] virtual bool verify(std::size_t /*index*/) const { return false; }
  /// Throws for the first damage that opening the data came across.
  virtual void throw_if_damaged() const {}
  /// By label, where the data has names.
  [[nodiscard]] virtual std::vector<std::string> class_names() const { return {}; }
};

/// What a model gets: the data's `spec`, after its `normalization`, in a loader with this `layout`.
SampleSpec delivered_spec(const Dataset& data, const std::optional<InputLayout>& layout = {});

/// The target of data without labels: no values, so that no model can train on it by mistake.
inline TensorSpec no_target() { return {DataType::kInt64, {0}}; }

/// Throws unless each of a sample's labels is a class.
void check_labels(const Dataset& data, std::size_t index, std::span<const std::byte> target, std::size_t classes);

}  // namespace ringside
