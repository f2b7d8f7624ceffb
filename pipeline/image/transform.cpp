#include "pipeline/image/transform.hpp"

#include <fmt/format.h>

#include <charconv>
#include <cmath>

#include "platform/base/bytes.hpp"
#include "platform/base/data_types.hpp"
#include "platform/base/text.hpp"

namespace ringside::pipeline {
namespace {

using Kind = TransformStep::Kind;
using Words = std::vector<std::string_view>;

constexpr int kLongestSide = 8192;

constexpr std::array<std::pair<std::string_view, std::string_view>, 4> kPresets{{
    {"imagenet-train", "random-resized-crop:224,flip,normalize"},
    {"imagenet-eval", "resize:256,center-crop:224,normalize"},
    {"cifar-train", "random-crop:32:4,flip,cifar-eval"},
    {"cifar-eval", "normalize:0.4914/0.4822/0.4465:0.247/0.2435/0.2616"},
}};

int whole_number(std::string_view text, int least) {
  const auto value = base::parse_integer(base::trim(text));
  if (value && *value >= least && *value <= kLongestSide) return *value;
  throw InputError(
      fmt::format("'{}' is not a number of pixels from {} to {}", base::printable(text), least, kLongestSide));
}

double real_number(std::string_view text) {
  text = base::trim(text);
  double value = 0;
  const auto [end, fault] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (fault == std::errc() && end == text.data() + text.size() && std::abs(value) < 1e6) return value;
  throw InputError(fmt::format("'{}' is not a usable number", base::printable(text)));
}

/// "224", or "HEIGHTxWIDTH".
Size size_of(std::string_view text) {
  const std::size_t cross = text.find('x');
  const int height = whole_number(text.substr(0, cross), 1);
  return {cross == std::string_view::npos ? height : whole_number(text.substr(cross + 1), 1), height};
}

std::vector<float> per_channel(std::string_view text) {
  std::vector<float> values;
  for (const std::string_view value : base::split(text, '/')) values.push_back(static_cast<float>(real_number(value)));
  return values;
}

class Parser {
 public:
  explicit Parser(const std::vector<ImageStep>& own_steps) : own_steps_(own_steps) {}

  void add_all(std::string_view text) {
    for (const std::string_view piece : base::split(text, ',')) {
      base::with_error_context(
          [&] { return fmt::format("the transform's step '{}'", base::printable(base::trim(piece))); },
          [&] { add(base::trim(piece)); });
    }
  }

  Transform finish() {
    if (type_ && !result_.normalization) result_.normalization = {.mean = {0}, .deviation = {1}};
    if (result_.normalization) {
      result_.normalization->type = type_.value_or(DataType::kFloat32);
      result_.normalization->channels_last = result_.channels_last;
    }
    return result_;
  }

 private:
  void add(std::string_view piece) {
    for (const ImageStep& own : own_steps_) {
      if (own.name != piece) continue;
      if (!own.apply) throw InputError("it has no function");
      return add_step({.kind = Kind::kOwn, .own = own});
    }
    std::string text = base::lower_case(piece);
    std::ranges::replace(text, '_', '-');
    std::ranges::replace(text, '=', ':');
    Words values = base::split(text, ':');
    const std::string_view name = base::trim(values.front());
    values.erase(values.begin());
    if (add_geometry(name, values)) return;
    if (name == "normalize" || name == "normalise") return add_normalization(values);
    if (!add_setting(name)) {
      throw InputError(
          "there is no such step; the presets are imagenet-train, imagenet-eval, cifar-train and cifar-eval, and the "
          "steps are random-resized-crop:SIZE, resize:SIZE, center-crop:SIZE, random-crop:SIZE:PADDING, flip, "
          "normalize:MEAN:STD, bilinear, bicubic, fp32, bf16, channels-first, channels-last, rgb, grey and "
          "fast-decode");
    }
    expect(values, 0, 0, name);
  }

  static void expect(const Words& values, std::size_t least, std::size_t max, std::string_view form) {
    if (values.size() < least || values.size() > max) throw InputError(fmt::format("its form is {}", form));
  }

  bool add_geometry(std::string_view name, const Words& values) {
    TransformStep step{Kind::kFlip};
    if (name == "random-resized-crop") {
      expect(values, 1, 3, "random-resized-crop:SIZE[:LEAST_AREA[:MOST_AREA]]");
      step = {Kind::kRandomResizedCrop, size_of(values[0])};
      if (values.size() > 1) step.least_area = real_number(values[1]);
      if (values.size() > 2) step.max_area = real_number(values[2]);
      if (step.least_area <= 0 || step.least_area > step.max_area || step.max_area > 1) {
        throw InputError("the areas must be above 0, at most 1, and in order");
      }
    } else if (name == "resize") {
      expect(values, 1, 1, "resize:SHORTER_SIDE or resize:HEIGHTxWIDTH");
      step = {values[0].find('x') == std::string_view::npos ? Kind::kResizeShorterSide : Kind::kResize,
              size_of(values[0])};
    } else if (name == "center-crop" || name == "centre-crop") {
      expect(values, 1, 1, "center-crop:SIZE");
      step = {Kind::kCenterCrop, size_of(values[0])};
    } else if (name == "random-crop") {
      expect(values, 1, 2, "random-crop:SIZE[:PADDING]");
      step = {Kind::kRandomCrop, size_of(values[0]), values.size() > 1 ? whole_number(values[1], 0) : 0};
    } else if (name == "flip") {
      expect(values, 0, 1, "flip[:CHANCE]");
      if (!values.empty()) step.chance = real_number(values[0]);
      if (step.chance < 0 || step.chance > 1) throw InputError("the chance must be from 0 to 1");
    } else {
      return false;
    }
    add_step(step);
    return true;
  }

  void add_step(const TransformStep& step) {
    if (result_.normalization) throw InputError("it must come before normalize, which runs last, on the device");
    result_.steps.push_back(step);
  }

  void add_normalization(const Words& values) {
    if (result_.normalization) throw InputError("the images are already normalised");
    if (!values.empty()) expect(values, 2, 2, "normalize[:MEAN:STD], with / between channels");
    Normalization rule{per_channel(values.empty() ? "0.485/0.456/0.406" : values[0]),
                       per_channel(values.empty() ? "0.229/0.224/0.225" : values[1])};
    if (rule.mean.size() != rule.deviation.size()) throw InputError("it needs as many deviations as means");
    for (const float deviation : rule.deviation) {
      if (deviation < 1e-6F) throw InputError("a deviation must be above 0");
    }
    result_.normalization = rule;
  }

  bool add_setting(std::string_view name) {
    const auto* preset = std::ranges::find_if(kPresets, [&](auto& one) { return one.first == name; });
    auto type = base::type_named(name, &base::TypeNames::brief);
    if (!type) type = base::type_named(name, &base::TypeNames::numpy);
    if (preset != kPresets.end()) {
      for (const std::string_view piece : base::split(preset->second, ',')) add(piece);
    } else if (type == DataType::kFloat32 || type == DataType::kBfloat16) {
      type_ = type;
    } else if (name == "channels-first" || name == "channels-last") {
      result_.channels_last = name == "channels-last";
    } else if (name == "rgb" || name == "grey" || name == "gray") {
      result_.channels = name == "rgb" ? 3 : 1;
    } else if (name == "bilinear" || name == "bicubic") {
      result_.filter = name == "bicubic" ? Filter::kBicubic : Filter::kBilinear;
    } else if (name == "fast-decode") {
      result_.fast_decode = true;
    } else {
      return name == "none";
    }
    return true;
  }

  const std::vector<ImageStep>& own_steps_;
  Transform result_;
  std::optional<DataType> type_;
};

std::string text_of(const TransformStep& step) {
  const std::string sides = fmt::format("{}x{}", step.size.height, step.size.width);
  const std::string size = step.size.height == step.size.width ? std::to_string(step.size.width) : sides;
  switch (step.kind) {
    case Kind::kRandomResizedCrop:
      return fmt::format("random-resized-crop:{}:{}:{}", size, step.least_area, step.max_area);
    case Kind::kResize:
      return "resize:" + sides;
    case Kind::kResizeShorterSide:
      return "resize:" + size;
    case Kind::kCenterCrop:
      return "center-crop:" + size;
    case Kind::kRandomCrop:
      return fmt::format("random-crop:{}:{}", size, step.padding);
    case Kind::kFlip:
      return fmt::format("flip:{}", step.chance);
    default:
      return step.own.name;
  }
}

}  // namespace

std::string normalize_step(const Normalization& rule) {
  return fmt::format("normalize:{}:{}", fmt::join(rule.mean, "/"), fmt::join(rule.deviation, "/"));
}

std::string Transform::text() const {
  std::vector<std::string> words(steps.size());
  std::ranges::transform(steps, words.begin(), text_of);
  if (filter == Filter::kBicubic) words.emplace_back("bicubic");
  if (channels != 0) words.emplace_back(channels == 3 ? "rgb" : "grey");
  if (channels_last) words.emplace_back("channels-last");
  if (fast_decode) words.emplace_back("fast-decode");
  if (normalization) {
    words.push_back(normalize_step(*normalization));
    if (normalization->type == DataType::kBfloat16) words.emplace_back("bf16");
  }
  return words.empty() ? "none" : fmt::to_string(fmt::join(words, ","));
}

std::optional<Size> Transform::fixed_size() const {
  for (auto step = steps.rbegin(); step != steps.rend() && step->kind != Kind::kResizeShorterSide; ++step) {
    if (step->kind != Kind::kFlip && step->kind != Kind::kOwn) return step->size;
  }
  return std::nullopt;
}

bool Transform::moves_at_random() const {
  return std::ranges::any_of(steps, [](const TransformStep& step) {
    return step.kind == Kind::kRandomResizedCrop || step.kind == Kind::kRandomCrop || step.kind == Kind::kFlip;
  });
}

std::string Transform::canonical() const {
  std::string text = fmt::format("{} {} {}", channels, channels_last, fast_decode);
  if (filter == Filter::kBicubic) text += " bicubic";
  for (const TransformStep& step : steps) {
    text += fmt::format(",{} {} {} {} {} {} {} {}", static_cast<int>(step.kind), step.size.width, step.size.height,
                        step.padding, step.least_area, step.max_area, step.chance, step.own.name);
  }
  if (!normalization) return text;
  return text + fmt::format(",{}:{}:{}", fmt::join(normalization->mean, "/"), fmt::join(normalization->deviation, "/"),
                            static_cast<int>(normalization->type));
}

Transform Transform::for_evaluation() const {
  Transform result = *this;
  result.steps.clear();
  for (const TransformStep& step : steps) {
    if (step.kind == Kind::kRandomResizedCrop) {
      const auto enlarged = [](int side) { return (side * 256 + 112) / 224; };  // ImageNet's proportion.
      const bool square = step.size.width == step.size.height;
      result.steps.push_back(
          {square ? Kind::kResizeShorterSide : Kind::kResize, {enlarged(step.size.width), enlarged(step.size.height)}});
    }
    if (step.kind == Kind::kRandomResizedCrop || step.kind == Kind::kRandomCrop) {
      result.steps.push_back({Kind::kCenterCrop, step.size});
      continue;
    }
    const bool is_random =
        (step.kind == Kind::kFlip && step.chance != 1) || (step.kind == Kind::kOwn && !step.own.in_evaluation);
    if (!is_random) result.steps.push_back(step);
  }
  return result;
}

Transform parse_transform(std::string_view text, const std::vector<ImageStep>& own_steps) {
  Parser parser(own_steps);
  if (!base::trim(text).empty()) parser.add_all(text);
  return parser.finish();
}

}  // namespace ringside::pipeline
