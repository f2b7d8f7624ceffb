#include "platform/device/cpu/cpu_device.hpp"

#include <fmt/core.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "platform/base/host_memory.hpp"
#include "platform/device/cpu/cpu_kernels.hpp"
#include "platform/device/cpu/cpu_stream.hpp"
#include "platform/device/cpu/openblas.hpp"

namespace ringside::device {
namespace {

class CpuDevice final : public detail::DeviceBackend {
 public:
  [[nodiscard]] bool is_cuda() const override { return false; }

  [[nodiscard]] std::string name() const override {
    if (!OpenBlas::is_loaded()) return instruction_set_name();
    return fmt::format("{}, OpenBLAS {}", instruction_set_name(), OpenBlas::of_process().core_name());
  }

  void prepare_products() override { OpenBlas::of_process(); }

  Buffer allocate(std::size_t bytes) override { return base::map_pages(bytes); }

  void pin(PinnedBuffer& memory) override {
    // The system call, because sanitizers replace mlock with a function that only claims success.
    memory.status.pinned = syscall(SYS_mlock, memory.buffer.data(), memory.buffer.bytes()) == 0;
    if (memory.status.pinned) return;
    const int error = errno;
    rlimit limit{};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    memory.status.warnings.push_back(
        fmt::format("cannot lock {} KiB of staging memory ({}; 'ulimit -l' is {} KiB): going on with pageable memory",
                    (memory.buffer.bytes() + 1023) / 1024, std::strerror(error), limit.rlim_cur / 1024));
  }

  std::unique_ptr<detail::StreamBackend> make_stream(const std::string& name, StreamPriority /*priority*/) override {
    return make_cpu_stream(name);
  }
};

}  // namespace

std::shared_ptr<detail::DeviceBackend> make_cpu_device() { return std::make_shared<CpuDevice>(); }

}  // namespace ringside::device
