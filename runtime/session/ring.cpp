#include "runtime/session/ring.hpp"

#include <utility>

#include "collectives/collective.hpp"

namespace ringside::session {

Ring::Ring(Device& device, collectives::ControlPlane& control, const topology::Machine& machine,
           const topology::Placement& placement, Warnings& warnings, RingOptions options)
    : device_(device),
      control_(control),
      machine_(machine),
      placement_(placement),
      warnings_(warnings),
      options_(std::move(options)) {}

collectives::RingChoice Ring::plan(RingMode mode) {
  const std::string& host = options_.host_id.empty() ? control_.host(control_.rank()) : options_.host_id;
  collectives::RingChoice choice =
      choose_rings(control_, host, options_.host_place, machine_, placement_, device_.is_cuda(), mode);
  choice.read_back = options_.read_back;
  choice.blocking = options_.blocking;
  return choice;
}

const collectives::Connection& Ring::connect() {
  if (connection_.communicator) return connection_;
  const collectives::RingChoice choice = plan(options_.mode);
  order_ = choice.rings.front();
  connection_ = options_.connector(device_, control_, choice);
  warnings_.share(connection_.warnings);
  return connection_;
}

collectives::Connection Ring::connect_another(RingMode mode) {
  connect();  // NCCL takes its settings for the whole process from the first connection.
  return options_.connector(device_, control_, plan(mode));
}

void Ring::start(const detail::Collective& collective, Stream& stream) {
  collective.start(*connect().communicator, stream);
}

}  // namespace ringside::session
