#pragma once

#include <string>

#include "platform/storage/array.hpp"

namespace ringside::storage {

constexpr std::string_view kNpyMagic = "\x93NUMPY";

/// Returns a view into a .npy file, or throws an `InputError` unless its size matches its header. Booleans are bytes.
ArrayView read_npy(std::string_view file, bool may_have_no_items = false);

/// The start of a .npy file of uint8, int64 or float32.
std::string npy_header(DataType type, const std::vector<std::size_t>& shape);
/// Whether `npy_header` made it.
bool has_own_npy_header(std::string_view file);

}  // namespace ringside::storage
