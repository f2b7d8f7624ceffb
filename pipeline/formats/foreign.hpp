#pragma once

#include <array>
#include <string_view>

namespace ringside::pipeline {

/// What to tell a user about a file that people try, and that would otherwise pass for tokens or text. Null for others.
inline const char* advice_on(std::string_view start) {
  constexpr std::array<std::pair<std::string_view, const char*>, 13> kForeign{{
      {"PK\3\4", "it is a zip archive: unzip it, or name it .npz if it is one"},
      {"\x1f\x8b\x08", "it is gzipped, and neither IDX nor tar: unpack it"},
      {"\x28\xb5\x2f\xfd", "it is compressed with zstd: unpack it"},
      {"\3757zXZ", "it is compressed with xz: unpack it"},
      {"BZh91AY", "it is compressed with bzip2: unpack it"},
      {"\x89HDF", "it is an HDF5 file: export it as .npy"},
      {"\x80\2}q", "it is a Python pickle: use CIFAR's binary version, or export it as .npy"},
      {"\x80\3}q", "it is a Python pickle: export it as .npy"},
      {"\x80\4\x95", "it is a Python pickle: export it as .npy"},
      {"\x80\5\x95", "it is a Python pickle: export it as .npy"},
      {"\xff\xfe", "it is UTF-16 text: save it as UTF-8"},
      {"\xfe\xff", "it is UTF-16 text: save it as UTF-8"},
      {"version https://git-lfs", "it is a Git LFS pointer: fetch the data with 'git lfs pull'"},
  }};
  for (const auto& [magic, advice] : kForeign) {
    if (start.starts_with(magic)) return advice;
  }
  return nullptr;
}

}  // namespace ringside::pipeline
