#pragma once

// Slurm's lists of names, such as "rack[1,4-5]-u[09-12],login".

#include <string>
#include <string_view>
#include <vector>

namespace ringside::topology {

constexpr std::size_t kLongestName = 255;

/// Commas or blanks separate names. Throws an `InputError` if the list is malformed, or, before expanding it, if it
/// has more than `Fabric::kMaxHosts`.
std::vector<std::string> expand_hostlist(std::string_view text);

/// Keeps the names' order.
std::string compress_hostlist(const std::vector<std::string>& names);

/// The same, cut short for a message.
std::string brief_hostlist(const std::vector<std::string>& names);

}  // namespace ringside::topology
