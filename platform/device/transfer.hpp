#pragma once

#include <span>
#include <string>
#include <vector>

#include <ringside/device.hpp>
#include <ringside/tensor.hpp>

namespace ringside::device {

// Moves values between the host and the device through a small pinned buffer, on the compute stream. All block.

void upload(Device& device, void* to, std::span<const std::byte> bytes);
void download(Device& device, std::span<std::byte> bytes, const void* from);

template <class Value>
std::vector<Value> download(Device& device, const Value* values, std::size_t count) {
  std::vector<Value> copy(count);
  download(device, std::as_writable_bytes(std::span(copy)), values);
  return copy;
}

/// A hash of the tensors' bits.
std::string digest(Device& device, const std::vector<NamedTensor>& tensors);

}  // namespace ringside::device
