// Counts the calls of malloc and its relatives, on any thread and in any library, while the MLP takes steady training
// steps on the CPU. It fails unless there is none.

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>

#include <ringside/ringside.hpp>

#include "tests/support/files.hpp"

namespace {

std::atomic<long> allocations = 0;

void* counted(void* memory) {
  ++allocations;
  return memory;
}

}  // namespace

// NOLINTBEGIN(*-reserved-identifier, *-identifier-naming, *-inconsistent-declaration-parameter-name): glibc's names
extern "C" {
void* __libc_malloc(std::size_t);
void* __libc_calloc(std::size_t, std::size_t);
void* __libc_realloc(void*, std::size_t);
void* __libc_memalign(std::size_t, std::size_t);

void* malloc(std::size_t bytes) noexcept { return counted(__libc_malloc(bytes)); }
void* calloc(std::size_t count, std::size_t bytes) noexcept { return counted(__libc_calloc(count, bytes)); }
void* realloc(void* old, std::size_t bytes) noexcept { return counted(__libc_realloc(old, bytes)); }
void* memalign(std::size_t to, std::size_t bytes) noexcept { return counted(__libc_memalign(to, bytes)); }
void* aligned_alloc(std::size_t to, std::size_t bytes) noexcept { return memalign(to, bytes); }
int posix_memalign(void** result, std::size_t to, std::size_t bytes) noexcept {
  void* memory = memalign(to, bytes);
  if (memory == nullptr) return ENOMEM;
  *result = memory;
  return 0;
}
}
// NOLINTEND(*-reserved-identifier, *-identifier-naming, *-inconsistent-declaration-parameter-name)

namespace rs = ringside;

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): run catches what the body throws
  const auto body = [](rs::Context& context) {
    const rs::test::Scratch folder;
    rs::test::write_pictures(folder, "train", 1120);
    rs::Loader loader(context.device(), rs::open_dataset(folder.path()), {.shard = context.shard()});
    rs::Mlp model({784, 512, 512, 10});
    const long before_set_up = allocations;
    rs::Trainer trainer(context, model, rs::AdamW{});
    for (int step = 0; step < 10; ++step) trainer.step(loader.next());
    const long before = allocations;
    if (before == before_set_up) throw rs::Error("allocations are not being counted");
    for (int step = 0; step < 200; ++step) trainer.step(loader.next());
    const long during = allocations - before;
    if (during != 0) throw rs::Error(std::to_string(during) + " allocations in 200 steady steps");
  };
  // OpenBLAS allocates for each product that it spreads over several threads.
  return rs::run(argc, argv, body, {.device = rs::DeviceChoice::kCpu, .cores_per_rank = 1});
}
