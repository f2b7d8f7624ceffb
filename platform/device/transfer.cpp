#include "platform/device/transfer.hpp"

#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>

namespace ringside::device {
namespace {

/// Calls `move(staging, first, count)` for one piece after another. Each must be finished when it returns.
template <class Move>
void in_pieces(Device& device, std::size_t bytes, Move move) {
  constexpr std::size_t kPieceBytes = std::size_t{4} << 20U;
  const Buffer staging = device.allocate_pinned(std::min(bytes, kPieceBytes)).buffer;
  for (std::size_t first = 0; first < bytes; first += kPieceBytes)
    move(staging.data(), first, std::min(kPieceBytes, bytes - first));
}

}  // namespace

void upload(Device& device, void* to, std::span<const std::byte> bytes) {
  in_pieces(device, bytes.size(), [&](std::byte* staging, std::size_t first, std::size_t count) {
    std::copy_n(&bytes[first], count, staging);
    device.compute().copy(static_cast<std::byte*>(to) + first, staging, count);
    device.compute().synchronize();
  });
}

void download(Device& device, std::span<std::byte> bytes, const void* from) {
  in_pieces(device, bytes.size(), [&](std::byte* staging, std::size_t first, std::size_t count) {
    device.compute().copy(staging, static_cast<const std::byte*>(from) + first, count);
    device.compute().synchronize();
    std::copy_n(staging, count, &bytes[first]);
  });
}

std::string digest(Device& device, const std::vector<NamedTensor>& tensors) {
  std::uint64_t hash = 0;
  device.compute().synchronize();
  for (const NamedTensor& tensor : tensors) {
    // On the CPU it takes no copy, for which a run near its limit would have no room.
    const auto* bytes = static_cast<const std::byte*>(tensor.data);
    const auto copy = download(device, bytes, device.is_cuda() ? tensor.spec.bytes() : 0);
    hash = XXH3_64bits_withSeed(device.is_cuda() ? copy.data() : bytes, tensor.spec.bytes(), hash);
  }
  return fmt::format("{:016x}", hash);
}

}  // namespace ringside::device
