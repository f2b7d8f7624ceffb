#pragma once

// Decides what a transform does to one image, without touching a pixel.

#include <cstdint>
#include <vector>

#include "pipeline/image/transform.hpp"

namespace ringside::pipeline {

/// As many steps as one sweep over the pixels can do: cut `source` out, resize it to `scaled`, cut `window` out of
/// that (black where it juts out), mirror it, and hand it to a step of the user's.
struct RenderPass {
  Rect source;
  Size scaled;
  Rect window;
  bool mirrored = false;
  const ImageStep* own = nullptr;
  std::uint64_t own_seed = 0;

  static RenderPass identity(Size size) { return {all_of(size), size, all_of(size)}; }
};

/// Replaces `passes` with at least one. Sizes and chances follow torchvision's.
void plan_passes(const std::vector<TransformStep>& steps, Size image, std::uint64_t seed,
                 std::vector<RenderPass>& passes);

}  // namespace ringside::pipeline
