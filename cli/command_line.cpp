#include "cli/command_line.hpp"

#include <unistd.h>

#include <csignal>
#include <cstring>
#include <numeric>
#include <span>

#include "platform/base/standard_streams.hpp"

namespace ringside::cli {
namespace {

/// Leaves CLI11's notes out of the column of names, and gives the default after the description.
class HelpFormatter : public CLI::Formatter {
 public:
  std::string make_option_opts(const CLI::Option* option) const override { return ' ' + option->get_type_name(); }
  std::string make_option_desc(const CLI::Option* option) const override {
    const std::string value = option->get_default_str();
    return value.empty() ? option->get_description()
                         : fmt::format("{} (default: {})", option->get_description(), value);
  }
  /// A list of commands has the first line of each description.
  std::string make_subcommand(const CLI::App* command) const override {
    return fmt::format("  {:11}{}\n", command->get_name(), base::split(command->get_description(), '\n').front());
  }
};

bool takes_program(const std::string& command) { return command == "run" || command == "exec" || command == "scale"; }

bool is_shown(const CLI::Option* option) { return !option->get_group().empty(); }

/// The innermost command that the arguments named.
const CLI::App& chosen_command(const CLI::App& app) {
  return app.get_subcommands().empty() ? app : chosen_command(*app.get_subcommands().front());
}

std::string full_name(const CLI::App& command) {
  return command.get_parent() == nullptr ? command.get_name()
                                         : full_name(*command.get_parent()) + ' ' + command.get_name();
}

Arguments command_names(const CLI::App& app) {
  Arguments names;
  for (const CLI::App* command : app.get_subcommands({})) names.push_back(command->get_name());
  return names;
}

std::string as_roff(const std::string& text) {
  std::string roff = "\\&";  // Otherwise a line that starts with a dot or a quote would be a request.
  for (const char character : text) {
    if (character == '\\' || character == '-') roff += '\\';
    roff += character == '\\' ? 'e' : character;
    if (character == '\n') roff += ".br\n\\&";
  }
  return roff;
}

void print_man_section(const CLI::App& command) {
  fmt::print("{}\n", as_roff(command.get_description()));
  const auto entry = [](const std::string& tag, const std::string& text) {
    fmt::print(".TP\n\\fB{}\\fR\n{}\n", as_roff(tag), as_roff(text));
  };
  const HelpFormatter formatter;
  for (const CLI::App* part : command.get_subcommands({})) entry(full_name(*part), part->get_description());
  for (const CLI::Option* option : command.get_options(is_shown))
    entry(option->get_name(true, true) + formatter.make_option_opts(option), formatter.make_option_desc(option));
  fmt::print(".PP\n{}\n", as_roff(command.get_footer()));
}

void print_completions(const CLI::App& command, const std::string& previous, const std::string& current) {
  Arguments words = current.starts_with('-') ? option_names(command) : command_names(command);
  if (const CLI::Option* option = command.get_option_no_throw(previous)) {
    const std::string type = option->get_type_name();
    const std::vector<std::string_view> choices = base::split(type, '|');
    if (choices.size() > 1) words.assign(choices.begin(), choices.end());
  }
  for (const std::string& word : words) {
    if (word.starts_with(current)) fmt::print("{}\n", word);
  }
}

/// Insertions, deletions, changes, and swaps of neighbours.
std::size_t edit_distance(const std::string& a, const std::string& b) {
  std::vector cost(a.size() + 1, std::vector<std::size_t>(b.size() + 1));
  std::iota(cost[0].begin(), cost[0].end(), 0);
  for (std::size_t i = 1; i <= a.size(); ++i) {
    cost[i][0] = i;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      cost[i][j] =
          std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1, cost[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
    }
  }
  return cost.back().back();
}

/// A word that nothing took comes first, since CLI11's own complaint may only follow from it.
std::string usage_problem(const CLI::App& root, const CLI::ParseError& error) {
  const CLI::App& command = chosen_command(root);
  const Arguments commands = command_names(command);
  Arguments extras = root.remaining(true);
  std::erase(extras, "--");
  if (extras.empty()) return commands.empty() ? error.what() : "no command was given";
  const std::string& word = extras.front();
  if (word.starts_with('-')) return fmt::format("unknown option '{}'{}", word, suggestion(word, option_names(command)));
  if (!commands.empty()) return fmt::format("unknown command '{}'{}", word, suggestion(word, commands));
  const std::string problem = fmt::format("unexpected argument '{}'", word);
  if (takes_program(command.get_name())) return problem + " (a command goes after '--')";
  const bool may_be_machine = command.get_option_no_throw("--machine") != nullptr && access(word.c_str(), F_OK) == 0;
  return problem + (may_be_machine ? " (a machine's file goes after --machine)" : "");
}

}  // namespace

void set_up_root(CLI::App& root) {
  root.name("ringside")->group("Commands")->require_subcommand(1)->formatter(std::make_shared<HelpFormatter>());
  root.get_formatter()->label("SUBCOMMAND", "COMMAND");
  root.option_defaults()->take_last();
  root.set_version_flag("--version", "ringside " RINGSIDE_VERSION, "Print the version and exit");
  // These two describe the command that follows them. They act before its own options are checked, and it never runs.
  const auto man_section = [&root] {
    print_man_section(chosen_command(root));
    throw CLI::RuntimeError(0);
  };
  const auto complete = [&root](const std::pair<std::string, std::string>& words) {
    print_completions(chosen_command(root), words.first, words.second);
    throw CLI::RuntimeError(0);
  };
  root.add_flag_callback("--man-section", man_section)->group("");
  root.add_option_function<std::pair<std::string, std::string>>("--complete", complete)->group("");
}

CLI::App& add_command(CLI::App& parent, const std::string& name, const std::string& summary,
                      const std::string& example) {
  return *parent.add_subcommand(name, summary)->footer("Example: " + example);
}

Arguments take_program(Arguments& arguments) {
  const auto divider = std::find(arguments.begin(), arguments.end(), "--");
  if (divider == arguments.end() || !takes_program(arguments.front())) return {};
  Arguments program(divider + 1, arguments.end());
  arguments.erase(divider, arguments.end());
  return program;
}

int parse_and_run(CLI::App& root, const Arguments& arguments) {
  int status = 0;
  try {
    root.parse(Arguments(arguments.rbegin(), arguments.rend()));
  } catch (const CLI::RuntimeError& ending) {
    status = ending.get_exit_code();
  } catch (const CLI::CallForHelp&) {
    fmt::print("{}", root.help());
  } catch (const CLI::CallForVersion& version) {
    fmt::print("{}\n", version.what());
  } catch (const CLI::ParseError& error) {
    throw InputError(fmt::format("{}; see '{} --help'", usage_problem(root, error), full_name(chosen_command(root))));
  }
  const bool flushed = std::fflush(stdout) == 0;
  if (flushed && std::ferror(stdout) == 0) return status;
  base::print_message(
      fmt::format("error: cannot write standard output{}{}", flushed ? "" : ": ", flushed ? "" : std::strerror(errno)));
  return std::max(status, 1);
}

Arguments as_arguments(const std::vector<const CLI::Option*>& options) {
  Arguments arguments;
  for (const CLI::Option* option : options) {
    if (option->empty()) continue;
    if (option->get_items_expected() == 0) {
      if (option->as<bool>()) arguments.push_back(option->get_name());
      continue;
    }
    const bool repeats = option->get_multi_option_policy() == CLI::MultiOptionPolicy::TakeAll;
    for (const std::string& value : std::span(option->results()).last(repeats ? option->results().size() : 1)) {
      if (value.empty()) {
        arguments.insert(arguments.end(), {option->get_name(), value});  // "--name=" would take the next argument.
      } else {
        arguments.push_back(option->get_name() + '=' + value);
      }
    }
  }
  return arguments;
}

Arguments option_names(const CLI::App& command) {
  Arguments names;
  for (const CLI::Option* option : command.get_options(is_shown)) {
    for (const std::string& name : option->get_lnames()) names.push_back("--" + name);
  }
  return names;
}

std::string suggestion(const std::string& word, const Arguments& known) {
  const std::string typed = base::lower_case(word.substr(0, std::min<std::size_t>(word.find('='), 64)));
  const std::string stem = typed.substr(std::min(typed.find_first_not_of('-'), typed.size()));
  // A slip of the finger, or else a part of a longer name.
  auto best = std::min_element(known.begin(), known.end(), [&](const std::string& a, const std::string& b) {
    return edit_distance(typed, a) < edit_distance(typed, b);
  });
  if (best != known.end() && edit_distance(typed, *best) > std::max<std::size_t>(1, (stem.size() + 2) / 4)) {
    best = std::find_if(known.begin(), known.end(), [&](const std::string& name) {
      return stem.size() > 3 && name.find(stem) != std::string::npos;
    });
  }
  return best == known.end() ? "" : fmt::format(" (did you mean '{}'?)", *best);
}

void print_warnings(const std::vector<std::string>& warnings, const std::string& from) {
  for (const std::string& warning : warnings) base::print_message(fmt::format("warning: {}{}", from, warning));
}

void block_signal(int signal, bool blocked) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, signal);
  pthread_sigmask(blocked ? SIG_BLOCK : SIG_UNBLOCK, &signals, nullptr);
}

}  // namespace ringside::cli
