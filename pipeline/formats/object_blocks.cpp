#include "pipeline/formats/object_blocks.hpp"

#include "platform/storage/file.hpp"
#include "platform/storage/path.hpp"
#include "platform/storage/remote/object.hpp"

namespace ringside::pipeline {
namespace {

std::vector<std::size_t> samples_by_piece(const Paths& paths, std::size_t samples, const ObjectBlocks::Locate& locate) {
  std::vector<std::size_t> groups;
  for (std::size_t first = 0; first < samples; first += groups.back()) {
    const ObjectBlocks::Place start = locate(first);
    const std::uint64_t each = storage::Object::piece_bytes(storage::File(paths[start.file]).size());
    const auto is_beside = [&](const ObjectBlocks::Place& other) {
      return other.file == start.file && other.extent.offset / each <= start.extent.offset / each;
    };
    std::size_t count = 1;
    for (std::size_t step = std::bit_floor(samples); step != 0; step /= 2) {
      if (first + count + step <= samples && is_beside(locate(first + count + step - 1))) count += step;
    }
    groups.push_back(count);
  }
  return groups;
}

double size_of_all(const Paths& paths) {
  double bytes = 0;
  for (const std::string& path : paths) bytes += static_cast<double>(storage::File(path).size());
  return bytes;
}

}  // namespace

ObjectBlocks::ObjectBlocks(Paths paths, std::size_t samples, const Locate& locate, LabelOf label_of)
    : Blocks(samples_by_piece(paths, samples, locate), size_of_all(paths) / static_cast<double>(samples), 0),
      paths_(std::move(paths)),
      locate_(locate),
      label_of_(std::move(label_of)) {
  cache_bytes = storage::cache_of(paths_.front()).bytes;
}

void ObjectBlocks::fetch(std::size_t block, bool /*follows*/) const {
  const Place last = locate_(first_sample(block + 1) - 1);
  const storage::File file(paths_[last.file]);
  file.fetch({last.extent.offset, 1});
  static_cast<void>(file.read_ahead(last.extent.offset, last.extent.bytes));  // It may run on into the next piece.
}

Blocks::LabelSample ObjectBlocks::some_labels() const {
  LabelSample sample;
  for (const std::size_t block : label_of_ ? sampled_blocks() : std::vector<std::size_t>()) {
    std::vector<std::uint64_t>& labels = sample.emplace_back();
    for (std::size_t index = first_sample(block); index < first_sample(block + 1); index += stride_in(block))
      labels.push_back(label_of_(index));
  }
  return sample;
}

}  // namespace ringside::pipeline
