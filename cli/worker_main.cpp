// The part of `ringside` that needs MPI, a device or data. The front program execs it.

#include <ringside/context.hpp>
#include <ringside/error.hpp>

#include "cli/commands.hpp"
#include "platform/base/standard_streams.hpp"
#include "runtime/launcher/failure.hpp"

namespace rs = ringside;

namespace {

int bench(const rs::cli::Arguments& arguments) {
  return rs::cli::dispatch("ringside bench",
                           {{"allreduce", "Time all-reduce, as nccl-tests do", rs::cli::bench_allreduce_command},
                            {"copy", "Time copies from each NUMA node to the device", rs::cli::bench_copy_command},
                            {"loader", "Time the data pipeline alone", rs::cli::bench_loader_command}},
                           "mpirun -np 2 ringside bench allreduce -b 4K -e 64M -f 4", arguments);
}

/// It starts jobs and is none itself, so it reports its own errors without MPI.
int scale(const rs::cli::Arguments& arguments) {
  try {
    return rs::cli::scale_command(arguments);
  } catch (...) {
    return rs::launcher::report_before_mpi(rs::launcher::failure_of(std::current_exception()), 0);
  }
}

int perform(const std::string& name, const rs::cli::Arguments& arguments) {
  if (name == "train") return rs::cli::train_command(arguments);
  if (name == "scale") return scale(arguments);
  if (name == "fabric-probe") return rs::cli::fabric_probe_command(arguments);
  if (name == "probe") return rs::cli::probe_command(arguments);
  if (name == "data") return rs::cli::data_command(arguments);
  if (name == "bench") return bench(arguments);
  throw rs::InputError("this program is a part of 'ringside': run that instead");
}

}  // namespace

int main(int argc, char** argv) {
  rs::base::guard_standard_streams();
  try {
    return rs::cli::after_output(perform(argc > 1 ? argv[1] : "", {argv + std::min(argc, 2), argv + argc}));
  } catch (...) {
    // As a job of its own, so that all the ranks print one message between them.
    return rs::run(argc, argv, [error = std::current_exception()](rs::Context&) { std::rethrow_exception(error); },
                   {.device = rs::DeviceChoice::kCpu});
  }
}
