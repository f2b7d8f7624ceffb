#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>

#include "platform/topology/machine/cpu_set.hpp"

namespace ringside::topology {

// Each function that changes something returns the reason that the kernel refused, or nothing if it agreed.

/// The CPUs that the calling thread may run on.
CpuSet current_cpus();

/// Moves every thread of this process, and so all later ones.
[[nodiscard]] std::optional<std::string> bind_cpus(const CpuSet& cpus);

/// Takes the memory of this thread, and of those that it starts, from a node while that has any.
[[nodiscard]] std::optional<std::string> prefer_node(int node);

/// Takes it from that node alone, so that running out there is fatal.
[[nodiscard]] std::optional<std::string> bind_to_node(int node);

/// Tries a memory policy that changes nothing.
[[nodiscard]] std::optional<std::string> try_memory_policy();

/// `prefer_node` for a page-aligned range that has not been touched yet.
[[nodiscard]] std::optional<std::string> prefer_node(std::span<std::byte> memory, int node);

/// The share of a touched range's pages that are on a node. Empty if the kernel will not say.
std::optional<double> fraction_on_node(std::span<std::byte> memory, int node);

/// The node of the CPU that the calling thread is on.
int current_node();

}  // namespace ringside::topology
