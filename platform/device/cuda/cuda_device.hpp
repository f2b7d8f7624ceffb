#pragma once

#include <cuda_runtime_api.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "platform/device/cuda/plugin.hpp"

namespace ringside::device {

/// One GPU. Its first error is final: every later use throws it again. Buffers, streams and events share ownership of
/// it, since they need it to release themselves.
class CudaDevice final : public GpuBackend, public std::enable_shared_from_this<CudaDevice> {
 public:
  explicit CudaDevice(const topology::PciAddress& address);

  [[nodiscard]] bool is_cuda() const override { return true; }
  [[nodiscard]] std::string name() const override { return name_; }
  [[nodiscard]] int ordinal() const override { return ordinal_; }
  Buffer allocate(std::size_t bytes) override;
  [[nodiscard]] std::size_t peak_bytes() const override { return peak_bytes_; }
  void pin(PinnedBuffer& memory) override;
  std::unique_ptr<detail::StreamBackend> make_stream(const std::string& name, StreamPriority priority) override;
  [[nodiscard]] bool lost() const override { return failed_; }

  void open_range(const char* name) override;
  void close_range() override;

  void select() override;
  [[nodiscard]] std::function<void()> selector() const override;
  [[nodiscard]] Event record_untimed(Stream& stream) override;
  [[nodiscard]] bool is_capturing(Stream& stream) override;
  void fail(const std::exception_ptr& error) override;
  [[nodiscard]] bool reached(const Event& event) override;
  void watch(AsyncErrorSource& source) override;
  void unwatch(AsyncErrorSource& source) override;

  [[nodiscard]] unsigned multiprocessors() const { return multiprocessors_; }
  [[nodiscard]] bool reached(cudaEvent_t event);
  /// Fails the device and throws, unless `status` is success.
  void check(cudaError_t status, const char* call);
  [[noreturn]] void fail_with(const char* call, const char* reason);
  void throw_if_failed() override;
  /// One round of a wait: throws if the device has failed or any watched source reports an error.
  void check_async_errors();

  /// Runs a releasing call from a destructor, unless the device is lost. Returns whether it succeeded.
  template <class Call>
  bool release(const char* name, Call call) noexcept {
    try {
      select();
      check(call(), name);
      return true;
    } catch (...) {
      return false;  // The device keeps the error, and raises it from its next use.
    }
  }

 private:
  std::string address_;
  std::string name_;
  int ordinal_ = 0;
  std::atomic<std::size_t> allocated_bytes_ = 0;
  std::atomic<std::size_t> peak_bytes_ = 0;
  unsigned multiprocessors_ = 0;
  std::atomic<bool> failed_ = false;
  std::mutex error_mutex_;
  std::exception_ptr error_;
  std::mutex error_sources_mutex_;
  std::vector<AsyncErrorSource*> error_sources_;
};

}  // namespace ringside::device
