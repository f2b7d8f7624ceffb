#include "platform/storage/array.hpp"

#include "platform/base/bytes.hpp"
#include "platform/base/number_formats.hpp"

namespace ringside::storage {
namespace {

template <class Format, class To>
void convert_as(const char* from, std::size_t stride, std::size_t count, bool big_endian, std::byte* to) {
  using Stored = typename Format::Stored;
  const auto put = [to](std::size_t i, Stored stored) {
    const auto value = static_cast<To>(Format::load(stored));  // NOLINT(*-signed-char-misuse): int8 is a number
    std::memcpy(to + i * sizeof value, &value, sizeof value);
  };
  if (big_endian || stride != sizeof(Stored)) {
    for (std::size_t i = 0; i < count; ++i) put(i, base::load<Stored>(from + i * stride, big_endian));
  } else if (std::is_same_v<Stored, To>) {
    std::memcpy(to, from, count * sizeof(To));
  } else {
    for (std::size_t i = 0; i < count; ++i) put(i, base::load<Stored>(from + i * sizeof(Stored)));
  }
}

}  // namespace

DataType ElementType::natural_type() const {
  if (!is_integer()) return DataType::kFloat32;
  return kind == 'u' && bytes == 1 ? DataType::kUint8 : DataType::kInt64;
}

void ElementType::convert(const char* from, std::size_t stride, std::size_t count, DataType type, std::byte* to) const {
  using base::Plain;
  if (type == DataType::kUint8) return convert_as<Plain<std::uint8_t>, std::uint8_t>(from, stride, count, false, to);
  if (!is_integer()) {
    if (bytes == 2) return convert_as<base::Float16, float>(from, stride, count, big_endian, to);
    if (bytes == 4) return convert_as<Plain<float>, float>(from, stride, count, big_endian, to);
    return convert_as<Plain<double>, float>(from, stride, count, big_endian, to);
  }
  const auto integers = [&]<class Integer>(Integer) {
    if (type == DataType::kFloat32) return convert_as<Plain<Integer>, float>(from, stride, count, big_endian, to);
    convert_as<Plain<Integer>, std::int64_t>(from, stride, count, big_endian, to);
  };
  if (bytes == 1) return kind == 'i' ? integers(std::int8_t{}) : integers(std::uint8_t{});
  if (bytes == 2) return kind == 'i' ? integers(std::int16_t{}) : integers(std::uint16_t{});
  if (bytes == 4) return kind == 'i' ? integers(std::int32_t{}) : integers(std::uint32_t{});
  return kind == 'i' ? integers(std::int64_t{}) : integers(std::uint64_t{});
}

std::optional<std::size_t> array_bytes(std::size_t element_bytes, const std::vector<std::size_t>& shape) {
  std::size_t bytes = element_bytes;
  for (const std::size_t side : shape) {
    if (__builtin_mul_overflow(bytes, side, &bytes)) return std::nullopt;
  }
  return bytes;
}

ArrayView::ArrayView(ElementType type, std::vector<std::size_t> shape, std::string_view data, bool fortran_order)
    : type_(type),
      shape_(std::move(shape)),
      data_(data),
      fortran_order_(fortran_order && shape_.size() > 1),
      item_elements_(data.size() / type.bytes / std::max<std::size_t>(items(), 1)) {}

std::vector<std::size_t> ArrayView::item_shape() const {
  return {shape_.begin() + (shape_.empty() ? 0 : 1), shape_.end()};
}

std::string_view ArrayView::stored(std::size_t item) const {
  return fortran_order_ ? "" : data_.substr(item * item_elements_ * type_.bytes, item_elements_ * type_.bytes);
}

void ArrayView::read(std::size_t item, DataType type, void* to) const {
  auto* bytes = static_cast<std::byte*>(to);
  if (!fortran_order_) return type_.convert(stored(item).data(), type_.bytes, item_elements_, type, bytes);
  // A run along the last axis at a time. In the file, the first axis varies fastest.
  const std::size_t run = shape_.back();
  for (std::size_t number = 0; number < item_elements_ / run; ++number) {
    std::size_t place = 0;
    for (std::size_t axis = shape_.size() - 2, rest = number; axis > 0; rest /= shape_[axis--]) {
      place = place * shape_[axis] + rest % shape_[axis];
    }
    type_.convert(&data_[(place * items() + item) * type_.bytes], data_.size() / run, run, type,
                  bytes + number * run * size_of(type));
  }
}

}  // namespace ringside::storage
