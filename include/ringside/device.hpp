#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <ringside/buffer.hpp>
#include <ringside/task.hpp>

namespace ringside {

namespace detail {  // Nothing that names this namespace is part of the API.
class DeviceBackend;
class EventBackend;
class StreamBackend;
struct Handles;
}  // namespace detail

/// A point in a stream's work. It comes from `Stream::record` and never changes; a default one is complete.
/// Any thread may use it.
class Event {
 public:
  Event() = default;

  /// Whether the work before this point has finished. Throws that work's error, if it failed.
  [[nodiscard]] bool done() const;
  /// Blocks until `done`.
  void synchronize() const;
  /// Device time from `earlier` to this event. Both must be recorded on one device, and done.
  [[nodiscard]] double seconds_since(const Event& earlier) const;

 private:
  friend class Stream;
  friend struct detail::Handles;
  explicit Event(std::shared_ptr<detail::EventBackend> backend) : backend_(std::move(backend)) {}

  std::shared_ptr<detail::EventBackend> backend_;
};

/// A queue of work that runs in order, apart from the caller. Separate streams are ordered only by events.
/// One thread at a time may use a stream. Destroying it waits for its work.
class Stream {
 public:
  Stream(Stream&&) noexcept;
  Stream& operator=(Stream&&) noexcept;
  ~Stream();

  /// Copies between device buffers and pinned buffers, in any direction.
  void copy(void* to, const void* from, std::size_t bytes);
  /// Runs `task` on the host, in stream order. It must not call the device. If it throws, the stream fails, and so
  /// do its later events and every stream that waits for one.
  void enqueue(Task task);
  [[nodiscard]] Event record();
  /// Holds back this stream's later work until `event` is done. Does not block the caller.
  void wait(const Event& event);
  /// Blocks until all work queued so far is done.
  void synchronize();
  /// The `cudaStream_t` on a GPU; null on the CPU.
  [[nodiscard]] void* native_handle() const;

 private:
  friend class Device;
  friend struct detail::Handles;
  explicit Stream(std::unique_ptr<detail::StreamBackend> backend);

  std::unique_ptr<detail::StreamBackend> backend_;
};

/// What became of a request for pinned local memory.
struct PinStatus {
  bool pinned = false;
  /// The share of pages that the kernel found on the device's NUMA node; empty if it would not say.
  std::optional<double> local_page_fraction{};
  std::vector<std::string> warnings{};
};

/// Host memory that streams can copy to and from.
struct PinnedBuffer {
  Buffer buffer;
  PinStatus status;
};

/// The CPU or one GPU. Streams, events and buffers keep what they need of it alive. Any thread may allocate and
/// make streams. Freeing a GPU's memory may wait for the whole GPU, so do that between collectives.
class Device {
 public:
  /// `numa_node` is where pinned memory goes; without it, pages land beside the calling thread.
  static Device cpu(std::optional<int> numa_node = {});
  /// Opens the GPU at a PCI address such as "0000:3b:00.0".
  static Device cuda(const std::string& pci_address, std::optional<int> numa_node = {});

  [[nodiscard]] bool is_cuda() const;
  /// Uninitialised device memory. On a GPU the host cannot touch it.
  [[nodiscard]] Buffer allocate(std::size_t bytes) const;
  /// Zeroed host memory on the device's NUMA node, registered with CUDA or locked. If the CPU may not lock it,
  /// the memory still works and the status says why.
  [[nodiscard]] PinnedBuffer allocate_pinned(std::size_t bytes) const;
  /// `name` appears in profilers and error messages.
  [[nodiscard]] Stream make_stream(const std::string& name) const;
  /// The stream that models run on, and that loaders deliver batches to.
  [[nodiscard]] Stream& compute() { return compute_; }

 private:
  friend struct detail::Handles;
  Device(std::shared_ptr<detail::DeviceBackend> backend, std::optional<int> numa_node);

  std::shared_ptr<detail::DeviceBackend> backend_;
  std::optional<int> numa_node_;
  Stream compute_;
};

}  // namespace ringside
