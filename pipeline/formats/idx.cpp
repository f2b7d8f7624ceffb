#include <fmt/format.h>
#include <xxhash.h>

#include "pipeline/formats/formats.hpp"
#include "pipeline/formats/mapped_dataset.hpp"
#include "pipeline/labels.hpp"
#include "platform/base/bytes.hpp"
#include "platform/storage/array.hpp"
#include "platform/storage/gzip.hpp"

namespace ringside::pipeline {
namespace {

/// The type that the third byte of an IDX file stands for.
std::optional<storage::ElementType> idx_type(char code) {
  constexpr std::string_view kCodes = "\x08\x09\x0b\x0c\x0d\x0e";
  constexpr std::array<storage::ElementType, 6> kTypes{
      {{'u', 1}, {'i', 1}, {'i', 2, true}, {'i', 4, true}, {'f', 4, true}, {'f', 8, true}}};
  const std::size_t found = kCodes.find(code);
  return found == std::string_view::npos ? std::nullopt : std::optional(kTypes.at(found));
}

struct IdxHeader {
  storage::ElementType type;
  std::vector<std::size_t> shape;
  /// Of the header itself, and of the whole file that it promises.
  std::size_t bytes;
  std::size_t file_bytes;
};

IdxHeader read_idx_header(std::string_view start, const std::string& name) {
  if (start.size() < 4) throw InputError(fmt::format("{} is truncated: it has {} bytes", name, start.size()));
  const auto magic = base::load<std::array<std::uint8_t, 4>>(start.data());
  const auto type = idx_type(start[2]);
  if (magic[0] != 0 || magic[1] != 0 || !type || magic[3] == 0)
    throw InputError(
        fmt::format("{} is not an IDX file: it starts with the bytes {:02x}", name, fmt::join(magic, " ")));
  const std::size_t bytes = 4 + 4 * magic[3];
  if (start.size() < bytes) throw InputError(fmt::format("{} is truncated inside its header", name));
  std::vector<std::size_t> shape;
  for (std::size_t at = 4; at < bytes; at += 4) shape.push_back(base::load<std::uint32_t>(&start[at], true));
  const std::size_t data_bytes = storage::array_bytes(type->bytes, shape).value_or(0);
  if (data_bytes == 0 || data_bytes > SIZE_MAX / 2)
    throw InputError(fmt::format("{} holds no usable data: its header says {}", name, fmt::join(shape, " x ")));
  return {*type, shape, bytes, bytes + data_bytes};
}

/// MNIST's format: one file of samples, and one of their labels.
class IdxDataset final : public MappedDataset {
 public:
  IdxDataset(const std::string& images, const std::string& labels)
      : name_(base::printable(images)),
        images_(open_array(images)),
        labels_(open_array(labels)),
        type_(images_.type().natural_type() == DataType::kUint8 ? DataType::kUint8 : DataType::kFloat32) {
    const std::string labels_name = base::printable(labels);
    if (!labels_.type().is_integer() || labels_.stored(0).size() != labels_.type().bytes)
      throw InputError(fmt::format("{} does not hold labels: expected one integer for each sample", labels_name));
    if (size() != labels_.items())
      throw InputError(
          fmt::format("{} has {} samples, but {} has {} labels", name_, size(), labels_name, labels_.items()));
    for (std::size_t index = 0; index < size(); ++index) {
      std::int64_t label = 0;
      labels_.read(index, DataType::kInt64, &label);
      if (label < 0)
        throw InputError(fmt::format("{}: sample {} has the negative label {}", labels_name, index, label));
      counter_.add(label);
    }
    counter_.describe(origin);
    note_mapping(images_.data());
  }

  [[nodiscard]] std::size_t size() const override { return images_.items(); }
  [[nodiscard]] SampleSpec spec() const override {
    return {.input = {type_, images_.item_shape()}, .classes = counter_.classes()};
  }
  [[nodiscard]] std::string_view stored(std::size_t index) const override { return images_.stored(index); }
  [[nodiscard]] std::string name(std::size_t index) const override {
    return fmt::format("sample {} of {}", index, name_);
  }

  void read(std::size_t index, const Sample& sample) const override {
    images_.read(index, type_, sample.input.data());
    labels_.read(index, DataType::kInt64, sample.target.data());
  }

  /// Every label, and a spread of the samples.
  [[nodiscard]] std::uint64_t fingerprint() const override {
    return hash_spread(XXH3_64bits(labels_.data().data(), labels_.data().size()), 64);
  }

 private:
  storage::ArrayView open_array(const std::string& path) {
    constexpr std::size_t kLongestHeader = 4 + 4 * 255;
    const std::string name = base::printable(path);
    std::string_view file = map(path);
    const bool packed = storage::is_gzip(file);
    const IdxHeader header =
        read_idx_header(packed ? storage::view_of(storage::gunzip(file, kLongestHeader, path)) : file, name);
    const auto wrong_size = [&](const char* fault, const std::string& found) {
      return InputError(fmt::format("{} {}: {} values need {} bytes, and it {}", name, fault,
                                    fmt::join(header.shape, " x "), header.file_bytes, found));
    };
    if (packed) {
      if (header.file_bytes / storage::kGzipLargestRatio > file.size())
        throw wrong_size("is truncated", "cannot hold that many");
      file = keep(storage::gunzip(file, header.file_bytes + 1, path));
    }
    if (file.size() < header.file_bytes) throw wrong_size("is truncated", fmt::format("has only {}", file.size()));
    if (file.size() > header.file_bytes) throw wrong_size("does not match its header", "has more");
    return {header.type, header.shape, file.substr(header.bytes)};
  }

  std::string name_;
  storage::ArrayView images_;
  storage::ArrayView labels_;
  DataType type_;
  ClassCounter counter_;
};

}  // namespace

bool is_idx(std::string_view start) {
  return start.size() >= 8 && start[0] == 0 && start[1] == 0 && idx_type(start[2]) && start[3] >= 1 && start[3] <= 8;
}

std::shared_ptr<BuiltinDataset> open_idx(const std::string& images, const std::string& labels) {
  return std::make_shared<IdxDataset>(images, labels);
}

}  // namespace ringside::pipeline
