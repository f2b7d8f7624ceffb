#include "runtime/train/checkpoint/store.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <xxhash.h>

#include <cerrno>
#include <cstring>
#include <utility>

#include <ringside/error.hpp>

#include "platform/base/bytes.hpp"
#include "platform/base/json.hpp"
#include "platform/base/output_file.hpp"
#include "platform/base/text.hpp"
#include "platform/storage/file.hpp"
#include "platform/storage/path.hpp"
#include "runtime/train/checkpoint/version1.hpp"

namespace ringside::train {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

constexpr std::string_view kPrefix = "step-";
constexpr std::string_view kUnfinishedPrefix = ".unfinished-";
constexpr const char* kStateFile = "state.json";

std::string checksum(const std::vector<std::string_view>& pieces) {
  const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state(XXH3_createState(), XXH3_freeState);
  if (!state) throw std::bad_alloc();
  XXH3_64bits_reset(state.get());
  for (const std::string_view piece : pieces) XXH3_64bits_update(state.get(), piece.data(), piece.size());
  return fmt::format("{:016x}", XXH3_64bits_digest(state.get()));
}

void write_synced(const fs::path& path, const std::vector<std::string_view>& pieces) {
  base::OutputFile file(path);
  for (const std::string_view piece : pieces) file.write(piece);
  file.commit();
}

void sync_folder(const fs::path& path) {
  const base::Descriptor folder(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  // Some network file systems cannot sync a folder.
  base::check_call(folder.valid() && (fsync(folder.get()) == 0 || errno == EINVAL), path.c_str());
}

/// Both throw an `InputError` that says what is damaged. The checksum of the state covers its version too.
json load_state(const fs::path& folder) {
  try {
    json state = base::parse_json(storage::view_of(storage::map_file(folder / kStateFile)));
    const json expected = state.at("checksum");
    state.erase("checksum");
    if (expected == checksum({state.dump()})) return state;
  } catch (const json::exception&) {
    throw InputError(fmt::format("{} cannot be read", kStateFile));
  }
  throw InputError(fmt::format("{} does not match its checksum", kStateFile));
}

json state_if_sound(const fs::path& folder) {
  try {
    return load_state(folder);
  } catch (const InputError&) {
    return {};
  }
}

/// Null unless the folder is wholly a checkpoint of Ringside's, with nothing that a user has added.
json state_if_own(const fs::path& folder) {
  json state = state_if_sound(folder);
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename();
    if (base::is_draft(name)) continue;  // A kill in `amend` leaves one.
    if (!state.is_object() || (name != kStateFile && !state["files"].contains(name))) return {};
  }
  return error || fs::is_symlink(folder, error) ? json() : state;
}

/// A file that cannot be opened may well be sound.
void require_readable(const fs::path& folder) {
  std::vector<fs::path> paths{folder};
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) paths.push_back(entry.path());
  for (const fs::path& path : paths) {
    if (base::Descriptor(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)).valid() || errno == ENOENT) continue;
    throw InputError(fmt::format("cannot resume from {}: {}", path.string(), std::strerror(errno)));
  }
}

bool is_known(const json& version) {
  return version.is_number_integer() && version >= 1 && version <= CheckpointStore::kVersion;
}

CheckpointStore::Loaded load(const fs::path& folder) {
  CheckpointStore::Loaded loaded{.folder = folder, .state = load_state(folder)};
  json& state = loaded.state;
  try {
    if (!is_known(state.at("version"))) return loaded;
    if (state.at("version") == 1) upgrade_from_version_1(state);
    for (const auto& [name, sum] : state.at("files").items()) {
      const Buffer& file = loaded.files[name] = storage::map_file(folder / fs::path(name).filename());
      if (sum != checksum({storage::view_of(file)}))
        throw InputError(fmt::format("{} does not match its checksum", base::excerpt(name)));
    }
  } catch (const json::exception&) {
    throw InputError(fmt::format("{} cannot be read", kStateFile));
  }
  return loaded;
}

/// Newest first.
std::vector<fs::path> checkpoints_in(const fs::path& folder) {
  std::multimap<std::uint64_t, fs::path, std::greater<>> by_step;
  for (const std::string& name : storage::entries_of(folder)) {
    const auto step =
        name.starts_with(kPrefix) ? base::parse_integer<std::uint64_t>(name.substr(kPrefix.size())) : std::nullopt;
    if (step) by_step.emplace(*step, folder / name);
  }
  std::vector<fs::path> folders;
  folders.reserve(by_step.size());
  for (const auto& [step, path] : by_step) folders.push_back(path);
  return folders;
}

fs::path folder_of_step(const fs::path& folder, std::uint64_t step) {
  return folder / fmt::format("{}{:09}", kPrefix, step);
}

CheckpointStore::Loaded load_or_refuse(const fs::path& folder) {
  CheckpointStore::Loaded loaded =
      base::with_error_context([&] { return folder.string(); }, [&] { return load(folder); });
  if (is_known(loaded.state.at("version"))) return loaded;
  throw InputError(fmt::format("{} is from a later Ringside", folder.string()));
}

void write_state(const fs::path& folder, json state) {
  state["checksum"] = checksum({state.dump()});
  write_synced(folder / kStateFile, {base::json_text(state)});
  sync_folder(folder);
}

/// Training would start from random weights there, while its user took it to be fine-tuning.
void refuse_model_folder(const fs::path& folder) {
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const fs::path name = entry.path().filename();
    const bool is_model = name.extension() == ".safetensors" || name == "pytorch_model.bin" || name == "snapshots";
    if (!is_model || !checkpoints_in(folder).empty()) continue;
    throw InputError(
        fmt::format("{} is a model's folder, with {}, and not one of checkpoints: pass it as --weights, and give "
                    "--checkpoint another",
                    folder.string(), base::printable(name.native())));
  }
}

}  // namespace

std::optional<CheckpointStore::Loaded> CheckpointStore::open_for_weights(const fs::path& folder) {
  if (storage::status_of(folder / kStateFile).exists && storage::status_of(folder / kWeightsFile).exists)
    return load_or_refuse(folder);
  const std::vector<fs::path> all = checkpoints_in(folder);
  if (all.empty()) return std::nullopt;
  const json newest = state_if_sound(all.front());
  const bool has_best = newest.contains("best_step") && !newest["best_step"].is_null();
  return load_or_refuse(has_best ? folder_of_step(folder, newest["best_step"]) : all.front());
}

CheckpointStore::CheckpointStore(fs::path folder, int keep) : folder_(std::move(folder)), keep_(keep) {
  base::require_local_output(folder_);
  std::error_code error;
  if (!state_if_sound(folder_).is_null()) {
    throw InputError(
        fmt::format("{} is one checkpoint, and not a folder of them: name the folder above it, and move away any "
                    "later checkpoints there that you do not want to resume from",
                    folder_.string()));
  }
  refuse_model_folder(folder_);
  const bool created = fs::create_directories(folder_, error);
  lock_ = base::Descriptor(
      error ? -1 : ::open((folder_ / ".lock").c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666));
  if (!lock_.valid() || access(folder_.c_str(), W_OK) != 0) {
    throw InputError(fmt::format("cannot keep checkpoints in {}: {}", folder_.string(),
                                 error ? error.message() : std::strerror(errno)));
  }
  if (!base::lock_file(lock_)) throw Error(fmt::format("another job is using the checkpoints in {}", folder_.string()));
  if (created) sync_folder(fs::canonical(folder_).parent_path());
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_)) {
    const std::string name = entry.path().filename();
    if (name.starts_with(kUnfinishedPrefix) &&
        base::parse_integer<std::uint64_t>(name.substr(kUnfinishedPrefix.size())))
      fs::remove_all(entry.path(), error);
  }
}

void CheckpointStore::write(std::uint64_t step, json state, const Files& files) const {
  const fs::path draft = folder_ / fmt::format("{}{}", kUnfinishedPrefix, step);
  const fs::path target = folder_of_step(folder_, step);
  std::error_code ignored;
  try {
    base::check_call(mkdir(draft.c_str(), 0777) == 0, draft.c_str());
    state["version"] = kVersion;
    state["keep"] = keep_;
    for (const auto& [name, pieces] : files) {
      state["files"][name] = checksum(pieces);
      write_synced(draft / name, pieces);
    }
    write_state(draft, std::move(state));
    base::check_call(std::rename(draft.c_str(), target.c_str()) == 0, target.c_str());
    sync_folder(folder_);
  } catch (const Error& error) {
    fs::remove_all(draft, ignored);
    throw Error(fmt::format("cannot save the checkpoint of step {}: {}", step, error.what()));
  }
  prune();
}

void CheckpointStore::amend(const json& members) const {
  const fs::path newest = checkpoints_in(folder_).at(0);
  json state = load_state(newest);
  state.update(members);
  write_state(newest, std::move(state));
  prune();
}

CheckpointStore::Loaded CheckpointStore::open(std::uint64_t step) const {
  return load_or_refuse(folder_of_step(folder_, step));
}

/// Version 1 did not record how many were to be kept, so its checkpoints stay.
void CheckpointStore::prune() const {
  const std::vector<fs::path> all = checkpoints_in(folder_);
  if (std::ssize(all) <= keep_) return;
  const json newest = state_if_sound(all.front());
  const json best_steps = newest.contains("best_steps") ? newest["best_steps"] : json::array();
  int newer = 0;
  int newer_healthy = 0;
  for (const fs::path& folder : all) {
    const json state = state_if_own(folder);
    if (!state.contains("keep")) continue;
    const bool healthy = state.value("healthy", true);
    const bool is_best = std::any_of(best_steps.begin(), best_steps.end(),
                                     [&](std::uint64_t step) { return folder == folder_of_step(folder_, step); });
    const fs::path doomed = folder_ / fmt::format("{}0", kUnfinishedPrefix);
    std::error_code ignored;
    // It is renamed first, so that a kill cannot leave half of it looking like a checkpoint.
    if ((healthy ? newer_healthy : newer) >= keep_ && state.at("keep") <= keep_ && folder != resumed_from_ &&
        !is_best && std::rename(folder.c_str(), doomed.c_str()) == 0)
      fs::remove_all(doomed, ignored);
    ++newer;
    newer_healthy += healthy ? 1 : 0;
  }
}

std::optional<CheckpointStore::Loaded> CheckpointStore::newest(std::vector<std::string>& warnings) {
  const std::vector<fs::path> all = checkpoints_in(folder_);
  std::vector<std::string> faults;
  std::optional<Loaded> loaded;
  while (!loaded && faults.size() < all.size()) {
    try {
      loaded = load(all[faults.size()]);
    } catch (const InputError& error) {
      require_readable(all[faults.size()]);
      faults.push_back(fmt::format("{} is damaged: {}", all[faults.size()].string(), error.what()));
    }
  }
  if (!loaded && !all.empty()) {
    throw InputError(
        fmt::format("no checkpoint is sound ({}). To start afresh, move them away", fmt::join(faults, "; ")));
  }
  if (loaded && !is_known(loaded->state.at("version"))) {
    throw InputError(fmt::format("{} has version {}, and this Ringside reads versions 1 to {}", loaded->folder.string(),
                                 base::excerpt(loaded->state.at("version").dump()), kVersion));
  }
  for (std::size_t index = 0; index < faults.size(); ++index) {
    fs::path aside = all[index].string() + ".damaged";
    while (fs::exists(aside)) aside += "+";
    base::check_call(std::rename(all[index].c_str(), aside.c_str()) == 0, aside.c_str());
    warnings.push_back(
        fmt::format("{}; it is now {}, and an earlier one is used", faults[index], aside.filename().string()));
  }
  if (loaded) resumed_from_ = loaded->folder;
  return loaded;
}

void CheckpointStore::end_well() {
  if (resumed_from_.empty()) return;
  resumed_from_.clear();
  prune();
}

}  // namespace ringside::train
