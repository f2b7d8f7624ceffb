#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "pipeline/image/geometry.hpp"
#include "pipeline/image/resize.hpp"

namespace ringside::pipeline {

/// Carries out a transform's steps, for one image at a time. It keeps its memory for the next.
class Renderer {
 public:
  /// Decides what happens to an image of this size, and returns the size of the result.
  Size plan(const Transform& transform, Size image, std::uint64_t seed);
  /// Plans to start from the image at a half, a quarter or an eighth of its size, if that still has a pixel for each
  /// of the result's. Returns the divisor, which may be 1.
  int plan_to_shrink();
  /// The part of the image that the result depends on.
  Rect needed();
  /// `part` is the `needed` part, in a canvas. `to` is packed.
  void render(Picture part, const Picture& to);

 private:
  /// Returns the part of the pass's input that `run` takes.
  Rect prepare(const RenderPass& pass);
  void run(const RenderPass& pass, const Picture& part, const Picture& to);

  std::vector<RenderPass> passes_;
  Filter filter_ = Filter::kBilinear;
  /// The part of the current pass's result that is not padding.
  Rect filled_;
  Taps across_;
  Taps down_;
  Canvas scratch_;
  std::array<Canvas, 2> between_;
};

}  // namespace ringside::pipeline
