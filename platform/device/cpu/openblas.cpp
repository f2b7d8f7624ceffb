#include "platform/device/cpu/openblas.hpp"

#include <dlfcn.h>
#include <fmt/core.h>
#include <pthread.h>

#include <algorithm>
#include <mutex>
#include <system_error>
#include <vector>

#include <ringside/error.hpp>

#include "platform/base/environment.hpp"
#include "platform/base/host_memory.hpp"
#include "platform/base/processes.hpp"
#include "platform/base/text.hpp"
#include "platform/device/cpu/openblas/plugin.hpp"
#include "platform/topology/placement/binding.hpp"

namespace ringside::device {
namespace {

constexpr const char* kOpenBlasLibrary = "libopenblas.so.0";
/// OpenBLAS maps this much for each thread that multiplies, and touches little of it.
constexpr std::size_t kBlasBufferBytes = std::size_t{128} << 20U;

int allowed_cpu_count() { return static_cast<int>(topology::current_cpus().size()); }

/// How many threads OpenBLAS will use, with the caller's.
int expected_blas_threads() {
  for (const char* name : {"OPENBLAS_NUM_THREADS", "GOTO_NUM_THREADS", "OMP_NUM_THREADS"}) {
    const std::string value = base::get_variable(name).value_or("");
    const int threads = base::parse_integer(base::trim(base::split(value, ',').front())).value_or(0);
    if (threads > 0) return std::min(threads, allowed_cpu_count());
  }
  return allowed_cpu_count();
}

/// Throws unless there is address space for this many more of those buffers, and for `other_bytes`.
void require_blas_buffers(int count, std::size_t other_bytes = 0) {
  std::vector<Buffer> buffers;
  buffers.reserve(count + 1);
  try {
    if (other_bytes != 0) buffers.push_back(base::map_pages(other_bytes));
    for (int buffer = 0; buffer < count; ++buffer) buffers.push_back(base::map_pages(kBlasBufferBytes));
  } catch (const Error&) {
    throw Error(fmt::format("out of memory: OpenBLAS needs {} MiB more of address space{}",
                            (count * kBlasBufferBytes + other_bytes) >> 20U, base::describe_memory_limits()));
  }
}

/// Throws unless this many more threads can run at once. They are not `std::thread`s, each of which would leave an
/// arena of malloc's behind.
void require_threads(int count) {
  const auto pass = [](void* gate) -> void* {
    const std::lock_guard passing(*static_cast<std::mutex*>(gate));
    return nullptr;
  };
  std::vector<pthread_t> threads;
  threads.reserve(count);
  std::mutex gate;
  std::unique_lock closed(gate);
  int error = 0;
  while (error == 0 && std::ssize(threads) < count) {
    pthread_t thread{};
    error = pthread_create(&thread, nullptr, pass, &gate);
    if (error == 0) threads.push_back(thread);
  }
  closed.unlock();
  for (const pthread_t thread : threads) pthread_join(thread, nullptr);
  if (error != 0) throw std::system_error(error, std::generic_category());
}

std::size_t thread_stack_bytes() {
  pthread_attr_t defaults{};
  std::size_t bytes = 0;
  pthread_attr_init(&defaults);
  pthread_attr_getstacksize(&defaults, &bytes);
  pthread_attr_destroy(&defaults);
  return bytes;
}

void require_room_to_load() {
  const int threads = expected_blas_threads();
  require_threads(threads - 1);
  constexpr std::size_t kLibraryBytes = std::size_t{64} << 20U;
  require_blas_buffers(threads, kLibraryBytes + (threads - 1) * thread_stack_bytes());
}

}  // namespace

OpenBlas& OpenBlas::of_process() {
  static OpenBlas library;
  return library;
}

bool OpenBlas::is_loaded() {
  return dlopen(base::plugin_file(kOpenBlasPlugin.name).c_str(), RTLD_NOW | RTLD_NOLOAD) != nullptr;
}

OpenBlas::OpenBlas() {
  if (dlopen(kOpenBlasLibrary, RTLD_NOW | RTLD_NOLOAD) == nullptr) {
    require_room_to_load();
  } else {
    require_blas_buffers(1);
  }
  const OpenBlasCalls library = kOpenBlasPlugin.load("a matrix product on the CPU")();
  sgemm_ = library.sgemm;
  core_name_ = library.core_name();
  // A program that links OpenBLAS itself, as through LibTorch, has started it before its rank was bound.
  if (library.threads() > allowed_cpu_count()) library.set_threads(allowed_cpu_count());

  // A product in which every thread has a part, so that each takes its buffer while there is room.
  const std::size_t rows = 64 * static_cast<std::size_t>(library.threads());
  constexpr std::size_t kSide = 160;
  const std::vector<float> operand(std::max(rows, kSide) * kSide);
  std::vector<float> product(rows * kSide);
  multiply({product.data(), operand.data(), operand.data(), false, false, rows, kSide, kSide});
}

void OpenBlas::multiply(const Gemm& gemm) {
  if (const int calls = calls_ + 1; calls > max_calls_) {
    require_blas_buffers(1);
    max_calls_ = calls;
  }
  const auto order = [](bool transposed) { return transposed ? CblasTrans : CblasNoTrans; };
  const auto size = [](std::size_t value) { return static_cast<int>(value); };
  ++calls_;
  sgemm_(CblasRowMajor, order(gemm.transpose_a), order(gemm.transpose_b), size(gemm.m), size(gemm.n), size(gemm.k),
         1.0F, gemm.a, size(gemm.a_stride()), gemm.b, size(gemm.b_stride()), 0.0F, gemm.c, size(gemm.n));
  --calls_;
}

}  // namespace ringside::device
