#pragma once

#include "platform/storage/file.hpp"

namespace ringside::storage {

inline bool is_gzip(std::string_view file) { return file.starts_with("\x1f\x8b"); }

/// Deflate cannot shrink data by more than this.
constexpr std::size_t kGzipLargestRatio = 1032;

/// Unpacks the start of a gzip file: up to `limit` bytes. If the data ends sooner, its checksum has been verified.
/// `path` is for messages.
Buffer gunzip(std::string_view file, std::size_t limit, const std::string& path);

/// Appends all that a gzip file unpacks to.
void gunzip_into(Spool& spool, const std::string& path);

}  // namespace ringside::storage
