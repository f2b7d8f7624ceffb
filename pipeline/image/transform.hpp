#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <ringside/transform.hpp>

#include "pipeline/image/picture.hpp"

namespace ringside::pipeline {

/// One change to an image's geometry, or a step of the user's.
struct TransformStep {
  enum class Kind { kRandomResizedCrop, kResize, kResizeShorterSide, kCenterCrop, kRandomCrop, kFlip, kOwn };

  Kind kind;
  Size size{};
  int padding = 0;
  /// Shares of the area, for a random resized crop.
  double least_area = 0.08;
  double max_area = 1;
  /// Of a flip.
  double chance = 0.5;
  ImageStep own{};
};

/// What happens to each image between its file and the model.
struct Transform {
  std::vector<TransformStep> steps{};
  /// 1 or 3; 0 leaves an array's channels as they are.
  int channels = 0;
  /// Without it, the model gets bytes. It may have one mean for all channels.
  std::optional<Normalization> normalization{};
  bool channels_last = false;
  /// Lets JPEG decoding shrink the image and round coarsely.
  bool fast_decode = false;
  Filter filter = Filter::kBilinear;

  /// The size of the result, unless that depends on the image.
  [[nodiscard]] std::optional<Size> fixed_size() const;
  /// Whether it crops or flips each image in its own way.
  [[nodiscard]] bool moves_at_random() const;
  /// A text that is the same for any two transforms that do the same. Checkpoints hold its hash, so neither it nor the
  /// order of the kinds of step may change.
  [[nodiscard]] std::string canonical() const;
  /// In the language of `--transform`. It is "none" for one that does nothing.
  [[nodiscard]] std::string text() const;
  /// Without the randomness: crops are central, and nothing is flipped.
  [[nodiscard]] Transform for_evaluation() const;
};

/// In the language of `--transform`, without the type.
std::string normalize_step(const Normalization& rule);

/// Reads the language of `--transform`.
Transform parse_transform(std::string_view text, const std::vector<ImageStep>& own_steps = {});

}  // namespace ringside::pipeline
