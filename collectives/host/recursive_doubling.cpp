#include "collectives/host/recursive_doubling.hpp"

#include <algorithm>
#include <cstring>

#include "platform/base/host_memory.hpp"
#include "platform/device/cpu/cpu_kernels.hpp"

namespace ringside::collectives {
namespace {

/// Every rank receives every other's values, so this route pays only while they add up to little.
constexpr std::size_t kMaxBytesInAll = std::size_t{16} << 10U;
static_assert(kMaxBytesInAll <= kChunkBytes);

}  // namespace

RecursiveDoubling::RecursiveDoubling(ControlPlane& control)
    : control_(control), known_(base::map_pages(kMaxBytesInAll)) {
  const int size = control.size();
  for (int reach = 1; reach < size; reach *= 2) {
    rounds_.push_back(control.connect((control.rank() + reach) % size, (control.rank() + size - reach) % size));
  }
}

bool RecursiveDoubling::try_to_perform(const detail::Collective& collective) {
  const Signature& signature = collective.signature;
  const int size = control_.size();
  const std::size_t bytes = signature.count * size_of(signature.type);
  const bool is_small_all_reduce = signature.kind == Signature::Kind::kAllReduce && bytes * size <= kMaxBytesInAll;
  if (!is_small_all_reduce && signature.kind != Signature::Kind::kBarrier) return false;
  std::copy_n(collective.data, bytes, known_.data<std::uint8_t>());
  for (int reach = 1; const ControlPlane::Links& links : rounds_) {
    const std::size_t round_bytes = std::min(reach, size - reach) * bytes;
    const base::Backoff idle;
    const auto wait = [&](int distance) {
      if (idle.waited() > control_.timeout())
        give_up_on(control_, signature, (control_.rank() + size + distance) % size);
      idle.pause();
    };
    while (!links.out->try_send({known_.data(), round_bytes})) wait(-reach);
    auto message = links.in->peek();
    for (; !message; message = links.in->peek()) wait(reach);
    std::memcpy(known_.data() + reach * bytes, message->data(), round_bytes);
    links.in->pop();
    while (links.out->in_flight() != 0) wait(-reach);
    reach *= 2;
  }
  // In rank order, so that every rank rounds alike.
  const auto values_of = [&](int rank) {
    return known_.data<std::uint8_t>() + (rank + size - control_.rank()) % size * bytes;
  };
  std::copy_n(values_of(0), bytes, collective.data);
  for (int rank = 1; rank < size; ++rank)
    device::run_on_cpu(collective.combining(collective.data, values_of(rank), signature.count));
  device::run_on_cpu(collective.finishing(collective.data, signature.count, size));
  return true;
}

}  // namespace ringside::collectives
