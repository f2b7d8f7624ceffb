#include "cli/mpirun_options.hpp"

#include <array>

namespace ringside::cli {
namespace {

/// Options that take this many values, by their names without dashes.
struct OptionFamily {
  std::size_t values;
  std::string_view names;
};

/// Those of Open MPI 4 and 5. mpirun refuses the ones that its version lacks.
constexpr std::array kMpirunOptions{
    OptionFamily{0,
                 "oversubscribe nooversubscribe nolocal pernode bycore bynode byslot bind-to-core bind-to-socket "
                 "use-hwthread-cpus noprefix allow-run-as-root q quiet v verbose tag-output timestamp-output xml "
                 "merge-stderr-to-stdout report-bindings display-map display-devel-map display-allocation display-topo "
                 "show-progress leave-session-attached debug-daemons fwd-mpirun-port do-not-resolve"},
    OptionFamily{1,
                 "H host hostfile machinefile default-hostfile rankfile rf map-by rank-by bind-to mapby rankby bindto "
                 "cpu-set cpu-list cpus-per-proc cpus-per-rank npernode npersocket ppr x wd wdir path prefix "
                 "launch-agent tune am stdin output-filename display report-pid report-uri"},
    OptionFamily{2, "mca gmca omca prtemca pmixmca gpmixmca"}};

/// How many values an option of mpirun's takes. Throws for any other option.
std::size_t values_for_mpirun(const CLI::App& run, const std::string& option, const std::string& name) {
  if (name == "timeout") {
    throw InputError(
        "run has no --timeout: for a limit on a hang, give it to 'ringside train' after '--'; for mpirun's limit on "
        "the whole job, use --mpirun '--timeout SECONDS'");
  }
  Arguments known = option_names(run);
  for (const OptionFamily& family : kMpirunOptions) {
    for (const std::string_view other : base::words(family.names)) {
      if (other == name) return family.values;
      if (other.size() > 2) known.push_back(fmt::format("--{}", other));
    }
  }
  throw InputError(
      fmt::format("unknown option '{}'{}: the command's own options go after '--', and mpirun's other "
                  "options in --mpirun; see 'ringside run --help'",
                  option, suggestion(option, known)));
}

}  // namespace

Arguments take_mpirun_options(const CLI::App& run, Arguments& arguments) {
  const Arguments given(arguments.begin() + 1, arguments.end());
  arguments.resize(1);
  Arguments for_mpirun;
  for (auto next = given.begin(); next != given.end();) {
    const std::string& word = *next++;
    if (!word.starts_with('-'))
      throw InputError(fmt::format("unexpected argument '{}' (a command goes after '--')", word));
    if (word.starts_with("-n") && base::parse_integer(word.substr(2))) {
      arguments.push_back(word);
      continue;
    }
    const std::string option = word.substr(0, word.find('='));
    // mpirun takes a long option with one dash or two.
    const std::string name = option.substr(option.starts_with("--") ? 2 : 1);
    const CLI::Option* own = run.get_option_no_throw(name == "n" || name == "np" ? "--ranks" : option);
    const std::size_t count = own != nullptr ? own->get_items_expected() : values_for_mpirun(run, option, name);
    Arguments values;
    if (option != word) values.push_back(word.substr(option.size() + 1));
    while (values.size() < count && next != given.end() && (name == "mpirun" || !next->starts_with("--")))
      values.push_back(*next++);
    if (values.size() != count) throw InputError(fmt::format("{} takes {}", option, base::counted(count, "value")));
    Arguments& taken = own != nullptr ? arguments : for_mpirun;
    taken.push_back(own != nullptr ? own->get_name() : option);
    taken.insert(taken.end(), values.begin(), values.end());
  }
  return for_mpirun;
}

}  // namespace ringside::cli
