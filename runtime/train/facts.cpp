#include "runtime/train/facts.hpp"

#include <fmt/format.h>
#include <xxhash.h>

#include <algorithm>
#include <array>

#include "pipeline/builtin_dataset.hpp"
#include "pipeline/loader/sampler.hpp"
#include "platform/base/data_types.hpp"
#include "platform/base/json.hpp"
#include "platform/base/text.hpp"
#include "runtime/session/agreement.hpp"
#include "runtime/train/groups.hpp"

namespace ringside::train {
namespace {

using base::as_written;
using nlohmann::json;

constexpr std::array<std::pair<std::string_view, const char*>, 34> kLabels{{
    {"samples", "the number of samples"},
    {"sample_shape", "the shape of a sample"},
    {"fingerprint", "the hash of the data and its transform"},
    {"global_batch", "the global batch"},
    {"loader_seed", "the loader's seed"},
    {"drop_last", "dropping a short last batch"},
    {"shuffle", "shuffling"},
    {"shuffle_block", "the block in shuffling"},
    {"shuffle_window", "the window in shuffling"},
    {"optimizer", "the optimizer"},
    {"learning_rate", "the optimizer's learning rate"},
    {"momentum", "the optimizer's momentum"},
    {"beta1", "the optimizer's beta1"},
    {"beta2", "the optimizer's beta2"},
    {"epsilon", "the optimizer's epsilon"},
    {"weight_decay", "the optimizer's weight decay"},
    {"scale_rate", "the schedule's scaling of the learning rate"},
    {"warmup_steps", "the schedule's number of warm-up steps"},
    {"decay", "the schedule's decay"},
    {"decay_steps", "the schedule's number of decay steps"},
    {"decay_factor", "the schedule's decay factor"},
    {"rate_floor", "the schedule's floor"},
    {"groups", "the list of parameter groups"},
    {"label_smoothing", "label smoothing"},
    {"clip_norm", "the clipping norm"},
    {"skip_non_finite", "skipping steps that are not finite"},
    {"seed", "the trainer's seed"},
    {"accumulation", "the number of parts in which gradients accumulate"},
    {"wire", "the gradients' type on the wire"},
    {"bucket_bytes", "the bucket size"},
    {"precision", "the precision"},
    {"fused", "running fused layers"},
    {"device", "the device"},
    {"ranks", "the number of ranks"},
}};

json facts_of(const Sgd& sgd) { return {{"optimizer", "sgd"}, {"momentum", as_written(sgd.momentum)}}; }

json facts_of(const AdamW& adam) {
  return {{"optimizer", "adamw"},
          {"beta1", as_written(adam.beta1)},
          {"beta2", as_written(adam.beta2)},
          {"epsilon", as_written(adam.epsilon)}};
}

/// Whether two sets differ only in samples that are damaged in one of them.
bool differ_only_by_damage(const json& own, const json& theirs) {
  if (!own.is_object() || !theirs.is_object() || own["index"] != theirs.at("index")) return false;
  const json& samples = theirs.at("samples");
  return std::equal(own["samples"].begin(), own["samples"].end(), samples.begin(), samples.end(),
                    [](const json& a, const json& b) { return a == b || a == 0 || b == 0; });
}

}  // namespace

std::string label_of(const std::string& key) {
  const auto* found = std::find_if(kLabels.begin(), kLabels.end(), [&](auto& label) { return label.first == key; });
  return found == kLabels.end() ? key : found->second;
}

std::string difference(const std::string& key, const json& theirs, const json& own) {
  return fmt::format("{} was {}, and is now {}", label_of(key), theirs[key].dump(), own[key].dump());
}

json model_facts(const std::vector<NamedTensor>& parameters, std::size_t bucket_bytes, DataType wire) {
  std::uint64_t shapes = 0;
  for (const auto& [name, spec, data] : parameters)
    shapes = XXH3_64bits_withSeed(spec.shape.data(), spec.shape.size() * sizeof(std::size_t),
                                  shapes + static_cast<int>(spec.type));
  return {{"the number of parameters", parameters.size()},
          {"the hash of the parameters' shapes", shapes},
          {"bucket_bytes", bucket_bytes},
          {"wire", base::names_of(wire).nccl_tests}};
}

json training_facts(const Optimizer& optimizer, const TrainerOptions& options) {
  const Schedule& schedule = options.schedule;
  json facts{{"scale_rate", kScalings.at(static_cast<int>(schedule.scaling))},
             {"warmup_steps", schedule.warmup_steps},
             {"decay", kDecays.at(static_cast<int>(schedule.decay))},
             {"rate_floor", schedule.floor},
             {"groups", describe_groups(options.groups)},
             {"clip_norm", as_written(options.clip_norm)},
             {"skip_non_finite", options.skip_non_finite}};
  if (schedule.decay != Schedule::Decay::kNone) facts["decay_steps"] = schedule.decay_steps;
  if (schedule.decay == Schedule::Decay::kStep) facts["decay_factor"] = schedule.decay_factor;
  std::visit(
      [&](const auto& settings) {
        facts.update(facts_of(settings));
        facts.update({{"learning_rate", as_written(settings.learning_rate)},
                      {"weight_decay", as_written(settings.weight_decay)}});
      },
      optimizer);
  return facts;
}

json data_facts(const detail::BatchInfo& info) {
  const LoaderOptions& options = info.options;
  const pipeline::Blocks* blocks =
      info.dataset != nullptr ? pipeline::blocks_in_order(*info.dataset, options) : nullptr;
  const bool in_lanes = options.shuffle && blocks != nullptr && blocks->lanes(options.shuffle_window) != 0;
  const bool in_blocks = options.shuffle && options.shuffle_block != 0 && blocks == nullptr;
  return {{"samples", info.dataset_size},
          {"sample_shape", info.transformed_shape},
          {"fingerprint", info.fingerprint},
          {"global_batch", options.global_batch},
          {"loader_seed", options.seed},
          {"drop_last", options.drop_last},
          {"shuffle", options.shuffle},
          {"shuffle_block", in_blocks ? options.shuffle_block : 0},
          {"shuffle_window", in_blocks || in_lanes ? options.shuffle_window : 0}};
}

json data_record(const detail::BatchInfo& info) {
  json record{{"data", data_facts(info)}, {"fingerprint_parts", nullptr}};
  const pipeline::BuiltinDataset* builtin = info.dataset != nullptr ? pipeline::as_builtin(*info.dataset) : nullptr;
  if (const auto parts = builtin != nullptr ? builtin->fingerprint_parts() : std::nullopt)
    record["fingerprint_parts"] = {{"index", parts->index}, {"samples", parts->samples}};
  return record;
}

void require_same_data(const std::string& name, const json& own_record, const json& saved) {
  const json& own = own_record.at("data");
  const json& theirs = saved.at("data");
  for (const auto& [key, value] : own.items()) {
    if (!theirs.contains(key)) throw InputError(fmt::format("{} does not record {}", name, label_of(key)));
  }
  for (const std::string& key : session::differing_facts(own, theirs, label_of)) {
    if (key != "fingerprint")
      throw InputError(
          fmt::format("{} is of other data, or of another order of it: {}", name, difference(key, theirs, own)));
    if (!differ_only_by_damage(own_record.at("fingerprint_parts"), saved.value("fingerprint_parts", json())))
      throw InputError(name + " is of other data: the transform, or the files' names or content, have changed");
  }
}

void agree_on(collectives::ControlPlane& control, const std::string& phase, const json& facts) {
  session::agree(control, phase, facts, label_of);
}

}  // namespace ringside::train
