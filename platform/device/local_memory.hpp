#pragma once

#include <ringside/device.hpp>

namespace ringside::device {

/// Maps pages, binds them to a node (by default the caller's), touches them, and asks the kernel where they landed.
/// They are not pinned yet.
PinnedBuffer map_on_node(std::size_t bytes, std::optional<int> numa_node);

}  // namespace ringside::device
