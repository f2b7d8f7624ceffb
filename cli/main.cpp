#include <fmt/core.h>

#include <csignal>

#include <ringside/error.hpp>

#include "cli/commands.hpp"
#include "platform/base/plugin.hpp"
#include "runtime/launcher/environment.hpp"
#include "runtime/launcher/failure.hpp"
#include "runtime/launcher/process.hpp"

namespace ringside::cli {
namespace {

int run(const Arguments& arguments) {
  if (!arguments.empty() && arguments.front() == "--version") {
    fmt::print("ringside {}\n", RINGSIDE_VERSION);
    return 0;
  }
  return dispatch("ringside",
                  {{"train", "Train a model, under mpirun or alone", in_worker("train")},
                   {"scale", "Train at several rank counts and report the scaling efficiency", in_worker("scale")},
                   {"predict", "Model the scaling of a run on more GPUs", predict_command},
                   {"run", "Start any command on N ranks, each bound beside its GPU", run_command},
                   {"exec", "Bind this rank, under any launcher, and become a command", exec_command},
                   {"topo", "Show a machine's CPUs, memory, GPUs, network cards and links", topo_command},
                   {"plan", "Show where ranks would run, and their rings", plan_command},
                   {"fabric", "Show, export or probe a cluster's switches, and place jobs in it", fabric_command},
                   {"doctor", "Find what slows a host, a virtual machine or a running job", doctor_command},
                   {"probe", "Measure which NUMA node each GPU is beside", in_worker("probe")},
                   {"data", "Check a data set, or write out what a model would see", in_worker("data")},
                   {"bench", "Measure one part of the path: all-reduce, copy or loader", in_worker("bench")}},
                  "mpirun -np 2 ringside train", arguments);
}

int own_rank() {
  try {
    return launcher::read_environment().rank;
  } catch (const Error&) {
    return 0;
  }
}

}  // namespace

std::function<int(const Arguments&)> in_worker(const std::string& command) {
  return [command](const Arguments& arguments) -> int {
    Arguments words{base::installation() / "libexec" / "ringside-worker", command};
    words.insert(words.end(), arguments.begin(), arguments.end());
    if (command == "train") block_signal(SIGUSR1, true);  // Until the worker can take it: it may ask for a checkpoint.
    launcher::replace_process(words);
  };
}

}  // namespace ringside::cli

int main(int argc, char** argv) {
  try {
    return ringside::cli::after_output(ringside::cli::run({argv + 1, argv + argc}));
  } catch (...) {
    return ringside::launcher::report_before_mpi(ringside::launcher::failure_of(std::current_exception()),
                                                 ringside::cli::own_rank());
  }
}
