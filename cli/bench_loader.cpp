#include <fmt/core.h>

#include <ringside/context.hpp>

#include "cli/commands.hpp"
#include "cli/context_options.hpp"
#include "cli/data_options.hpp"
#include "cli/status_line.hpp"
#include "pipeline/fields.hpp"
#include "platform/base/json.hpp"
#include "platform/base/table.hpp"
#include "platform/base/text.hpp"
#include "runtime/session/rank.hpp"
#include "tools/bench/loader_bench.hpp"

namespace ringside::cli {
namespace {

using nlohmann::json;

struct LoadingOptions : DataOptions {
  std::size_t batch = 64;
  bench::LoaderBenchOptions bench;
  ContextOptions context;
  bool as_json = false;
};

json measure_rank(Context& context, LoadingOptions options) {
  options.loading.shard = context.shard();
  options.loading.global_batch = std::min<std::size_t>(options.batch, UINT32_MAX) * context.world_size();
  const std::uint64_t bytes_before = bench::private_bytes();
  const auto start = std::chrono::steady_clock::now();
  const auto data = options.open(context).training();
  const double open_seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  const std::uint64_t index_bytes = std::max(bench::private_bytes(), bytes_before) - bytes_before;
  const bench::LoaderMeasure measure = [&] {
    StatusLine line(context.rank() == 0);
    options.bench.progress = [&](std::uint64_t samples) { line.show("{} samples loaded", samples); };
    return bench::measure_loader(context.device(), data, options.loading, options.bench);
  }();
  detail::Rank::of(context).warnings.share(measure.warnings);
  json epochs = json::array();
  for (const bench::EpochMeasure& epoch : measure.epochs) {
    epochs.push_back({{"samples_per_second", epoch.samples_per_second}, {"private_bytes", epoch.private_bytes}});
  }
  const LoaderStatistics& spent = measure.statistics;
  const double rate = static_cast<double>(measure.samples) / measure.seconds;
  return {{"rank", context.rank()},
          {"device", context.device().is_cuda() ? "cuda" : "cpu"},
          {"workers", measure.options.workers},
          {"depth", measure.options.depth},
          {"dataset_samples", data->size()},
          {"samples", measure.samples},
          {"skipped", spent.skipped},
          {"seconds", measure.seconds},
          {"samples_per_second", rate},
          {"bytes_per_second", rate * static_cast<double>(pipeline::sample_bytes(data->spec()))},
          {"bytes_read", spent.bytes_read},
          {"read_seconds", spent.read},
          {"decode_seconds", spent.decode},
          {"transform_seconds", spent.transform},
          {"copy_seconds", spent.copy},
          {"wait_seconds", spent.wait},
          {"input_share", measure.input_share},
          {"open_seconds", open_seconds + measure.start_seconds},
          {"first_batch_seconds", open_seconds + measure.first_batch_seconds},
          {"index_bytes", index_bytes},
          {"pool_bytes", measure.pool_bytes},
          {"epochs", epochs}};
}

std::string text_of(const json& result) {
  base::Table table({"rank", "workers", "samples/s", "read s", "decode s", "transform s", "copy s", "wait s",
                     "first batch s", "pool MB"});
  std::string shares;
  for (const json& rank : result.at("ranks")) {
    const auto number = [&](const char* name, int digits, double unit = 1) {
      return fmt::format("{:.{}f}", rank.at(name).get<double>() / unit, digits);
    };
    table.add({number("rank", 0), number("workers", 0), base::significant(rank.at("samples_per_second")),
               number("read_seconds", 2), number("decode_seconds", 2), number("transform_seconds", 2),
               number("copy_seconds", 2), number("wait_seconds", 2), number("first_batch_seconds", 3),
               number("pool_bytes", 1, 1e6)});
    if (rank.at("input_share").is_null()) continue;
    shares += fmt::format("Rank {} waited for input for {}% of its steps' time.\n", number("rank", 0),
                          number("input_share", 2, 0.01));
  }
  return fmt::format("{} samples/s ({} samples in {:.1f} s)\n\n{}{}",
                     base::significant(result.at("samples_per_second")), result.at("samples").get<std::uint64_t>(),
                     result.at("seconds").get<double>(), table.to_string(), shares);
}

int bench_loader(LoadingOptions& options) {
  constexpr double kDefaultSeconds = 30;
  if (!options.bench.epochs && options.bench.seconds == 0) options.bench.seconds = kDefaultSeconds;
  const auto measure = [&](Context& context) {
    const json ranks =
        detail::Rank::of(context).control.exchange("measuring the loader", measure_rank(context, options));
    if (context.rank() != 0) return;
    std::uint64_t samples = 0;
    double seconds = 0;
    for (const json& rank : ranks) {
      samples += rank.at("samples").get<std::uint64_t>();
      seconds = std::max(seconds, rank.at("seconds").get<double>());
    }
    const json result{{"version", 1},
                      {"samples", samples},
                      {"seconds", seconds},
                      {"samples_per_second", static_cast<double>(samples) / seconds},
                      {"ranks", ranks}};
    fmt::print("{}", options.as_json ? base::json_text(result) : text_of(result));
  };
  return run(0, nullptr, measure, options.context);
}

}  // namespace

void add_bench_loader(CLI::App& bench) {
  CLI::App& app =
      add_command(bench, "loader",
                  "Time the data pipeline alone, with no model, decoding afresh in each epoch\n"
                  "Under mpirun, each rank loads its own share.",
                  "ringside bench loader --data imagenet/train --transform imagenet-train --batch 64 --workers 8");
  LoadingOptions& options = on_run(app, bench_loader);
  add_text(app, "--data", "PATH", options.path, kDataHelp)->required();
  add_integer(app, "--batch", 1, options.batch, "Samples in a batch, on each rank");
  add_integer(app, "--epochs", 1, options.bench.epochs, "Stop after N epochs (default: 3, within 1 to 30 seconds)");
  add_quantity(app, "--seconds", kNumber, options.bench.seconds, "Stop after this long, if it is not 0");
  add_quantity(app, "--step-seconds", kNumber, options.bench.step_seconds,
               "Hold each batch for this long, as a model on a GPU would");
  add_integer(app, "--seed", 0, options.loading.seed, "For the order of samples, and random steps");
  options.add_to(app);
  add_device_option(app, options.context);
  add_quantity(app, "--timeout", kTimeout, options.context.timeout,
               "Seconds that a rank waits for another, or for a batch");
  app.add_flag("--json", options.as_json, "Print the result as JSON");
}

}  // namespace ringside::cli
