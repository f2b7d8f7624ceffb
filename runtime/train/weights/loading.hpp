#pragma once

#include <vector>

#include <ringside/model.hpp>

#include "runtime/train/parameters.hpp"
#include "runtime/train/weights/config.hpp"

namespace ringside::train {

/// The bytes of a matrix of this spec, the other way round.
std::vector<std::byte> transposed(const TensorSpec& spec, const std::byte* values);

/// Gives a prepared model's parameters and state on all ranks the values in rank 0's weights, and logs what became of
/// each. Nothing changes if they do not fit. With `scores`, the head must fit too. Collective.
LoadedWeights load_weights(detail::Rank& rank, const Weights& weights, Model& model, Parameters& parameters,
                           const DataTraits& data, bool scores);

}  // namespace ringside::train
