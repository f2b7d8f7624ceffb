#include <fmt/core.h>

#include "pipeline/formats/formats.hpp"
#include "pipeline/formats/mapped_dataset.hpp"
#include "platform/base/bytes.hpp"
#include "platform/base/text.hpp"

namespace ringside::pipeline {
namespace {

constexpr std::size_t kImageBytes = kCifar10Record - 1;

/// A record is a label and then three planes. CIFAR-100 has a coarse label in front, which is left out.
class Cifar final : public MappedDataset {
 public:
  explicit Cifar(const Paths& paths) {
    for (const auto& path : paths) {
      Part part{base::printable(path), map(path), size_};
      if (parts_.empty()) record_bytes_ = std::max(cifar_record_bytes(part.bytes), kCifar10Record);
      if (part.bytes.empty() || part.bytes.size() % record_bytes_ != 0) {
        throw InputError(fmt::format("{} is truncated: it has {} bytes, and a CIFAR record has {}", part.name,
                                     part.bytes.size(), record_bytes_));
      }
      size_ += part.bytes.size() / record_bytes_;
      note_mapping(part.bytes);
      parts_.push_back(std::move(part));
    }
  }

  [[nodiscard]] std::size_t size() const override { return size_; }
  [[nodiscard]] SampleSpec spec() const override {
    return {.input = {DataType::kUint8, {3, 32, 32}}, .classes = record_bytes_ == kCifar10Record ? 10 : 100};
  }

  /// The image, with its label in front.
  [[nodiscard]] std::string_view stored(std::size_t index) const override {
    const Part& part = part_of(index);
    return part.bytes.substr((index - part.first + 1) * record_bytes_ - kImageBytes - 1, kImageBytes + 1);
  }

  void read(std::size_t index, const Sample& sample) const override {
    const std::string_view record = stored(index);
    const std::int64_t label = base::load<std::uint8_t>(record.data());
    std::memcpy(sample.input.data(), &record[1], kImageBytes);
    std::memcpy(sample.target.data(), &label, sizeof label);
    check_file(&part_of(index) - parts_.data());
  }

  [[nodiscard]] std::string name(std::size_t index) const override {
    return fmt::format("record {} of {}", index - part_of(index).first, part_of(index).name);
  }

  [[nodiscard]] std::uint64_t fingerprint() const override { return hash_spread(record_bytes_, 256); }

 private:
  struct Part {
    std::string name;
    std::string_view bytes;
    std::size_t first;
  };

  [[nodiscard]] const Part& part_of(std::size_t index) const { return base::holder_of(parts_, index); }

  std::vector<Part> parts_;
  std::size_t record_bytes_ = 0;
  std::size_t size_ = 0;
};

}  // namespace

std::size_t cifar_record_bytes(std::string_view file) {
  constexpr std::size_t kRecordsToTry = 64;
  const auto fits = [&](std::size_t record_bytes, auto has_labels) {
    // A file that was cut short is still recognised, if enough of it is left to be sure.
    if (file.empty() || (file.size() % record_bytes != 0 && file.size() < kRecordsToTry * record_bytes)) return false;
    bool varied = false;
    for (std::size_t record = 0; record < std::min(kRecordsToTry, file.size() / record_bytes); ++record) {
      if (!has_labels(reinterpret_cast<const std::uint8_t*>(&file[record * record_bytes]))) return false;
      varied = varied || (record % 2 == 1 && file[record * record_bytes] != 0);  // Small tokens have zeros there.
    }
    return varied || file.size() % record_bytes == 0;
  };
  if (fits(kCifar10Record, [](const std::uint8_t* labels) { return labels[0] < 10; })) return kCifar10Record;
  const auto has_both = [](const std::uint8_t* labels) { return labels[0] < 20 && labels[1] < 100; };
  return file.size() % kCifar100Record == 0 && fits(kCifar100Record, has_both) ? kCifar100Record : 0;
}

std::shared_ptr<BuiltinDataset> open_cifar(const Paths& batches) { return std::make_shared<Cifar>(batches); }

}  // namespace ringside::pipeline
