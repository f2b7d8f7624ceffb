#pragma once

#include <ringside/report.hpp>

namespace ringside::report {

/// Whose settings the advice names: those of `ringside train`, of a program that uses the API from C++ or Python, or of
/// an unchanged PyTorch script.
enum class Reader { kCommand, kProgram, kScript };

/// Names the largest loss that is worth mending, and otherwise compute. The advice and the gain are for that alone.
/// `bf16` says whether the model's products are.
void add_verdict(Report& report, Reader reader, bool bf16);

}  // namespace ringside::report
