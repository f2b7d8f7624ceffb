#include <fmt/core.h>

#include <ringside/device.hpp>
#include <ringside/error.hpp>

#include "platform/base/host_memory.hpp"
#include "platform/base/overrides.hpp"
#include "platform/base/plugin.hpp"
#include "platform/device/backend.hpp"
#include "platform/device/cpu/cpu_device.hpp"
#include "platform/device/cuda/plugin.hpp"
#include "platform/device/local_memory.hpp"

namespace ringside {

bool Event::done() const { return !backend_ || backend_->done(); }

void Event::synchronize() const {
  if (backend_) backend_->synchronize();
}

double Event::seconds_since(const Event& earlier) const {
  if (!backend_ || !earlier.backend_ || !done() || !earlier.done()) {
    throw Error("the time between two events is known only once both are recorded and done");
  }
  return backend_->seconds_since(*earlier.backend_);
}

Stream::Stream(std::unique_ptr<detail::StreamBackend> backend) : backend_(std::move(backend)) {}
Stream::Stream(Stream&&) noexcept = default;
Stream& Stream::operator=(Stream&&) noexcept = default;
Stream::~Stream() = default;

void Stream::copy(void* to, const void* from, std::size_t bytes) {
  if (bytes != 0) backend_->copy(to, from, bytes);
}

void Stream::enqueue(Task task) { backend_->enqueue(task); }

Event Stream::record() { return backend_->record(); }

void Stream::wait(const Event& event) {
  if (event.backend_) backend_->wait(event);
}

void Stream::synchronize() { record().synchronize(); }

void* Stream::native_handle() const { return backend_->native_handle(); }

void device::drain(Stream& stream) noexcept {
  try {
    stream.synchronize();
  } catch (...) {
    return;
  }
}

Device Device::cpu(std::optional<int> numa_node) { return {device::make_cpu_device(), numa_node}; }

Device Device::cuda(const std::string& pci_address, std::optional<int> numa_node) {
  const auto address = topology::PciAddress::parse(pci_address);
  if (!address) throw InputError(fmt::format("'{}' is not a PCI address such as 0000:3b:00.0", pci_address));
  return {device::kCudaPlugin.load("GPU " + address->to_string())(*address), numa_node};
}

Device::Device(std::shared_ptr<detail::DeviceBackend> backend, std::optional<int> numa_node)
    : backend_(std::move(backend)), numa_node_(numa_node), compute_(make_stream("compute")) {}

bool Device::is_cuda() const { return backend_->is_cuda(); }

Buffer Device::allocate(std::size_t bytes) const {
  if (!is_cuda()) base::require_memory(bytes, backend_->local_processes());
  return bytes == 0 ? Buffer() : backend_->allocate(bytes);
}

PinnedBuffer Device::allocate_pinned(std::size_t bytes) const {
  if (bytes == 0) return {.buffer = {}, .status = {.pinned = true}};
  // Pinned pages cannot move, so they are placed first.
  PinnedBuffer memory = device::map_on_node(bytes, numa_node_);
  if (base::Overrides::current().pinning) backend_->pin(memory);
  return memory;
}

Stream Device::make_stream(const std::string& name) const {
  return Stream(backend_->make_stream(name, device::StreamPriority::kUsual));
}

}  // namespace ringside
