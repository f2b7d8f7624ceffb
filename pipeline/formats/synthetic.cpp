#include <fmt/format.h>
#include <xxhash.h>

#include "pipeline/formats/formats.hpp"
#include "pipeline/formats/mapped_dataset.hpp"
#include "platform/base/bytes.hpp"
#include "platform/base/data_types.hpp"
#include "platform/base/random.hpp"
#include "platform/base/text.hpp"

namespace ringside::pipeline {
namespace {

constexpr std::size_t kMaxElements = std::size_t{1} << 27U;

/// Each sample is a slice of one pool of random values, so reading it costs one copy.
class Synthetic final : public MappedDataset {
 public:
  Synthetic(SampleSpec spec, std::size_t size)
      : spec_(std::move(spec)),
        size_(size),
        classes_(spec_.classes.value_or(1)),
        element_bytes_(size_of(spec_.input.type)),
        bytes_(spec_.input.bytes()) {
    origin.one_class = classes_ == 1;
    pool_.resize(bytes_ + kStarts * element_bytes_);
    for (std::size_t at = 0; at < pool_.size(); at += element_bytes_) {
      const std::uint64_t integer = is_tokens() ? base::mix(1, at) % classes_ : base::mix(1, at);
      const float real = 2 * base::unit_float(integer) - 1;
      std::memcpy(&pool_[at], spec_.input.type == DataType::kFloat32 ? static_cast<const void*>(&real) : &integer,
                  element_bytes_);
    }
  }

  [[nodiscard]] std::size_t size() const override { return size_; }
  [[nodiscard]] SampleSpec spec() const override { return spec_; }
  [[nodiscard]] std::string_view stored(std::size_t index) const override {
    return {&pool_[base::mix(2, index) % kStarts * element_bytes_], bytes_};
  }

  void read(std::size_t index, const Sample& sample) const override {
    const char* start = stored(index).data();
    const std::uint64_t label = base::mix(3, index) % classes_;
    std::memcpy(sample.input.data(), start, bytes_);
    std::memcpy(sample.target.data(), is_tokens() ? static_cast<const void*>(start + element_bytes_) : &label,
                sample.target.size());
  }

  [[nodiscard]] std::uint64_t fingerprint() const override {
    return XXH3_64bits_withSeed(pool_.data(), pool_.size(), classes_);
  }

 private:
  static constexpr std::size_t kStarts = std::size_t{1} << 16U;

  [[nodiscard]] bool is_tokens() const { return spec_.input.type == DataType::kInt64; }

  SampleSpec spec_;
  std::size_t size_;
  std::size_t classes_;
  std::size_t element_bytes_;
  std::size_t bytes_;
  std::string pool_;
};

std::size_t count_of(std::string_view text, std::size_t max) {
  const auto count = base::parse_integer<std::size_t>(base::trim(text));
  if (count && *count >= 1 && *count <= max) return *count;
  throw InputError(fmt::format("'{}' is not a whole number from 1 to {}", base::printable(text), max));
}

}  // namespace

std::shared_ptr<BuiltinDataset> open_synthetic(std::string_view settings, const DatasetOptions& options) {
  SampleSpec spec{.input = {DataType::kUint8, {28, 28}}};
  std::size_t samples = 60'000;
  std::size_t length = options.sequence_length;
  bool shaped = false;
  for (const std::string_view setting : base::split(settings, ',')) {
    const std::string_view key = base::trim(setting.substr(0, setting.find('=')));
    const std::string_view value = base::trim(setting.substr(setting.find('=') + 1));
    const auto type = base::type_named(value, &base::TypeNames::numpy);
    if (key == "shape") {
      spec.input.shape.clear();
      for (const std::string_view side : base::split(value, 'x'))
        spec.input.shape.push_back(count_of(side, kMaxElements / spec.input.elements()));
      shaped = true;
    } else if (key == "type" && type && (type == DataType::kUint8 || type == DataType::kFloat32)) {
      spec.input.type = *type;
      shaped = true;
    } else if (key == "tokens") {
      length = count_of(value, kMaxElements);
    } else if (key == "classes") {
      spec.classes = count_of(value, INT32_MAX);
    } else if (key == "samples") {
      samples = count_of(value, std::size_t{1} << 40U);
    } else if (!settings.empty()) {
      throw InputError(
          fmt::format("there is no setting '{}': they are shape=3x224x224, type=uint8 or float32, "
                      "tokens=LENGTH, classes=N and samples=N",
                      base::printable(setting)));
    }
  }
  if (length > kMaxElements || (length != 0 && shaped))
    throw InputError("it takes either a shape, or a sequence length up to 2^27");
  if (length != 0) spec.input = spec.target = {DataType::kInt64, {length}};
  const std::size_t vocabulary = options.vocabulary != 0 ? options.vocabulary : 256;
  if (!spec.classes) spec.classes = length == 0 ? 10 : vocabulary;
  return std::make_shared<Synthetic>(spec, samples);
}

}  // namespace ringside::pipeline
