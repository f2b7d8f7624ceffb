#include "runtime/train/weights/config.hpp"

#include <fmt/format.h>

#include <cmath>

#include <ringside/error.hpp>

#include "pipeline/image/transform.hpp"
#include "platform/base/json_settings.hpp"
#include "platform/base/text.hpp"

namespace ringside::train {
namespace {

using nlohmann::json;
using pipeline::Transform;
using StepKind = pipeline::TransformStep::Kind;

/// As timm works out the size to resize to.
int before_crop(int size, double share) { return static_cast<int>(std::floor(size / share)); }

/// The shortest decimal from which timm gets back to `resized`.
double crop_share(int size, int resized) {
  const double exact = static_cast<double>(size) / resized;
  for (int scale = 100; scale <= 100'000'000; scale *= 10) {
    const double share = std::floor(exact * scale) / scale;
    if (before_crop(size, share) == resized) return share;
  }
  return exact;
}

std::vector<double> as_decimals(const std::vector<float>& values, std::size_t channels) {
  std::vector<double> decimals;
  for (std::size_t channel = 0; channel < channels; ++channel)
    decimals.push_back(base::as_written(values[channel % values.size()]));
  return decimals;
}

/// timm knows only a resize and then a centre crop. Other steps come down to a resize to the same size.
json timm_preprocessing(const Transform& transform, const SampleSpec& spec) {
  std::vector<std::size_t> shape = spec.input.shape;
  if (shape.size() == 2) shape.insert(shape.begin(), 1);
  if (spec.channels_last || (shape[0] > 4 && shape[2] <= 4)) shape = {shape[2], shape[0], shape[1]};
  const auto& steps = transform.steps;
  const bool resizes =
      !steps.empty() && (steps[0].kind == StepKind::kResize || steps[0].kind == StepKind::kResizeShorterSide);
  const bool crops = resizes && steps.size() == 2 && steps[1].kind == StepKind::kCenterCrop;
  const Normalization rule = transform.normalization.value_or(Normalization{.mean = {0}, .deviation = {1}});
  return {{"input_size", shape},
          {"interpolation", transform.filter == pipeline::Filter::kBicubic ? "bicubic" : "bilinear"},
          {"crop_mode", resizes && steps[0].kind == StepKind::kResize ? "squash" : "center"},
          {"crop_pct", crops ? crop_share(steps[1].size.height, steps[0].size.height) : 1.0},
          {"mean", as_decimals(rule.mean, shape[0])},
          {"std", as_decimals(rule.deviation, shape[0])}};
}

std::string transform_of_timm(const json& given) {
  const auto shape = base::setting(given, "input_size", std::array{3, 224, 224});
  const std::string mode = base::setting<std::string>(given, "crop_mode", "center");
  const std::string filter = base::setting<std::string>(given, "interpolation", "bicubic");
  const double share = base::setting(given, "crop_pct", 0.875);
  const bool is_known = mode == "squash" || (mode == "center" && shape[1] == shape[2]);
  if (!is_known || (filter != "bicubic" && filter != "bilinear") || !(share > 0.01)) {
    throw InputError(
        fmt::format("its preprocessing ({} resizing, a crop of {} by '{}') has no transform: pass --transform",
                    base::excerpt(filter), share, base::excerpt(mode)));
  }
  const int height = before_crop(shape[1], share);
  return fmt::format(
      "resize:{},center-crop:{}x{},{},{},normalize:{}:{}",
      mode == "squash" ? fmt::format("{}x{}", height, before_crop(shape[2], share)) : std::to_string(height), shape[1],
      shape[2], filter, shape[0] == 1 ? "grey" : "rgb",
      fmt::join(base::setting(given, "mean", std::vector{0.485, 0.456, 0.406}), "/"),
      fmt::join(base::setting(given, "std", std::vector{0.229, 0.224, 0.225}), "/"));
}

/// Only Ringside's own data sets say what is done to their images.
bool has_images(const DataTraits& data) {
  if (!data.origin.transform && data.origin.format.empty()) return false;
  return pipeline::is_image_of_bytes(data.spec.input);
}

/// What a byte becomes, for comparing two transforms.
std::string normalisation_of(const Transform& transform) {
  return transform.normalization ? pipeline::normalize_step(*transform.normalization) : "no normalisation";
}

std::optional<std::string> other_normalisation(const Weights& weights, const DataTraits& data) {
  if (!has_images(data)) return std::nullopt;
  std::string theirs;
  try {
    const std::string named = weights.transform();
    if (named.empty() && data.origin.transform && data.origin.transform->normalization) return std::nullopt;
    if (named.empty()) return "the weights name no preprocessing, and the images are not normalised: see --transform";
    theirs = normalisation_of(pipeline::parse_transform(named));
  } catch (const InputError&) {
    return std::nullopt;  // That is why the user has given a transform.
  }
  const std::string own = normalisation_of(data.origin.transform ? *data.origin.transform : Transform());
  if (own == theirs) return std::nullopt;
  return fmt::format("the weights were trained with {}, and the transform has {}", theirs, own);
}

}  // namespace

DataTraits::DataTraits(const detail::BatchInfo& info)
    : spec(info.dataset != nullptr ? info.dataset->spec() : info.spec) {
  if (info.dataset == nullptr) return;
  if (const pipeline::BuiltinDataset* builtin = pipeline::as_builtin(*info.dataset)) origin = builtin->origin;
  inputs = pipeline::inputs_of(*info.dataset);
}

json describe_model(const WeightScheme& scheme, const DataTraits& data) {
  json config = json::parse(scheme.config, nullptr, false);
  if (!config.is_object()) throw InputError("the configuration in a model's weight scheme must be a JSON object");
  for (const auto& [name, content] : scheme.companions) {
    if (!base::is_plain_name(name))
      throw InputError(fmt::format("a model cannot have a companion called '{}'", base::excerpt(name)));
  }
  config["ringside"]["tokens_are_bytes"] = data.origin.is_text;
  if (!data.origin.class_names.empty()) config["label_names"] = data.origin.class_names;
  if (has_images(data)) {
    const Transform transform = data.origin.transform ? data.origin.transform->for_evaluation() : Transform();
    config["ringside"]["transform"] = transform.text();
    config["pretrained_cfg"].update(timm_preprocessing(transform, data.spec));
  }
  return json::parse(base::json_text(config));  // Which leaves only UTF-8.
}

std::string transform_in(const json& config) {
  const json::json_pointer own("/ringside/transform");
  if (config.contains(own)) return config[own];
  // timm's first configurations had it at the top.
  const json& timm = config.contains("pretrained_cfg") ? config["pretrained_cfg"] : config;
  return timm.contains("input_size") && timm.contains("mean") ? transform_of_timm(timm) : "";
}

std::vector<std::string> check_data_fits(const Weights& weights, const DataTraits& data, bool scores) {
  const std::string path = base::printable(weights.path().native());
  if (data.origin.is_text && weights.has_tokenizer()) {
    throw InputError(fmt::format(
        "the weights in {} expect a tokenizer's tokens, and text is read as bytes: make a file of tokens with "
        "examples/tokenize_text.py, and pass that as --data",
        path));
  }
  std::vector<std::string> warnings;
  if (const auto warning = other_normalisation(weights, data)) warnings.push_back(*warning);
  const std::vector<std::string> theirs = weights.class_names();
  const std::vector<std::string>& own = data.origin.class_names;
  if (theirs.empty() || own.empty() || theirs == own || (!scores && theirs.size() != own.size())) return warnings;
  const std::string difference = fmt::format("the weights in {} are for the classes {}, and the data has {}", path,
                                             base::excerpt(fmt::to_string(fmt::join(theirs, ", "))),
                                             base::excerpt(fmt::to_string(fmt::join(own, ", "))));
  if (scores) throw InputError(difference + ": pass their names on in DatasetOptions::class_names");
  warnings.push_back(difference + "; the head is kept, since it has the same size");
  return warnings;
}

}  // namespace ringside::train
