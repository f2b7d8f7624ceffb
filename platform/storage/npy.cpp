#include "platform/storage/npy.hpp"

#include <fmt/format.h>

#include "platform/base/bytes.hpp"
#include "platform/base/number_formats.hpp"
#include "platform/base/text.hpp"

namespace ringside::storage {
namespace {

/// The keys may come in any order. NumPy sorts them, so a header that starts like this is Ringside's.
constexpr std::string_view kOwnHeaderStart = "{'shape': (";

/// The text after a key of the header's dictionary.
std::string_view value_of(std::string_view header, std::string_view key) {
  for (const char quote : {'\'', '"'}) {
    const std::size_t colon = header.find(':', header.find(fmt::format("{0}{1}{0}", quote, key)));
    if (colon != std::string_view::npos) return base::trim(header.substr(colon + 1));
  }
  throw InputError(fmt::format("its header is damaged: it has no '{}'", key));
}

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

NpyArray::NpyArray(std::string_view file) {
  if (!file.starts_with(kNpyMagic)) throw InputError("it is not a .npy file");
  const int version = base::field<std::uint8_t>(file, 6);
  if (version < 1 || version > 3)
    throw InputError(fmt::format("it has version {} of the .npy format, not 1 to 3", version));
  const std::size_t length = version == 1 ? base::field<std::uint16_t>(file, 8) : base::field<std::uint32_t>(file, 8);
  file.remove_prefix(version == 1 ? 10 : 12);
  if (length > file.size()) throw InputError("it is truncated inside its header");
  read_header(file.substr(0, length));
  data_ = file.substr(length);

  std::size_t bytes = element_bytes_;
  bool overflow = false;
  for (const std::size_t side : shape_) overflow = __builtin_mul_overflow(bytes, side, &bytes) || overflow;
  if (overflow || bytes == 0) {
    throw InputError(fmt::format("it holds no usable data: its header says {}", fmt::join(shape_, " x ")));
  }
  if (bytes != data_.size()) {
    throw InputError(fmt::format("it {}: values of shape ({}) need {} bytes, and it has {}",
                                 bytes > data_.size() ? "is truncated" : "does not match its header",
                                 fmt::join(shape_, ", "), bytes, data_.size()));
  }
  item_elements_ = bytes / element_bytes_ / items();
  fortran_order_ = fortran_order_ && shape_.size() > 1;
}

void NpyArray::read_header(std::string_view text) {
  constexpr std::size_t kMaxAxes = 64;
  const std::string_view description = value_of(text, "descr");
  if (description.starts_with('[')) throw InputError("it holds records: save each field as an array of its own");
  read_type(description.empty() ? "" : description.substr(1, description.find(description[0], 1) - 1));

  const std::string_view order = value_of(text, "fortran_order");
  fortran_order_ = order.starts_with("True");
  const std::string_view shape = value_of(text, "shape");
  if ((!fortran_order_ && !order.starts_with("False")) || !shape.starts_with('(') ||
      shape.find(')') == std::string_view::npos) {
    throw InputError("its header is damaged");
  }
  auto sides = base::split(shape.substr(1, shape.find(')') - 1), ',');
  if (base::trim(sides.back()).empty()) sides.pop_back();
  if (sides.size() > kMaxAxes)
    throw InputError(fmt::format("it has {} axes, and the limit is {}", sides.size(), kMaxAxes));
  for (std::string_view side : sides) {
    side = base::trim(side);
    if (side.ends_with('L')) side.remove_suffix(1);  // Python 2's long integers.
    const auto length = base::parse_integer<std::size_t>(side);
    if (!length) {
      throw InputError(fmt::format("its header is damaged: its shape has '{}'", base::printable(side.substr(0, 40))));
    }
    shape_.push_back(*length);
  }
}

void NpyArray::read_type(std::string_view description) {
  std::string_view type = description;
  big_endian_ = type.starts_with('>');
  if (type.find_first_of("<>|=") == 0) type.remove_prefix(1);
  if (type.starts_with('O')) throw InputError("it holds pickled Python objects: save an array of numbers instead");
  if (!base::is_among(type, std::array{"b1", "u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8"})) {
    throw InputError(fmt::format("its values have the type '{}', and not a boolean, integer or floating-point one",
                                 base::printable(description.substr(0, 40))));
  }
  kind_ = type[0];
  element_bytes_ = type[1] - '0';
}

DataType NpyArray::natural_type() const {
  if (!is_integer()) return DataType::kFloat32;
  return element_bytes_ == 1 && !is_signed() ? DataType::kUint8 : DataType::kInt64;
}

std::vector<std::size_t> NpyArray::item_shape() const {
  return {shape_.begin() + (shape_.empty() ? 0 : 1), shape_.end()};
}

std::string_view NpyArray::stored(std::size_t item) const {
  return fortran_order_ ? "" : data_.substr(item * item_elements_ * element_bytes_, item_elements_ * element_bytes_);
}

void NpyArray::read(std::size_t item, DataType type, std::byte* to) const {
  if (!fortran_order_) return convert(stored(item).data(), element_bytes_, item_elements_, type, to);
  // A run along the last axis at a time. In the file, the first axis varies fastest.
  const std::size_t run = shape_.back();
  for (std::size_t number = 0; number < item_elements_ / run; ++number) {
    std::size_t place = 0;
    for (std::size_t axis = shape_.size() - 2, rest = number; axis > 0; rest /= shape_[axis--]) {
      place = place * shape_[axis] + rest % shape_[axis];
    }
    convert(&data_[(place * items() + item) * element_bytes_], data_.size() / run, run, type,
            to + number * run * size_of(type));
  }
}

void NpyArray::convert(const char* from, std::size_t stride, std::size_t count, DataType type, std::byte* to) const {
  using base::Plain;
  const auto integers = [&]<class Signed>(Signed) {
    if (is_signed()) return convert_as<base::Plain<Signed>, std::int64_t>(from, stride, count, big_endian_, to);
    convert_as<base::Plain<std::make_unsigned_t<Signed>>, std::int64_t>(from, stride, count, big_endian_, to);
  };
  if (type == DataType::kUint8)
    return convert_as<base::Plain<std::uint8_t>, std::uint8_t>(from, stride, count, false, to);
  if (type == DataType::kFloat32) {
    if (element_bytes_ == 2) return convert_as<base::Float16, float>(from, stride, count, big_endian_, to);
    if (element_bytes_ == 4) return convert_as<base::Plain<float>, float>(from, stride, count, big_endian_, to);
    return convert_as<base::Plain<double>, float>(from, stride, count, big_endian_, to);
  }
  if (element_bytes_ == 1) return integers(std::int8_t{});
  if (element_bytes_ == 2) return integers(std::int16_t{});
  if (element_bytes_ == 4) return integers(std::int32_t{});
  integers(std::int64_t{});
}

bool has_own_npy_header(std::string_view file) {
  return file.size() > 10 && file.starts_with(kNpyMagic) && file.substr(10).starts_with(kOwnHeaderStart);
}

std::string npy_header(DataType type, const std::vector<std::size_t>& shape) {
  const char* description = type == DataType::kUint8 ? "|u1" : (type == DataType::kInt64 ? "<i8" : "<f4");
  std::string text = fmt::format("{}{}{}), 'descr': '{}', 'fortran_order': False, }}", kOwnHeaderStart,
                                 fmt::join(shape, ", "), shape.size() == 1 ? "," : "", description);
  text.append(63 - (text.size() + 10) % 64, ' ').push_back('\n');
  return std::string(kNpyMagic) +
         std::string{1, 0, static_cast<char>(text.size()), static_cast<char>(text.size() >> 8U)} + text;
}

}  // namespace ringside::storage
