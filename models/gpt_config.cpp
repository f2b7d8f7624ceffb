// GPT-2 as Transformers stores it: its config.json, and its names for the tensors.

#include <fmt/format.h>

#include <ringside/error.hpp>

#include "models/blueprint.hpp"
#include "platform/base/bytes.hpp"
#include "platform/base/json_settings.hpp"

namespace ringside::models {
namespace {

using networks::GptShape;

/// The settings under which Transformers computes what Ringside's GPT-2 does.
void require_usual_arithmetic(const nlohmann::json& config) {
  const nlohmann::json usual{{"model_type", "gpt2"},         {"scale_attn_weights", true},
                             {"add_cross_attention", false}, {"scale_attn_by_inverse_layer_idx", false},
                             {"tie_word_embeddings", true},  {"pruned_heads", nlohmann::json::object()}};
  for (const auto& [key, value] : usual.items()) {
    if (config.value(key, value) != value)
      throw InputError(
          fmt::format("its {} is {}, and only {} is supported", key, base::excerpt(config[key].dump()), value.dump()));
  }
  const std::string activation = base::setting<std::string>(config, "activation_function", "gelu_new");
  if (!base::is_among(activation, std::array{"gelu_new", "gelu_pytorch_tanh", "gelu_fast"}))
    throw InputError(fmt::format("its activation_function is {}, and only GELU's tanh form is supported",
                                 base::excerpt(activation)));
}

/// With Transformers' defaults.
GptShape shape_in(const nlohmann::json& config) {
  require_usual_arithmetic(config);
  const auto size = [&](const char* key, const char* synonym, std::int64_t usual) {
    const nlohmann::json given = config.value(key, config.value(synonym, nlohmann::json()));
    if (given.is_null()) return usual;
    if (given.is_number_integer() && given > 0 && given < INT32_MAX) return given.get<std::int64_t>();
    throw InputError(fmt::format("its {} is {}, which is no size", key, base::excerpt(given.dump())));
  };
  GptShape shape{size("vocab_size", "", 50'257), size("n_positions", "max_position_embeddings", 1024),
                 size("n_layer", "num_hidden_layers", 12), size("n_head", "num_attention_heads", 12),
                 size("n_embd", "hidden_size", 768)};
  shape.inner_width = size("n_inner", "", shape.inner_width);
  shape.epsilon = base::setting(config, "layer_norm_epsilon", shape.epsilon);
  shape.embedding_dropout = base::setting(config, "embd_pdrop", 0.1);
  shape.attention_dropout = base::setting(config, "attn_pdrop", 0.1);
  shape.residual_dropout = base::setting(config, "resid_pdrop", 0.1);
  if (shape.width % shape.heads != 0) throw InputError("its n_head does not divide its n_embd");
  return shape;
}

/// All but the heads, which leave no trace in the tensors.
GptShape shape_of_tensors(const Weights& weights) {
  const auto side = [&](const std::string& own, const std::string& published, std::size_t own_axis, std::size_t axis) {
    for (const std::string& name : {own, published, "transformer." + published}) {
      const NamedTensor* tensor = weights.find(name);
      if (tensor != nullptr && tensor->spec.shape.size() == 2)
        return static_cast<std::int64_t>(tensor->spec.shape[name == own ? own_axis : axis]);
    }
    return std::int64_t{0};
  };
  const auto inner_width = [&](std::int64_t layer) {
    return side(fmt::format("blocks.{}.mlp_in.weight", layer), fmt::format("h.{}.mlp.c_fc.weight", layer), 0, 1);
  };
  GptShape shape{.vocabulary = side("token_embedding", "wte.weight", 0, 0),
                 .context = side("position_embedding", "wpe.weight", 0, 0),
                 .width = side("token_embedding", "wte.weight", 1, 1),
                 .inner_width = inner_width(0)};
  while (inner_width(shape.layers) != 0) ++shape.layers;
  if (shape.vocabulary == 0 || shape.context == 0 || shape.layers == 0) {
    throw InputError(
        fmt::format("they are not GPT-2's, by names such as {}", base::excerpt(weights.tensors().front().name)));
  }
  return shape;
}

std::string sizes_of(const GptShape& shape) {
  return fmt::format("{} layers of widths {} and {}, {} tokens and {} positions", shape.layers, shape.width,
                     shape.inner_width, shape.vocabulary, shape.context);
}

GptShape shape_of(const Weights& weights) {
  constexpr std::int64_t kHeadWidth = 64;
  const nlohmann::json config = nlohmann::json::parse(weights.config());
  GptShape stored = shape_of_tensors(weights);
  if (!config.empty()) {
    const GptShape described = base::with_error_context([] { return "config.json"; }, [&] { return shape_in(config); });
    if (sizes_of(described) == sizes_of(stored)) return described;
    throw InputError(
        fmt::format("config.json says {}, and the tensors have {}", sizes_of(described), sizes_of(stored)));
  }
  // The published sizes, and gpt2-tiny in a checkpoint of Ringside's.
  if (stored.width == 768 || stored.width == 1024 || stored.width == 1280 || stored.width == 1600)
    stored.heads = stored.width / kHeadWidth;
  if (stored.width == 128 && weights.find("token_embedding") != nullptr) stored.heads = 4;
  if (stored.heads != 0) return stored;
  throw InputError(
      "only config.json can say how many heads they have: name the folder with that and model.safetensors");
}

}  // namespace

GptShape gpt_shape_of(const Weights& weights) {
  return base::with_error_context([&] { return "the weights in " + base::printable(weights.path().native()); },
                                  [&] { return shape_of(weights); });
}

WeightScheme gpt_scheme(const GptShape& shape, const std::optional<Weights>& weights) {
  // Earlier releases of Transformers stored attention's mask.
  WeightScheme scheme{.optional_prefix = "transformer.",
                      .unneeded = {"*h.*.attn.bias", "*h.*.attn.masked_bias"},
                      .tied = {{"lm_head.weight", "token_embedding"}}};
  const auto add_layer = [&](const std::string& own, const std::string& published, bool is_linear) {
    scheme.aliases[own + ".weight"] = {"transformer." + published + ".weight", is_linear};
    scheme.aliases[own + ".bias"] = {"transformer." + published + ".bias"};
  };
  scheme.aliases["token_embedding"] = {"transformer.wte.weight"};
  scheme.aliases["position_embedding"] = {"transformer.wpe.weight"};
  add_layer("ln_f", "ln_f", false);
  constexpr std::array<std::pair<std::string_view, std::string_view>, 6> kParts{{{"ln_1", "ln_1"},
                                                                                 {"qkv", "attn.c_attn"},
                                                                                 {"attention_out", "attn.c_proj"},
                                                                                 {"ln_2", "ln_2"},
                                                                                 {"mlp_in", "mlp.c_fc"},
                                                                                 {"mlp_out", "mlp.c_proj"}}};
  for (std::int64_t layer = 0; layer < shape.layers; ++layer) {
    for (const auto& [own, published] : kParts)
      add_layer(fmt::format("blocks.{}.{}", layer, own), fmt::format("h.{}.{}", layer, published), own != published);
  }

  nlohmann::json config = weights ? nlohmann::json::parse(weights->config()) : nlohmann::json::object();
  config.emplace("activation_function", "gelu_new");
  config.erase("torch_dtype");
  config.update({{"model_type", "gpt2"},
                 {"architectures", {"GPT2LMHeadModel"}},
                 {"dtype", "float32"},
                 {"vocab_size", shape.vocabulary},
                 {"n_positions", shape.context},
                 {"n_layer", shape.layers},
                 {"n_head", shape.heads},
                 {"n_embd", shape.width},
                 {"n_inner", shape.inner_width},
                 {"layer_norm_epsilon", shape.epsilon},
                 {"embd_pdrop", shape.embedding_dropout},
                 {"attn_pdrop", shape.attention_dropout},
                 {"resid_pdrop", shape.residual_dropout}});
  // Transformers' defaults for these lie beyond a small vocabulary.
  for (const char* key : {"bos_token_id", "eos_token_id"}) {
    if (shape.vocabulary < 50'257) config.emplace(key, nullptr);
  }
  scheme.config = config.dump();
  if (weights) scheme.companions = weights->companions();
  return scheme;
}

}  // namespace ringside::models
