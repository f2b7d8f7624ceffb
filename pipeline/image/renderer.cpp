#include "pipeline/image/renderer.hpp"

#include <algorithm>
#include <cstring>

namespace ringside::pipeline {
namespace {

void copy(const Picture from, const Picture to, bool mirrored) {
  for (int y = 0; y < to.height; ++y) {
    if (!mirrored) {
      std::memcpy(to.row(y), from.row(y), to.row_bytes());
    } else if (to.channels == 1) {
      std::reverse_copy(from.row(y), from.row(y) + to.width, to.row(y));
    } else {
      for (int channel = 0; channel < to.channels; ++channel) {
        for (int x = 0; x < to.width; ++x) to.at(x, y)[channel] = from.at(to.width - 1 - x, y)[channel];
      }
    }
  }
}

}  // namespace

Size Renderer::plan(const Transform& transform, Size image, std::uint64_t seed) {
  filter_ = transform.filter;
  plan_passes(transform.steps, image, seed, passes_);
  return passes_.back().window.size();
}

int Renderer::plan_to_shrink() {
  auto& [left, top, width, height] = passes_.front().source;
  const Size scaled = passes_.front().scaled;
  int divisor = 1;
  while (divisor < 8 && width / (2 * divisor) >= scaled.width && height / (2 * divisor) >= scaled.height) divisor *= 2;
  for (int* length : {&left, &top, &width, &height}) *length /= divisor;
  return divisor;
}

Rect Renderer::needed() { return prepare(passes_.front()); }

Rect Renderer::prepare(const RenderPass& pass) {
  const Rect& window = pass.window;
  const int left = std::max(window.left, 0);
  const int top = std::max(window.top, 0);
  const Rect seen{left, top, std::min(window.right(), pass.scaled.width) - left,
                  std::min(window.bottom(), pass.scaled.height) - top};
  if (seen.width <= 0 || seen.height <= 0) {
    filled_ = {};
    return {0, 0, 1, 1};
  }
  filled_ = {pass.mirrored ? window.right() - seen.right() : left - window.left, top - window.top, seen.width,
             seen.height};
  if (pass.scaled == pass.source.size())
    return {pass.source.left + left, pass.source.top + top, seen.width, seen.height};
  across_.prepare(pass.source.width, pass.scaled.width, left, seen.width, pass.mirrored, filter_);
  down_.prepare(pass.source.height, pass.scaled.height, top, seen.height, false, filter_);
  checked_size(seen.width, down_.end - down_.begin);  // What lies between the two filters.
  return {pass.source.left + across_.begin, pass.source.top + down_.begin, across_.end - across_.begin,
          down_.end - down_.begin};
}

void Renderer::render(Picture part, const Picture& to) {
  for (std::size_t number = 0; number + 1 < passes_.size(); ++number) {
    const Picture result = between_[number % 2].make(passes_[number].window.size(), to.channels);
    run(passes_[number], part, result);
    part = result.part(prepare(passes_[number + 1]));
  }
  run(passes_.back(), part, to);
}

void Renderer::run(const RenderPass& pass, const Picture& part, const Picture& to) {
  const std::span<std::uint8_t> pixels(to.data, to.stride * to.height);
  if (filled_ != all_of(to.size())) std::memset(pixels.data(), 0, pixels.size());
  if (filled_.width == 0 || pass.scaled == pass.source.size()) {
    copy(part, to.part(filled_), pass.mirrored);
  } else {
    resize(part, across_, down_, to.part(filled_), scratch_);
  }
  if (pass.own != nullptr) pass.own->apply({pixels, to.width, to.height, to.channels}, pass.own_seed);
}

}  // namespace ringside::pipeline
