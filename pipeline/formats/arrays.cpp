#include <fmt/format.h>
#include <xxhash.h>

#include <cmath>

#include "pipeline/formats/formats.hpp"
#include "pipeline/formats/mapped_dataset.hpp"
#include "pipeline/labels.hpp"
#include "platform/base/bytes.hpp"
#include "platform/storage/npy.hpp"
#include "platform/storage/npz.hpp"

namespace ringside::pipeline {
namespace {

/// An array of inputs and perhaps one of targets, whose first axes count the samples.
class Arrays final : public MappedDataset {
 public:
  Arrays(const Paths& files, const DatasetOptions& options, const SampleSpec* training)
      : name_(base::printable(files.front())),
        inputs_(open_array(files.front())),
        spec_{.input = {inputs_.type().natural_type(), inputs_.item_shape()}, .target = no_target()} {
    note_mapping(inputs_.data());
    if (files.size() == 1) {
      origin.why_no_classes = fmt::format(
          "{} has no targets: they would be in targets.npy, beside inputs.npy, or in the array that --target names",
          name_);
      return;
    }
    const storage::ArrayView& targets = targets_.emplace(open_array(files.back()));
    if (targets.items() != size()) {
      throw InputError(fmt::format("{} has {} samples, but {} has {} targets", name_, size(),
                                   base::printable(files.back()), targets.items()));
    }
    const bool integers = targets.type().is_integer();
    spec_.target = {integers ? DataType::kInt64 : DataType::kFloat32, targets.item_shape()};
    const bool may_be_classes = training != nullptr ? training->classes.has_value() : !options.float_targets;
    if (spec_.target.elements() == 1 && (integers || may_be_classes)) count_classes(targets, training != nullptr);
    if (spec_.target.elements() > 1 && integers && options.vocabulary != 0) spec_.classes = options.vocabulary;
    if (spec_.classes) return;
    origin.why_no_classes = fmt::format("the targets in {} are {}, and not one class's number for each sample",
                                        base::printable(files.back()), describe_tensor(spec_.target));
  }

  [[nodiscard]] std::size_t size() const override { return inputs_.items(); }
  [[nodiscard]] SampleSpec spec() const override { return spec_; }
  [[nodiscard]] std::string_view stored(std::size_t index) const override { return inputs_.stored(index); }
  [[nodiscard]] std::string name(std::size_t index) const override {
    return fmt::format("sample {} of {}", index, name_);
  }

  void read(std::size_t index, const Sample& sample) const override {
    inputs_.read(index, spec_.input.type, sample.input.data());
    if (!targets_) return;
    if (!spec_.classes || targets_->type().is_integer())
      return targets_->read(index, spec_.target.type, sample.target.data());
    const auto label = static_cast<std::int64_t>(real_at(*targets_, index));
    std::memcpy(sample.target.data(), &label, sizeof label);
  }

  /// Every integer label, and a spread of the samples, as they are stored.
  [[nodiscard]] std::uint64_t fingerprint() const override {
    constexpr std::size_t kMaxBytes = std::size_t{4} << 20U;
    const TensorSpec target{!targets_ || targets_->type().is_integer() ? DataType::kInt64 : DataType::kFloat32,
                            spec_.target.shape};
    std::vector<std::byte> sample(spec_.input.bytes() + target.bytes());
    const std::size_t samples = std::clamp<std::size_t>(kMaxBytes / sample.size(), 1, 256);
    std::uint64_t hash = labels_hash_;
    for (std::size_t index = 0; index < size(); index += (size() - 1) / samples + 1) {
      inputs_.read(index, spec_.input.type, sample.data());
      if (targets_) targets_->read(index, target.type, &sample[spec_.input.bytes()]);
      hash = XXH3_64bits_withSeed(sample.data(), sample.size(), hash);
    }
    return hash;
  }

 private:
  storage::ArrayView open_array(const std::string& path) {
    const std::filesystem::path member = path;
    std::string_view file;
    if (storage::is_npz_folder(member.parent_path())) {
      file = keep(storage::map_npz_member(member.parent_path(), member.filename()));
    } else {
      file = storage::has_npz_ending(path) ? keep(storage::map_npz_member(path, storage::kUnnamedArray)) : map(path);
    }
    return base::with_error_context([&] { return base::printable(path); }, [&] { return storage::read_npy(file); });
  }

  static float real_at(const storage::ArrayView& array, std::size_t index) {
    float value = 0;
    array.read(index, DataType::kFloat32, &value);
    return value;
  }

  /// Floating-point targets are classes if all are whole numbers, and fewer than the samples, so that some repeat.
  void count_classes(const storage::ArrayView& targets, bool known_to_be_classes) {
    constexpr float kLargestExact = 1 << 24;
    ClassCounter counter;
    for (std::size_t index = 0; index < size(); ++index) {
      std::int64_t label = 0;
      if (targets.type().is_integer()) {
        targets.read(index, DataType::kInt64, &label);
        labels_hash_ = XXH3_64bits_withSeed(&label, sizeof label, labels_hash_);
      } else if (const float value = real_at(targets, index);
                 value >= 0 && value < kLargestExact && std::floor(value) == value) {
        label = static_cast<std::int64_t>(value);
      } else {
        return;
      }
      counter.add(label);
    }
    if (!targets.type().is_integer() && !known_to_be_classes && counter.classes() >= size()) return;
    spec_.target.type = DataType::kInt64;
    spec_.classes = counter.classes();
    counter.describe(origin);
  }

  std::string name_;
  storage::ArrayView inputs_;
  std::optional<storage::ArrayView> targets_;
  SampleSpec spec_;
  std::uint64_t labels_hash_ = 0;
};

}  // namespace

std::shared_ptr<BuiltinDataset> open_arrays(const Paths& files, const DatasetOptions& options,
                                            const SampleSpec* training) {
  return std::make_shared<Arrays>(files, options, training);
}

bool is_row_of_integers(const std::string& path) {
  try {
    const Buffer file = storage::map_file(path);
    const storage::ArrayView array = storage::read_npy(storage::view_of(file));
    return array.shape().size() == 1 && array.type().is_integer();
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace ringside::pipeline
