#pragma once

#include <memory>
#include <string>

#include <ringside/torch.hpp>

namespace ringside::networks {

using at::Tensor;

/// A module with one input and one output.
struct Layer : ::torch::nn::Module {
  virtual Tensor operator()(const Tensor& x) = 0;

  template <class Part, class... Arguments>
  std::shared_ptr<Part> add(const std::string& name, Arguments... arguments) {
    return register_module(name, std::make_shared<Part>(arguments...));
  }
};

/// Names its layers by their places, as a `Sequential` does.
struct List : ::torch::nn::Module {
  template <class Part, class... Arguments>
  std::shared_ptr<Part> append(Arguments... arguments) {
    return register_module(std::to_string(children().size()), std::make_shared<Part>(arguments...));
  }
};

struct Linear : Layer {
  Linear(std::int64_t in, std::int64_t out, double deviation)
      : weight(register_parameter("weight", ::torch::randn({out, in}) * deviation)),
        bias(register_parameter("bias", ::torch::zeros({out}))) {}

  Tensor operator()(const Tensor& x) override { return at::linear(x, weight, bias); }

  Tensor weight;
  Tensor bias;
};

/// Adds a product, with the two that its backward pass takes, to `work`.
inline void count_product(Work& work, double multiply_adds, double floats) {
  work.operations += 3 * 2 * multiply_adds;
  work.bytes += 3 * sizeof(float) * floats;
}

}  // namespace ringside::networks
