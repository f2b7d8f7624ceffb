#include <fmt/format.h>

#include <cmath>

#include <ringside/ringside.hpp>

#include "cli/commands.hpp"
#include "cli/context_options.hpp"
#include "cli/model_options.hpp"
#include "models/blueprint.hpp"
#include "models/metrics.hpp"
#include "pipeline/open.hpp"
#include "platform/base/standard_streams.hpp"
#include "runtime/report/report_json.hpp"
#include "runtime/session/rank.hpp"
#include "tools/data/check.hpp"

namespace ringside::cli {
namespace {

struct EvaluateOptions {
  DataOptions data;
  ModelOptions model;
  std::optional<std::size_t> global_batch;
  ContextOptions context;
  std::string save;
  bool as_json = false;
};

/// A folder with both sets stands for its test set here.
std::shared_ptr<const pipeline::BuiltinDataset> open_scored_set(const Context& context, const DataOptions& options) {
  pipeline::OpenData opened = options.open(context, pipeline::OpenData::Use::kEvaluation);
  const auto test = opened.includes_test_set() ? opened.open_test() : nullptr;
  return test ? test : opened.training();
}

/// Names give the data's classes only an order, which is the model's only if there are as many.
void require_known_labels(const pipeline::BuiltinDataset& data, ModelRequest request) {
  const std::size_t named = data.origin.class_names.size();
  if (named == 0) return;
  request.spec = pipeline::delivered_spec(data);
  const std::size_t outputs = models::draw_up(request).classes;
  request.keep_head = false;
  if (outputs == models::draw_up(request).classes) return;
  throw InputError(fmt::format(
      "the weights have {} with no names, so the labels of the data's {} are unknown: give data that has all of "
      "theirs, or fine-tune with 'ringside train --weights'",
      base::counted(outputs, "class"), base::counted(named, "class")));
}

/// A language model's logits take far more memory than its input does.
std::size_t usual_batch(const Context& context, const Model& model, const Dataset& data) {
  constexpr std::size_t kImages = 64;
  const std::size_t tokens = context.device().is_cuda() ? 8192 : 1024;
  const std::size_t samples =
      model.vocabulary() ? std::max<std::size_t>(tokens / data.spec().input.elements(), 1) : kImages;
  return samples * context.world_size();
}

void print_result(Context& context, const EvaluateOptions& options, const Evaluation& result, double seconds) {
  const double samples_per_second = static_cast<double>(result.samples) / seconds;
  const bool is_text = result.metrics.contains(models::kTokens);
  const double tokens_per_second = is_text ? result.metrics.at(models::kTokens) / seconds : NAN;
  nlohmann::json document = result;
  document.erase("step");
  document.update({{"version", 1},
                   {"model", options.model.request.name},
                   {"seconds", seconds},
                   {"samples_per_second", samples_per_second},
                   {"tokens_per_second", tokens_per_second},
                   {"warnings", detail::Rank::of(context).warnings.all()}});
  const std::string text =
      fmt::format("Scored     {} in {:.2f} s\nSpeed      {} samples/s{}\nResult     {}\n",
                  base::counted(result.samples, "sample"), seconds, base::significant(samples_per_second),
                  is_text ? fmt::format(", {} tokens/s", base::significant(tokens_per_second)) : "", to_text(result));
  base::write_results({.files = {{options.save, base::json_text(document)}},
                       .printed = options.as_json ? base::json_text(document) : text,
                       .ending = base::ending_for(!std::isfinite(result.loss), true)});
}

void evaluate_on_rank(Context& context, EvaluateOptions& options) {
  options.model.open(options.data);
  const ModelRequest& request = options.model.request;
  if (!request.weights) throw InputError("evaluate needs --weights");
  options.data.dataset.class_names = request.weights->class_names();
  const auto data = open_scored_set(context, options.data);
  if (context.rank() == 0) {
    for (const std::string& line : pipeline::describe_data(*data, "data")) base::print_message(line);
    if (const std::string line = options.model.preprocessing_line(options.data, *data); !line.empty())
      base::print_message(line);
    std::vector<base::NamedPath> inputs = pipeline::inputs_of(*data);
    for (base::NamedPath& input : options.model.inputs()) inputs.push_back(std::move(input));
    base::check_outputs({{"--save", options.save}}, inputs);
  }
  require_known_labels(*data, request);
  const auto model = options.model.make(context, options.data, *data);

  LoaderOptions loading = options.data.loading;
  loading.shard = context.shard();
  loading.global_batch = options.global_batch.value_or(usual_batch(context, *model, *data));
  loading.shuffle = DataOptions::scores_shuffled(context, *data);
  loading.layout = model->input_layout();
  loading.vocabulary = model->vocabulary();
  Loader loader(context.device(), data::refusing_non_finite(data), loading);
  if (context.rank() == 0) base::print_message("scoring " + base::counted(data->size(), "sample"));
  const TimedEvaluation scored = evaluate(context, *model, *request.weights, loader);
  if (!std::isfinite(scored.result.loss))
    detail::Rank::of(context).failure_at_close = "the model's outputs are not finite";
  if (context.rank() == 0) print_result(context, options, scored.result, scored.seconds);
}

int run_evaluation(EvaluateOptions& options) {
  options.model.request.keep_head = true;
  options.model.request.replay = options.model.request.fused = Choice::kOff;
  return run(
      0, nullptr, [&](Context& context) { evaluate_on_rank(context, options); }, options.context);
}

}  // namespace

void add_evaluate(CLI::App& root) {
  CLI::App& app =
      add_command(root, "evaluate",
                  "Score weights on a data set, on every rank that mpirun started, or on one\n"
                  "A folder that holds a test set too stands for that. Random steps of a transform are left out.",
                  "ringside evaluate --weights tuned --data photos/val");
  EvaluateOptions& options = on_run(app, run_evaluation);
  options.model.add_to(app);
  add_text(app, "--data", "PATH", options.data.path, kDataHelp)->required();
  options.data.add_reading_to(app);
  options.data.add_skipping_to(app);
  add_integer(app, "--global-batch", 1, options.global_batch,
              "Samples at a time, over all ranks (default: by the model)");
  add_device_option(app, options.context);
  add_quantity(app, "--timeout", kTimeout, options.context.timeout,
               "Seconds that a rank waits for another, or for a batch");
  app.add_flag("--json", options.as_json, "Print the result as JSON");
  add_text(app, "--save", "FILE", options.save, "Also write the result here, as JSON");
}

}  // namespace ringside::cli
