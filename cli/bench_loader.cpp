#include <fmt/core.h>

#include <ringside/context.hpp>
#include <ringside/error.hpp>

#include "cli/commands.hpp"
#include "cli/data_options.hpp"
#include "cli/status_line.hpp"
#include "platform/base/json.hpp"
#include "platform/base/table.hpp"
#include "platform/base/text.hpp"
#include "runtime/session/device_choice.hpp"
#include "runtime/session/rank.hpp"
#include "tools/bench/loader_bench.hpp"

namespace ringside::cli {
namespace {

using nlohmann::json;

json measure_rank(Context& context, const std::string& path, const DatasetOptions& opening,
                  const LoaderOptions& loading, bench::LoaderBenchOptions options) {
  const std::uint64_t bytes_before = bench::private_bytes();
  const auto start = std::chrono::steady_clock::now();
  const auto data = open_dataset(path, opening);
  const double open_seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  const std::uint64_t index_bytes = std::max(bench::private_bytes(), bytes_before) - bytes_before;
  const bench::LoaderMeasure measure = [&] {
    StatusLine line(context.rank() == 0);
    options.progress = [&](std::uint64_t samples) { line.show("{} samples loaded", samples); };
    return bench::measure_loader(context.device(), data, loading, options);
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
          {"bytes_per_second", rate * static_cast<double>(data->spec().input.bytes() + data->spec().target.bytes())},
          {"bytes_read", spent.bytes_read},
          {"read_seconds", spent.read},
          {"decode_seconds", spent.decode},
          {"transform_seconds", spent.transform},
          {"copy_seconds", spent.copy},
          {"wait_seconds", spent.wait},
          {"input_share", measure.input_share},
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

}  // namespace

int bench_loader_command(const Arguments& arguments) {
  constexpr double kDefaultSeconds = 30;
  DataOptions data;
  bench::LoaderBenchOptions options;
  std::string path;
  std::optional<std::size_t> batch;
  std::optional<std::uint64_t> seed;
  std::string device = "auto";
  bool as_json = false;
  Command command("bench loader",
                  "Measures how fast batches reach the device, with no model, decoding afresh in each epoch.\n"
                  "Under mpirun, each rank loads its own share.",
                  "ringside bench loader --data imagenet/train --transform imagenet-train --batch 64 --workers 8");
  command.text("--data", "PATH", path, kDataHelp);
  command.integer<std::size_t>("--batch", 1, batch, "Samples in a batch, on each rank (default: 64)");
  command.integer<std::uint64_t>("--epochs", 1, options.epochs,
                                 "Stop after N epochs (default: 3, within 1 to 30 seconds)");
  command.real("--seconds", options.seconds, "Stop after this long, if it is not 0");
  command.real("--step-seconds", options.step_seconds, "Hold each batch for this long, as a model on a GPU would");
  command.integer<std::uint64_t>("--seed", 0, seed, "For the order of samples, and random steps (default: 0)");
  data.add_to(command);
  command.device(device);
  command.flag("--json", as_json, "Print the result as JSON");
  if (!command.parse(arguments)) return 0;
  if (path.empty()) throw InputError("bench loader needs --data, the data to load");
  if (!options.epochs && options.seconds == 0) options.seconds = kDefaultSeconds;

  const auto measure = [&](Context& context) {
    LoaderOptions loading{.shard = context.shard(),
                          .global_batch = std::min<std::size_t>(batch.value_or(64), UINT32_MAX) * context.world_size(),
                          .seed = seed.value_or(0)};
    data.apply(loading);
    const json ranks = detail::Rank::of(context).control.exchange(
        "measuring the loader", measure_rank(context, path, data.dataset(), loading, options));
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
    fmt::print("{}", as_json ? base::json_text(result) : text_of(result));
  };
  return run(0, nullptr, measure, {.device = session::parse_device_choice(device)});
}

}  // namespace ringside::cli
