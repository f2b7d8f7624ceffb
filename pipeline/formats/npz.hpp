#pragma once

// An .npz file is a zip archive of .npy files.

#include <string>
#include <string_view>
#include <vector>

#include <ringside/device.hpp>

namespace ringside {

bool has_npz_ending(std::string_view name);
/// Whether it has that ending, and is a file.
bool is_npz(const std::string& path);

std::vector<std::string> npz_members(const std::string& path);

/// Unpacks a member into TMPDIR, checks its checksum, and maps it.
Buffer map_npz_member(const std::string& path, const std::string& member);

}  // namespace ringside
