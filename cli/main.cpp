
#include <csignal>

#include <ringside/error.hpp>

#include "cli/commands.hpp"
#include "platform/base/plugin.hpp"
#include "runtime/launcher/environment.hpp"
#include "runtime/launcher/failure.hpp"
#include "runtime/launcher/process.hpp"

namespace ringside::cli {
namespace {

int run_front(const Arguments& given) {
  // The worker has the options of its commands, so it takes over as soon as one of them is named.
  const auto add_in_worker = [&](CLI::App& parent, const std::string& name, const std::string& summary) {
    parent.add_subcommand(name, summary)->preparse_callback([&given, name](std::size_t) {
      Arguments words = given;
      words.insert(words.begin(), base::installation() / "libexec" / "ringside-worker");
      if (name == "train") block_signal(SIGUSR1, true);  // Until the worker can take it: it may ask for a checkpoint.
      launcher::replace_process(words);
    });
  };
  Arguments arguments = given;
  const Arguments program = take_program(arguments);
  CLI::App root("Places ranks, feeds them, keeps them in step, and says where the time went");
  set_up_root(root);
  root.footer("'ringside COMMAND --help' lists a command's options.\nExample: mpirun -np 2 ringside train");
  add_in_worker(root, "train", "Train a model, under mpirun or alone");
  add_in_worker(root, "evaluate", "Score weights on a data set, without training");
  add_in_worker(root, "scale", "Train at several rank counts and report the scaling efficiency");
  add_in_worker(root, "report", "Show a saved report as text, or write it as a page");
  add_predict(root);
  add_run(root, arguments, program);
  add_exec(root, program);
  add_topo(root);
  add_plan(root);
  add_in_worker(add_fabric(root), "probe", "Measure the links between a job's hosts, and write a fabric file");
  add_doctor(root);
  add_in_worker(root, "probe", "Measure which NUMA node each GPU is beside");
  add_in_worker(root, "data", "Check a data set, or write out what a model would see");
  add_in_worker(root, "bench", "Measure one part of the path: all-reduce, copy or loader");
  return parse_and_run(root, arguments);
}

int own_rank() {
  try {
    return launcher::read_environment().rank;
  } catch (const Error&) {
    return 0;
  }
}

}  // namespace
}  // namespace ringside::cli

int main(int argc, char** argv) {
  try {
    return ringside::cli::run_front({argv + 1, argv + argc});
  } catch (...) {
    return ringside::launcher::report_before_mpi(ringside::launcher::failure_of(std::current_exception()),
                                                 ringside::cli::own_rank());
  }
}
