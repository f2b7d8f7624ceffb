#pragma once

#include "cli/command.hpp"

namespace ringside::cli {

struct RunArguments {
  Arguments own;
  Arguments for_mpirun;
};

/// Divides the options of `run`. mpirun gets only those that say where ranks go, what they inherit and how their output
/// looks. Throws for any other that is not `run`'s own, since mpirun may give it a meaning that the user did not.
RunArguments divide_run_arguments(const Arguments& given);

}  // namespace ringside::cli
