#include "collectives/collective.hpp"

#include <fmt/core.h>

#include <array>

#include "platform/base/data_types.hpp"

namespace ringside::collectives {
namespace {

using Kind = Signature::Kind;

std::string describe(const Signature& call) {
  if (call.kind == Kind::kBarrier) return "a barrier";
  const bool reduces = call.kind == Kind::kAllReduce || call.kind == Kind::kReduceScatter;
  return fmt::format("{} of {} {}{}{}", call.name(), call.count, base::names_of(call.type).nccl_tests,
                     reduces ? fmt::format(" ({})", name_of(call.reduction)) : "",
                     call.kind == Kind::kBroadcast ? fmt::format(" from rank {}", call.root) : "");
}

detail::Collective checked(const Signature& signature, void* data) {
  if (signature.count != 0 &&
      (data == nullptr || reinterpret_cast<std::uintptr_t>(data) % size_of(signature.type) != 0)) {
    throw InputError(fmt::format("{}: the data is null, or not aligned for its type", describe(signature)));
  }
  return {signature, static_cast<std::uint8_t*>(data)};
}

}  // namespace

const char* Signature::name() const {
  constexpr std::array kNames{"all-reduce", "reduce-scatter", "all-gather", "broadcast", "barrier"};
  return kNames.at(static_cast<std::size_t>(kind));
}

const char* name_of(Reduction reduction) {
  constexpr std::array kNames{"sum", "avg", "min", "max"};
  return kNames.at(static_cast<std::size_t>(reduction));
}

void require_same(const ControlPlane& control, const Signature& own, int other_rank, const Signature& other) {
  if (own == other) return;
  throw Error(fmt::format("ranks disagree: {} called {}, but {} called {}", control.describe(control.rank()),
                          describe(own), control.describe(other_rank), describe(other)));
}

void give_up_on(const ControlPlane& control, const Signature& signature, int awaited) {
  control.give_up(fmt::format("{}: nothing from {} for {:g} s", signature.name(), control.describe(awaited),
                              control.timeout().count()));
}

void check_root(const ControlPlane& control, const detail::Collective& collective) {
  const int root = collective.signature.root;
  if (root < 0 || root >= control.size())
    throw InputError(fmt::format("there is no rank {} to broadcast from: the job has {}", root, control.size()));
}

void all_reduce_agreed(Communicator& communicator, void* data, std::size_t count, DataType type, Reduction reduction,
                       Stream& stream) {
  detail::Collective collective = checked({Kind::kAllReduce, type, reduction, 0, count}, data);
  collective.agreed = true;
  collective.start(communicator, stream);
}

}  // namespace ringside::collectives

namespace ringside {

using collectives::checked;
using Kind = collectives::Signature::Kind;

void Communicator::all_reduce(void* data, std::size_t count, DataType type, Reduction reduction, Stream& stream) {
  start(checked({Kind::kAllReduce, type, reduction, 0, count}, data), stream);
}

void Communicator::reduce_scatter(void* data, std::size_t count, DataType type, Reduction reduction, Stream& stream) {
  start(checked({Kind::kReduceScatter, type, reduction, 0, count}, data), stream);
}

void Communicator::all_gather(void* data, std::size_t count, DataType type, Stream& stream) {
  start(checked({.kind = Kind::kAllGather, .type = type, .count = count}, data), stream);
}

void Communicator::broadcast(void* data, std::size_t count, DataType type, int root, Stream& stream) {
  start(checked({.kind = Kind::kBroadcast, .type = type, .root = root, .count = count}, data), stream);
}

void Communicator::barrier(Stream& stream) { start({.signature = {.kind = Kind::kBarrier}}, stream); }

}  // namespace ringside
