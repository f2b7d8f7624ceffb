#include "platform/storage/npy.hpp"

#include <fmt/format.h>

#include "platform/base/bytes.hpp"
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

ElementType type_in(std::string_view header) {
  const std::string_view quoted = value_of(header, "descr");
  if (quoted.starts_with('[')) throw InputError("it holds records: save each field as an array of its own");
  const std::string_view description = quoted.empty() ? "" : quoted.substr(1, quoted.find(quoted[0], 1) - 1);
  const std::string_view type = description.substr(description.find_first_of("<>|=") == 0 ? 1 : 0);
  if (type.starts_with('O')) throw InputError("it holds pickled Python objects: save an array of numbers instead");
  if (!base::is_among(type, std::array{"b1", "u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8"})) {
    throw InputError(fmt::format("its values have the type '{}', and not a boolean, integer or floating-point one",
                                 base::printable(description.substr(0, 40))));
  }
  return {type == "b1" ? 'u' : type[0], static_cast<std::size_t>(type[1] - '0'), description.starts_with('>')};
}

std::vector<std::size_t> shape_in(std::string_view header) {
  constexpr std::size_t kMaxAxes = 64;
  const std::string_view tuple = value_of(header, "shape");
  if (!tuple.starts_with('(') || tuple.find(')') == std::string_view::npos) throw InputError("its header is damaged");
  auto sides = base::split(tuple.substr(1, tuple.find(')') - 1), ',');
  if (base::trim(sides.back()).empty()) sides.pop_back();
  if (sides.size() > kMaxAxes)
    throw InputError(fmt::format("it has {} axes, and the limit is {}", sides.size(), kMaxAxes));
  std::vector<std::size_t> shape;
  for (std::string_view side : sides) {
    side = base::trim(side);
    if (side.ends_with('L')) side.remove_suffix(1);  // Python 2's long integers.
    const auto length = base::parse_integer<std::size_t>(side);
    if (!length)
      throw InputError(fmt::format("its header is damaged: its shape has '{}'", base::printable(side.substr(0, 40))));
    shape.push_back(*length);
  }
  return shape;
}

}  // namespace

ArrayView read_npy(std::string_view file, bool may_have_no_items) {
  if (!file.starts_with(kNpyMagic)) throw InputError("it is not a .npy file");
  const int version = base::field<std::uint8_t>(file, 6);
  if (version < 1 || version > 3)
    throw InputError(fmt::format("it has version {} of the .npy format, not 1 to 3", version));
  const std::size_t length = version == 1 ? base::field<std::uint16_t>(file, 8) : base::field<std::uint32_t>(file, 8);
  file.remove_prefix(version == 1 ? 10 : 12);
  if (length > file.size()) throw InputError("it is truncated inside its header");
  const std::string_view header = file.substr(0, length);
  const std::string_view data = file.substr(length);

  const ElementType type = type_in(header);
  const std::string_view order = value_of(header, "fortran_order");
  if (!order.starts_with("True") && !order.starts_with("False")) throw InputError("its header is damaged");
  std::vector<std::size_t> shape = shape_in(header);
  const std::size_t bytes = array_bytes(type.bytes, shape).value_or(0);
  const bool has_no_items = !shape.empty() && shape.front() == 0;
  if (bytes == 0 && !(may_have_no_items && has_no_items))
    throw InputError(fmt::format("it holds no usable data: its header says {}", fmt::join(shape, " x ")));
  if (bytes != data.size()) {
    throw InputError(fmt::format("it {}: values of shape ({}) need {} bytes, and it has {}",
                                 bytes > data.size() ? "is truncated" : "does not match its header",
                                 fmt::join(shape, ", "), bytes, data.size()));
  }
  return {type, std::move(shape), data, order.starts_with("True")};
}

bool has_own_npy_header(std::string_view file) {
  return file.size() > 10 && file.starts_with(kNpyMagic) && file.substr(10).starts_with(kOwnHeaderStart);
}

std::string npy_header(DataType type, const std::vector<std::size_t>& shape) {
  const char* description = "<f4";
  if (type == DataType::kUint8) description = "|u1";
  if (type == DataType::kInt64) description = "<i8";
  std::string text = fmt::format("{}{}{}), 'descr': '{}', 'fortran_order': False, }}", kOwnHeaderStart,
                                 fmt::join(shape, ", "), shape.size() == 1 ? "," : "", description);
  text.append(63 - (text.size() + 10) % 64, ' ').push_back('\n');
  return std::string(kNpyMagic) +
         std::string{1, 0, static_cast<char>(text.size()), static_cast<char>(text.size() >> 8U)} + text;
}

}  // namespace ringside::storage
