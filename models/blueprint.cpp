#include "models/blueprint.hpp"

#include <fmt/format.h>

#include <ringside/error.hpp>

#include "models/catalog.hpp"
#include "platform/base/bytes.hpp"
#include "platform/base/json.hpp"

namespace ringside::models {
namespace {

using nlohmann::json;

json config_of(const ModelRequest& request) {
  return request.weights ? json::parse(request.weights->config()) : json::object();
}

std::string name_by_tensors(const Weights& weights) {
  const auto has = [&](const char* name) { return weights.find(name) != nullptr; };
  if (has("layers.0.weight")) return "mlp";
  if (has("layer1.0.conv1.weight")) return has("layer1.0.conv3.weight") ? "resnet50" : "resnet18";
  if (has("token_embedding") || has("wte.weight") || has("transformer.wte.weight")) return "gpt2";
  throw InputError(
      fmt::format("the weights in {} are for none of the built-in models, by names such as {}: those take a ResNet of "
                  "torchvision's or timm's, or a GPT-2 of Transformers'",
                  base::printable(weights.path().native()), base::excerpt(weights.tensors().front().name)));
}

/// The number of outputs that the weights have, if they have a head.
std::optional<std::size_t> outputs_in(const ModelRequest& request, const std::string& head) {
  const NamedTensor* weight = request.weights ? request.weights->find(head + ".weight") : nullptr;
  return weight != nullptr && !weight->spec.shape.empty() ? std::optional(weight->spec.shape.front()) : std::nullopt;
}

std::size_t classes_for(const ModelRequest& request, const std::string& head, std::size_t least) {
  const std::size_t in_data = request.spec.classes.value_or(0);
  const std::optional<std::size_t> in_weights = outputs_in(request, head);
  if (!request.keep_head || !in_weights) return std::max(in_data, least);
  if (in_data <= *in_weights) return *in_weights;
  throw InputError(
      fmt::format("the weights have {}, and the data has {}", base::counted(*in_weights, "class"), in_data));
}

/// timm has ResNets whose tensors are those of a plain one, and whose arithmetic is not.
void require_plain_resnet(const std::string& name, const json& config) {
  const bool is_plain = config.value("architecture", json(name)) == name &&
                        config.value("global_pool", json("avg")) == "avg" && config.value("model_args", json()).empty();
  if (is_plain) return;
  throw InputError(fmt::format("the weights' config.json describes {}, and not a plain {}",
                               base::excerpt(config.value("architecture", json("another network")).dump()), name));
}

WeightScheme resnet_scheme(const std::string& name, std::size_t classes, const ModelRequest& request) {
  const json given = config_of(request);
  require_plain_resnet(name, given);
  json preprocessing{{"num_classes", classes}, {"first_conv", "conv1"}, {"classifier", "fc"}};
  // These stay if the data has been preprocessed elsewhere.
  for (const char* key : {"input_size", "interpolation", "crop_pct", "crop_mode", "mean", "std"}) {
    if (const json::json_pointer place(std::string("/pretrained_cfg/") + key); given.contains(place))
      preprocessing[key] = given[place];
  }
  json config{{"architecture", name}, {"num_classes", classes}, {"pretrained_cfg", preprocessing}};
  if (given.contains("label_names") && outputs_in(request, "fc") == classes)
    config["label_names"] = given["label_names"];
  return {.head = {"fc"}, .optional = {"*.num_batches_tracked"}, .config = config.dump()};
}

networks::GptShape gpt_shape_for(const std::string& name, const ModelRequest& request) {
  constexpr std::size_t kVocabulary = 50'257;
  const auto length = static_cast<std::int64_t>(request.spec.input.elements());
  const auto vocabulary = static_cast<std::int64_t>(request.spec.classes.value_or(kVocabulary));
  networks::GptShape shape =
      name == "gpt2" ? networks::GptShape{std::max<std::int64_t>(vocabulary, kVocabulary), 1024, 12, 12, 768}
                     : networks::GptShape{vocabulary, length, 4, 4, 128};
  if (request.weights) shape = gpt_shape_of(*request.weights);
  if (request.dropout)
    shape.embedding_dropout = shape.attention_dropout = shape.residual_dropout = base::as_written(*request.dropout);
  for (const double share : {shape.embedding_dropout, shape.attention_dropout, shape.residual_dropout})
    require_share("dropout", share);
  return shape;
}

}  // namespace

std::string name_of(const ModelRequest& request) {
  if (!request.name.empty() || !request.weights) return request.name.empty() ? "mlp" : request.name;
  const json named = config_of(request).value(json::json_pointer("/ringside/model"), json());
  return named.is_string() ? named.get<std::string>() : name_by_tensors(*request.weights);
}

Blueprint draw_up(const ModelRequest& request) {
  constexpr std::size_t kLeastMlpClasses = 10;
  Blueprint plan{.name = name_of(request)};
  if (!base::is_among(plan.name, kModelNames))
    throw InputError(
        fmt::format("there is no model '{}': they are {}", base::excerpt(plan.name), fmt::join(kModelNames, ", ")));
  require_share("label smoothing", request.label_smoothing);
  require_no_extra_fields(plan.name, request.spec);
  if (plan.name.starts_with("gpt")) {
    plan.gpt = gpt_shape_for(plan.name, request);
    plan.scheme = gpt_scheme(plan.gpt, request.weights);
  } else if (request.dropout.value_or(0) != 0) {
    throw InputError(plan.name + " has no dropout: only GPT-2 has");
  } else if (plan.name == "mlp") {
    plan.classes = classes_for(request, "layers.2", kLeastMlpClasses);
  } else {
    plan.classes = classes_for(request, "fc", 0);
    plan.scheme = resnet_scheme(plan.name, plan.classes, request);
  }
  json config = json::parse(plan.scheme.config);
  config["ringside"] = {{"model", plan.name}};
  plan.scheme.config = config.dump();
  return plan;
}

void require_share(const char* name, double value) {
  if (!(value >= 0 && value < 1)) throw InputError(fmt::format("{} must be from 0 to below 1, not {:g}", name, value));
}

void require_no_extra_fields(const std::string& model, const SampleSpec& spec) {
  if (spec.extra.empty()) return;
  throw InputError(fmt::format("{} takes one input, and would ignore {}: more fields need a model of your own", model,
                               base::printable(spec.extra.front().name)));
}

}  // namespace ringside::models
