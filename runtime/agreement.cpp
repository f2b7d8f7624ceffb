#include "runtime/agreement.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <xxhash.h>

#include <algorithm>
#include <array>

#include "collectives/collective.hpp"

namespace ringside {
namespace {

using nlohmann::json;

std::string describe(const Sgd& sgd) {
  return fmt::format("SGD, learning rate {}, momentum {}, weight decay {}", sgd.learning_rate, sgd.momentum,
                     sgd.weight_decay);
}

std::string describe(const AdamW& adam) {
  return fmt::format("AdamW, learning rate {}, betas {} and {}, epsilon {}, weight decay {}", adam.learning_rate,
                     adam.beta1, adam.beta2, adam.epsilon, adam.weight_decay);
}

std::string describe(const Schedule& schedule) {
  constexpr std::array kScalings{"unscaled", "scaled with the ranks", "scaled with the root of the ranks"};
  const std::array<std::string, 3> decays{
      "no decay", fmt::format("cosine decay over {} steps", schedule.decay_steps),
      fmt::format("decay by {} every {} steps", schedule.decay_factor, schedule.decay_steps)};
  return fmt::format("{}, {} warm-up steps, {}", kScalings.at(static_cast<int>(schedule.scaling)),
                     schedule.warmup_steps, decays.at(static_cast<int>(schedule.decay)));
}

}  // namespace

json model_facts(const std::vector<NamedTensor>& parameters, std::size_t bucket_bytes, DataType wire) {
  std::uint64_t shapes = 0;
  for (const auto& [name, spec, data] : parameters)
    shapes = XXH3_64bits_withSeed(spec.shape.data(), spec.shape.size() * sizeof(std::size_t),
                                  shapes + static_cast<int>(spec.type));
  return {{"the number of parameters", parameters.size()},
          {"the hash of the parameters' shapes", shapes},
          {"the bucket size", bucket_bytes},
          {"the gradients' type on the wire", name_of(wire)}};
}

json training_facts(const Optimizer& optimizer, const TrainerOptions& options) {
  return {{"the optimizer", std::visit([](const auto& settings) { return describe(settings); }, optimizer)},
          {"the schedule", describe(options.schedule)},
          {"the clipping norm", fmt::format("{}", options.clip_norm)},
          {"skipping steps that are not finite", options.skip_non_finite}};
}

json data_facts(const detail::Delivery& delivery) {
  const LoaderOptions& options = delivery.options;
  return {{"the number of samples", delivery.dataset_size},
          {"the shape of a sample", delivery.transformed_shape},
          {"the hash of the data and its transform", delivery.fingerprint},
          {"the global batch", options.global_batch},
          {"the loader's seed", options.seed},
          {"dropping a short last batch", options.drop_last},
          {"shuffling", !options.shuffle             ? "none"
                        : options.shuffle_block == 0 ? "single samples"
                                                     : fmt::format("blocks of {} in windows of {}",
                                                                   options.shuffle_block, options.shuffle_window)}};
}

std::vector<std::string> differing_facts(const json& own, const json& other) {
  std::vector<std::string> keys;
  for (const auto& [key, value] : own.items()) {
    if (other.contains(key) && other[key] != value) keys.push_back(key);
  }
  std::stable_partition(keys.begin(), keys.end(), [](const std::string& key) { return !key.starts_with("the hash"); });
  return keys;
}

void agree(Group& group, const std::string& phase, const json& facts) {
  const auto all = group.exchange(phase, facts);
  for (int rank = 1; rank < group.size(); ++rank) {
    for (const std::string& key : differing_facts(all[0], all[rank])) {
      throw InputError(fmt::format("ranks disagree on {}: {} has {}, but {} has {}", key, group.describe(0),
                                   all[0][key].dump(), group.describe(rank), all[rank][key].dump()));
    }
  }
}

std::string first_objection(Group& group, const std::string& phase, const std::string& objection) {
  const auto all = group.exchange(phase, objection);
  if (std::count(all.begin(), all.end(), objection) == std::ssize(all)) return objection;
  const auto first = std::find_if(all.begin(), all.end(), [](const std::string& theirs) { return !theirs.empty(); });
  return fmt::format("{}: {}", group.describe(static_cast<int>(first - all.begin())), first->get<std::string>());
}

void agree_on_data(Group& group, const detail::Delivery& delivery) {
  if (delivery.options.shard != Shard{group.rank(), group.size()}) {
    throw InputError(
        fmt::format("the loader's shard is not this rank's share of {}: pass .shard = context.shard()", group.size()));
  }
  json facts = data_facts(delivery);
  facts["the loader's position"] = delivery.position;
  agree(group, "the first batch of a loader", facts);
}

}  // namespace ringside
