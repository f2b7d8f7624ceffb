#include <fmt/format.h>

#include <ringside/error.hpp>

#include "cli/commands.hpp"
#include "cli/data_options.hpp"
#include "cli/status_line.hpp"
#include "pipeline/file_set.hpp"
#include "pipeline/open.hpp"
#include "platform/base/data_types.hpp"
#include "platform/base/json.hpp"
#include "platform/base/output_file.hpp"
#include "tools/data/check.hpp"
#include "tools/data/dump.hpp"

namespace ringside::cli {
namespace {

using nlohmann::json;

/// Parses the options, and returns the one argument that is not an option or its value. Empty after --help.
std::optional<std::string> parse_with_path(Command& command, const Arguments& arguments) {
  Arguments options;
  Arguments paths;
  bool is_value = false;
  for (const std::string& word : arguments) {
    const bool is_option = !is_value && word.starts_with('-');
    (is_value || is_option ? options : paths).push_back(word);
    is_value = is_option && word.find('=') == std::string::npos && word != "--json" && word != "--help" && word != "-h";
  }
  if (!command.parse(options)) return std::nullopt;
  if (paths.empty()) throw InputError("the path of the data is missing; see 'ringside data --help'");
  // A shell has expanded the pattern that named them.
  return fmt::format("{}", fmt::join(paths, "::"));
}

/// Also prints the data's warnings.
json describe(const pipeline::BuiltinDataset& data) {
  print_warnings(data.warnings());
  const SampleSpec spec = pipeline::delivered_spec(data);
  const auto tensor = [](const TensorSpec& one) {
    return json{{"type", base::names_of(one.type).numpy}, {"shape", one.shape}};
  };
  json fields{tensor(spec.input), tensor(spec.target)};
  fields[0]["name"] = "input";
  fields[1]["name"] = "target";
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

int check(const Arguments& arguments) {
  DataOptions options;
  bool as_json = false;
  Command command("data check PATH", fmt::format("Reads every sample, and lists each problem.\nPATH: {}", kDataHelp),
                  "ringside data check imagenet/train");
  options.add_reading_to(command);
  command.flag("--json", as_json, "Print the result as JSON");
  const auto path = parse_with_path(command, arguments);
  if (!path) return 0;

  pipeline::OpenData opened(*path, options.dataset());
  const auto data = opened.training();
  std::shared_ptr<pipeline::BuiltinDataset> test;
  std::string test_problem;
  try {
    // A folder that holds both sets stands for its training set, but a run would meet the other's faults too.
    if (opened.includes_test_set()) test = opened.open_test();
  } catch (const InputError& error) {
    test_problem = error.what();
  }
  if (!as_json) {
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
        data::check_dataset(set, {!options.transform.empty(), options.workers.value_or(0),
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
    result["bad"].push_back({{"index", nullptr}, {"file", *path}, {"problem", test_problem}});
    text += test_problem + '\n';
  }
  if (options.transform.empty() && dynamic_cast<const pipeline::FileDataset*>(data.get()) != nullptr &&
      data->spec().input.shape.size() == 3)
    text += "That is the first image's size. With --transform, all must come to one.\n";
  fmt::print("{}", as_json ? base::json_text(result) : text);
  return result["bad"].empty() ? 0 : 1;
}

int dump(const Arguments& arguments) {
  DataOptions options;
  std::string out;
  std::optional<std::size_t> count;
  std::optional<std::uint64_t> seed;
  bool as_json = false;
  Command command("data dump PATH",
                  fmt::format("Writes what a model would see, unshuffled: inputs.npy, targets.npy and, for images, "
                              "contact-sheet.png.\nPATH: {}",
                              kDataHelp),
                  "ringside data dump imagenet/train --transform imagenet-train --count 64 --out seen");
  command.text("--out", "DIR", out, "The folder to write to");
  command.integer<std::size_t>("--count", 1, count, "Write only the first N samples");
  command.integer<std::uint64_t>("--seed", 0, seed,
                                 "For random steps, which are those of the first epoch (default: 0)");
  options.add_reading_to(command);
  options.add_skipping_to(command);
  command.flag("--json", as_json, "Print the result as JSON");
  const auto path = parse_with_path(command, arguments);
  if (!path) return 0;
  if (out.empty()) throw InputError("data dump needs --out, the folder to write to");

  const auto data = pipeline::OpenData(*path, options.dataset()).training();
  json result = describe(*data);
  LoaderOptions loading{.seed = seed.value_or(0)};
  options.apply(loading);
  const data::Dump written = [&] {
    const std::size_t samples = std::min(count.value_or(SIZE_MAX), data->size());
    StatusLine line(true);
    return data::dump_dataset(data, loading, samples, out, [&](std::size_t done) { line.show_share(done, samples); });
  }();
  print_warnings(written.skipped);
  for (const std::string& line : written.skipped) result["bad"].push_back({{"problem", line}});
  const std::vector<std::string> files(written.files.begin(), written.files.end());
  result["samples"] = written.samples;
  result["files"] = files;
  fmt::print("{}", as_json ? base::json_text(result)
                           : fmt::format("{}: wrote {}\n", summary_of(*data, written.samples), fmt::join(files, ", ")));
  return 0;
}

}  // namespace

int data_command(const Arguments& arguments) {
  return dispatch(
      "ringside data",
      {{"check", "Read every sample, and list each problem", check}, {"dump", "Write what a model would see", dump}},
      "ringside data check imagenet/train", arguments);
}

}  // namespace ringside::cli
