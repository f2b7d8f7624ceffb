#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include <ringside/tensor.hpp>

namespace ringside::storage {

constexpr std::string_view kNpyMagic = "\x93NUMPY";

/// A view of the content of a .npy file, whose size has been checked against its header.
class NpyArray {
 public:
  explicit NpyArray(std::string_view file);

  [[nodiscard]] const std::vector<std::size_t>& shape() const { return shape_; }
  [[nodiscard]] std::string_view data() const { return data_; }
  [[nodiscard]] std::size_t element_bytes() const { return element_bytes_; }
  [[nodiscard]] bool is_integer() const { return kind_ != 'f'; }
  [[nodiscard]] bool is_signed() const { return kind_ == 'i'; }
  [[nodiscard]] bool is_big_endian() const { return big_endian_; }
  /// Bytes and booleans stay bytes, other integers become int64, and the rest float32.
  [[nodiscard]] DataType natural_type() const;

  /// The length of the first axis. A scalar is one item.
  [[nodiscard]] std::size_t items() const { return shape_.empty() ? 1 : shape_.front(); }
  [[nodiscard]] std::vector<std::size_t> item_shape() const;
  /// Empty if an item is not in one piece.
  [[nodiscard]] std::string_view stored(std::size_t item) const;
  /// Writes an item in row-major order, as the natural type, or as int64 if it is an integer.
  void read(std::size_t item, DataType type, std::byte* to) const;

 private:
  void read_header(std::string_view text);
  void read_type(std::string_view description);
  void convert(const char* from, std::size_t stride, std::size_t count, DataType type, std::byte* to) const;

  std::vector<std::size_t> shape_;
  char kind_ = 0;
  std::size_t element_bytes_ = 0;
  bool big_endian_ = false;
  bool fortran_order_ = false;
  std::size_t item_elements_ = 1;
  std::string_view data_;
};

/// The start of a .npy file of uint8, int64 or float32.
std::string npy_header(DataType type, const std::vector<std::size_t>& shape);
/// Whether `npy_header` made it.
bool has_own_npy_header(std::string_view file);

}  // namespace ringside::storage
