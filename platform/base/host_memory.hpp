#pragma once

#include <cstddef>

#include <ringside/buffer.hpp>

namespace ringside::base {

/// The host's memory, or the limit of this process's control group if that is lower.
std::size_t host_memory_bytes();

/// Throws if the host has less memory than this for each of these ranks. Touching it would have the kernel kill some
/// process.
void require_memory(std::size_t bytes, int ranks = 1);

/// Fresh, untouched pages; huge ones where the size warrants it and the kernel allows.
Buffer map_pages(std::size_t bytes);

/// Zeros of any size, which take memory only where they are written to.
Buffer map_sparse(std::size_t bytes);

}  // namespace ringside::base
