#pragma once

#include <vector>

#include <ringside/loader.hpp>

#include "pipeline/fields.hpp"
#include "pipeline/loader/batch_info.hpp"
#include "runtime/session/rank.hpp"

namespace ringside::train {

/// Makes a `Batch` of a program's own tensors, which lasts until the next.
class OwnBatches {
 public:
  explicit OwnBatches(detail::Rank& rank);

  [[nodiscard]] const detail::BatchInfo& info() const { return info_; }
  /// Without the other ranks, so the batch counts as all there is.
  const Batch& take_alone(const Tensors& tensors);
  /// Learns the size of the global batch, and checks that all ranks have the same fields. Batches are full if every
  /// rank's has the shapes of its first. Collective.
  const Batch& take(const Tensors& tensors);

 private:
  detail::Rank& rank_;
  detail::BatchInfo info_;
  detail::FieldAddresses addresses_;
  Batch batch_;
  std::vector<std::uint64_t> first_shapes_;
};

}  // namespace ringside::train
