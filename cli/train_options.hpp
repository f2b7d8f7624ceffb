#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "cli/command.hpp"
#include "cli/data_options.hpp"

namespace ringside::cli {

inline Arguments ring_modes() { return {"planned", "rank-order", "forced", "explicit"}; }

/// The options of `train`, which `scale` takes too.
struct TrainOptions {
  static constexpr const char* kDefaultData = "/usr/share/datasets/fashion-mnist";
  static constexpr std::size_t kDefaultGlobalBatch = 256;
  static constexpr std::uint64_t kDefaultEpochs = 3;

  /// Checks what no single option can.
  void check() const;
  void add_to(Command& command);
  /// Those that name files for a run to keep, which `scale` does not take.
  void add_outputs_to(Command& command);

  std::string data = kDefaultData;
  DataOptions reading;
  std::string model = "mlp";
  std::string precision = "fp32";
  std::string replay = "auto";
  std::string fused = "auto";
  std::optional<std::size_t> global_batch;
  std::optional<std::uint64_t> epochs;
  std::optional<std::uint64_t> steps;
  std::optional<std::uint64_t> seed;
  std::string last_batch = "keep";
  std::string evaluate = "yes";

  std::string optimizer = "adamw";
  double learning_rate = 1e-3;
  double momentum = 0.9;
  std::optional<double> weight_decay;
  std::string scale_rate = "none";
  std::optional<std::uint64_t> warmup_steps;
  std::string decay = "none";
  std::optional<std::uint64_t> decay_steps;
  double decay_factor = 0.1;
  double clip_norm = 0;
  std::optional<int> accumulation;
  std::string non_finite = "stop";

  std::string device = "auto";
  std::string rings = "planned";
  std::string fabric;
  std::string wire = "fp32";
  std::size_t bucket_bytes = std::size_t{25} << 20U;
  std::optional<int> cores_per_rank;
  double timeout_seconds = 600;
  bool check_rings = false;
  bool json = false;

  std::string checkpoint;
  std::optional<std::uint64_t> checkpoint_steps;
  std::optional<double> checkpoint_seconds;
  std::optional<int> keep;
  std::string log;
  std::string trace;
  std::string save;
};

}  // namespace ringside::cli
