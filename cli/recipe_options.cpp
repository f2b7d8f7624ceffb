#include "cli/recipe_options.hpp"

#include <cmath>
#include <utility>

#include "pipeline/inventory/patterns.hpp"

namespace ringside::cli {
namespace {

/// The pieces between commas, once braces have been expanded as a shell does. A comma in brackets is no separator.
std::vector<std::string> pieces_of(const std::string& text) {
  std::vector<std::string> pieces(1);
  for (int depth = 0; const char letter : text) {
    depth += (letter == '[' || letter == '{' ? 1 : 0) - (letter == ']' || letter == '}' ? 1 : 0);
    if (letter == ',' && depth == 0) {
      pieces.emplace_back();
    } else if (letter != ' ') {
      pieces.back() += letter;
    }
  }
  std::vector<std::string> expanded;
  for (const std::string& piece : pieces) {
    for (std::string& one : pipeline::expand_braces(piece)) {
      if (!one.empty()) expanded.push_back(std::move(one));
    }
  }
  return expanded;
}

bool add_groups(std::vector<ParameterGroup>& groups, const std::string& patterns, ParameterGroup group) {
  const std::vector<std::string> pieces = pieces_of(patterns);
  for (const std::string& pattern : pieces) {
    group.pattern = pattern;
    groups.push_back(group);
  }
  return !pieces.empty();
}

/// In "conv1,bn1=0.1,fc=10", a factor is that of all the patterns since the last.
bool add_rate_groups(std::vector<ParameterGroup>& groups, const std::string& text) {
  std::vector<std::string> patterns;
  const std::vector<std::string> pieces = pieces_of(text);
  for (const std::string& piece : pieces) {
    const std::size_t equals = piece.find('=');
    patterns.push_back(piece.substr(0, equals));
    if (equals == std::string::npos) continue;
    const std::optional<double> factor = base::parse_number(piece.substr(equals + 1));
    if (!factor) return false;
    for (const std::string& pattern : std::exchange(patterns, {}))
      groups.push_back({.pattern = pattern, .rate_factor = static_cast<float>(*factor)});
  }
  return !pieces.empty() && patterns.empty();
}

void add_group_options(CLI::App& app, std::vector<ParameterGroup>& groups) {
  add_repeated(app, "--freeze", "PATTERN", "Leave these parameters as they are, such as 'conv1,bn1,layer[1-3]'",
               "patterns", [&](const std::string& text) { return add_groups(groups, text, {.frozen = true}); });
  add_repeated(app, "--no-decay", "PATTERN", "Give these no weight decay, such as '*.bias,*bn*'", "patterns",
               [&](const std::string& text) { return add_groups(groups, text, {.weight_decay = 0.0F}); });
  add_repeated(app, "--rate-factor", "PATTERN=X", "Multiply the learning rate of these by X, such as fc=10",
               "patterns with their factors, such as fc=10",
               [&](const std::string& text) { return add_rate_groups(groups, text); });
}

}  // namespace

void RecipeOptions::add_to(CLI::App& app) {
  using Decay = Schedule::Decay;
  using Scaling = Schedule::Scaling;
  constexpr Quantity kEpochs{"X", base::parse_number, 0, 1e6, "a number of epochs from 0 to a million"};
  add_choice(app, "--optimizer", {{"adamw", false}, {"sgd", true}}, use_sgd, "The optimizer");
  add_quantity(app, "--learning-rate", kNumber, learning_rate, "The learning rate");
  add_quantity(app, "--momentum", kNumber, momentum, "The momentum of sgd");
  add_quantity(app, "--beta1", kNumber, beta1, "How slowly adamw's mean moves (default: 0.9)");
  add_quantity(app, "--beta2", kNumber, beta2, "How slowly its variance moves (default: 0.999)");
  add_quantity(app, "--epsilon", kNumber, epsilon, "What it adds to its divisor (default: 1e-8)");
  add_quantity(app, "--weight-decay", kNumber, weight_decay, "The weight decay (default: 0.01 for adamw, 0 for sgd)");
  add_group_options(app, groups);
  add_choice(app, "--scale-rate",
             {{"none", Scaling::kNone}, {"linear", Scaling::kLinear}, {"sqrt", Scaling::kSquareRoot}}, schedule.scaling,
             "How the learning rate grows with the ranks");
  add_integer(app, "--warmup-steps", 0, schedule.warmup_steps, "Steps over which it rises");
  add_quantity(app, "--warmup-epochs", kEpochs, warmup_epochs, "The same in epochs, such as 0.5");
  add_choice(app, "--decay",
             {{"none", Decay::kNone}, {"cosine", Decay::kCosine}, {"linear", Decay::kLinear}, {"step", Decay::kStep}},
             schedule.decay, "How it then falls");
  add_integer(app, "--decay-steps", 1, schedule.decay_steps,
              "How long it falls (default: the rest of the run), or the steps between drops");
  add_quantity(app, "--decay-factor", kNumber, schedule.decay_factor, "What each drop multiplies it by");
  add_quantity(app, "--min-learning-rate", kNumber, min_learning_rate, "The floor at which it stops falling");
}

void RecipeOptions::check() const {
  using Decay = Schedule::Decay;
  if (schedule.decay == Decay::kStep && schedule.decay_steps == 0) throw InputError("--decay step needs --decay-steps");
  if (schedule.decay == Decay::kNone && (schedule.decay_steps != 0 || min_learning_rate != 0)) {
    throw InputError(fmt::format("{} needs --decay cosine, linear or step",
                                 schedule.decay_steps != 0 ? "--decay-steps" : "--min-learning-rate"));
  }
  if (min_learning_rate > learning_rate) throw InputError("--min-learning-rate is above --learning-rate");
  if (warmup_epochs && schedule.warmup_steps != 0) throw InputError("give --warmup-steps or --warmup-epochs, not both");
  if (use_sgd && (beta1 || beta2 || epsilon)) throw InputError("--beta1, --beta2 and --epsilon need --optimizer adamw");
}

Optimizer RecipeOptions::optimizer() const {
  if (use_sgd) return Sgd{learning_rate, momentum, weight_decay.value_or(0)};
  const AdamW usual;
  return AdamW{.learning_rate = learning_rate,
               .beta1 = beta1.value_or(usual.beta1),
               .beta2 = beta2.value_or(usual.beta2),
               .epsilon = epsilon.value_or(usual.epsilon),
               .weight_decay = weight_decay.value_or(usual.weight_decay)};
}

Schedule RecipeOptions::schedule_for(std::uint64_t steps, std::uint64_t steps_per_epoch) const {
  Schedule whole = schedule;
  if (warmup_epochs) whole.warmup_steps = std::llround(*warmup_epochs * static_cast<double>(steps_per_epoch));
  if (whole.decay_steps == 0) whole.decay_steps = steps > whole.warmup_steps ? steps - whole.warmup_steps : 1;
  if (min_learning_rate != 0) whole.floor = base::as_written(min_learning_rate) / base::as_written(learning_rate);
  return whole;
}

}  // namespace ringside::cli
