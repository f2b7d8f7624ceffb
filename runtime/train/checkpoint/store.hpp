#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <ringside/device.hpp>

#include "platform/base/descriptor.hpp"
#include "platform/base/json.hpp"

namespace ringside::train {

/// A folder of checkpoints, each a folder of files and a `state.json` that has their checksums and its own. One
/// appears whole, by a rename after everything is synced, or not at all.
class CheckpointStore {
 public:
  static constexpr int kVersion = 2;
  static constexpr const char* kWeightsFile = "weights.safetensors";
  /// What comes before the name of each of a model's `WeightScheme::companions`.
  static constexpr std::string_view kCompanionPrefix = "companion-";
  /// Each file's bytes, in pieces.
  using Files = std::map<std::string, std::vector<std::string_view>>;

  struct Loaded {
    std::filesystem::path folder{};
    nlohmann::json state{};
    std::map<std::string, Buffer> files{};
  };

  /// How the names of what it keeps in its folder start.
  static std::vector<std::string> entries() { return {"step-", ".unfinished-", ".lock"}; }

  /// For reading weights, with no lock: the checkpoint that a folder is, or its best, or else its newest. It is empty
  /// if the folder is neither kind, and throws if that checkpoint is damaged.
  static std::optional<Loaded> open_for_weights(const std::filesystem::path& folder);

  /// Makes the folder, locks it against other jobs, and clears what a killed one left half written.
  CheckpointStore(std::filesystem::path folder, int keep);

  /// Then removes the old ones that are no longer to be kept. A failure leaves the others as they were. The state's
  /// `healthy` says whether training was going well: one that is not never takes the place of one that is. Those in
  /// its `best_steps` stay.
  void write(std::uint64_t step, nlohmann::json state, const Files& files) const;
  /// Replaces some members of the newest checkpoint's state.
  void amend(const nlohmann::json& members) const;
  /// The checkpoint of a step. Throws if it is missing or damaged.
  [[nodiscard]] Loaded open(std::uint64_t step) const;
  /// The newest whose checksums hold, with the state of today's version. Newer ones are renamed, with a warning. Throws
  /// if there are some but none is sound, or if the newest sound one is of a later version.
  [[nodiscard]] std::optional<Loaded> newest(std::vector<std::string>& warnings);
  /// Until this is called, the checkpoint that `newest` gave is kept, since the run may yet go wrong.
  void end_well();

 private:
  void prune() const;

  std::filesystem::path folder_;
  int keep_;
  base::Descriptor lock_;
  std::filesystem::path resumed_from_;
};

}  // namespace ringside::train
