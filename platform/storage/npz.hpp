#pragma once

// An .npz file is a zip archive of .npy files.

#include <string>
#include <string_view>
#include <vector>

#include <ringside/buffer.hpp>

namespace ringside::storage {

/// What NumPy calls the first array that is saved without a name.
constexpr const char* kUnnamedArray = "arr_0.npy";

bool has_npz_ending(std::string_view name);
/// Whether it is such a file, and stands for a folder of arrays. One that has only `kUnnamedArray` stands for that.
bool is_npz_folder(const std::string& path);

std::vector<std::string> npz_members(const std::string& path);

/// Unpacks a member into TMPDIR, checks its checksum, and maps it.
Buffer map_npz_member(const std::string& path, const std::string& member);

}  // namespace ringside::storage
