#include "platform/device/local_memory.hpp"

#include <fmt/core.h>

#include <cstring>

#include "platform/base/host_memory.hpp"
#include "platform/topology/placement/binding.hpp"

namespace ringside::device {

PinnedBuffer map_on_node(std::size_t bytes, std::optional<int> numa_node) {
  PinnedBuffer memory{.buffer = base::map_pages(bytes), .status = {}};
  const std::span pages(memory.buffer.data(), bytes);
  const int node = numa_node.value_or(topology::current_node());
  const auto refusal = numa_node ? topology::prefer_node(pages, node) : std::nullopt;
  std::memset(pages.data(), 0, bytes);
  const auto local = topology::fraction_on_node(pages, node);
  memory.status.local_page_fraction = local;
  if (refusal && local != 1.0) {
    memory.status.warnings.push_back(fmt::format("cannot bind staging memory to NUMA node {}: {}", node, *refusal));
  } else if (local && *local < 0.99) {
    memory.status.warnings.push_back(
        fmt::format("only {:.0f}% of the staging memory is on NUMA node {}, which may be full", *local * 100, node));
  }
  return memory;
}

}  // namespace ringside::device
