#include "tests/standins/fabric.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <set>
#include <thread>

#include "tests/standins/world.hpp"

namespace standin {

struct Fabric::Shared {
  using Text = std::array<char, 256>;

  struct Member {
    std::atomic<int> claims;
    std::atomic<int> size;
    Text identity;
    std::atomic<bool> has_published;
    Text published;
  };
  struct Wire {
    std::atomic<bool> full;
    Text signature;
    std::array<char, 1U << 20U> piece;
  };

  std::array<Member, kMaxRanks> members;
  std::array<std::array<Wire, kMaxRanks>, kMaxRanks> wires;
};

namespace {

void store(Fabric::Shared::Text& to, const std::string& text) { to[text.copy(to.data(), to.size() - 1)] = '\0'; }

struct Progress {
  std::size_t bytes = 0;
  bool started = false;
  bool done = false;
};

bool advance(const Transfer& transfer, Progress& progress, Fabric::Shared::Wire& wire) {
  if (wire.full == transfer.sending) return false;
  if (progress.started && progress.bytes == transfer.bytes) return progress.done = true;
  const std::size_t bytes = std::min(wire.piece.size(), transfer.bytes - progress.bytes);
  if (transfer.sending) {
    store(wire.signature, transfer.signature);
    std::copy_n(transfer.data + progress.bytes, bytes, wire.piece.data());
  } else {
    if (transfer.signature != wire.signature.data()) {
      breach(fmt::format("ranks' calls do not match: {} against {}", transfer.signature, wire.signature.data()));
    }
    std::copy_n(wire.piece.data(), bytes, transfer.data + progress.bytes);
  }
  wire.full = transfer.sending;
  progress = {progress.bytes + bytes, true, !transfer.sending && progress.bytes + bytes == transfer.bytes};
  return true;
}

}  // namespace

ncclUniqueId make_fabric() {
  const int file = memfd_create("stand-in NCCL", MFD_CLOEXEC);
  require(file >= 0 && ftruncate(file, sizeof(Fabric::Shared)) == 0, "cannot make the stand-in's shared memory");
  ncclUniqueId id{};
  // At the very end, after zeros, so that an identifier which was cut short or sent as text is of no use.
  const std::string path = fmt::format("/proc/{}/fd/{}", getpid(), file);
  path.copy(id.internal + sizeof id.internal - path.size(), path.size());
  return id;
}

Fabric::Fabric(const ncclUniqueId& id, int own_rank, int ranks, const std::string& identity)
    : rank(own_rank), size(ranks) {
  require(0 <= rank && rank < size && size <= kMaxRanks, "an NCCL rank or size is out of range");
  std::string path(id.internal, sizeof id.internal);
  std::erase(path, '\0');
  const int file = open(path.c_str(), O_RDWR | O_CLOEXEC);
  require(file >= 0, "an NCCL identifier is not from ncclGetUniqueId");
  shared_ = static_cast<Shared*>(mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
  close(file);
  Shared::Member& own = shared_->members[rank];
  require(own.claims++ == 0, "two processes took one NCCL rank");
  store(own.identity, identity);
  own.size = size;
}

bool Fabric::everyone_joined() const {
  return std::all_of(shared_->members.begin(), shared_->members.begin() + size, [&](const Shared::Member& member) {
    require(member.size == 0 || member.size == size, "ranks disagree on a communicator's size");
    return member.size != 0;
  });
}

bool Fabric::has_duplicate_gpu() const {
  std::set<std::string> identities;
  for (int member = 0; member < size; ++member) identities.insert(shared_->members[member].identity.data());
  return static_cast<int>(identities.size()) != size;
}

std::string Fabric::identity(int member) const { return shared_->members[member].identity.data(); }

void Fabric::publish(const std::string& text) {
  store(shared_->members[rank].published, text);
  shared_->members[rank].has_published = true;
}

bool Fabric::everyone_published() const {
  return std::all_of(shared_->members.begin(), shared_->members.begin() + size,
                     [](const Shared::Member& member) { return member.has_published.load(); });
}

std::string Fabric::published(int member) const { return shared_->members[member].published.data(); }

void Fabric::run(const std::vector<Transfer>& transfers, const std::atomic<bool>& aborted) {
  std::vector<Progress> progress(transfers.size());
  while (!aborted && std::any_of(progress.begin(), progress.end(), [](Progress p) { return !p.done; })) {
    bool moved = false;
    std::set<Shared::Wire*> busy;  // Transfers on one wire keep their order.
    for (std::size_t i = 0; i < transfers.size(); ++i) {
      const Transfer& transfer = transfers[i];
      Shared::Wire& wire = transfer.sending ? shared_->wires[rank][transfer.peer] : shared_->wires[transfer.peer][rank];
      if (!progress[i].done && busy.insert(&wire).second) moved = advance(transfer, progress[i], wire) || moved;
    }
    if (!moved) std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
}

}  // namespace standin
