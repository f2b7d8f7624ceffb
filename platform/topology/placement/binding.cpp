#include "platform/topology/placement/binding.hpp"

#include <fmt/core.h>
#include <numaif.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstring>
#include <filesystem>
#include <vector>

#include <ringside/error.hpp>

#include "platform/base/text.hpp"

namespace ringside::topology {
namespace {

/// A set of CPUs or of nodes, as a bit mask in the kernel's layout.
struct Mask {
  static constexpr int kWordBits = sizeof(unsigned long) * CHAR_BIT;

  explicit Mask(const CpuSet& members) : words(members.last() / kWordBits + 1) {
    for (const int bit : members) words[bit / kWordBits] |= 1UL << (bit % kWordBits);
  }

  [[nodiscard]] cpu_set_t* as_cpus() { return reinterpret_cast<cpu_set_t*>(words.data()); }
  [[nodiscard]] std::size_t bytes() const { return words.size() * sizeof(unsigned long); }
  /// The memory-policy calls drop the last bit that they are told of.
  [[nodiscard]] unsigned long max_node() const { return bytes() * CHAR_BIT + 1; }

  std::vector<unsigned long> words;
};

std::optional<std::string> policy_refusal(long result) {
  if (result == 0) return std::nullopt;
  const int error = errno;
  return fmt::format("{}{}", std::strerror(error), error == EPERM ? " (in a container, add --cap-add SYS_NICE)" : "");
}

}  // namespace

CpuSet current_cpus() {
  std::array<unsigned long, 8192 / Mask::kWordBits> words{};  // Linux has no more CPUs.
  if (sched_getaffinity(0, sizeof(words), reinterpret_cast<cpu_set_t*>(words.data())) != 0) {
    throw Error(fmt::format("cannot read the CPU affinity: {}", std::strerror(errno)));
  }
  return CpuSet::from_words(words);
}

std::optional<std::string> bind_cpus(const CpuSet& cpus) {
  if (cpus.empty()) return "the set of CPUs is empty";
  Mask mask(cpus);
  if (sched_setaffinity(0, mask.bytes(), mask.as_cpus()) != 0) return std::strerror(errno);
  // Libraries can start threads before main does anything.
  std::error_code no_proc;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task", no_proc)) {
    const auto thread = base::parse_integer(task.path().filename().native());
    if (thread && sched_setaffinity(*thread, mask.bytes(), mask.as_cpus()) != 0 && errno != ESRCH) {
      return std::strerror(errno);
    }
  }
  return std::nullopt;
}

std::optional<std::string> prefer_node(int node) {
  const Mask mask(CpuSet{node});
  return policy_refusal(set_mempolicy(MPOL_PREFERRED, mask.words.data(), mask.max_node()));
}

std::optional<std::string> bind_to_node(int node) {
  const Mask mask(CpuSet{node});
  return policy_refusal(set_mempolicy(MPOL_BIND, mask.words.data(), mask.max_node()));
}

std::optional<std::string> try_memory_policy() {
  return policy_refusal(mbind(nullptr, 0, MPOL_DEFAULT, nullptr, 0, 0));
}

std::optional<std::string> prefer_node(std::span<std::byte> memory, int node) {
  const Mask mask(CpuSet{node});
  return policy_refusal(mbind(memory.data(), memory.size(), MPOL_PREFERRED, mask.words.data(), mask.max_node(), 0));
}

std::optional<double> fraction_on_node(std::span<std::byte> memory, int node) {
  const auto page_bytes = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  std::vector<void*> pages;
  for (std::size_t at = 0; at < memory.size(); at += page_bytes) pages.push_back(&memory[at]);
  std::vector<int> nodes(pages.size());
  if (pages.empty() || move_pages(0, pages.size(), pages.data(), nullptr, nodes.data(), 0) != 0) return std::nullopt;
  return static_cast<double>(std::ranges::count(nodes, node)) / static_cast<double>(pages.size());
}

int current_node() {
  unsigned node = 0;
  return getcpu(nullptr, &node) == 0 ? static_cast<int>(node) : 0;
}

}  // namespace ringside::topology
