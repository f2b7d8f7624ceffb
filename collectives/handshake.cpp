#include "collectives/handshake.hpp"

#include <algorithm>
#include <cstring>

namespace ringside::collectives {

Handshake::Handshake(const ControlPlane& control, int previous, int next, ControlPlane::Links links)
    : control_(control), previous_(previous), next_(next), links_(std::move(links)) {}

void Handshake::announce(const Signature& call) { calls_[announced_++ % kWindow] = call; }

std::optional<int> Handshake::advance(std::size_t allowed) {
  while (sent_ < announced_ && links_.out->try_send(std::as_bytes(std::span(&calls_[sent_ % kWindow], 1)))) ++sent_;
  delivered_ = sent_ - links_.out->in_flight();
  for (; compared_ < announced_; ++compared_) {
    const auto message = links_.in->peek();
    if (!message) break;
    Signature theirs;
    std::memcpy(&theirs, message->data(), std::min(message->size(), sizeof theirs));
    require_same(control_, calls_[compared_ % kWindow], previous_, theirs);
    links_.in->pop();
  }
  if (announced_ - compared_ > allowed) return previous_;
  if (announced_ - delivered_ > allowed) return next_;
  return std::nullopt;
}

const Signature& Handshake::oldest() const { return calls_[std::min(compared_, delivered_) % kWindow]; }

}  // namespace ringside::collectives
