#include <fmt/core.h>

#include <algorithm>

#include <ringside/context.hpp>

#include "cli/commands.hpp"
#include "cli/fabric_options.hpp"
#include "cli/status_line.hpp"
#include "cli/train_options.hpp"
#include "collectives/collective.hpp"
#include "platform/base/data_types.hpp"
#include "platform/base/json.hpp"
#include "runtime/session/device_choice.hpp"
#include "runtime/session/rank.hpp"
#include "runtime/session/ring_choice.hpp"
#include "tools/bench/all_reduce_bench.hpp"

namespace ringside::cli {
namespace {

using nlohmann::json;

struct SweepOptions {
  bench::AllReduceCase test;
  std::vector<std::size_t> sizes;
  std::string rings = "planned";
  std::string memory = "allocated";
  std::string library = "ringside";
  bool agreed = false;
  bool compare = false;
  bool as_json = false;
};

const char* spelling(DataType type) { return base::names_of(type).nccl_tests; }
const char* spelling(Reduction reduction) { return collectives::name_of(reduction); }

template <class Enum>
Arguments names_up_to(Enum last) {
  Arguments names;
  for (int value = 0; value <= static_cast<int>(last); ++value) names.emplace_back(spelling(static_cast<Enum>(value)));
  return names;
}

template <class Enum>
Enum named(const Arguments& names, const std::string& name) {
  return static_cast<Enum>(std::find(names.begin(), names.end(), name) - names.begin());
}

/// Times one way of reducing, at every size. A null communicator stands for MPI_Allreduce.
json measure(Context& context, const SweepOptions& options, Communicator* communicator, bool allocated,
             bool in_place = true) {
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
        return detail::Rank::of(context).control.library_all_reduce(output.data<float>(), test.count);
      }
      if (!in_place) device.compute().copy(output.data(), separate.data(), bytes);
      if (options.agreed)
        return collectives::all_reduce_agreed(*communicator, output.data(), test.count, test.type, test.reduction,
                                              device.compute());
      communicator->all_reduce(output.data(), test.count, test.type, test.reduction, device.compute());
    };
    const auto [seconds, wrong] = bench::time_all_reduce(device, detail::Rank::of(context).control, test,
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
  json sides = json::array();
  const auto add = [&](const std::string& name, const json& sizes) {
    sides.push_back({{"name", name}, {"sizes", sizes}});
  };
  const bool on_cpu = !context.device().is_cuda();
  for (const std::string mode : {"planned", "rank-order", "explicit", "forced"}) {
    if (mode == "forced" && on_cpu) continue;  // There it is the same as planned.
    try {
      const collectives::Connection other = detail::Rank::of(context).ring.connect_another(base::parse_ring_mode(mode));
      detail::Rank::of(context).warnings.share(other.warnings);
      add(mode, measure(context, options, other.communicator.get(), true));
      sides.back()["built_rings"] = other.built_rings;
      if (mode == "planned" && on_cpu)
        add("planned, ordinary memory", measure(context, options, other.communicator.get(), false));
    } catch (const InputError& refusal) {
      detail::Rank::of(context).warnings.share({refusal.what()});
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

void report(Context& context, const SweepOptions& options) {
  const bool allocated = options.memory == "allocated";
  const bool by_mpi = options.library == "mpi";
  if (by_mpi && !suits_mpi(context, options)) throw InputError("--library mpi takes sums of floats on the CPU");
  Communicator* communicator = by_mpi ? nullptr : &context.communicator();
  const json result{
      {"version", 1},
      {"ranks", context.world_size()},
      {"rings", options.rings},
      {"transport", by_mpi ? "MPI_Allreduce" : detail::Rank::of(context).ring.connect().transport},
      {"agreed", options.agreed},
      {"ring", detail::Rank::of(context).ring.order()},
      {"built_rings", detail::Rank::of(context).ring.connect().built_rings},
      {"type", base::names_of(options.test.type).nccl_tests},
      {"op", collectives::name_of(options.test.reduction)},
      {"sizes", measure(context, options, communicator, allocated)},
      {"out_of_place", options.as_json ? json() : measure(context, options, communicator, allocated, false)},
      {"comparison", options.compare ? compare(context, options) : json::array()}};
  if (context.rank() == 0) fmt::print("{}", options.as_json ? base::json_text(result) : sweep_text(result));
  std::fflush(stdout);
  if (count_wrong(result) != 0) throw Error(fmt::format("{} elements were wrong", count_wrong(result)));
}

}  // namespace

int bench_allreduce_command(const Arguments& arguments) {
  SweepOptions options;
  std::size_t least = std::size_t{32} << 20U;
  std::size_t most = least;
  std::size_t step = std::size_t{1} << 20U;
  std::optional<std::size_t> factor;
  std::optional<int> iterations;
  std::optional<int> warm_ups;
  std::string type = "float";
  std::string reduction = "sum";
  std::string device = "auto";
  std::string fabric;
  std::string only_one = "1";
  bool check_rings = false;
  const Arguments types = names_up_to(DataType::kUint64);
  const Arguments reductions = names_up_to(Reduction::kMax);
  Command command("bench allreduce",
                  "Times all-reduce, with the flags and the columns of nccl-tests, and checks every result.",
                  "mpirun -np 2 ringside bench allreduce -b 4K -e 64M -f 4 --compare");
  command.bytes("-b,--minbytes", least, "The smallest size");
  command.bytes("-e,--maxbytes", most, "The largest size");
  command.bytes("-i,--stepbytes", step, "What is added to each size, unless there is a factor");
  command.integer<std::size_t>("-f,--stepfactor", 1, factor, "What each size is multiplied by");
  command.integer("-n,--iters", 1, iterations,
                  "Timed operations at each size (default: enough for 50 ms, and usually 20 or more)");
  command.integer("-w,--warmup_iters", 0, warm_ups, "Untimed ones before them (default: 1)");
  command.choice("-d,--datatype", types, type, "The elements' type");
  command.choice("-o,--op", reductions, reduction, "The reduction");
  command.choice("-g,--ngpus", {"1"}, only_one, "GPUs for each rank");
  command.choice("-c,--check", {"1"}, only_one, "Results are always checked");
  command.choice("--rings", ring_modes(), options.rings, "How the rings are chosen and run");
  command.text("--fabric", "FILE", fabric, kFabricHelp);
  command.flag("--check-rings", check_rings,
               "Read back the rings that NCCL built, and warn if they are not the plan's");
  command.choice("--memory", {"allocated", "ordinary"}, options.memory,
                 "Buffers from the communicator, or from the device");
  command.choice("--library", {"ringside", "mpi"}, options.library, "Whose all-reduce to time");
  command.flag("--agreed", options.agreed, "Call it as for a gradient bucket, which on GPUs waits for no handshake");
  command.flag("--compare", options.compare,
               "Also time every ring mode, and on the CPU ordinary memory and MPI_Allreduce");
  command.device(device);
  command.flag("--json", options.as_json, "Print the result as JSON");
  if (!command.parse(arguments)) return 0;
  if (least > most)
    throw InputError(fmt::format("the smallest size (-b {}) is above the largest (-e {})", least, most));
  options.test = {named<DataType>(types, type), named<Reduction>(reductions, reduction), 0, warm_ups.value_or(1),
                  iterations};
  constexpr std::size_t kMaxSizes = 10'000;
  const std::size_t times = std::min(factor.value_or(1), most / least + 1);
  for (std::size_t size = least; size <= most && options.sizes.size() <= kMaxSizes;
       size = factor > 1U ? size * times : size + step) {
    options.sizes.push_back(size);
    if (factor > 1U && size > most / times) break;
  }
  if (options.sizes.size() > kMaxSizes)
    throw InputError(fmt::format("that is more than {} sizes: give a factor, or a larger step", kMaxSizes));
  return run(0, nullptr, [&](Context& context) { report(context, options); },
             {.device = session::parse_device_choice(device),
              .rings = base::parse_ring_mode(options.rings),
              .check_rings = check_rings,
              .fabric = fabric});
}

}  // namespace ringside::cli
