#include <fmt/format.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <cstring>

#include <ringside/error.hpp>

#include "pipeline/formats/formats.hpp"
#include "pipeline/mapped_dataset.hpp"
#include "platform/base/bytes.hpp"
#include "platform/storage/file.hpp"

namespace ringside::pipeline {
namespace {

template <class Value>
Value big_endian(const std::byte* at) {
  return base::load<Value>(reinterpret_cast<const char*>(at), true);
}

struct ElementType {
  template <class Value>
  static constexpr ElementType of(int code) {
    return {code, sizeof(Value), std::is_integral_v<Value>,
            [](const std::byte* at) { return static_cast<double>(big_endian<Value>(at)); }};
  }

  int code;
  std::size_t bytes;
  bool integer;
  double (*read)(const std::byte*);
};

constexpr int kUnsignedByte = 0x08;
constexpr std::array kElementTypes{ElementType::of<std::uint8_t>(kUnsignedByte),
                                   ElementType::of<std::int8_t>(0x09),
                                   ElementType::of<std::int16_t>(0x0b),
                                   ElementType::of<std::int32_t>(0x0c),
                                   ElementType::of<float>(0x0d),
                                   ElementType::of<double>(0x0e)};

/// One IDX file, whose size has been checked against its header.
class IdxArray {
 public:
  /// `file` must outlive it.
  IdxArray(const std::string& path, std::string_view file)
      : name_(base::printable(path)),
        file_(std::shared_ptr<void>(std::shared_ptr<void>(), const_cast<char*>(file.data())), file.size()) {
    if (storage::is_gzip(storage::view_of(file_))) {
      constexpr std::size_t kLongestHeader = 4 + 4 * 255;
      read_header(storage::gunzip(storage::view_of(file_), kLongestHeader, path));
      if (promised_bytes_ / storage::kGzipLargestRatio > file_.bytes())
        refuse_size("is truncated", "cannot hold that many");
      file_ = storage::gunzip(storage::view_of(file_), promised_bytes_ + 1, path);
    } else {
      read_header(file_);
    }
    if (file_.bytes() < promised_bytes_) refuse_size("is truncated", fmt::format("has only {}", file_.bytes()));
    if (file_.bytes() > promised_bytes_) refuse_size("does not match its header", "has more");
  }

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const ElementType& type() const { return *type_; }
  [[nodiscard]] std::size_t items() const { return shape_.front(); }
  [[nodiscard]] std::vector<std::size_t> item_shape() const { return {shape_.begin() + 1, shape_.end()}; }
  [[nodiscard]] std::size_t item_bytes() const { return item_bytes_; }
  [[nodiscard]] const std::byte* item(std::size_t index) const {
    return file_.data() + header_bytes() + index * item_bytes_;
  }

 private:
  [[nodiscard]] std::size_t header_bytes() const { return 4 + 4 * shape_.size(); }

  void read_header(const Buffer& start) {
    if (start.bytes() < 4) throw InputError(fmt::format("{} is truncated: it has {} bytes", name_, start.bytes()));
    const auto* magic = start.data<std::uint8_t>();
    type_ = std::find_if(kElementTypes.begin(), kElementTypes.end(), [&](auto type) { return type.code == magic[2]; });
    if (magic[0] != 0 || magic[1] != 0 || type_ == kElementTypes.end() || magic[3] == 0) {
      throw InputError(fmt::format("{} is not an IDX file: it starts with the bytes {:02x}", name_,
                                   fmt::join(magic, magic + 4, " ")));
    }
    shape_.resize(magic[3]);
    if (start.bytes() < header_bytes()) throw InputError(fmt::format("{} is truncated inside its header", name_));
    promised_bytes_ = type_->bytes;
    bool overflow = false;
    for (std::size_t axis = 0; axis < shape_.size(); ++axis) {
      shape_[axis] = big_endian<std::uint32_t>(start.data() + 4 + 4 * axis);
      overflow = __builtin_mul_overflow(promised_bytes_, shape_[axis], &promised_bytes_) || overflow;
    }
    if (overflow || promised_bytes_ == 0 || promised_bytes_ > SIZE_MAX / 2) {
      throw InputError(fmt::format("{} holds no usable data: its header says {}", name_, fmt::join(shape_, " x ")));
    }
    item_bytes_ = promised_bytes_ / items();
    promised_bytes_ += header_bytes();
  }

  [[noreturn]] void refuse_size(const char* fault, const std::string& found) const {
    throw InputError(fmt::format("{} {}: {} values need {} bytes, and it {}", name_, fault, fmt::join(shape_, " x "),
                                 promised_bytes_, found));
  }

  std::string name_;
  Buffer file_;
  const ElementType* type_ = nullptr;
  std::vector<std::size_t> shape_;
  std::size_t item_bytes_ = 0;
  std::size_t promised_bytes_ = 0;
};

class IdxDataset final : public MappedDataset {
 public:
  IdxDataset(const std::string& images, const std::string& labels)
      : images_(images, map(images)), labels_(labels, map(labels)) {
    if (!labels_.type().integer || labels_.item_bytes() != labels_.type().bytes) {
      throw InputError(fmt::format("{} does not hold labels: expected one integer for each sample", labels_.name()));
    }
    if (images_.items() != labels_.items()) {
      throw InputError(fmt::format("{} has {} samples, but {} has {} labels", images_.name(), images_.items(),
                                   labels_.name(), labels_.items()));
    }
    for (std::size_t index = 0; index < labels_.items(); ++index) {
      if (label(index) < 0) {
        throw InputError(fmt::format("{}: sample {} has the negative label {}", labels_.name(), index, label(index)));
      }
      counter_.add(label(index));
    }
    counter_.describe(origin);
    note_mapping({reinterpret_cast<const char*>(images_.item(0)), images_.items() * images_.item_bytes()});
  }

  [[nodiscard]] std::size_t size() const override { return images_.items(); }

  [[nodiscard]] SampleSpec spec() const override {
    return {.input = {holds_bytes() ? DataType::kUint8 : DataType::kFloat32, images_.item_shape()},
            .classes = counter_.classes()};
  }

  void read(std::size_t index, const Sample& sample) const override {
    const std::byte* stored = images_.item(index);
    if (holds_bytes()) {
      std::memcpy(sample.input.data(), stored, images_.item_bytes());
    } else {
      for (std::size_t at = 0; at < sample.input.size(); at += sizeof(float), stored += images_.type().bytes) {
        const auto value = static_cast<float>(images_.type().read(stored));
        std::memcpy(&sample.input[at], &value, sizeof value);
      }
    }
    const std::int64_t target = label(index);
    std::memcpy(sample.target.data(), &target, sizeof target);
  }

  [[nodiscard]] std::string name(std::size_t index) const override {
    return fmt::format("sample {} of {}", index, images_.name());
  }

  [[nodiscard]] std::string_view stored(std::size_t index) const override {
    return {reinterpret_cast<const char*>(images_.item(index)), images_.item_bytes()};
  }

  /// Every label, and a spread of the samples.
  [[nodiscard]] std::uint64_t fingerprint() const override {
    std::uint64_t hash = XXH3_64bits(labels_.item(0), size() * labels_.item_bytes());
    for (std::size_t index = 0; index < size(); index += size() / 64 + 1) {
      hash = XXH3_64bits_withSeed(images_.item(index), images_.item_bytes(), hash);
    }
    return hash;
  }

 private:
  [[nodiscard]] bool holds_bytes() const { return images_.type().code == kUnsignedByte; }
  [[nodiscard]] std::int64_t label(std::size_t index) const {
    return static_cast<std::int64_t>(labels_.type().read(labels_.item(index)));
  }

  IdxArray images_;
  IdxArray labels_;
  ClassCounter counter_;
};

}  // namespace

bool is_idx(std::string_view start) {
  return start.size() >= 8 && start[0] == 0 && start[1] == 0 && start[3] >= 1 && start[3] <= 8 &&
         std::any_of(kElementTypes.begin(), kElementTypes.end(), [&](auto type) { return type.code == start[2]; });
}

std::shared_ptr<BuiltinDataset> open_idx(const std::string& images, const std::string& labels) {
  return std::make_shared<IdxDataset>(images, labels);
}

}  // namespace ringside::pipeline
