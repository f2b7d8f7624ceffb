#pragma once

#include <nlohmann/json_fwd.hpp>

#include <ringside/report.hpp>

namespace ringside::report {

/// The inverse of `to_json`, for the output of any version. A field that is missing or null keeps its default, and one
/// that is unknown is passed over. Throws an `InputError` that names a field of the wrong type, or a missing one that
/// every report has.
Report read_report(const nlohmann::json& saved);

}  // namespace ringside::report
