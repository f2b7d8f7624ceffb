#pragma once

// What a kind of device provides. `Device`, `Stream` and `Event` are handles to these.

#include <cstddef>
#include <exception>
#include <memory>
#include <string>
#include <variant>

#include <ringside/device.hpp>

#include "platform/device/kernels/kernels.hpp"
#include "platform/device/phase.hpp"

namespace ringside::device {

/// c (m by n) = a (m by k) times b (k by n), dense and row-major. A transposed operand is stored the other way round.
struct Gemm {
  float* c;
  const float* a;
  const float* b;
  bool transpose_a;
  bool transpose_b;
  std::size_t m;
  std::size_t n;
  std::size_t k;

  [[nodiscard]] std::size_t a_stride() const { return transpose_a ? m : k; }
  [[nodiscard]] std::size_t b_stride() const { return transpose_b ? k : n; }
};

#define RINGSIDE_ALTERNATIVE(Name) , kernels::Name
using Kernel = std::variant<Gemm RINGSIDE_FOR_EACH_KERNEL(RINGSIDE_ALTERNATIVE)>;
#undef RINGSIDE_ALTERNATIVE

/// Where two streams have work for a GPU, it starts the blocks of the one with the higher priority first.
enum class StreamPriority { kUsual, kHighest };

}  // namespace ringside::device

namespace ringside::detail {

/// A point in a stream. Its functions promise what those of `Event` do.
class EventBackend {
 public:
  virtual ~EventBackend() = default;

  [[nodiscard]] virtual bool done() = 0;
  virtual void synchronize() = 0;
  [[nodiscard]] virtual double seconds_since(EventBackend& earlier) = 0;
};

/// A queue of work that runs in order. Its functions return once the work is queued.
class StreamBackend {
 public:
  virtual ~StreamBackend() = default;

  virtual void copy(void* to, const void* from, std::size_t bytes) = 0;
  virtual void launch(const device::Kernel& kernel) = 0;
  virtual void enqueue(const Task& task) = 0;
  [[nodiscard]] virtual Event record() = 0;
  /// `event` was recorded on this device.
  virtual void wait(const Event& event) = 0;
  [[nodiscard]] virtual void* native_handle() const = 0;
};

/// A device's memory and streams, and whether it has failed.
class DeviceBackend {
 public:
  virtual ~DeviceBackend() = default;

  [[nodiscard]] virtual bool is_cuda() const = 0;
  [[nodiscard]] virtual std::string name() const = 0;
  /// Call it before launching a `Gemm`, so that a lack of room for its library is an error now and not in a step.
  virtual void prepare_products() {}
  /// CUDA's number for a GPU.
  [[nodiscard]] virtual int ordinal() const { return 0; }
  /// `bytes` is not 0.
  [[nodiscard]] virtual Buffer allocate(std::size_t bytes) = 0;
  /// The most that `allocate` has had out at once, on a GPU.
  [[nodiscard]] virtual std::size_t peak_bytes() const { return 0; }
  /// Takes over whole pages of host memory that are already in place, and pins them.
  virtual void pin(PinnedBuffer& memory) = 0;
  [[nodiscard]] virtual std::unique_ptr<StreamBackend> make_stream(const std::string& name,
                                                                   device::StreamPriority priority) = 0;
  /// Gives up on a GPU: every wait on it throws `error`, and its resources are left to the end of the process, since
  /// releasing them would wait for work that may never finish. The CPU's own waits all have deadlines.
  virtual void fail(const std::exception_ptr& /*error*/) {}
  [[nodiscard]] virtual bool lost() const { return false; }
  virtual void throw_if_failed() {}
  /// Nested ranges on the calling thread, for a profiler.
  virtual void open_range(const char* /*name*/) {}
  virtual void close_range() {}

  /// How many pieces of work the host must keep queued so that the device never runs dry. A GPU needs a second one to
  /// start on while the host wakes up. On the CPU, that would only delay the result of the first.
  [[nodiscard]] virtual int queue_depth() const { return is_cuda() ? 2 : 1; }

  /// Both setters are called before the device is used.
  void set_observer(std::shared_ptr<device::PhaseObserver> observer) { observer_ = std::move(observer); }
  [[nodiscard]] device::PhaseObserver* observer() const { return observer_.get(); }
  /// How many processes share this host's memory, and are taken to allocate as much of it as this one.
  void set_local_processes(int count) { local_processes_ = count; }
  [[nodiscard]] int local_processes() const { return local_processes_; }

 private:
  std::shared_ptr<device::PhaseObserver> observer_;
  int local_processes_ = 1;
};

/// The way from the API's handles to their back ends, and back.
struct Handles {
  static Event event(std::shared_ptr<EventBackend> backend) { return Event(std::move(backend)); }
  static Stream stream(std::unique_ptr<StreamBackend> backend) { return Stream(std::move(backend)); }
  static Device device(std::shared_ptr<DeviceBackend> backend, std::optional<int> numa_node = {}) {
    return {std::move(backend), numa_node};
  }
  template <class Handle>
  static const auto& backend(const Handle& handle) {
    return handle.backend_;
  }
};

}  // namespace ringside::detail

namespace ringside::device {

/// Null for an event that was never recorded.
inline detail::EventBackend* backend_of(const Event& event) { return detail::Handles::backend(event).get(); }
inline detail::StreamBackend& backend_of(const Stream& stream) { return *detail::Handles::backend(stream); }
inline const std::shared_ptr<detail::DeviceBackend>& backend_of(const Device& device) {
  return detail::Handles::backend(device);
}

inline bool is_recorded(const Event& event) { return backend_of(event) != nullptr; }

inline void launch(Stream& stream, const Kernel& kernel) { backend_of(stream).launch(kernel); }

/// Waits for a stream in a destructor. A failed stream has nothing left to wait for, and its error is raised elsewhere.
void drain(Stream& stream) noexcept;

}  // namespace ringside::device
