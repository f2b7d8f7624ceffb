#pragma once

// Decides a built-in model's sizes from the data and the weights. It needs no LibTorch.

#include <string>

#include <ringside/builtin_models.hpp>

#include "models/gpt_shape.hpp"

namespace ringside::models {

struct Blueprint {
  std::string name;
  /// A classifier's outputs, and GPT-2's sizes.
  std::size_t classes = 0;
  networks::GptShape gpt{};
  WeightScheme scheme{};
};

/// The request's own, or else that of the model which the weights are for.
std::string name_of(const ModelRequest& request);
Blueprint draw_up(const ModelRequest& request);

/// The two that follow read and write Transformers' configuration and names.
networks::GptShape gpt_shape_of(const Weights& weights);
WeightScheme gpt_scheme(const networks::GptShape& shape, const std::optional<Weights>& weights);

void require_share(const char* name, double value);
void require_no_extra_fields(const std::string& model, const SampleSpec& spec);

}  // namespace ringside::models
