#include "runtime/train/validation_history.hpp"

#include <fmt/format.h>

#include <cmath>
#include <utility>

#include <ringside/error.hpp>

#include "platform/base/text.hpp"
#include "runtime/report/report_json.hpp"
#include "runtime/train/evaluator.hpp"

namespace ringside::train {
namespace {

using nlohmann::json;

Metrics with_loss_and_accuracy(const Evaluation& result) {
  Metrics all = result.metrics;
  all.insert({{"loss", result.loss}, {"accuracy", result.accuracy}});
  return all;
}

}  // namespace

void ValidationHistory::choose(const Model& model, const ValidationOptions& options, const std::string& data) {
  // Only the names matter, and a model's function may divide by any of these.
  Evaluation blank{.samples = 1};
  for (const std::string& name : model.sums()) blank.metrics[name] = 1;
  blank.metrics = checked_metrics(model, blank);
  const Metrics known = with_loss_and_accuracy(blank);
  if (!known.contains(options.metric)) {
    std::vector<std::string> names;
    for (const auto& [name, value] : known) names.push_back(name);
    throw InputError(fmt::format("the best weights cannot be chosen by '{}': the model's metrics are {}",
                                 base::excerpt(options.metric), fmt::join(names, ", ")));
  }
  const bool is_loss = options.metric == "loss" || options.metric == "perplexity";
  if (!options.lower_is_better && !is_loss && !options.metric.ends_with("accuracy"))
    throw InputError(
        fmt::format("to choose the best weights by {}, ValidationOptions needs lower_is_better", options.metric));
  options_ = options;
  lower_is_better_ = options.lower_is_better.value_or(is_loss);
  criterion_ = fmt::format("the {} {} on {}", lower_is_better_ ? "lowest" : "highest", options.metric, data);
}

ValidationHistory::Contest ValidationHistory::current() const {
  const auto found = contests_.find(criterion_);
  return found == contests_.end() ? Contest() : found->second;
}

bool ValidationHistory::is_due(std::uint64_t step) const {
  return options_.every_steps != 0 && step != 0 && step % options_.every_steps == 0;
}

bool ValidationHistory::has(std::uint64_t step) const { return current().latest_step == step && current().is_listed; }

bool ValidationHistory::add(const Evaluation& result) {
  if (!evaluations_.empty() && evaluations_.back().step == result.step) evaluations_.pop_back();
  evaluations_.push_back(result);
  for (auto& [criterion, contest] : contests_) contest.is_listed = criterion == criterion_;
  if (!is_chosen()) return false;
  Contest& contest = contests_[criterion_];
  if (std::exchange(contest.latest_step, result.step) == result.step) return false;
  const double value = with_loss_and_accuracy(result).at(options_.metric);
  const bool beats_best = lower_is_better_ ? value < contest.best_value : value > contest.best_value;
  if (std::isfinite(value) && (!contest.best_step || beats_best)) {
    contest = {.best_step = result.step, .best_value = value, .latest_step = result.step};
    return true;
  }
  // One more at the end of a run must not make its continuation stop sooner.
  if (contest.best_step && (options_.every_steps == 0 || is_due(result.step))) ++contest.misses;
  return false;
}

std::optional<std::uint64_t> ValidationHistory::best_step() const { return current().best_step; }

bool ValidationHistory::should_stop() const { return options_.patience != 0 && current().misses >= options_.patience; }

void ValidationHistory::forget_best() { contests_.erase(criterion_); }

json ValidationHistory::save() const {
  json state{{"evaluations", evaluations_},
             {"contests", json::object()},
             {"best_step", best_step()},
             {"best_steps", json::array()}};
  for (const auto& [criterion, contest] : contests_) {
    state["contests"][criterion] = {{"best_step", contest.best_step},
                                    {"best_value", contest.best_value},
                                    {"misses", contest.misses},
                                    {"latest_step", contest.latest_step},
                                    {"is_listed", contest.is_listed}};
    if (contest.best_step) state["best_steps"].push_back(*contest.best_step);
  }
  return state;
}

std::vector<std::string> ValidationHistory::restore(const json& state) {
  evaluations_ = state.value("evaluations", json::array()).get<std::vector<Evaluation>>();
  contests_.clear();
  std::vector<std::string> warnings;
  const json contests = state.value("contests", json::object());
  for (const auto& [criterion, saved] : contests.items()) {
    const Contest& contest = contests_[criterion] = {
        saved.at("best_step").get<std::optional<std::uint64_t>>(), saved.at("best_value"), saved.at("misses"),
        saved.at("latest_step").get<std::optional<std::uint64_t>>(), saved.at("is_listed")};
    if (!is_chosen() || contests.contains(criterion_) || !contest.best_step) continue;
    warnings.push_back(
        fmt::format("the best weights are chosen afresh, by {}. The checkpoint of step {}, with {}, stays", criterion_,
                    *contest.best_step, base::printable(criterion)));
  }
  return warnings;
}

}  // namespace ringside::train
