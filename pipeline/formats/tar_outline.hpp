#pragma once

// A shard's outline is its headers and its labels: all that indexing reads, in a hundredth of the size or less.

#include <string>

#include <ringside/buffer.hpp>

namespace ringside::pipeline {

/// Reads through a shard. The members of the field `label` are kept whatever their size. Of a gzipped shard, the
/// outline has only the start.
std::string outline_of_shard(const std::string& path, const std::string& label);

/// A shard of this size that has what the outline kept, and zeros elsewhere.
Buffer shard_from_outline(const std::string& outline, std::size_t size);

}  // namespace ringside::pipeline
