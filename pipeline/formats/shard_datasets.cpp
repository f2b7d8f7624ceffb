// Data sets of WebDataset samples that are texts or arrays. Images go to image/image_dataset.cpp instead.

#include <fmt/format.h>

#include "pipeline/formats/shards.hpp"
#include "pipeline/formats/token_files.hpp"
#include "platform/base/bytes.hpp"
#include "platform/base/random.hpp"
#include "platform/storage/npy.hpp"

namespace ringside::pipeline {
namespace {

/// Each text's bytes as tokens, in as many sequences as it takes. The last of them is padded.
class Texts final : public BuiltinDataset {
 public:
  Texts(std::unique_ptr<ShardIndex> shards, std::size_t length) : shards_(std::move(shards)), length_(length) {
    origin = shards_->origin;
    for (std::size_t text = 0; text < shards_->size(); ++text) {
      firsts_.push_back(size_);
      const std::size_t bytes = shards_->input_bytes(text).value_or(2);  // One that cannot be used takes one place.
      size_ += bytes < 2 ? 0 : (bytes - 2) / length + 1;
      if (bytes < 2) origin.leave_out({"texts of under two bytes, which have no target", 1, "", true});
    }
    if (size_ == 0) throw InputError(shards_->name(0) + " is too short to have a target, and so is every other text");
  }

  [[nodiscard]] std::size_t size() const override { return size_; }
  [[nodiscard]] SampleSpec spec() const override {
    return {.input = {DataType::kInt64, {length_}}, .target = {DataType::kInt64, {length_}}, .classes = 256};
  }
  [[nodiscard]] std::uint64_t fingerprint() const override { return base::mix(shards_->fingerprint(), length_); }
  [[nodiscard]] std::string name(std::size_t index) const override { return shards_->name(text_of(index)); }
  [[nodiscard]] std::string place_of(std::size_t index) const override { return shards_->place_of(text_of(index)); }
  void throw_if_damaged(bool may_skip) const override { shards_->throw_if_damaged(may_skip); }
  [[nodiscard]] bool read_ahead(std::size_t index) const override {
    if (firsts_[text_of(index)] == index) static_cast<void>(shards_->read_ahead(text_of(index)));
    return true;
  }

  void read(std::size_t index, const Sample& sample) const override {
    thread_local std::string bytes;
    const std::size_t text = text_of(index);
    shards_->load_part(text, (index - firsts_[text]) * length_, length_ + 1, bytes);
    write_sequence({bytes}, sample);
    if (sample.costs != nullptr) sample.costs->bytes_read += bytes.size();
  }

 private:
  [[nodiscard]] std::size_t text_of(std::size_t index) const {
    return std::ranges::upper_bound(firsts_, index) - firsts_.begin() - 1;
  }

  std::unique_ptr<ShardIndex> shards_;
  std::size_t length_;
  /// The index of each text's first sample.
  std::vector<std::size_t> firsts_;
  std::size_t size_ = 0;
};

/// Each sample is a .npy file, which must have the shape and the type of the first.
class ArrayMembers final : public FileDataset {
 public:
  explicit ArrayMembers(std::unique_ptr<const FileSet> files) : FileDataset(std::move(files)) {
    for (std::size_t index = 0;; ++index) {
      try {
        const storage::ArrayView first = array_of(index, {});
        input_ = {first.type().natural_type(), first.shape()};
        return;
      } catch (const InputError&) {
        if (index + 1 == size()) throw;
      }
    }
  }

  [[nodiscard]] SampleSpec spec() const override { return labelled({.input = input_}); }

  void read(std::size_t index, const Sample& sample) const override {
    const storage::ArrayView array = array_of(index, sample);
    if (array.type().natural_type() != input_.type || array.shape() != input_.shape) {
      throw InputError(fmt::format("{}: its type or its shape ({}) is not the first sample's ({})", name(index),
                                   fmt::join(array.shape(), ", "), fmt::join(input_.shape, ", ")));
    }
    const std::size_t item_bytes = sample.input.size() / array.items();
    for (std::size_t item = 0; item < array.items(); ++item)
      array.read(item, input_.type, &sample.input[item * item_bytes]);
  }

 private:
  [[nodiscard]] storage::ArrayView array_of(std::size_t index, const Sample& sample) const {
    const std::string_view file = load(index, sample);
    return base::with_error_context([&] { return name(index); }, [&] { return storage::read_npy(file); });
  }

  TensorSpec input_;
};

}  // namespace

std::shared_ptr<BuiltinDataset> decode_members(std::unique_ptr<ShardIndex> shards, const DatasetOptions& options,
                                               const SampleSpec* training) {
  if (shards->content() == ShardContent::kArrays) return std::make_shared<ArrayMembers>(std::move(shards));
  const std::size_t length = training != nullptr ? training->input.elements() : options.sequence_length;
  return std::make_shared<Texts>(std::move(shards), length != 0 ? length : kDefaultSequenceLength);
}

}  // namespace ringside::pipeline
