#include "platform/storage/npz.hpp"

#include <fmt/core.h>
#include <zip.h>

#include <filesystem>
#include <memory>

#include "platform/base/text.hpp"
#include "platform/storage/file.hpp"
#include "platform/storage/path.hpp"

namespace ringside::storage {
namespace {

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

Archive open_archive(const std::string& path) {
  if (is_remote(path))
    throw InputError(base::printable(path) + " is an .npz file, which must be local: download or unzip it");
  int code = 0;
  Archive archive(zip_open(path.c_str(), ZIP_RDONLY, &code), zip_discard);
  if (archive) return archive;
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  const std::string cause = zip_error_strerror(&error);
  zip_error_fini(&error);
  throw InputError(fmt::format("{} is truncated, or is no .npz file: {}", base::printable(path), cause));
}

}  // namespace

bool has_npz_ending(std::string_view name) {
  return name.size() > 4 && base::lower_case(name.substr(name.size() - 4)) == ".npz";
}

bool is_npz_folder(const std::string& path) {
  std::error_code missing;
  return has_npz_ending(path) && std::filesystem::is_regular_file(path, missing) &&
         npz_members(path) != std::vector<std::string>{kUnnamedArray};
}

std::vector<std::string> npz_members(const std::string& path) {
  const Archive archive = open_archive(path);
  std::vector<std::string> names;
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive.get(), 0); ++index) {
    const char* name = zip_get_name(archive.get(), index, 0);
    names.emplace_back(name != nullptr ? name : "");
    if (!names.back().ends_with(".npy") || names.back().find('/') != std::string::npos)
      throw InputError(fmt::format("{} holds '{}', which is no array of its own: unzip it", base::printable(path),
                                   base::excerpt(names.back())));
  }
  return names;
}

Buffer map_npz_member(const std::string& path, const std::string& member) {
  const auto damage = [&](const char* cause) {
    return InputError(fmt::format("{} in {} is damaged: {}", base::printable(member), base::printable(path), cause));
  };
  const Archive archive = open_archive(path);
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(zip_fopen(archive.get(), member.c_str(), 0),
                                                                zip_fclose);
  if (!file) throw damage(zip_strerror(archive.get()));
  Spool spool;
  std::string piece(std::size_t{1} << 18U, '\0');
  for (zip_int64_t count = 0; (count = zip_fread(file.get(), piece.data(), piece.size())) != 0;) {
    if (count < 0) throw damage(zip_file_strerror(file.get()));
    spool.append(std::string_view(piece).substr(0, count));
  }
  return spool.file().map();
}

}  // namespace ringside::storage
