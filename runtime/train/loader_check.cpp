#include "runtime/train/loader_check.hpp"

#include <fmt/core.h>

#include "pipeline/builtin_dataset.hpp"
#include "platform/base/json.hpp"
#include "runtime/train/facts.hpp"

namespace ringside::train {

void LoaderCheck::agree(const detail::BatchInfo& info) {
  if (info.dataset == nullptr) {  // Ranks compare a program's own batches one by one.
    agreed_ = info.identity;
    return;
  }
  pipeline::require_several_classes(*info.dataset);
  if (info.options.shard != rank_.context.shard()) {
    throw InputError(fmt::format("the loader's shard is not this rank's share of {}: pass .shard = context.shard()",
                                 rank_.control.size()));
  }
  nlohmann::json facts = data_facts(info);
  facts["the loader's position"] = info.position;
  agree_on(rank_.control, "the first batch of a loader", facts);
  rank_.warnings.share(info.memory.warnings);
  rank_.warnings.share(info.warnings);
  agreed_ = info.identity;
}

void LoaderCheck::warn_of_damage(const detail::BatchInfo& info) {
  const std::size_t known = damage_.first == info.identity ? damage_.second : 0;
  for (const std::string& warning : std::span(info.warnings).last(info.skipped.size() - known))
    rank_.warnings.log_now(warning);
  damage_ = {info.identity, info.skipped.size()};
}

}  // namespace ringside::train
