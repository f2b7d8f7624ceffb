#include "collectives/host/shm_links.hpp"

#include <fmt/core.h>

#include <cstring>

#include "collectives/host/segment.hpp"
#include "platform/base/host_memory.hpp"
#include "platform/base/json.hpp"

namespace ringside::collectives {
namespace {

class ShmSender final : public Sender {
 public:
  ShmSender(Mailbox& next, SharedBuffers& buffers) : next_(next), buffers_(buffers) {}

  bool try_send(std::span<const std::byte> message) override {
    const Envelope envelope = buffers_.address(message.data(), message.size());
    if (in_flight() == Mailbox::kSlots) return false;
    const std::size_t slot = posted_ % Mailbox::kSlots;
    next_.envelopes[slot] = envelope;
    if (envelope.buffer == Envelope::kInMailbox) std::memcpy(next_.slots[slot].data(), message.data(), message.size());
    next_.posted.store(++posted_, std::memory_order_release);
    next_.doorbell.ring();
    return true;
  }

  std::size_t in_flight() override { return posted_ - next_.taken.load(std::memory_order_acquire); }

 private:
  Mailbox& next_;
  SharedBuffers& buffers_;
  std::uint64_t posted_ = 0;
};

class ShmReceiver final : public Receiver {
 public:
  ShmReceiver(Mailbox& own, int sender, Doorbell& senders_bell, SharedBuffers& buffers)
      : own_(own), sender_(sender), senders_bell_(senders_bell), buffers_(buffers) {}

  std::optional<std::span<const std::byte>> peek() override {
    if (own_.posted.load(std::memory_order_acquire) == taken_) return std::nullopt;
    const Envelope& envelope = own_.envelopes[taken_ % Mailbox::kSlots];
    if (envelope.buffer != Envelope::kInMailbox) return buffers_.open(sender_, envelope);
    return std::span(own_.slots[taken_ % Mailbox::kSlots].data(), envelope.bytes);
  }

  void pop() override {
    own_.taken.store(++taken_, std::memory_order_release);
    senders_bell_.ring();
  }

 private:
  Mailbox& own_;
  int sender_;
  Doorbell& senders_bell_;
  SharedBuffers& buffers_;
  std::uint64_t taken_ = 0;
};

}  // namespace

ShmLinks::ShmLinks(ControlPlane& control, int previous, int next)
    : control_(control),
      previous_(previous),
      next_(next),
      mailboxes_(share(sizeof(Mailbox))),
      buffers_(std::make_shared<SharedBuffers>(control.rank())) {
  if (mailboxes_.empty()) mailboxes_[control.rank()] = base::map_pages(sizeof(Mailbox));
  for (const bool linked : control.exchange("sharing memory", reaches(next))) shared_links_ += linked ? 1 : 0;
}

std::string ShmLinks::transport() const {
  if (shared_links_ == control_.size()) return "shared memory";
  return fmt::format("{}{}", shared_links_ == 0 ? "" : "shared memory and ", control_.name());
}

std::map<int, Buffer> ShmLinks::share(std::size_t bytes) {
  std::vector<int> here;
  for (int rank = 0; rank < control_.size(); ++rank) {
    if (control_.host(rank) == control_.host(control_.rank())) here.push_back(rank);
  }
  std::optional<Segment> segment;
  std::map<int, Buffer> views;
  nlohmann::json fault;  // Null, or the first error's message.
  const auto attempt = [&](auto step) {
    try {
      if (here.size() > 1 && bytes != 0 && fault.is_null()) step();
    } catch (const Error& error) {
      fault = error.what();
    }
  };
  attempt([&] { views[control_.rank()] = segment.emplace(bytes).take(); });
  const auto addresses = control_.exchange("sharing memory", segment ? segment->address() : nlohmann::json());
  attempt([&] {
    for (const int rank : here) {
      if (rank != control_.rank() && !addresses[rank].is_null()) views[rank] = Segment::attach(addresses[rank]);
    }
  });
  // This also keeps each segment open until the others have it.
  const auto faults = control_.exchange("sharing memory", fault);
  for (const int rank : here) {
    if (faults[rank].is_null()) continue;
    const std::string theirs = faults[rank];
    warnings_ = {
        fmt::format("ranks on one host cannot share memory ({}): using {} between them", theirs, control_.name())};
    return {};
  }
  return views;
}

ControlPlane::Links ShmLinks::connect() {
  ControlPlane::Links links = control_.connect(reaches(previous_) ? -1 : previous_, reaches(next_) ? -1 : next_);
  if (reaches(previous_))
    links.in =
        std::make_unique<ShmReceiver>(mailbox(control_.rank()), previous_, mailbox(previous_).doorbell, *buffers_);
  if (reaches(next_)) links.out = std::make_unique<ShmSender>(mailbox(next_), *buffers_);
  return links;
}

Buffer ShmLinks::allocate(std::size_t bytes) {
  base::require_memory(bytes * mailboxes_.size());
  const bool can_share = mailboxes_.size() > 1;
  const auto held = std::make_shared<std::map<int, Buffer>>(share(can_share ? bytes : 0));
  std::map<int, std::span<std::byte>> views;
  for (const auto& [rank, buffer] : *held) views[rank] = {buffer.data(), buffer.bytes()};
  if (can_share && bytes != 0 && held->empty())
    throw Error(fmt::format("cannot allocate {} bytes of shared memory", bytes));
  if (!held->contains(control_.rank())) (*held)[control_.rank()] = base::map_pages(std::max<std::size_t>(bytes, 1));
  // The other ranks' pages stay mapped for as long as this rank's own.
  const auto release = [held, number = buffers_->add(views), buffers = buffers_](void*) { buffers->remove(number); };
  return {std::shared_ptr<void>(held->at(control_.rank()).data(), release), bytes};
}

}  // namespace ringside::collectives
