#include "cli/command.hpp"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <cstring>

#include <ringside/error.hpp>

#include "platform/base/standard_streams.hpp"

namespace ringside::cli {
namespace {

std::string with_default(const std::string& help, const std::string& value) {
  return value.empty() ? help : fmt::format("{} (default: {})", help, value);
}

const char* read_real(const std::string& given, double& target) {
  char* end = nullptr;
  target = std::strtod(given.c_str(), &end);
  return !given.empty() && *end == '\0' && std::isfinite(target) && target >= 0 ? "" : "a number, 0 or more";
}

/// Insertions, deletions, changes, and swaps of neighbours.
std::size_t edits_between(const std::string& a, const std::string& b) {
  std::vector cost(a.size() + 1, std::vector<std::size_t>(b.size() + 1));
  for (std::size_t i = 0; i <= a.size(); ++i) {
    for (std::size_t j = 0; j <= b.size(); ++j) {
      cost[i][j] =
          i == 0 || j == 0
              ? i + j
              : std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1, cost[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
    }
  }
  return cost.back().back();
}

}  // namespace

std::string suggestion(const std::string& word, const Arguments& known) {
  const std::string typed = base::lower_case(word.substr(0, std::min<std::size_t>(word.find('='), 64)));
  const std::string stem = typed.substr(std::min(typed.find_first_not_of('-'), typed.size()));
  // A slip of the finger, or else a part of a longer name.
  std::pair<std::size_t, std::string> best{stem.size() / 4 + 3, ""};
  for (const std::string& candidate : known) {
    const bool is_part = stem.size() > 3 && candidate.find(stem) != std::string::npos;
    const std::size_t edits = edits_between(typed, candidate);
    const std::size_t distance = edits <= std::max<std::size_t>(1, (stem.size() + 2) / 4) ? edits
                                 : is_part                                                ? stem.size() / 4 + 2
                                                                                          : best.first;
    if (distance < best.first) best = {distance, candidate};
  }
  return best.second.empty() ? "" : fmt::format(" (did you mean '{}'?)", best.second);
}

std::pair<Arguments, Arguments> split_at_command(const Arguments& arguments) {
  const auto divider = std::find(arguments.begin(), arguments.end(), "--");
  return {{arguments.begin(), divider}, {divider == arguments.end() ? divider : divider + 1, arguments.end()}};
}

void print_warnings(const std::vector<std::string>& warnings, const std::string& from) {
  for (const std::string& warning : warnings) base::print_message(fmt::format("warning: {}{}", from, warning));
}

int after_output(int status) {
  const bool flushed = std::fflush(stdout) == 0;
  if (flushed && std::ferror(stdout) == 0) return status;
  base::print_message(
      fmt::format("error: cannot write standard output{}{}", flushed ? "" : ": ", flushed ? "" : std::strerror(errno)));
  return std::max(status, 1);
}

void block_signal(int signal, bool blocked) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, signal);
  pthread_sigmask(blocked ? SIG_BLOCK : SIG_UNBLOCK, &signals, nullptr);
}

int dispatch(const std::string& prefix, const std::vector<Subcommand>& subcommands, const std::string& example,
             const Arguments& arguments) {
  if (arguments.empty()) throw InputError(fmt::format("no command was given; see '{} --help'", prefix));
  const std::string& name = arguments.front();
  Arguments names;
  std::string listing;
  for (const Subcommand& subcommand : subcommands) {
    if (name == subcommand.name) return subcommand.run({arguments.begin() + 1, arguments.end()});
    names.emplace_back(subcommand.name);
    listing += fmt::format("  {:11}{}\n", subcommand.name, subcommand.summary);
  }
  if (name != "--help" && name != "-h")
    throw InputError(fmt::format("unknown command '{}'{}; see '{} --help'", name, suggestion(name, names), prefix));
  fmt::print(
      "Usage: {0} COMMAND [OPTIONS]\n\nCommands:\n{1}\n'{0} COMMAND --help' lists a command's options.\nExample: {2}\n",
      prefix, listing, example);
  return 0;
}

Command::Command(const std::string& name, const std::string& summary, const std::string& example)
    : app_(std::make_unique<CLI::App>(summary, "ringside " + name)) {
  app_->footer("Example: " + example);
  app_->allow_extras();
  app_->option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
}

Command::~Command() = default;

void Command::option(const std::string& name, const std::string& placeholder, const std::string& help, Reader reader) {
  const auto take = [this, name, reader = std::move(reader)](const std::string& value) {
    const std::string expected = reader(value);
    const std::string_view long_name = base::split(name, ',').back();
    if (!expected.empty()) throw InputError(fmt::format("{} takes {}, not '{}'", long_name, expected, value));
    given_.push_back(fmt::format("{}={}", long_name, value));
  };
  app_->add_option_function<std::string>(name, take, help)->type_name(placeholder);
}

void Command::positional(const std::string& name, std::string& target, const std::string& help) {
  app_->add_option(name, target, help)->required()->type_name("");
}

void Command::flag(const std::string& name, bool& target, const std::string& help) {
  app_->add_flag(name, target, help);
}

void Command::text(const std::string& name, const std::string& placeholder, std::string& target,
                   const std::string& help) {
  option(name, placeholder, with_default(help, target), [&target](const std::string& given) {
    target = given;
    return given.empty() ? "a value" : "";
  });
}

void Command::choice(const std::string& name, const Arguments& choices, std::string& target, const std::string& help) {
  option(name, fmt::format("{}", fmt::join(choices, "|")), with_default(help, target),
         [choices, &target](const std::string& given) {
           target = given;
           const bool known = std::find(choices.begin(), choices.end(), given) != choices.end();
           return known ? "" : fmt::format("{}", fmt::join(choices, " or "));
         });
}

void Command::bytes(const std::string& name, std::size_t& target, const std::string& help) {
  option(name, "SIZE", with_default(help, std::to_string(target)), [&target](const std::string& given) {
    const std::size_t unit = given.empty() ? std::string::npos : std::string_view("kKmMgG").find(given.back());
    const std::size_t shift = unit == std::string::npos ? 0 : 10 * (unit / 2 + 1);
    const auto number = base::parse_integer<std::size_t>(given.substr(0, given.size() - (shift == 0 ? 0 : 1)));
    target = number.value_or(0) << shift;
    return target != 0 && target >> shift == number && target <= std::size_t{1} << 40U
               ? ""
               : "a size from 1 byte to 1024G, such as 4096, 64K or 16M";
  });
}

void Command::real(const std::string& name, double& target, const std::string& help) {
  option(name, "X", with_default(help, fmt::format("{}", target)),
         [&target](const std::string& given) { return read_real(given, target); });
}

void Command::real(const std::string& name, std::optional<double>& target, const std::string& help) {
  option(name, "X", help, [&target](const std::string& given) { return read_real(given, target.emplace()); });
}

void Command::refuse_repeats() { app_->option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::Throw); }

void Command::section(const std::string& heading) { app_->option_defaults()->group(heading); }

bool Command::parse(const Arguments& arguments) {
  const std::string hint = fmt::format("see '{} --help'", app_->get_name());
  try {
    app_->parse(Arguments(arguments.rbegin(), arguments.rend()));
  } catch (const CLI::CallForHelp&) {
    fmt::print("{}", app_->help());
    return false;
  } catch (const CLI::ParseError& error) {
    throw InputError(fmt::format("{}; {}", error.what(), hint));
  }
  const Arguments extras = app_->remaining();
  if (extras.empty()) return true;
  if (!extras.front().starts_with('-')) {
    const char* guess = app_->get_description().find("'--'") != std::string::npos ? " (a command goes after '--')"
                        : app_->get_option_no_throw("--machine") != nullptr && access(extras.front().c_str(), F_OK) == 0
                            ? " (a machine's file goes after --machine)"
                            : "";
    throw InputError(fmt::format("unexpected argument '{}'{}; {}", extras.front(), guess, hint));
  }
  Arguments known;
  for (const CLI::Option* option : app_->get_options()) {
    for (const std::string& name : option->get_lnames()) known.push_back("--" + name);
  }
  throw InputError(fmt::format("unknown option '{}'{}; {}", extras.front(), suggestion(extras.front(), known), hint));
}

}  // namespace ringside::cli
