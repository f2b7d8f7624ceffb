#include "collectives/planner/buckets.hpp"

#include <algorithm>

namespace ringside::collectives {

std::size_t next_bucket_limit(std::size_t previous, std::size_t largest) {
  constexpr std::size_t kFirstBytes = std::size_t{1} << 20U;
  if (previous == 0) return std::min(kFirstBytes, largest);
  return previous > largest / 2 ? largest : 2 * previous;
}

Layout lay_out(const std::vector<TensorSpec>& parameters, std::size_t bucket_bytes) {
  constexpr std::size_t kAlignedFloats = 64;  // 256 bytes, as from cudaMalloc.
  Layout layout;
  for (const TensorSpec& spec : parameters) {
    const std::size_t count = (spec.bytes() + sizeof(float) - 1) / sizeof(float);
    layout.parameters.push_back({layout.floats, count});
    layout.floats += (count + kAlignedFloats - 1) / kAlignedFloats * kAlignedFloats;
  }
  layout.bucket_of.resize(parameters.size());
  std::size_t limit = next_bucket_limit(0, bucket_bytes);
  std::size_t end = layout.floats;
  std::size_t members = 0;
  for (std::size_t parameter = parameters.size(); parameter-- > 0;) {
    layout.bucket_of[parameter] = layout.buckets.size();
    ++members;
    const std::size_t first = layout.parameters[parameter].first;
    if ((end - first) * sizeof(float) < limit && parameter != 0 &&
        parameters[parameter - 1].type == parameters[parameter].type)
      continue;
    layout.buckets.push_back(
        {.slice = {first, end - first}, .parameters = members, .type = parameters[parameter].type});
    end = first;
    members = 0;
    limit = next_bucket_limit(limit, bucket_bytes);
  }
  return layout;
}

}  // namespace ringside::collectives
