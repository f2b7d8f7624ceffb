#include "collectives/nccl/nccl_communicator.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "collectives/handshake.hpp"
#include "collectives/permutation.hpp"
#include "collectives/ring_schedule.hpp"

namespace ringside::collectives {
namespace {

using detail::Collective;
using Kind = Signature::Kind;

ncclDataType_t nccl_type(DataType type) {
  switch (type) {
    case DataType::kUint8:
      return ncclUint8;
    case DataType::kInt8:
      return ncclInt8;
    case DataType::kInt32:
      return ncclInt32;
    case DataType::kUint32:
      return ncclUint32;
    case DataType::kInt64:
      return ncclInt64;
    case DataType::kUint64:
      return ncclUint64;
    case DataType::kBfloat16:
      return ncclBfloat16;
    case DataType::kFloat16:
      return ncclFloat16;
    case DataType::kFloat32:
      return ncclFloat32;
    case DataType::kFloat64:
      return ncclFloat64;
  }
  throw Error("NCCL has no such data type");
}

/// A mean is a sum that is divided afterwards: ncclAvg would round 1/N to the element type.
ncclRedOp_t nccl_op(Reduction reduction) {
  if (reduction == Reduction::kMin) return ncclMin;
  return reduction == Reduction::kMax ? ncclMax : ncclSum;
}

std::vector<int> positions_in(const std::vector<int>& order) {
  std::vector<int> positions(order.size());
  for (int position = 0; const int rank : order) positions[rank] = position++;
  return positions;
}

/// Queues collectives on a GPU's streams: as NCCL's own, or for explicit rings as its sends and receives.
class NcclCommunicator final : public Communicator {
 public:
  NcclCommunicator(Device& device, ControlPlane& control, const RingChoice& choice, const std::vector<int>& order,
                   std::unique_ptr<NcclSession> session)
      : device_(device),
        gpu_(dynamic_cast<device::GpuBackend&>(*device::backend_of(device))),
        control_(control),
        rings_(choice.rings),
        explicit_(choice.mode == RingMode::kExplicit),
        positions_(positions_in(order)),
        into_nccl_order_(order),
        into_rank_order_(positions_),
        neighbours_(rings_.front(), control.rank(), {}, 1),
        handshake_(control, neighbours_.previous(), neighbours_.next(),
                   control.connect(neighbours_.previous(), neighbours_.next())),
        scratch_(device.allocate(explicit_ || !into_nccl_order_.is_identity() ? kScratchBytes : 1)),
        session_(std::move(session)) {
    parts_.reserve(rings_.size());
  }
  NcclCommunicator(const NcclCommunicator&) = delete;
  NcclCommunicator& operator=(const NcclCommunicator&) = delete;

  ~NcclCommunicator() override {
    try {
      settle_calls(0);
    } catch (...) {
      return;  // The device keeps the error.
    }
  }

  Buffer allocate(std::size_t bytes) override { return device_.allocate(bytes); }

  void start(const Collective& collective, Stream& stream) override {
    const Signature& call = collective.signature;
    check_root(control_, collective);
    if (gpu_.is_capturing(stream)) {
      throw InputError(fmt::format(
          "{}: the stream is being captured into a CUDA graph, where a collective would have no deadline and no check "
          "that the ranks agree. End the capture before it",
          call.name()));
    }
    handshake_.announce(call);
    settle_calls(collective.agreed ? Handshake::kWindow - 1 : 0);
    if (call.kind == Kind::kBarrier) return queue_barrier(stream);
    if (call.count == 0) return;
    if (explicit_) return run_explicit_ring(collective, stream);
    if (call.kind == Kind::kAllReduce) return queue_all_reduce(collective, stream);
    if (call.kind == Kind::kReduceScatter) return queue_reduce_scatter(collective, stream);
    if (call.kind == Kind::kAllGather) return queue_all_gather(collective, stream);
    queue_broadcast(collective, stream);
  }

 private:
  static constexpr std::size_t kScratchBytes = std::size_t{16} << 20U;

  /// One ring's share of a collective.
  struct Part {
    Collective collective;
    RingSchedule schedule;
    std::uint8_t* scratch;
  };

  /// Waits until all but `allowed` calls have been compared with the neighbours'. NCCL would hang, or quietly give a
  /// wrong result, if the ranks' calls differed.
  void settle_calls(std::size_t allowed) {
    try {
      const ControlPlane::Waiting waiting(control_);
      for (const base::Backoff idle; const std::optional<int> awaited = handshake_.advance(allowed); idle.pause()) {
        session_->check();
        // A rank that is held up by an earlier collective is better described by that one's deadline.
        if (idle.waited() > control_.timeout() + base::Seconds(1)) give_up_on(control_, handshake_.oldest(), *awaited);
      }
    } catch (const Error&) {
      session_->abandon(std::current_exception());
      throw;
    }
  }

  void queue_barrier(Stream& stream) {
    session_->launch("barrier", stream, "ncclAllReduce", ncclAllReduce, scratch_.data(), scratch_.data(), 1, ncclUint8,
                     ncclMax);
  }

  void queue_all_reduce(const Collective& collective, Stream& stream) {
    const Signature& call = collective.signature;
    session_->launch(call.name(), stream, "ncclAllReduce", ncclAllReduce, collective.data, collective.data, call.count,
                     nccl_type(call.type), nccl_op(call.reduction));
    device::launch(stream, collective.finishing(collective.data, call.count, control_.size()));
  }

  void queue_reduce_scatter(const Collective& collective, Stream& stream) {
    const Signature& call = collective.signature;
    const std::size_t bytes = call.count * size_of(call.type);
    std::uint8_t* own = collective.data + bytes * control_.rank();
    std::uint8_t* in_nccl = collective.data + bytes * positions_[control_.rank()];
    into_nccl_order_.apply(collective.data, bytes, scratch_, stream);
    session_->launch(call.name(), stream, "ncclReduceScatter", ncclReduceScatter, collective.data, in_nccl, call.count,
                     nccl_type(call.type), nccl_op(call.reduction));
    if (own != in_nccl) stream.copy(own, in_nccl, bytes);
    device::launch(stream, collective.finishing(own, call.count, control_.size()));
  }

  void queue_all_gather(const Collective& collective, Stream& stream) {
    const Signature& call = collective.signature;
    const std::size_t bytes = call.count * size_of(call.type);
    const std::uint8_t* own = collective.data + bytes * control_.rank();
    std::uint8_t* in_nccl = collective.data + bytes * positions_[control_.rank()];
    if (own != in_nccl) stream.copy(in_nccl, own, bytes);
    session_->launch(call.name(), stream, "ncclAllGather", ncclAllGather, in_nccl, collective.data, call.count,
                     nccl_type(call.type));
    into_rank_order_.apply(collective.data, bytes, scratch_, stream);
  }

  void queue_broadcast(const Collective& collective, Stream& stream) {
    const Signature& call = collective.signature;
    session_->launch(call.name(), stream, "ncclBroadcast", ncclBroadcast, collective.data, collective.data, call.count,
                     nccl_type(call.type), positions_[call.root]);
  }

  /// The CPU's schedule, with the rings side by side. Only an all-reduce can be cut among several.
  void run_explicit_ring(const Collective& whole, Stream& stream) {
    const std::size_t rings = whole.signature.kind == Kind::kAllReduce ? rings_.size() : 1;
    const std::size_t room = kScratchBytes / rings / 256 * 256;
    std::size_t chunks = 0;
    parts_.clear();
    for (std::size_t ring = 0; ring < rings; ++ring) {
      const std::size_t first = whole.signature.count * ring / rings;
      Collective part{whole.signature, whole.at(first)};
      part.signature.count = whole.signature.count * (ring + 1) / rings - first;
      parts_.push_back({part,
                        {rings_[ring], control_.rank(), part.signature, room / size_of(part.signature.type)},
                        scratch_.data<std::uint8_t>() + ring * room});
      chunks = std::max(chunks, parts_.back().schedule.chunks());
    }
    for (std::size_t chunk = 0; chunk < chunks; ++chunk) {
      session_->launch(whole.signature.name(), stream, "ncclGroupEnd",
                       [&](ncclComm_t comm, cudaStream_t native) { return send_and_receive(chunk, comm, native); });
      for (const auto& [part, schedule, scratch] : parts_) {
        if (chunk >= schedule.chunks() || !schedule.reduces(chunk)) continue;
        const auto [first, count] = schedule.received(chunk);
        device::launch(stream, part.combining(part.at(first), scratch, count));
        if (schedule.finishes(chunk)) device::launch(stream, part.finishing(part.at(first), count, control_.size()));
      }
    }
  }

  /// Makes every ring's transfers of one chunk in one NCCL group, since ungrouped sends would all wait for receives
  /// that are queued behind them.
  ncclResult_t send_and_receive(std::size_t chunk, ncclComm_t comm, cudaStream_t native) {
    ncclResult_t result = ncclGroupStart();
    if (result != ncclSuccess) return result;
    const auto keep_failure = [&](ncclResult_t latest) {
      if (result == ncclSuccess || result == ncclInProgress) result = latest;
    };
    for (const auto& [part, schedule, scratch] : parts_) {
      if (chunk >= schedule.chunks()) continue;
      const ncclDataType_t type = nccl_type(part.signature.type);
      const RingSchedule::Range out = schedule.sent(chunk);
      const RingSchedule::Range in = schedule.received(chunk);
      if (out.count != 0)
        keep_failure(ncclSend(part.at(out.first), out.count, type, positions_[schedule.next()], comm, native));
      if (in.count != 0) {
        keep_failure(ncclRecv(schedule.reduces(chunk) ? scratch : part.at(in.first), in.count, type,
                              positions_[schedule.previous()], comm, native));
      }
    }
    keep_failure(ncclGroupEnd());
    return result;
  }

  Device& device_;
  device::GpuBackend& gpu_;
  ControlPlane& control_;
  std::vector<std::vector<int>> rings_;
  bool explicit_;
  /// NCCL's number for each rank.
  std::vector<int> positions_;
  /// NCCL deals out the ranks' blocks by its own numbers for them.
  BlockPermutation into_nccl_order_;
  BlockPermutation into_rank_order_;
  RingSchedule neighbours_;
  Handshake handshake_;
  Buffer scratch_;
  std::vector<Part> parts_;
  /// Last, so that it has finished with the scratch memory before that is freed.
  std::unique_ptr<NcclSession> session_;
};

}  // namespace

std::unique_ptr<Communicator> make_nccl_communicator(Device& device, ControlPlane& control, const RingChoice& choice,
                                                     const std::vector<int>& order,
                                                     std::unique_ptr<NcclSession> session) {
  return std::make_unique<NcclCommunicator>(device, control, choice, order, std::move(session));
}

}  // namespace ringside::collectives
