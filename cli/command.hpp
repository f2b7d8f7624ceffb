#pragma once

#include <fmt/core.h>

#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "platform/base/text.hpp"

namespace CLI {
class App;
}

namespace ringside::cli {

using Arguments = std::vector<std::string>;

/// " (did you mean '...'?)" if one of the known words is close to this one; else empty.
std::string suggestion(const std::string& word, const Arguments& known);

/// Splits arguments at the first "--". The second part is empty if there is none.
std::pair<Arguments, Arguments> split_at_command(const Arguments& arguments);

void print_warnings(const std::vector<std::string>& warnings, const std::string& from = "");

/// Returns `status`, unless standard output could not all be written. That is an error.
int after_output(int status);

/// For the calling thread. A blocked signal waits, even across `exec`.
void block_signal(int signal, bool blocked);

struct Subcommand {
  const char* name;
  const char* summary;
  std::function<int(const Arguments&)> run;
};

/// Runs the subcommand that the first argument names, or prints their list. `prefix` is the words that came before.
int dispatch(const std::string& prefix, const std::vector<Subcommand>& subcommands, const std::string& example,
             const Arguments& arguments);

/// The options of one subcommand. It keeps CLI11, which is slow to compile, in one file, and words all refusals alike.
class Command {
 public:
  /// Takes an option's text. Returns an empty string, or what it expected instead.
  using Reader = std::function<std::string(const std::string&)>;

  Command(const std::string& name, const std::string& summary, const std::string& example);
  Command(const Command&) = delete;
  Command& operator=(const Command&) = delete;
  ~Command();

  void option(const std::string& name, const std::string& placeholder, const std::string& help, Reader reader);
  /// An argument that must be given, with no option before it.
  void positional(const std::string& name, std::string& target, const std::string& help);
  /// The following options may be given only once. Otherwise the last one counts.
  void refuse_repeats();
  /// Puts the following options under a heading in the help.
  void section(const std::string& heading);
  void flag(const std::string& name, bool& target, const std::string& help);
  /// In these, the target's value on entry is shown as the default.
  void text(const std::string& name, const std::string& placeholder, std::string& target, const std::string& help);
  void choice(const std::string& name, const Arguments& choices, std::string& target, const std::string& help);
  /// --device, for `parse_device_choice`.
  void device(std::string& target) {
    choice("--device", {"auto", "cpu", "cuda"}, target, "auto takes a GPU if there is one with a driver");
  }
  /// At least 1, with an optional K, M or G for a power of 1024.
  void bytes(const std::string& name, std::size_t& target, const std::string& help);
  /// Finite and not negative.
  void real(const std::string& name, double& target, const std::string& help);
  void real(const std::string& name, std::optional<double>& target, const std::string& help);

  template <class Integer>
  void integer(const std::string& name, Integer least, std::optional<Integer>& target, const std::string& help) {
    option(name, "N", help, [least, &target](const std::string& given) {
      target = base::parse_integer<Integer>(given);
      return target && *target >= least ? "" : fmt::format("a whole number, {} or more", least);
    });
  }

  /// False if help was asked for, and printed. Throws `InputError` for anything it does not take.
  bool parse(const Arguments& arguments);
  /// The options that were given, each as "--name=value", in a form that can be passed on.
  [[nodiscard]] const Arguments& given() const { return given_; }

 private:
  std::unique_ptr<CLI::App> app_;
  Arguments given_;
};

}  // namespace ringside::cli
