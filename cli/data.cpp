#include <fmt/format.h>

#include <climits>

#include <ringside/error.hpp>

#include "cli/commands.hpp"
#include "cli/data_options.hpp"
#include "cli/status_line.hpp"
#include "pipeline/open.hpp"
#include "platform/base/data_types.hpp"
#include "platform/base/json.hpp"
#include "platform/storage/remote/bucket.hpp"
#include "tools/data/check.hpp"
#include "tools/data/dump.hpp"

namespace ringside::cli {
namespace {

using nlohmann::json;

/// The options of `check` and `dump`. Only `dump` has `out` and `count`.
struct DataCommandOptions : DataOptions {
  std::string out;
  std::optional<std::size_t> count;
  base::Seconds timeout = storage::storage_timeout();
  bool as_json = false;
};

pipeline::OpenData open_for(const DataCommandOptions& options) {
  storage::set_storage_timeout(options.timeout);
  return {options.path, options.dataset, pipeline::OpenData::Use::kChecking};
}

/// Also prints the data's warnings.
json describe(const pipeline::BuiltinDataset& data) {
  print_warnings(data.warnings());
  const SampleSpec spec = pipeline::delivered_spec(data);
  const auto tensor = [](const TensorSpec& one) {
    return json{{"type", base::names_of(one.type).numpy}, {"shape", one.shape}};
  };
  json fields = json::array();
  for (const FieldSpec& field : spec.fields()) {
    fields.push_back(tensor(field.tensor));
    fields.back()["name"] = field.name;
  }
  json left_out = json::array();
  for (const pipeline::LeftOut& some : data.origin.left_out)
    left_out.push_back({{"what", some.what}, {"count", some.count}});
  return {{"version", 1},
          {"format", data.origin.format},
          {"data_files", data.origin.files},
          {"samples", data.size()},
          {"input", tensor(spec.input)},
          {"target", tensor(spec.target)},
          {"fields", fields},
          {"classes", spec.classes},
          {"class_names", data.origin.class_names},
          {"left_out", left_out},
          {"fingerprint", fmt::format("{:016x}", data.fingerprint())},
          {"bad", json::array()},
          {"warnings", data.warnings()}};
}

std::string summary_of(const Dataset& data, std::size_t samples) {
  const SampleSpec spec = pipeline::delivered_spec(data);
  return fmt::format("{} of {}{}", base::counted(samples, "sample"), pipeline::describe_tensor(spec.input),
                     spec.classes ? " in " + base::counted(*spec.classes, "class") : "");
}

int check_data(DataCommandOptions& options) {
  pipeline::OpenData opened = open_for(options);
  const auto data = opened.training();
  std::shared_ptr<pipeline::BuiltinDataset> test;
  std::string test_problem;
  try {
    // A folder that holds both sets stands for its training set, but a run would meet the other's faults too.
    if (opened.includes_test_set()) test = opened.open_test();
  } catch (const InputError& error) {
    test_problem = error.what();
  }
  if (!options.as_json) {
    fmt::print("{}\n", fmt::join(pipeline::describe_data(*data, "Data"), "\n"));
    if (test) fmt::print("{}\n", fmt::join(pipeline::describe_data(*test, "Test set"), "\n"));
    if (!test && test_problem.empty()) fmt::print("Test set: none with labels is under this path\n");
    std::fflush(stdout);
  }
  json result = describe(*data);
  result["test_samples"] = test ? json(test->size()) : json();
  std::string text;
  const auto check_set = [&](const Dataset& set, const char* name) {
    StatusLine line(true);
    const std::vector<data::BadSample> bad =
        data::check_dataset(set, {!options.dataset.transform.empty(), options.loading.workers,
                                  [&](std::size_t done) { line.show_share(done, set.size()); }});
    for (const data::BadSample& sample : bad) {
      result["bad"].push_back({{"index", sample.index}, {"file", sample.name}, {"problem", sample.problem}});
      text += sample.problem + '\n';
    }
    text += fmt::format("{}{}: {}\n", name, summary_of(set, set.size()),
                        bad.empty() ? "all sound" : fmt::format("{} cannot be used", bad.size()));
  };
  check_set(*data, "");
  if (test) {
    print_warnings(test->warnings(), "the test set: ");
    check_set(*test, "The test set has ");
  } else if (!test_problem.empty()) {
    result["bad"].push_back({{"index", nullptr}, {"file", options.path}, {"problem", test_problem}});
    text += test_problem + '\n';
  }
  if (options.dataset.transform.empty() && data->decodes_images())
    text += "That is the first image's size. With --transform, all must come to one.\n";
  fmt::print("{}", options.as_json ? base::json_text(result) : text);
  return result["bad"].empty() ? 0 : 1;
}

int dump_data(DataCommandOptions& options) {
  const auto data = open_for(options).training();
  json result = describe(*data);
  const data::Dump written = [&] {
    const std::size_t samples = std::min(options.count.value_or(SIZE_MAX), data->size());
    StatusLine line(true);
    return data::dump_dataset(data, options.loading, samples, options.out,
                              [&](std::size_t done) { line.show_share(done, samples); });
  }();
  print_warnings(written.skipped);
  for (const std::string& line : written.skipped) result["bad"].push_back({{"problem", line}});
  const std::vector<std::string> files(written.files.begin(), written.files.end());
  result["samples"] = written.samples;
  result["files"] = files;
  fmt::print("{}", options.as_json
                       ? base::json_text(result)
                       : fmt::format("{}: wrote {}\n", summary_of(*data, written.samples), fmt::join(files, ", ")));
  return 0;
}

DataCommandOptions& add_data_path(CLI::App& app, int (*run)(DataCommandOptions&)) {
  DataCommandOptions& options = on_run(app, run);
  // There are several if a shell has expanded the pattern that names them.
  const auto join_paths = [&options](const CLI::results_t& paths) {
    options.path = fmt::to_string(fmt::join(paths, "::"));
    return true;
  };
  // With an open-ended count, CLI11 would read a pattern such as [ab] as a list.
  app.add_option("PATH", join_paths, kDataHelp)->expected(INT_MAX, INT_MAX)->take_all()->required();
  options.add_reading_to(app);
  add_quantity(app, "--timeout", kTimeout, options.timeout, "Seconds for which a bucket may be out of reach");
  app.add_flag("--json", options.as_json, "Print the result as JSON");
  return options;
}

}  // namespace

void add_data(CLI::App& root) {
  const char* example = "ringside data check imagenet/train";
  CLI::App& data =
      *add_command(root, "data", "Look at a data set without training on it", example).require_subcommand(1);
  add_data_path(add_command(data, "check", "Read every sample, and list each problem", example), check_data);

  CLI::App& app = add_command(data, "dump",
                              "Write what a model would see, unshuffled\nThe files are inputs.npy, targets.npy and, "
                              "for images, contact-sheet.png.",
                              "ringside data dump imagenet/train --transform imagenet-train --count 64 --out seen");
  DataCommandOptions& options = add_data_path(app, dump_data);
  add_text(app, "--out", "DIR", options.out, "The folder to write to")->required();
  add_integer(app, "--count", 1, options.count, "Write only the first N samples");
  add_integer(app, "--seed", 0, options.loading.seed, "For random steps, which are those of the first epoch");
  options.add_skipping_to(app);
}

}  // namespace ringside::cli
