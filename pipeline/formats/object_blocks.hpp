#pragma once

#include <functional>

#include "pipeline/blocks.hpp"
#include "pipeline/file_names.hpp"
#include "platform/storage/extent.hpp"

namespace ringside::pipeline {

/// For shards and tokens in a bucket. A group is the samples that start in one of the pieces that objects are fetched
/// in.
class ObjectBlocks final : public Blocks {
 public:
  struct Place {
    std::size_t file = 0;
    storage::Extent extent{};
  };
  /// Says where a sample lies. Samples are in the order of the files and of their bytes.
  using Locate = std::function<Place(std::size_t sample)>;
  using LabelOf = std::function<std::uint64_t(std::size_t sample)>;

  ObjectBlocks(Paths paths, std::size_t samples, const Locate& locate, LabelOf label_of = {});

  void fetch(std::size_t block, bool follows) const override;
  [[nodiscard]] LabelSample some_labels() const override;

 private:
  Paths paths_;
  Locate locate_;
  LabelOf label_of_;
};

}  // namespace ringside::pipeline
