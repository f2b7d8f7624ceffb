#include "collectives/host/direct.hpp"

#include <algorithm>
#include <cstring>

#include "platform/device/cpu/cpu_kernels.hpp"

namespace ringside::collectives {

Direct::Direct(const ControlPlane& control, const ShmLinks& shared)
    : control_(control), buffers_(shared.buffers()), views_(control.size()) {
  for (int rank = 0; rank < control.size(); ++rank) mailboxes_.push_back(&shared.mailbox(rank));
}

bool Direct::try_to_perform(const detail::Collective& collective) {
  const Signature& signature = collective.signature;
  const bool is_all_reduce = signature.kind == Signature::Kind::kAllReduce;
  const std::size_t bytes = signature.count * size_of(signature.type);
  ++barriers_;
  Mailbox::Notice& own = notice(control_.rank());
  constexpr std::size_t kTinyBytes = 256;  // Copying so few costs less than a second barrier.
  own.data = is_all_reduce && bytes > kTinyBytes ? buffers_.address(collective.data, bytes) : Envelope{};
  const bool fits = is_all_reduce && bytes <= Mailbox::kNoticeBytes;
  if (fits && own.data.buffer == Envelope::kInMailbox) std::copy_n(collective.data, bytes, own.values.data());
  own.signature = signature;
  barrier(signature);
  int shared = 0;
  for (int rank = 0; rank < control_.size(); ++rank) {
    require_same(control_, signature, rank, notice(rank).signature);
    shared += notice(rank).data.buffer != Envelope::kInMailbox ? 1 : 0;
  }
  if (fits && shared == 0) {
    // In rank order, so that every rank rounds alike.
    if (control_.rank() != 0) std::copy_n(notice(0).values.data(), bytes, collective.data);
    for (int rank = 1; rank < control_.size(); ++rank)
      device::run_on_cpu(collective.combining(collective.data, notice(rank).values.data(), signature.count));
    device::run_on_cpu(collective.finishing(collective.data, signature.count, control_.size()));
    return true;
  }
  if (shared != control_.size()) return signature.kind == Signature::Kind::kBarrier;
  reduce_slice(collective);
  ++barriers_;
  barrier(signature);  // Otherwise a rank would go on before the others had written their slices into its buffer.
  return true;
}

void Direct::reduce_slice(const detail::Collective& collective) {
  const int size = control_.size();
  const int own = control_.rank();
  const Signature& signature = collective.signature;
  for (int distance = 0; distance < size; ++distance) {
    const int rank = (own + distance) % size;
    views_[distance] = reinterpret_cast<std::uint8_t*>(buffers_.open(rank, notice(rank).data).data());
  }
  const std::size_t bytes = notice(own).data.bytes;
  const auto border = [&](int rank) { return rank == size ? bytes : bytes / kCacheLine * rank / size * kCacheLine; };
  // A block stays in the nearest cache between being summed and being handed out.
  const bool is_sum = signature.reduction == Reduction::kSum;
  const std::size_t block_bytes = is_sum && size == 2 ? bytes : 4096;
  // A sum's last term gets the result as it is added, so only the views before it need a copy.
  const int copied_end = is_sum ? size - 1 : size;
  for (std::size_t at = border(own); at < border(own + 1); at += block_bytes) {
    const std::size_t length = std::min(block_bytes, border(own + 1) - at);
    const std::size_t count = length / size_of(signature.type);
    std::uint8_t* sums = views_[0] + at;
    for (int other = 1; other < copied_end; ++other)
      device::run_on_cpu(collective.combining(sums, views_[other] + at, count));
    if (is_sum) device::sum_into_both(sums, views_.back() + at, signature.type, count);
    if (signature.reduction == Reduction::kMean) device::run_on_cpu(collective.finishing(sums, count, size));
    for (int other = 1; other < copied_end; ++other) std::memcpy(views_[other] + at, sums, length);
  }
}

void Direct::barrier(const Signature& signature) {
  // The two notices take turns, so each one's bell has rung for half of the barriers.
  const auto arrived = static_cast<std::uint32_t>((barriers_ + 1) / 2);
  notice(control_.rank()).bell.ring();
  for (int rank = 0; rank < control_.size(); ++rank) {
    Doorbell& bell = notice(rank).bell;
    // A rank that is in step arrives within a microsecond, sooner than a system call would return.
    constexpr int kBusyLooks = 2000;
    for (int look = 0; look < kBusyLooks && bell.ticket() != arrived; ++look) continue;
    if (bell.ticket() == arrived) continue;
    for (const base::Backoff idle; bell.ticket() != arrived;) {
      if (idle.waited() > control_.timeout()) give_up_on(control_, signature, rank);
      if (idle.spinning()) {
        idle.pause();
      } else {
        bell.sleep(arrived - 1);
      }
    }
  }
}

}  // namespace ringside::collectives
