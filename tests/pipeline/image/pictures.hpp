#pragma once

#include "pipeline/image/picture.hpp"
#include "tests/pipeline/samples.hpp"

namespace ringside::test {

inline std::string pixels_of(const pipeline::Picture& picture) {
  std::string bytes;
  for (int y = 0; y < picture.height; ++y) bytes.append(reinterpret_cast<char*>(picture.row(y)), picture.row_bytes());
  return bytes;
}

inline int largest_gap(const std::string& a, const std::string& b) {
  int gap = a.size() == b.size() ? 0 : 256;
  for (std::size_t i = 0; i < a.size() && i < b.size(); ++i)
    gap = std::max(gap, std::abs(std::uint8_t(a[i]) - std::uint8_t(b[i])));
  return gap;
}

inline std::shared_ptr<const Dataset> one_image(const Scratch& folder, const std::string& file,
                                                const DatasetOptions& options) {
  put_file(folder, "class/misnamed.jpg", file);
  return open_dataset(folder.path(), options);
}

}  // namespace ringside::test
