#include "collectives/host/host_ring.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "collectives/handshake.hpp"
#include "collectives/host/direct.hpp"
#include "collectives/host/recursive_doubling.hpp"
#include "collectives/host/shm_links.hpp"
#include "collectives/ring_schedule.hpp"
#include "platform/device/cpu/cpu_kernels.hpp"

namespace ringside::collectives {
namespace {

using detail::Collective;

/// Runs collectives on the thread of a CPU stream: by a shortcut where one applies, and otherwise round the ring.
class HostRing final : public Communicator {
 public:
  HostRing(ControlPlane& control, const RingChoice& choice)
      : control_(control),
        ring_(choice.rings.front()),
        previous_(RingSchedule(ring_, control.rank(), {}, 1).previous()),
        next_(RingSchedule(ring_, control.rank(), {}, 1).next()),
        shared_(control, previous_, next_),
        handshake_(control, previous_, next_, shared_.connect()),
        polls_(!shared_.reaches(previous_) || !shared_.reaches(next_)),
        shortcuts_(choice.mode != RingMode::kExplicit) {
    if (shortcuts_ && shared_.spans_the_job()) {
      direct_.emplace(control, shared_);
    } else {
      recursive_doubling_.emplace(control);
    }
  }

  [[nodiscard]] const ShmLinks& shared() const { return shared_; }

  Buffer allocate(std::size_t bytes) override { return shared_.allocate(bytes); }

  void start(const Collective& collective, Stream& stream) override {
    check_root(control_, collective);
    stream.enqueue([this, collective] {
      if (broken_) throw Error("the communicator cannot be used after a failed collective");
      broken_ = true;  // Stays set if this collective throws.
      perform(collective);
      broken_ = false;
    });
  }

 private:
  void perform(const Collective& collective) {
    const ControlPlane::Waiting waiting(control_);
    const Signature& signature = collective.signature;
    if (direct_) {
      if (direct_->try_to_perform(collective)) return;
    } else {
      ticket_ = shared_.doorbell().ticket();
      handshake_.announce(signature);
      for (const base::Backoff idle; const std::optional<int> awaited = handshake_.advance(0);)
        wait(idle, signature, *awaited);
      const bool may_skip_ring = shortcuts_ || signature.kind == Signature::Kind::kBarrier;
      if (may_skip_ring && recursive_doubling_->try_to_perform(collective)) return;
    }
    run_explicit_ring(collective);
  }

  void run_explicit_ring(const Collective& collective) {
    const std::size_t element_bytes = size_of(collective.signature.type);
    const RingSchedule schedule(ring_, control_.rank(), collective.signature, kChunkBytes / element_bytes);
    Sender& out = *handshake_.links().out;
    std::size_t sent = 0;
    std::size_t delivered = 0;
    std::size_t received = 0;
    std::size_t travelling = 0;  // Chunks that are sent but not delivered, less the empty ones.
    bool has_waited = false;
    for (base::Backoff idle; delivered < schedule.chunks() || received < schedule.chunks();) {
      const std::size_t before = sent + delivered + received;
      for (; schedule.may_send(sent, received); ++sent) {
        const auto [first, count] = schedule.sent(sent);
        if (count != 0 && !out.try_send(std::as_bytes(std::span(collective.at(first), count * element_bytes)))) break;
        travelling += count != 0 ? 1 : 0;
      }
      for (const std::size_t in_flight = out.in_flight(); delivered < sent; ++delivered) {
        if (schedule.sent(delivered).count == 0) continue;
        if (travelling == in_flight) break;
        --travelling;
      }
      const bool expecting = schedule.may_receive(received, delivered);
      if (expecting && receive(collective, schedule, received)) ++received;
      if (sent + delivered + received != before) {
        if (has_waited) gaps_ = {gaps_[1], idle.waited()};
        has_waited = false;
        idle = {};
      } else {
        has_waited = true;
        wait(idle, collective.signature, expecting ? previous_ : next_, std::min(gaps_[0], gaps_[1]));
      }
    }
  }

  bool receive(const Collective& collective, const RingSchedule& schedule, std::size_t chunk) {
    const auto [first, count] = schedule.received(chunk);
    if (count == 0) return true;
    Receiver& in = *handshake_.links().in;
    const auto message = in.peek();
    if (!message) return false;
    if (schedule.reduces(chunk)) {
      device::run_on_cpu(collective.combining(collective.at(first), message->data(), count));
      if (schedule.finishes(chunk))
        device::run_on_cpu(collective.finishing(collective.at(first), count, control_.size()));
    } else {
      std::memcpy(collective.at(first), message->data(), count * size_of(collective.signature.type));
    }
    in.pop();
    return true;
  }

  /// `usual` is how long such waits have lasted.
  void wait(const base::Backoff& idle, const Signature& signature, int awaited, base::Seconds usual = {}) {
    constexpr base::Seconds kSlowLink = std::chrono::microseconds(300);
    constexpr base::Seconds kLongestNap = std::chrono::milliseconds(1);
    if (idle.waited() > control_.timeout()) give_up_on(control_, signature, awaited);
    if (polls_ && usual > kSlowLink) {
      // Each waking takes the core from backward, and the messages in flight keep a slow link busy meanwhile.
      std::this_thread::sleep_for(std::min(usual / 2, kLongestNap));
    } else if (polls_ || idle.spinning()) {
      idle.pause();
    } else {
      shared_.doorbell().sleep(ticket_);
    }
    ticket_ = shared_.doorbell().ticket();  // Before the caller looks for work again.
  }

  ControlPlane& control_;
  std::vector<int> ring_;
  int previous_;
  int next_;
  ShmLinks shared_;
  /// It holds the links round the ring.
  Handshake handshake_;
  /// Only a neighbour in shared memory can ring the doorbell.
  bool polls_;
  bool shortcuts_;
  std::optional<Direct> direct_;
  std::optional<RecursiveDoubling> recursive_doubling_;
  std::uint32_t ticket_ = 0;
  /// The last two waits for a chunk. One alone may have been for a late rank.
  std::array<base::Seconds, 2> gaps_{};
  bool broken_ = false;
};

}  // namespace

Connection connect_host_ring(ControlPlane& control, const RingChoice& choice) {
  auto communicator = std::make_unique<HostRing>(control, choice);
  const ShmLinks& shared = communicator->shared();
  return {.communicator = std::move(communicator), .transport = shared.transport(), .warnings = shared.warnings()};
}

}  // namespace ringside::collectives
