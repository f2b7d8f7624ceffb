#include <fmt/core.h>

#include <ringside/context.hpp>

#include "cli/commands.hpp"
#include "cli/context_options.hpp"
#include "cli/status_line.hpp"
#include "collectives/collective.hpp"
#include "platform/base/data_types.hpp"
#include "platform/base/json.hpp"
#include "runtime/session/rank.hpp"
#include "runtime/session/ring_choice.hpp"
#include "tools/bench/all_reduce_bench.hpp"

namespace ringside::cli {
namespace {

using nlohmann::json;

struct SweepOptions {
  bench::AllReduceCase test;
  std::size_t min_bytes = std::size_t{32} << 20U;
  std::size_t max_bytes = min_bytes;
  std::size_t step_bytes = std::size_t{1} << 20U;
  std::size_t factor = 1;
  /// What those four come to.
  std::vector<std::size_t> sizes;
  ContextOptions context;
  bool allocated = true;
  bool by_mpi = false;
  bool agreed = false;
  bool compare = false;
  bool as_json = false;
};

/// Times one way of reducing, at every size. A null communicator stands for MPI_Allreduce.
json measure(Context& context, const SweepOptions& options, Communicator* communicator, bool allocated,
             bool in_place = true) {
  detail::Rank& rank = detail::Rank::of(context);
  Device& device = context.device();
  const std::size_t largest = options.sizes.back();
  const Buffer output =
      allocated && communicator != nullptr ? communicator->allocate(largest) : device.allocate(largest);
  const Buffer separate = device.allocate(in_place ? 0 : largest);
  json rows = json::array();
  StatusLine line(context.rank() == 0);
  for (const std::size_t size : options.sizes) {
    line.show("timing {} bytes: size {} of {}", size, rows.size() + 1, options.sizes.size());
    bench::AllReduceCase test = options.test;
    test.count = size / size_of(test.type);
    const std::size_t bytes = test.count * size_of(test.type);
    const auto reduce = [&] {
      if (communicator == nullptr) {
        if (!in_place) std::memcpy(output.data(), separate.data(), bytes);
        return rank.control.library_all_reduce(output.data<float>(), test.count);
      }
      if (!in_place) device.compute().copy(output.data(), separate.data(), bytes);
      if (options.agreed)
        return collectives::all_reduce_agreed(*communicator, output.data(), test.count, test.type, test.reduction,
                                              device.compute());
      communicator->all_reduce(output.data(), test.count, test.type, test.reduction, device.compute());
    };
    const auto [seconds, wrong] = bench::time_all_reduce(device, rank.control, test,
                                                         (in_place ? output : separate).data(), output.data(), reduce);
    const double algbw = static_cast<double>(bytes) / seconds / 1e9;
    rows.push_back({{"bytes", bytes},
                    {"count", test.count},
                    {"seconds", seconds},
                    {"algbw", algbw},
                    {"busbw", algbw * 2 * (context.world_size() - 1) / context.world_size()},
                    {"wrong", wrong}});
  }
  return rows;
}

bool suits_mpi(Context& context, const SweepOptions& options) {
  return !context.device().is_cuda() && options.test.type == DataType::kFloat32 &&
         options.test.reduction == Reduction::kSum;
}

json compare(Context& context, const SweepOptions& options) {
  detail::Rank& rank = detail::Rank::of(context);
  json sides = json::array();
  const auto add = [&](const std::string& side, const json& sizes) {
    sides.push_back({{"name", side}, {"sizes", sizes}});
  };
  const bool on_cpu = !context.device().is_cuda();
  for (const auto& [name, mode] : ring_modes()) {
    if (mode == RingMode::kForced && on_cpu) continue;  // There it is the same as planned.
    try {
      const collectives::Connection other = rank.ring.connect_another(mode);
      rank.warnings.share(other.warnings);
      add(name, measure(context, options, other.communicator.get(), true));
      sides.back()["built_rings"] = other.built_rings;
      if (mode == RingMode::kPlanned && on_cpu)
        add("planned, ordinary memory", measure(context, options, other.communicator.get(), false));
    } catch (const InputError& refusal) {
      rank.warnings.share({refusal.what()});
    }
  }
  if (suits_mpi(context, options)) add("MPI_Allreduce", measure(context, options, nullptr, false));
  return sides;
}

std::string sweep_text(const json& result) {
  const auto columns = [](const json& row) {
    return fmt::format("{:10.2f} {:7.2f} {:7.2f} {:6}", row.at("seconds").get<double>() * 1e6,
                       row.at("algbw").get<double>(), row.at("busbw").get<double>(),
                       row.at("wrong").get<std::size_t>());
  };
  std::string text = fmt::format("# {} ranks, {} rings over {}\n#{:>80}{:>32}\n", result.at("ranks").dump(),
                                 result.at("rings").get<std::string>(), result.at("transport").get<std::string>(),
                                 "out-of-place", "in-place");
  text +=
      "#       size         count      type   redop    root       time   algbw   busbw #wrong       time   algbw   "
      "busbw #wrong\n"
      "#        (B)    (elements)                                 (us)  (GB/s)  (GB/s)              (us)  (GB/s)  "
      "(GB/s)\n";
  double total = 0;
  for (std::size_t index = 0; const json& row : result.at("sizes")) {
    const json& apart = result.at("out_of_place")[index++];
    text += fmt::format("{:12}  {:12}  {:>8}  {:>6}  {:6} {} {}\n", row.at("bytes").get<std::size_t>(),
                        row.at("count").get<std::size_t>(), result.at("type").get<std::string>(),
                        result.at("op").get<std::string>(), -1, columns(apart), columns(row));
    total += (row.at("busbw").get<double>() + apart.at("busbw").get<double>()) / 2;
  }
  text += fmt::format("# Avg bus bandwidth    : {:.3f}\n", total / static_cast<double>(result.at("sizes").size()));
  for (const json& side : result.at("comparison")) {
    text += fmt::format("#\n# {}, in place\n", side.at("name").get<std::string>());
    for (const json& row : side.at("sizes"))
      text += fmt::format("{:12} {:>73}{}\n", row.at("bytes").get<std::size_t>(), "", columns(row));
  }
  return text;
}

std::size_t count_wrong(const json& value) {
  std::size_t wrong = value.is_object() ? value.value("wrong", std::size_t{0}) : 0;
  if (value.is_structured()) {
    for (const json& part : value) wrong += count_wrong(part);
  }
  return wrong;
}

void report_sweep(Context& context, const SweepOptions& options) {
  if (options.by_mpi && !suits_mpi(context, options)) throw InputError("--library mpi takes sums of floats on the CPU");
  detail::Rank& rank = detail::Rank::of(context);
  Communicator* communicator = options.by_mpi ? nullptr : &context.communicator();
  const collectives::Connection& connection = rank.ring.connect();
  const json result{
      {"version", 1},
      {"ranks", context.world_size()},
      {"rings", name_in(ring_modes(), options.context.rings)},
      {"transport", options.by_mpi ? "MPI_Allreduce" : connection.transport},
      {"agreed", options.agreed},
      {"ring", rank.ring.order()},
      {"built_rings", connection.built_rings},
      {"type", base::names_of(options.test.type).nccl_tests},
      {"op", collectives::name_of(options.test.reduction)},
      {"sizes", measure(context, options, communicator, options.allocated)},
      {"out_of_place", options.as_json ? json() : measure(context, options, communicator, options.allocated, false)},
      {"comparison", options.compare ? compare(context, options) : json::array()}};
  if (context.rank() == 0) fmt::print("{}", options.as_json ? base::json_text(result) : sweep_text(result));
  std::fflush(stdout);
  if (count_wrong(result) != 0) throw Error(fmt::format("{} elements were wrong", count_wrong(result)));
}

int bench_allreduce(SweepOptions& options) {
  constexpr std::size_t kMaxSizes = 10'000;
  if (options.min_bytes > options.max_bytes)
    throw InputError(
        fmt::format("the smallest size (-b {}) is above the largest (-e {})", options.min_bytes, options.max_bytes));
  for (std::size_t size = options.min_bytes; size <= options.max_bytes;) {
    if (options.sizes.size() == kMaxSizes)
      throw InputError(fmt::format("that is more than {} sizes: give a factor, or a larger step", kMaxSizes));
    options.sizes.push_back(size);
    if (size > options.max_bytes / options.factor) break;  // Before the product can overflow.
    size = options.factor > 1 ? size * options.factor : size + options.step_bytes;
  }
  return run(
      0, nullptr, [&](Context& context) { report_sweep(context, options); }, options.context);
}

}  // namespace

void add_bench_allreduce(CLI::App& bench) {
  CLI::App& app = add_command(bench, "allreduce",
                              "Time all-reduce, with the flags and the columns of nccl-tests, and check every result",
                              "mpirun -np 2 ringside bench allreduce -b 4K -e 64M -f 4 --compare");
  SweepOptions& options = on_run(app, bench_allreduce);
  Choices<DataType> types;
  for (const base::TypeNames& names : base::kTypeNames) types.emplace_back(names.nccl_tests, names.type);
  Choices<Reduction> reductions;
  for (const Reduction reduction : {Reduction::kSum, Reduction::kMean, Reduction::kMin, Reduction::kMax})
    reductions.emplace_back(collectives::name_of(reduction), reduction);
  const auto is_one = [](const std::string& text) { return text == "1"; };
  add_quantity(app, "-b,--minbytes", kBufferSize, options.min_bytes, "The smallest size");
  add_quantity(app, "-e,--maxbytes", kBufferSize, options.max_bytes, "The largest size");
  add_quantity(app, "-i,--stepbytes", kBufferSize, options.step_bytes,
               "What is added to each size, unless there is a factor");
  add_integer(app, "-f,--stepfactor", 1, options.factor, "What each size is multiplied by");
  add_integer(app, "-n,--iters", 1, options.test.iterations,
              "Timed operations at each size (default: enough for 50 ms, and usually 20 or more)");
  add_integer(app, "-w,--warmup_iters", 0, options.test.warm_ups, "Untimed ones before them");
  add_choice(app, "-d,--datatype", types, options.test.type, "The elements' type");
  add_choice(app, "-o,--op", reductions, options.test.reduction, "The reduction");
  add_checked(app, "-g,--ngpus", "1", "GPUs for each rank", "1", is_one);
  add_checked(app, "-c,--check", "1", "Results are always checked", "1", is_one);
  add_ring_options(app, options.context);
  add_choice(app, "--memory", {{"allocated", true}, {"ordinary", false}}, options.allocated,
             "Buffers from the communicator, or from the device");
  add_choice(app, "--library", {{"ringside", false}, {"mpi", true}}, options.by_mpi, "Whose all-reduce to time");
  app.add_flag("--agreed", options.agreed, "Call it as for a gradient bucket, which on GPUs waits for no handshake");
  app.add_flag("--compare", options.compare,
               "Also time every ring mode, and on the CPU ordinary memory and MPI_Allreduce");
  add_device_option(app, options.context);
  app.add_flag("--json", options.as_json, "Print the result as JSON");
}

}  // namespace ringside::cli
