#pragma once

#include <memory>
#include <string>

#include "platform/device/backend.hpp"

namespace ringside::device {

/// A thread with a bounded queue. Queueing blocks while that is full.
std::unique_ptr<detail::StreamBackend> make_cpu_stream(const std::string& name);

}  // namespace ringside::device
