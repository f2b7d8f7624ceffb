#pragma once

#include <ringside/report.hpp>

namespace ringside::report {

/// Names the largest loss that is worth mending, and otherwise compute. The advice and the gain are for that alone.
/// `bf16` says whether the model's products are.
void add_verdict(Report& report, bool bf16);

}  // namespace ringside::report
