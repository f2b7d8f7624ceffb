#pragma once

#include "cli/command_line.hpp"

namespace ringside::cli {

/// Removes mpirun's options from the arguments of `run`, which start with its name, and returns them. mpirun gets only
/// those that say where ranks go, what they inherit and how their output looks. Throws for any other that is not
/// `run`'s own, since mpirun may give it a meaning that the user did not.
Arguments take_mpirun_options(const CLI::App& run, Arguments& arguments);

}  // namespace ringside::cli
