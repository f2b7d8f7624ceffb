#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include <ringside/data_type.hpp>

namespace ringside::storage {

/// How a file stores numbers.
struct ElementType {
  [[nodiscard]] bool is_integer() const { return kind != 'f'; }
  /// Unsigned bytes stay bytes, other integers become int64, and the rest float32.
  [[nodiscard]] DataType natural_type() const;
  /// Writes `count` numbers that lie `stride` bytes apart as the natural type, as float32, or as int64 if they are
  /// integers.
  void convert(const char* from, std::size_t stride, std::size_t count, DataType type, std::byte* to) const;
  /// For a type of integers.
  [[nodiscard]] std::int64_t integer_at(const char* from) const {
    std::int64_t value = 0;
    convert(from, bytes, 1, DataType::kInt64, reinterpret_cast<std::byte*>(&value));
    return value;
  }

  /// As in NumPy: 'u' for unsigned integers, 'i' for signed ones and 'f' for floating point.
  char kind = 'u';
  std::size_t bytes = 1;
  bool big_endian = false;
};

/// The bytes in an array of this shape. Empty if that overflows.
std::optional<std::size_t> array_bytes(std::size_t element_bytes, const std::vector<std::size_t>& shape);

/// A view of an array in a file. Its first axis counts its items, and a scalar is one item.
class ArrayView {
 public:
  /// `data` has just the bytes that the shape needs, which are none only if there are no items.
  ArrayView(ElementType type, std::vector<std::size_t> shape, std::string_view data, bool fortran_order = false);

  [[nodiscard]] const ElementType& type() const { return type_; }
  [[nodiscard]] const std::vector<std::size_t>& shape() const { return shape_; }
  [[nodiscard]] std::string_view data() const { return data_; }
  [[nodiscard]] std::size_t items() const { return shape_.empty() ? 1 : shape_.front(); }
  [[nodiscard]] std::vector<std::size_t> item_shape() const;
  /// Empty if an item is not in one piece.
  [[nodiscard]] std::string_view stored(std::size_t item) const;
  /// Writes an item in row-major order, as a type that `ElementType::convert` takes.
  void read(std::size_t item, DataType type, void* to) const;

 private:
  ElementType type_;
  std::vector<std::size_t> shape_;
  std::string_view data_;
  bool fortran_order_;
  std::size_t item_elements_;
};

}  // namespace ringside::storage
