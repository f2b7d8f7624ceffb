#include "pipeline/image/geometry.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include <ringside/error.hpp>

#include "platform/base/random.hpp"

namespace ringside::pipeline {
namespace {

/// The random numbers for one image's transform, which depend on its seed alone.
class Draws {
 public:
  explicit Draws(std::uint64_t seed) : seed_(seed) {}

  std::uint64_t bits() { return base::mix(seed_, count_++); }
  double between(double low, double high) { return low + (high - low) * base::unit_float(bits()); }
  int up_to(int max) { return static_cast<int>(bits() % (max + 1)); }

 private:
  std::uint64_t seed_;
  std::uint64_t count_ = 0;
};

/// Halves go to the even neighbour, as in Python.
int rounded(double value) { return static_cast<int>(std::nearbyint(value)); }

Rect random_area(const TransformStep& step, Size image, Draws& draws) {
  constexpr double kWidest = 4.0 / 3;
  for (int attempt = 0; attempt < 10; ++attempt) {
    const double area = static_cast<double>(image.width) * image.height * draws.between(step.least_area, step.max_area);
    const double ratio = std::exp(draws.between(-std::log(kWidest), std::log(kWidest)));
    const int width = rounded(std::sqrt(area * ratio));
    const int height = rounded(std::sqrt(area / ratio));
    if (width < 1 || width > image.width || height < 1 || height > image.height) continue;
    const int top = draws.up_to(image.height - height);
    return {draws.up_to(image.width - width), top, width, height};
  }
  const int width = std::min(image.width, rounded(image.height * kWidest));
  const int height = std::min(image.height, rounded(image.width * kWidest));
  return {(image.width - width) / 2, (image.height - height) / 2, width, height};
}

Rect random_crop(const TransformStep& step, Size image, Draws& draws) {
  const int spare_width = image.width + 2 * step.padding - step.size.width;
  const int spare_height = image.height + 2 * step.padding - step.size.height;
  if (spare_width < 0 || spare_height < 0) {
    throw InputError(fmt::format("a random crop of {} x {} does not fit in {} x {} pixels with a padding of {}",
                                 step.size.width, step.size.height, image.width, image.height, step.padding));
  }
  const int top = draws.up_to(spare_height) - step.padding;
  return {draws.up_to(spare_width) - step.padding, top, step.size.width, step.size.height};
}

Rect central(Size crop, Size image) {
  const auto offset = [](int spare) { return spare < 0 ? spare / 2 : rounded(spare / 2.0); };
  return {offset(image.width - crop.width), offset(image.height - crop.height), crop.width, crop.height};
}

Size with_shorter_side(int side, Size image) {
  const std::int64_t shorter = std::min(image.width, image.height);
  return checked_size(std::int64_t{side} * image.width / shorter, std::int64_t{side} * image.height / shorter);
}

bool is_inside(Rect rect, Size size) {
  return rect.left >= 0 && rect.top >= 0 && rect.right() <= size.width && rect.bottom() <= size.height;
}

/// Folds each step into the last pass if it can.
class Planner {
 public:
  Planner(Size image, std::vector<RenderPass>& passes) : passes_(passes) {
    passes.assign(1, RenderPass::identity(image));
  }

  [[nodiscard]] Size size() const { return passes_.back().window.size(); }

  void crop(Rect rect) {
    // Padding must not bring back what an earlier crop took away.
    RenderPass& pass = open_pass(is_inside(rect, size()) || passes_.back().window == all_of(passes_.back().scaled));
    const int left = pass.mirrored ? pass.window.width - rect.right() : rect.left;
    pass.window = {pass.window.left + left, pass.window.top + rect.top, rect.width, rect.height};
  }

  void resize(Size to) {
    if (to == size()) return;
    const RenderPass& last = passes_.back();
    RenderPass& pass = open_pass(last.scaled == last.source.size() && is_inside(last.window, last.scaled));
    pass.source = {pass.source.left + pass.window.left, pass.source.top + pass.window.top, pass.window.width,
                   pass.window.height};
    pass.scaled = to;
    pass.window = all_of(to);
  }

  void mirror() {
    RenderPass& pass = open_pass(true);
    pass.mirrored = !pass.mirrored;
  }

  void call(const ImageStep& own, std::uint64_t seed) {
    RenderPass& pass = open_pass(true);
    pass.own = &own;
    pass.own_seed = seed;
  }

 private:
  RenderPass& open_pass(bool last_will_do) {
    if (!last_will_do || passes_.back().own != nullptr) passes_.push_back(RenderPass::identity(size()));
    return passes_.back();
  }

  std::vector<RenderPass>& passes_;
};

}  // namespace

void plan_passes(const std::vector<TransformStep>& steps, Size image, std::uint64_t seed,
                 std::vector<RenderPass>& passes) {
  Planner planner(image, passes);
  Draws draws(seed);
  for (const TransformStep& step : steps) {
    switch (step.kind) {
      case TransformStep::Kind::kRandomResizedCrop:
        planner.crop(random_area(step, planner.size(), draws));
        planner.resize(step.size);
        break;
      case TransformStep::Kind::kResize:
        planner.resize(step.size);
        break;
      case TransformStep::Kind::kResizeShorterSide:
        planner.resize(with_shorter_side(step.size.width, planner.size()));
        break;
      case TransformStep::Kind::kCenterCrop:
        planner.crop(central(step.size, planner.size()));
        break;
      case TransformStep::Kind::kRandomCrop:
        planner.crop(random_crop(step, planner.size(), draws));
        break;
      case TransformStep::Kind::kFlip:
        if (draws.between(0, 1) < step.chance) planner.mirror();
        break;
      case TransformStep::Kind::kOwn:
        planner.call(step.own, draws.bits());
        break;
    }
  }
}

}  // namespace ringside::pipeline
