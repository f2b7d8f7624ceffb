#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include <ringside/context.hpp>
#include <ringside/model.hpp>
#include <ringside/weights.hpp>

namespace ringside {

enum class Precision { kFloat32, kTf32, kBfloat16 };
/// Of a fast path: `kAuto` takes it where every rank can, and `kOn` is an error where one cannot.
enum class Choice { kAuto, kOn, kOff };

struct ModelRequest {
  /// "mlp", "resnet18", "resnet50", "gpt2" or "gpt2-tiny". If it is empty, it is the weights' own, or else the MLP.
  std::string name{};
  /// The training data's `spec_on_device`, which sets the sizes of the first and the last layer.
  SampleSpec spec{};
  std::uint64_t seed = 0;
  Precision precision = Precision::kFloat32;
  Choice replay = Choice::kAuto;
  Choice fused = Choice::kAuto;
  /// They give GPT-2 its sizes, and an export its configuration. `Trainer::load_weights` loads their values.
  std::optional<Weights> weights{};
  /// Gives a classifier the weights' number of classes rather than the data's, as `evaluate` needs.
  bool keep_head = false;
  /// Neither applies in an evaluation. By default, GPT-2's dropout is what its weights' configuration says, or none.
  float label_smoothing = 0;
  std::optional<float> dropout{};
};

/// One of the models of `ringside train`. All but the MLP are a `torch::Model`, and need a Ringside that was built with
/// LibTorch, whose settings for TF32 they change. Collective.
std::unique_ptr<Model> make_model(Context& context, const ModelRequest& request);

}  // namespace ringside
