#pragma once

#include <string>
#include <vector>

#include <ringside/report.hpp>

#include "collectives/control/control_plane.hpp"

namespace ringside::report {

/// The spans in Chrome's trace format, which Perfetto opens. Each rank is a process, with a track for each stream.
std::string trace_json(const collectives::ControlPlane& control, const std::vector<TimelineSpan>& spans);

}  // namespace ringside::report
