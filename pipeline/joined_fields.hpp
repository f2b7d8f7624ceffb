#pragma once

#include <memory>
#include <string>
#include <vector>

#include "pipeline/builtin_dataset.hpp"

namespace ringside::pipeline {

/// A data set whose inputs are one more field of another's samples, which come in the same order.
struct FieldSource {
  /// The field's, which may be "target".
  std::string name;
  std::shared_ptr<const BuiltinDataset> data;
};

/// The samples of `first`, with these fields too. `vocabulary` gives the classes of a target that is replaced, or is 0.
std::shared_ptr<BuiltinDataset> join_fields(std::shared_ptr<const BuiltinDataset> first,
                                            std::vector<FieldSource> sources, std::size_t vocabulary);

}  // namespace ringside::pipeline
