#pragma once

#include <cstddef>
#include <cstdint>

#include <ringside/communicator.hpp>

#include "collectives/control/control_plane.hpp"
#include "platform/device/kernels/combine.hpp"

namespace ringside::collectives {

/// What ranks must agree on in a collective. It has no padding, so it can travel as bytes.
struct Signature {
  enum class Kind { kAllReduce, kReduceScatter, kAllGather, kBroadcast, kBarrier };

  Kind kind = Kind::kAllReduce;
  DataType type = DataType::kFloat32;
  Reduction reduction = Reduction::kSum;
  int root = 0;
  /// As the caller gave it: for each rank, in a reduce-scatter or an all-gather.
  std::uint64_t count = 0;

  [[nodiscard]] const char* name() const;
  /// How many elements the whole buffer has.
  [[nodiscard]] std::size_t elements(int ranks) const {
    return kind == Kind::kReduceScatter || kind == Kind::kAllGather ? count * ranks : count;
  }
  bool operator==(const Signature&) const = default;
};

}  // namespace ringside::collectives

namespace ringside::detail {

/// One call of a collective. It works in place on `data`, which it does not own.
struct Collective {
  collectives::Signature signature{};
  std::uint8_t* data = nullptr;
  /// The ranks have already agreed on this call's arguments, so it need not wait to compare them.
  bool agreed = false;

  void start(Communicator& communicator, Stream& stream) const { communicator.start(*this, stream); }
  [[nodiscard]] std::uint8_t* at(std::size_t element) const { return data + element * size_of(signature.type); }
  /// Takes one more rank's terms into the values at `to`.
  [[nodiscard]] kernels::Combine combining(std::uint8_t* to, const void* terms, std::size_t count) const {
    const Reduction reduction = signature.reduction == Reduction::kMean ? Reduction::kSum : signature.reduction;
    return {to, static_cast<const std::uint8_t*>(terms), signature.type, reduction, 1, count};
  }
  /// What turns finished sums into the result. It has no elements unless that is a mean.
  [[nodiscard]] kernels::Combine finishing(std::uint8_t* sums, std::size_t count, int ranks) const {
    const bool is_mean = signature.reduction == Reduction::kMean;
    return {sums, nullptr, signature.type, Reduction::kMean, ranks, is_mean ? count : 0};
  }
};

}  // namespace ringside::detail

namespace ringside::collectives {

/// As `Communicator::all_reduce`, for a call that follows from a layout that the ranks have agreed on. The caller waits
/// for no other rank. Calls are still compared, but a difference may come to light only in a later one.
void all_reduce_agreed(Communicator& communicator, void* data, std::size_t count, DataType type, Reduction reduction,
                       Stream& stream);

/// As nccl-tests spell it.
const char* name_of(Reduction reduction);

/// Throws an error that names both ranks and both calls, unless they are the same.
void require_same(const ControlPlane& control, const Signature& own, int other_rank, const Signature& other);

/// Reports that a call has waited for a rank beyond the deadline.
[[noreturn]] void give_up_on(const ControlPlane& control, const Signature& signature, int awaited);

/// Throws unless a broadcast's root is one of the job's ranks.
void check_root(const ControlPlane& control, const detail::Collective& collective);

}  // namespace ringside::collectives
