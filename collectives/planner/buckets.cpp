#include "collectives/planner/buckets.hpp"

#include <algorithm>

namespace ringside::collectives {

Layout lay_out(const std::vector<TensorSpec>& parameters, std::size_t bucket_bytes) {
  constexpr std::size_t kAlignedFloats = 64;  // 256 bytes, as from cudaMalloc.
  constexpr std::size_t kFirstBucketBytes = std::size_t{1} << 20U;
  Layout layout;
  for (const TensorSpec& spec : parameters) {
    const std::size_t count = (spec.bytes() + sizeof(float) - 1) / sizeof(float);
    layout.parameters.push_back({layout.floats, count});
    layout.floats += (count + kAlignedFloats - 1) / kAlignedFloats * kAlignedFloats;
  }
  layout.bucket_of.resize(parameters.size());
  std::size_t limit = std::min(kFirstBucketBytes, bucket_bytes);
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
    limit = limit > bucket_bytes / 2 ? bucket_bytes : 2 * limit;
  }
  return layout;
}

}  // namespace ringside::collectives
