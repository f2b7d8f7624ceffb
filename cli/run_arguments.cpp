#include "cli/run_arguments.hpp"

#include <algorithm>
#include <array>

#include <ringside/error.hpp>

namespace ringside::cli {
namespace {

/// Options that take this many values, by their names without dashes.
struct OptionFamily {
  bool for_mpirun;
  std::size_t values;
  std::string_view names;
};

constexpr std::array kRunOptions{
    OptionFamily{false, 0, "explain help h"},
    OptionFamily{false, 1, "n np ranks machine scope cores-per-rank memory gpus fabric restarts mpirun"},
    // Those of Open MPI 4 and 5. mpirun refuses the ones that its version lacks.
    OptionFamily{true, 0,
                 "oversubscribe nooversubscribe nolocal pernode bycore bynode byslot bind-to-core bind-to-socket "
                 "use-hwthread-cpus noprefix allow-run-as-root q quiet v verbose tag-output timestamp-output xml "
                 "merge-stderr-to-stdout report-bindings display-map display-devel-map display-allocation display-topo "
                 "show-progress leave-session-attached debug-daemons fwd-mpirun-port do-not-resolve"},
    OptionFamily{true, 1,
                 "H host hostfile machinefile default-hostfile rankfile rf map-by rank-by bind-to mapby rankby bindto "
                 "cpu-set cpu-list cpus-per-proc cpus-per-rank npernode npersocket ppr x wd wdir path prefix "
                 "launch-agent tune am stdin output-filename display report-pid report-uri"},
    OptionFamily{true, 2, "mca gmca omca prtemca pmixmca gpmixmca"}};

const OptionFamily* family_of(std::string_view name) {
  for (const OptionFamily& family : kRunOptions) {
    const std::vector<std::string_view> names = base::words(family.names);
    if (std::count(names.begin(), names.end(), name) != 0) return &family;
  }
  return nullptr;
}

[[noreturn]] void refuse_run_option(const std::string& option, std::string_view name) {
  if (name == "timeout") {
    throw InputError(
        "run has no --timeout: for a limit on a hang, give it to 'ringside train' after '--'; for mpirun's limit on "
        "the whole job, use --mpirun '--timeout SECONDS'");
  }
  Arguments known;
  for (const OptionFamily& family : kRunOptions) {
    for (const std::string_view other : base::words(family.names)) {
      if (other.size() > 2) known.push_back(fmt::format("--{}", other));
    }
  }
  throw InputError(
      fmt::format("unknown option '{}'{}: the command's own options go after '--', and mpirun's other "
                  "options in --mpirun; see 'ringside run --help'",
                  option, suggestion(option, known)));
}

}  // namespace

RunArguments divide_run_arguments(const Arguments& given) {
  RunArguments divided;
  for (auto next = given.begin(); next != given.end();) {
    const std::string& word = *next++;
    if (!word.starts_with('-'))
      throw InputError(fmt::format("unexpected argument '{}' (a command goes after '--')", word));
    if (word.starts_with("-n") && base::parse_integer(word.substr(2))) {
      divided.own.push_back(word);
      continue;
    }
    const std::string option = word.substr(0, word.find('='));
    // mpirun takes a long option with one dash or two.
    const std::string name = option.substr(option.starts_with("--") ? 2 : 1);
    const OptionFamily* family = family_of(name);
    if (family == nullptr) refuse_run_option(option, name);
    Arguments values;
    if (option != word) values.push_back(word.substr(option.size() + 1));
    while (values.size() < family->values && next != given.end() && (name == "mpirun" || !next->starts_with("--")))
      values.push_back(*next++);
    if (values.size() != family->values)
      throw InputError(fmt::format("{} takes {}", option, base::counted(family->values, "value")));
    Arguments& taken = family->for_mpirun ? divided.for_mpirun : divided.own;
    taken.push_back(name == "n" || name == "np" ? "--ranks" : option);
    taken.insert(taken.end(), values.begin(), values.end());
  }
  return divided;
}

}  // namespace ringside::cli
