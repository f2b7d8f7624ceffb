#pragma once

#include <memory>
#include <string>
#include <vector>

#include "cli/options.hpp"

namespace ringside::cli {

using Arguments = std::vector<std::string>;

/// Sets up the root of either program's commands, with the settings that all of them inherit.
void set_up_root(CLI::App& root);

CLI::App& add_command(CLI::App& parent, const std::string& name, const std::string& summary,
                      const std::string& example);

/// Makes `run` the command's action, and returns the options that it will get, for the command to bind. `run` returns
/// the exit status.
template <class Options>
Options& on_run(CLI::App& command, int (*run)(Options&)) {
  const auto options = std::make_shared<Options>();
  command.callback([options, run] {
    if (const int status = run(*options); status != 0) throw CLI::RuntimeError(status);
  });
  return *options;
}

/// Removes "--" and the program after it from the arguments of `run`, `exec` or `scale`, and returns the program. CLI11
/// would alter some of its words.
Arguments take_program(Arguments& arguments);

/// Runs the command that the arguments name, and returns its exit status. Throws `InputError` for wrong usage.
int parse_and_run(CLI::App& root, const Arguments& arguments);

/// Those of these options that were given, switches included, as arguments for another command.
Arguments as_arguments(const std::vector<const CLI::Option*>& options);

/// The options that a command's help shows, as "--name".
Arguments option_names(const CLI::App& command);

/// " (did you mean '...'?)" if one of the known words is close to this one; else empty.
std::string suggestion(const std::string& word, const Arguments& known);

void print_warnings(const std::vector<std::string>& warnings, const std::string& from = "");

/// For the calling thread. A blocked signal waits, even across `exec`.
void block_signal(int signal, bool blocked);

}  // namespace ringside::cli
