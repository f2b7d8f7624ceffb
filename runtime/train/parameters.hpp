#pragma once

#include <optional>
#include <vector>

#include <ringside/model.hpp>

#include "collectives/planner/buckets.hpp"
#include "runtime/session/rank.hpp"
#include "runtime/train/groups.hpp"

namespace ringside::train {

/// Those of a model's parameters that are frozen, or those that are not, as tensors without data.
std::vector<NamedTensor> parameters_of(const Model& model, const std::vector<Treatment>& treatments, bool frozen);

/// Gives every rank rank 0's values of these device tensors. Collective, and blocks.
void broadcast_tensors(detail::Rank& rank, const std::vector<NamedTensor>& tensors);

/// Owns a model's weights. The trained ones come first, laid out as their gradients and their optimizer state are, and
/// the frozen ones follow. So the reducer and the optimizer know only of trained parameters, and number those.
class Parameters {
 public:
  /// `layout` is that of the trained ones. Gives all ranks rank 0's first values. Collective.
  Parameters(detail::Rank& rank, const Model& model, const std::vector<Treatment>& treatments,
             const collectives::Layout& layout, std::uint64_t seed);
  Parameters(const Parameters&) = delete;
  Parameters& operator=(const Parameters&) = delete;
  ~Parameters();

  [[nodiscard]] float* flat() const { return weights_->data<float>(); }
  /// A model may share it, so that its views of the weights outlive the trainer.
  [[nodiscard]] std::shared_ptr<const Buffer> memory() const { return weights_; }
  /// In the model's order.
  [[nodiscard]] const std::vector<NamedTensor>& all() const { return all_; }
  [[nodiscard]] const std::vector<NamedTensor>& trained() const { return trained_; }
  /// These two throw if the model has no such parameter.
  [[nodiscard]] const NamedTensor& at(std::size_t parameter) const;
  /// Its number among the trained ones, unless it is frozen.
  [[nodiscard]] std::optional<std::size_t> trained_number(std::size_t parameter) const;
  /// Gives all ranks rank 0's values. Collective, and blocks.
  void broadcast();

 private:
  detail::Rank& rank_;
  std::shared_ptr<Buffer> weights_;
  std::vector<NamedTensor> all_;
  std::vector<NamedTensor> trained_;
  std::vector<std::optional<std::size_t>> trained_numbers_;
};

}  // namespace ringside::train
