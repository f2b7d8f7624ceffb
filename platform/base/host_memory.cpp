#include "platform/base/host_memory.hpp"

#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <memory>

#include <ringside/error.hpp>

#include "platform/base/processes.hpp"
#include "platform/base/text.hpp"

namespace ringside::base {

namespace {

std::size_t find_host_memory() {
  std::size_t least = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES)) * getpagesize();
  for (const std::string& group : cgroup_folders("memory")) {
    for (const char* limit : {"/memory.max", "/memory.limit_in_bytes"})
      least = std::min(least, parse_integer<std::size_t>(first_line(group + limit)).value_or(least));
  }
  return least;
}

}  // namespace

std::size_t host_memory_bytes() {
  static const std::size_t bytes = find_host_memory();
  return bytes;
}

void require_memory(std::size_t bytes, int ranks) {
  if (bytes <= host_memory_bytes() / ranks) return;
  throw Error(fmt::format("cannot allocate {} bytes of host memory{}: the host has {}", bytes,
                          ranks > 1 ? fmt::format(" on each of {} ranks", ranks) : "", host_memory_bytes()));
}

Buffer map_pages(std::size_t bytes) {
  require_memory(bytes);
  constexpr std::size_t kHugePage = std::size_t{2} << 20;
  const bool huge = bytes >= kHugePage / 2;
  const std::size_t used = huge ? (bytes + kHugePage - 1) / kHugePage * kHugePage : bytes;
  const std::size_t mapped = huge ? used + kHugePage : used;
  void* base = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (base == MAP_FAILED) {
    const char* cause = std::strerror(errno);
    throw Error(fmt::format("cannot allocate {} bytes of host memory: {}{}", bytes, cause, describe_memory_limits()));
  }
  void* start = base;
  if (huge) {
    std::size_t room = mapped;
    std::align(kHugePage, used, start, room);
    madvise(start, used, MADV_HUGEPAGE);  // Only a hint.
  }
  return {std::shared_ptr<void>(start, [base, mapped](void*) { munmap(base, mapped); }), bytes};
}

Buffer map_sparse(std::size_t bytes) {
  if (bytes == 0) return {};
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED)
    throw Error(fmt::format("cannot map {} bytes of addresses: {}", bytes, std::strerror(errno)));
  madvise(start, bytes, MADV_NOHUGEPAGE);
  return {std::shared_ptr<void>(start, [bytes](void* mapped) { munmap(mapped, bytes); }), bytes};
}

}  // namespace ringside::base
