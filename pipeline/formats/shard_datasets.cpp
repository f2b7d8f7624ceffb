// Data sets of WebDataset samples that are texts or arrays. Images go to image/image_dataset.cpp instead.

#include <fmt/format.h>

#include "pipeline/fields.hpp"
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
    origin.is_text = true;
    for (std::size_t text = 0; text < shards_->size(); ++text) {
      firsts_.push_back(size_);
      const std::size_t bytes = shards_->input_bytes(text).value_or(2);  // One that cannot be used takes one place.
      size_ += bytes < 2 ? 0 : (bytes - 2) / length + 1;
      if (bytes < 2) origin.leave_out({"texts of under two bytes, which have no target", 1, "", true});
    }
    if (size_ == 0) throw InputError(shards_->name(0) + " is too short to have a target, and so is every other text");
    blocks_ = shards_->make_blocks(size_, [this](std::size_t index) { return text_of(index); });
  }

  [[nodiscard]] std::size_t size() const override { return size_; }
  [[nodiscard]] SampleSpec spec() const override {
    return {.input = {DataType::kInt64, {length_}}, .target = {DataType::kInt64, {length_}}, .classes = 256};
  }
  [[nodiscard]] std::uint64_t fingerprint() const override { return base::mix(shards_->fingerprint(), length_); }
  [[nodiscard]] std::string name(std::size_t index) const override { return shards_->name(text_of(index)); }
  [[nodiscard]] std::string place_of(std::size_t index) const override { return shards_->place_of(text_of(index)); }
  void throw_if_damaged(bool may_skip) const override { shards_->throw_if_damaged(may_skip); }
  [[nodiscard]] const Blocks* blocks() const override { return blocks_.get(); }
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
  std::unique_ptr<const Blocks> blocks_;
};

/// Each sample is a .npy file, which must have the type of the first, and its shape but for an axis that varies.
class ArrayMembers final : public FileDataset {
 public:
  ArrayMembers(std::unique_ptr<const FileSet> files, std::string field, std::optional<std::size_t> bound)
      : FileDataset(std::move(files)), field_(std::move(field)), bound_(bound) {
    for (std::size_t index = 0;; ++index) {
      try {
        const storage::ArrayView first = array_of(index, {});
        tensor_ = {type_of(first), first.shape()};
        if (first.items() != 0 || index + 1 == size()) break;
      } catch (const InputError&) {
        if (index + 1 == size()) throw;
      }
    }
    if (!bound_) return;
    if (tensor_.shape.empty()) throw InputError(name(0) + " is a single number, which --pad cannot lengthen");
    tensor_.shape.front() = *bound_;
  }

  [[nodiscard]] SampleSpec spec() const override {
    SampleSpec own = labelled({.input = tensor_});
    if (bound_) own.varying = {kInputField};
    return own;
  }

  void read(std::size_t index, const Sample& sample) const override {
    const storage::ArrayView array = array_of(index, sample);
    // NumPy makes an empty list a row of floats, whatever the others are.
    if (array.items() == 0) return static_cast<void>(sample.field(field_, 0));
    const std::vector<std::size_t>& shape = array.shape();
    const std::ptrdiff_t free_axes = bound_ ? 1 : 0;
    if (type_of(array) != tensor_.type || shape.size() != tensor_.shape.size() ||
        !std::equal(shape.begin() + free_axes, shape.end(), tensor_.shape.begin() + free_axes)) {
      throw InputError(fmt::format("{}: its type or its shape ({}) is not the first sample's ({}){}", name(index),
                                   fmt::join(shape, ", "), fmt::join(tensor_.shape, ", "),
                                   bound_ ? "" : "; if its length varies, see --pad"));
    }
    const auto padded = [&] { return sample.field(field_, array.items()); };
    const std::span room = bound_ ? base::with_error_context([&] { return name(index); }, padded) : sample.input;
    const std::size_t item_bytes = room.size() / array.items();
    for (std::size_t item = 0; item < array.items(); ++item) array.read(item, tensor_.type, &room[item * item_bytes]);
  }

 private:
  [[nodiscard]] DataType type_of(const storage::ArrayView& array) const {
    return field_ == kTargetField && array.type().is_integer() ? DataType::kInt64 : array.type().natural_type();
  }

  [[nodiscard]] storage::ArrayView array_of(std::size_t index, const Sample& sample) const {
    const std::string_view file = load(index, sample);
    return base::with_error_context([&] { return name(index); },
                                    [&] { return storage::read_npy(file, bound_.has_value()); });
  }

  std::string field_;
  std::optional<std::size_t> bound_;
  TensorSpec tensor_;
};

/// The labels of shards, as inputs.
class LabelMembers final : public FileDataset {
 public:
  using FileDataset::FileDataset;

  [[nodiscard]] SampleSpec spec() const override { return {.input = {DataType::kInt64}, .target = no_target()}; }
  void read(std::size_t index, const Sample& sample) const override {
    static_cast<void>(load(index, {.input = {}, .target = sample.input}));
  }
};

}  // namespace

std::shared_ptr<BuiltinDataset> decode_labels(std::unique_ptr<ShardIndex> shards) {
  return std::make_shared<LabelMembers>(std::move(shards));
}

std::shared_ptr<BuiltinDataset> decode_arrays(std::unique_ptr<ShardIndex> shards, const std::string& field,
                                              std::optional<std::size_t> bound) {
  return std::make_shared<ArrayMembers>(std::move(shards), field, bound);
}

std::shared_ptr<BuiltinDataset> decode_texts(std::unique_ptr<ShardIndex> shards, const DatasetOptions& options,
                                             const SampleSpec* training) {
  const std::size_t length = training != nullptr ? training->input.elements() : options.sequence_length;
  return std::make_shared<Texts>(std::move(shards), length != 0 ? length : kDefaultSequenceLength);
}

}  // namespace ringside::pipeline
