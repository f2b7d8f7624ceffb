#pragma once

#include <nlohmann/json_fwd.hpp>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include <ringside/trainer.hpp>

namespace ringside::train {

/// The results of a run's validations, and which of them is the best. It is the same on every rank.
///
/// Results compare only under one criterion: one metric, on the same batches. A run that resumes with another starts a
/// contest of its own, and the winners of earlier ones are still kept.
class ValidationHistory {
 public:
  /// `data` tells the validation set from any other. Throws if the model has no such metric.
  void choose(const Model& model, const ValidationOptions& options, const std::string& data);
  [[nodiscard]] bool is_chosen() const { return !criterion_.empty(); }
  [[nodiscard]] const std::string& criterion() const { return criterion_; }

  /// Whether this step is one to validate, and whether it has been.
  [[nodiscard]] bool is_due(std::uint64_t step) const;
  [[nodiscard]] bool has(std::uint64_t step) const;
  /// Returns whether it is the best so far, which it never is without a criterion.
  bool add(const Evaluation& result);

  [[nodiscard]] const std::vector<Evaluation>& evaluations() const { return evaluations_; }
  [[nodiscard]] std::optional<std::uint64_t> best_step() const;
  [[nodiscard]] bool should_stop() const;
  /// For when the best weights have been lost.
  void forget_best();

  /// The members of a checkpoint's state, in which "best_steps" lists the checkpoints to keep.
  [[nodiscard]] nlohmann::json save() const;
  /// Returns a warning if the criterion has changed.
  [[nodiscard]] std::vector<std::string> restore(const nlohmann::json& state);

 private:
  struct Contest {
    std::optional<std::uint64_t> best_step{};
    double best_value = 0;
    /// The validations that have been due since then.
    std::uint64_t misses = 0;
    std::optional<std::uint64_t> latest_step{};
    /// False once another result of that step has taken its place among the evaluations.
    bool is_listed = true;
  };

  [[nodiscard]] Contest current() const;

  ValidationOptions options_;
  bool lower_is_better_ = true;
  std::string criterion_;
  std::vector<Evaluation> evaluations_;
  std::map<std::string, Contest> contests_;
};

}  // namespace ringside::train
