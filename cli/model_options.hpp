#pragma once

#include <string>

#include <ringside/builtin_models.hpp>

#include "cli/data_options.hpp"
#include "pipeline/builtin_dataset.hpp"

namespace ringside::cli {

/// Which model a command runs, and the weights that it starts from.
struct ModelOptions {
  void add_to(CLI::App& app);
  /// Opens any weights, settles the model's name, and has images default to the weights' preprocessing.
  void open(DataOptions& data);
  /// Makes the model, and throws if it cannot take the data. Collective.
  [[nodiscard]] std::unique_ptr<Model> make(Context& context, const DataOptions& options,
                                            const pipeline::BuiltinDataset& data) const;
  /// Empty unless the data has taken the weights' preprocessing.
  [[nodiscard]] std::string preprocessing_line(const DataOptions& options, const pipeline::BuiltinDataset& data) const;
  /// The files that no output may replace.
  [[nodiscard]] std::vector<base::NamedPath> inputs() const;

  std::string weights;
  ModelRequest request;
};

}  // namespace ringside::cli
