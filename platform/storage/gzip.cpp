#include "platform/storage/gzip.hpp"

#include <fmt/core.h>
#include <zlib.h>

#include "platform/base/host_memory.hpp"
#include "platform/base/text.hpp"

namespace ringside::storage {

Buffer gunzip(std::string_view file, std::size_t limit, const std::string& path) {
  const auto room = std::make_shared<Buffer>(base::map_pages(limit));
  z_stream stream{};
  constexpr int kGzipOnly = 16 + MAX_WBITS;
  if (inflateInit2(&stream, kGzipOnly) != Z_OK) throw Error("cannot start zlib");
  const std::unique_ptr<z_stream, decltype(&inflateEnd)> closer(&stream, inflateEnd);
  auto* const start = reinterpret_cast<Bytef*>(const_cast<char*>(file.data()));
  stream.next_in = start;
  stream.next_out = room->data<Bytef>();
  const auto unread = [&] { return file.size() - (stream.next_in - start); };
  const auto written = [&] { return static_cast<std::size_t>(stream.next_out - room->data<Bytef>()); };
  while (written() < limit) {
    constexpr std::size_t kLargestPiece = 1U << 30U;  // zlib counts in 32 bits.
    stream.avail_in = std::min(unread(), kLargestPiece);
    stream.avail_out = std::min(limit - written(), kLargestPiece);
    const int status = inflate(&stream, Z_NO_FLUSH);
    if (status == Z_STREAM_END) {
      // A gzip file may hold several members, and tape-style padding after the last.
      if (!is_gzip(file.substr(file.size() - unread()))) break;
      inflateReset(&stream);
    } else if (status == Z_BUF_ERROR) {
      throw InputError(fmt::format("{} is truncated: its gzip data stops early", path));
    } else if (status != Z_OK) {
      throw InputError(fmt::format("{} is damaged: {}", path, stream.msg != nullptr ? stream.msg : zError(status)));
    }
  }
  return {std::shared_ptr<void>(room, room->data()), written()};
}

void gunzip_into(Spool& spool, const std::string& path) {
  const std::unique_ptr<gzFile_s, decltype(&gzclose)> packed(gzdopen(File(path).duplicate().release(), "rb"), gzclose);
  if (!packed) throw InputError(fmt::format("cannot read {}: {}", base::printable(path), std::strerror(errno)));
  std::string piece(std::size_t{1} << 18U, '\0');
  for (int count = 0; (count = gzread(packed.get(), piece.data(), piece.size())) > 0;)
    spool.append(std::string_view(piece).substr(0, count));
  int status = Z_OK;
  gzerror(packed.get(), &status);
  if (status == Z_OK) return;
  throw InputError(fmt::format("cannot read {}: its gzip data is {}", base::printable(path),
                               status == Z_BUF_ERROR ? "truncated" : "damaged"));
}

}  // namespace ringside::storage
