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
    session_.call("MPI_Isend", MPI_Isend, message.data(), static_cast<int>(message.size()), MPI_BYTE, to_, tag_,
                  session_.communicator(), &requests_[started_ % kWindow]);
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
      session_.call("MPI_Get_count", MPI_Get_count, &status, MPI_BYTE, &arrived_bytes_.emplace());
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
    session_.call("MPI_Irecv", MPI_Irecv, slots_.data() + slot * kChunkBytes, static_cast<int>(kChunkBytes), MPI_BYTE,
                  from_, tag_, session_.communicator(), &requests_[slot]);
  }

  MpiSession& session_;
  int from_;
  int tag_;
  Buffer slots_ = base::map_pages(kWindow * kChunkBytes);
  std::array<MPI_Request, kWindow> requests_{};
  std::size_t oldest_ = 0;
  std::optional<int> arrived_bytes_;
};

}  // namespace

std::unique_ptr<Sender> make_mpi_sender(MpiSession& session, int to, int tag) {
  return std::make_unique<MpiSender>(session, to, tag);
}

std::unique_ptr<Receiver> make_mpi_receiver(MpiSession& session, int from, int tag) {
  return std::make_unique<MpiReceiver>(session, from, tag);
}

}  // namespace ringside::collectives
