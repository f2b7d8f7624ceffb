#include "runtime/train/checkpoint/version1.hpp"

#include <cstdlib>
#include <string>

#include "platform/base/json.hpp"

namespace ringside::train {
namespace {

using nlohmann::json;

/// The number that follows `words` in a sentence, or null.
json number_after(const std::string& sentence, const std::string& words) {
  const std::size_t at = sentence.find(words);
  return at == std::string::npos ? json() : json(std::strtod(&sentence[at + words.size()], nullptr));
}

json data_of_version_1(const json& old) {
  const std::string shuffling = old.at("shuffling");
  const bool in_blocks = shuffling.starts_with("blocks");
  return {{"samples", old.at("the number of samples")},
          {"sample_shape", old.at("the shape of a sample")},
          {"fingerprint", old.at("the hash of the data and its transform")},
          {"global_batch", old.at("the global batch")},
          {"loader_seed", old.at("the loader's seed")},
          {"drop_last", old.value("dropping a short last batch", false)},
          {"shuffle", shuffling != "none"},
          {"shuffle_block", in_blocks ? number_after(shuffling, "blocks of ") : json(0)},
          {"shuffle_window", in_blocks ? number_after(shuffling, "windows of ") : json(0)}};
}

json settings_of_version_1(const json& old) {
  const std::string optimizer = old.at("the optimizer");
  const std::string schedule = old.at("the schedule");
  json settings{{"optimizer", optimizer.starts_with("SGD") ? "sgd" : "adamw"},
                {"learning_rate", number_after(optimizer, "learning rate ")},
                {"momentum", number_after(optimizer, "momentum ")},
                {"beta1", number_after(optimizer, "betas ")},
                {"beta2", number_after(optimizer, " and ")},
                {"epsilon", number_after(optimizer, "epsilon ")},
                {"weight_decay", number_after(optimizer, "weight decay ")},
                {"scale_rate", "none"},
                {"warmup_steps", number_after(schedule, ", ")},
                {"decay", "none"},
                {"clip_norm", number_after(old.at("the clipping norm"), "")},
                {"skip_non_finite", old.at("skipping steps that are not finite")}};
  if (schedule.starts_with("scaled"))
    settings["scale_rate"] = schedule.find("root") == std::string::npos ? "linear" : "sqrt";
  if (const json steps = number_after(schedule, "cosine decay over "); !steps.is_null())
    settings.update({{"decay", "cosine"}, {"decay_steps", steps}});
  if (const json factor = number_after(schedule, "decay by "); !factor.is_null())
    settings.update({{"decay", "step"}, {"decay_factor", factor}, {"decay_steps", number_after(schedule, "every ")}});
  return settings;
}

}  // namespace

void upgrade_from_version_1(json& state) {
  state["data"] = data_of_version_1(state.at("data"));
  state["settings"] = settings_of_version_1(state.at("settings"));
  state["settings"]["ranks"] = state.at("ranks");
  state["rate_ranks"] = state.at("ranks");
  state["last_weight"] = state.at("last_batch");
  state["steps_missed"] = json::object();
  state["healthy"] = true;
}

}  // namespace ringside::train
