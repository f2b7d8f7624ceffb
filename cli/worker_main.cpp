// The part of `ringside` that needs MPI, a device or data. The front program execs it.

#include <ringside/context.hpp>

#include "cli/commands.hpp"
#include "platform/base/standard_streams.hpp"
#include "runtime/launcher/failure.hpp"

namespace ringside::cli {
namespace {

int run_worker(Arguments arguments) {
  const Arguments program = take_program(arguments);
  CLI::App root("This program is a part of 'ringside': run that instead");
  set_up_root(root);
  add_train(root);
  add_evaluate(root);
  add_scale(root, program);
  add_report(root);
  add_probe(root);
  add_fabric_probe(*root.add_subcommand("fabric"));
  add_doctor_hosts(root);
  add_data(root);
  CLI::App& bench = add_command(root, "bench", "Measure one part of the path",
                                "mpirun -np 2 ringside bench allreduce -b 4K -e 64M -f 4");
  add_bench_allreduce(*bench.require_subcommand(1));
  add_bench_copy(bench);
  add_bench_loader(bench);
  return parse_and_run(root, arguments);
}

}  // namespace
}  // namespace ringside::cli

int main(int argc, char** argv) {
  using namespace ringside;
  base::guard_standard_streams();
  try {
    return cli::run_worker({argv + 1, argv + argc});
  } catch (...) {
    const std::exception_ptr error = std::current_exception();
    // `scale` and `report` are no jobs themselves, so they report their errors without MPI.
    if (argc > 1 && (argv[1] == std::string_view("scale") || argv[1] == std::string_view("report")))
      return launcher::report_before_mpi(launcher::failure_of(error), 0);
    // As a job of its own, so that all the ranks print one message between them.
    return run(argc, argv, [&](Context&) { std::rethrow_exception(error); }, {.device = DeviceChoice::kCpu});
  }
}
