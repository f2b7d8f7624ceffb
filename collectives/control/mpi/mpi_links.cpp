#include "collectives/control/mpi/mpi_links.hpp"

#include <array>
#include <cstdint>

#include <ringside/error.hpp>

#include "platform/base/clock.hpp"
#include "platform/base/host_memory.hpp"

namespace ringside::collectives {
namespace {

/// Messages in flight on one link: enough to keep the wire busy while earlier ones are added up.
constexpr std::size_t kWindow = 16;

class MpiSender final : public Sender {
 public:
  MpiSender(MpiSession& session, int to, int tag) : session_(session), to_(to), tag_(tag) {}
  MpiSender(const MpiSender&) = delete;
  MpiSender& operator=(const MpiSender&) = delete;

  ~MpiSender() override {
    if (completed_ != started_) session_.abandon();
  }

  bool try_send(std::span<const std::byte> message) override {
    if (in_flight() == kWindow) return false;
    requests_[started_ % kWindow] = session_.send(message.data(), message.size(), to_, tag_);
    ++started_;
    return true;
  }

  std::size_t in_flight() override {
    while (completed_ < started_ && session_.test(requests_[completed_ % kWindow])) ++completed_;
    return started_ - completed_;
  }

 private:
  MpiSession& session_;
  int to_;
  int tag_;
  std::array<MPI_Request, kWindow> requests_{};
  std::uint64_t started_ = 0;
  std::uint64_t completed_ = 0;
};

/// Keeps a receive posted on every slot, so that the sender never waits for one.
class MpiReceiver final : public Receiver {
 public:
  MpiReceiver(MpiSession& session, int from, int tag) : session_(session), from_(from), tag_(tag) {
    for (std::size_t slot = 0; slot < kWindow; ++slot) post(slot);
  }
  MpiReceiver(const MpiReceiver&) = delete;
  MpiReceiver& operator=(const MpiReceiver&) = delete;

  ~MpiReceiver() override {
    try {
      for (MPI_Request& request : requests_) {
        if (request != MPI_REQUEST_NULL) session_.call("MPI_Cancel", MPI_Cancel, &request);
        // MPI promises only that testing a cancelled request succeeds in the end.
        for (const base::Backoff backoff; !session_.test(request); backoff.pause()) {
          if (backoff.waited() > base::Seconds(1)) session_.abandon();
        }
      }
    } catch (const Error&) {
      session_.abandon();
    }
  }

  std::optional<std::span<const std::byte>> peek() override {
    if (!arrived_bytes_) {
      MPI_Status status{};
      if (!session_.test(requests_[oldest_], &status)) return std::nullopt;
      arrived_bytes_ = session_.bytes_of(status);
    }
    return std::span(slots_.data() + oldest_ * kChunkBytes, *arrived_bytes_);
  }

  void pop() override {
    post(oldest_);
    arrived_bytes_.reset();
    oldest_ = (oldest_ + 1) % kWindow;
  }

 private:
  void post(std::size_t slot) {
    requests_[slot] = session_.receive(slots_.data() + slot * kChunkBytes, kChunkBytes, from_, tag_);
  }

  MpiSession& session_;
  int from_;
  int tag_;
  Buffer slots_ = base::map_pages(kWindow * kChunkBytes);
  std::array<MPI_Request, kWindow> requests_{};
  std::size_t oldest_ = 0;
  std::optional<std::size_t> arrived_bytes_;
};

}  // namespace

ControlPlane::Links connect_over_mpi(MpiSession& session, int previous, int next, int tag) {
  return {.in = previous < 0 ? nullptr : std::make_unique<MpiReceiver>(session, previous, tag),
          .out = next < 0 ? nullptr : std::make_unique<MpiSender>(session, next, tag)};
}

}  // namespace ringside::collectives
