#include "platform/storage/mapped_file.hpp"

#include <fmt/core.h>
#include <sys/mman.h>

#include <atomic>
#include <csignal>
#include <mutex>

#include "platform/base/text.hpp"
#include "platform/storage/path.hpp"

namespace ringside::storage {

/// A mapping that the SIGBUS handler looks after. It may walk these at any moment, so they are reused and never freed.
struct MappedFile::Region {
  std::atomic<char*> start = nullptr;
  std::atomic<std::size_t> bytes = 0;
  std::atomic<bool> lost = false;
  Region* next = nullptr;
  Region* next_unused = nullptr;
};

namespace {

// Signals belong to the process, so this state must too.
std::atomic<MappedFile::Region*> regions = nullptr;
std::mutex regions_mutex;
MappedFile::Region* unused_regions = nullptr;
struct sigaction earlier_bus_action {};

void on_bus_error(int signal, siginfo_t* information, void* context) {
  const char* address = static_cast<const char*>(information->si_addr);
  for (MappedFile::Region* region = regions; region != nullptr; region = region->next) {
    char* start = region->start;
    if (start == nullptr || address < start || address >= start + region->bytes) continue;
    region->lost = true;
    if (mmap(start, region->bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED) return;
  }
  if ((earlier_bus_action.sa_flags & SA_SIGINFO) != 0)
    return earlier_bus_action.sa_sigaction(signal, information, context);
  sigaction(SIGBUS, &earlier_bus_action, nullptr);
  raise(SIGBUS);
}

std::shared_ptr<MappedFile::Region> watch(const Buffer& mapping) {
  const std::lock_guard lock(regions_mutex);
  if (regions == nullptr) {
    struct sigaction action {};
    action.sa_sigaction = on_bus_error;
    action.sa_flags = SA_SIGINFO;
    sigaction(SIGBUS, &action, &earlier_bus_action);
  }
  if (unused_regions == nullptr) regions = unused_regions = new MappedFile::Region{.next = regions};
  MappedFile::Region* region = std::exchange(unused_regions, unused_regions->next_unused);
  region->lost = false;
  region->bytes = mapping.bytes();
  region->start = mapping.data<char>();
  return {region, [](MappedFile::Region* done) {
            const std::lock_guard releasing(regions_mutex);
            done->start = nullptr;
            done->next_unused = std::exchange(unused_regions, done);
          }};
}

char* page_of(const char* at) { return const_cast<char*>(at) - reinterpret_cast<std::uintptr_t>(at) % getpagesize(); }

}  // namespace

MappedFile::MappedFile(const std::string& path)
    : path_(is_remote(path) ? path : std::filesystem::absolute(path).native()) {
  const File file(path);
  version_ = file.version();
  mapping_ = file.map();
  region_ = watch(mapping_);
}

void MappedFile::check() const {
  struct stat status {};
  // A file that has only lost its name is still whole in the mapping.
  if (stat(path_.c_str(), &status) == 0) version_.require_same(FileVersion(status), path_);
  if (region_->lost) throw Error(fmt::format("{} has shrunk, or its storage has failed", base::printable(path_)));
}

void MappedFile::release(const char* first, const char* end) const {
  const auto address = [](const char* at) { return reinterpret_cast<std::uintptr_t>(at); };
  if (address(bytes().begin()) <= address(first) && address(first) < address(end) &&
      address(end) <= address(bytes().end()))
    madvise(page_of(first), end - page_of(first), MADV_DONTNEED);
}

bool is_cold(std::string_view mapping) {
  constexpr std::size_t kSmall = std::size_t{32} << 20U;  // The kernel's own read-around soon has all of this.
  constexpr std::size_t kProbes = 32;
  if (mapping.size() < kSmall) return false;
  std::size_t resident = 0;
  for (std::size_t probe = 0; probe < kProbes; ++probe) {
    unsigned char state = 0;
    if (mincore(page_of(&mapping[mapping.size() / kProbes * probe]), 1, &state) == 0) resident += state & 1U;
  }
  // Of a file that the user may not write, the kernel calls every page resident.
  return resident < kProbes * 3 / 4 ||
         mapping.size() / getpagesize() > static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES)) / 2;
}

void read_pages_ahead(std::string_view part) {
  char* start = page_of(part.data());
  madvise(start, part.data() + part.size() - start, MADV_WILLNEED);
}

}  // namespace ringside::storage
