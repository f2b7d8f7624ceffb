#include "tools/data/check.hpp"

#include <atomic>
#include <cmath>
#include <future>

#include "pipeline/fields.hpp"
#include "pipeline/labels.hpp"
#include "platform/base/bytes.hpp"
#include "platform/topology/placement/binding.hpp"

namespace ringside::data {
namespace {

bool is_finite(std::span<const std::byte> values) {
  for (std::size_t at = 0; at < values.size(); at += sizeof(float)) {
    if (!std::isfinite(base::load<float>(reinterpret_cast<const char*>(&values[at])))) return false;
  }
  return true;
}

void require_finite(const Dataset& data, const std::vector<FieldSpec>& fields, std::size_t index,
                    const Sample& sample) {
  const auto is_sound = [&](const FieldSpec& field) {
    return field.tensor.type != DataType::kFloat32 || is_finite(sample.field(field.name));
  };
  if (!std::ranges::all_of(fields, is_sound))
    throw InputError(data.name(index) + ": it has a value that is NaN, or infinite in float32");
}

/// A data set in which a value that is not finite is damage.
class FiniteOnly final : public pipeline::DatasetAdapter {
 public:
  explicit FiniteOnly(std::shared_ptr<const Dataset> data)
      : DatasetAdapter(std::move(data)), fields_(inner().spec().fields()) {}

  [[nodiscard]] SampleSpec spec() const override { return inner().spec(); }
  [[nodiscard]] std::optional<Normalization> normalization() const override { return inner().normalization(); }
  [[nodiscard]] std::uint64_t fingerprint() const override { return inner().fingerprint(); }
  void read(std::size_t index, const Sample& sample) const override {
    inner().read(index, sample);
    require_finite(inner(), fields_, index, sample);
  }

 private:
  std::vector<FieldSpec> fields_;
};

void look_ahead(const Dataset& data, std::size_t index) {
  constexpr std::size_t kSamples = 64;
  constexpr std::size_t kBlocks = 4;
  const pipeline::Blocks* blocks = pipeline::blocks_of(data);
  const double bytes = blocks != nullptr ? 2 * kBlocks * blocks->block_samples() * blocks->sample_bytes() : 0;
  if (blocks == nullptr || bytes > static_cast<double>(blocks->cache_bytes.value_or(UINT64_MAX))) {
    if (index + kSamples < data.size()) static_cast<void>(data.read_ahead(index + kSamples));
    return;
  }
  const std::size_t own = blocks->block_of(index);
  if (index != blocks->first_sample(own)) return;
  for (std::size_t block = own == 0 ? 0 : own + kBlocks; block <= std::min(own + kBlocks, blocks->count() - 1); ++block)
    blocks->fetch(block, true);
}

std::vector<BadSample> check_some(const Dataset& data, bool as_batched, std::atomic<std::size_t>& next) {
  const auto* builtin = pipeline::as_builtin(data);
  const SampleSpec spec = data.spec();
  const detail::SlotLayout layout(spec, 1);
  std::vector<std::byte> slot(layout.bytes);
  std::vector<BadSample> bad;
  for (std::size_t index = 0; (index = next++) < data.size();) {
    try {
      look_ahead(data, index);
    } catch (const InputError&) {  // NOLINT(*-empty-catch): that sample's own turn reports it
    }
    try {
      if (builtin != nullptr && builtin->decodes_images()) {
        builtin->verify(index);
        if (!as_batched) continue;
      }
      Sample sample = layout.sample_at(slot.data(), 0);
      sample.seed = index;
      data.read(index, sample);
      if (spec.classes) pipeline::check_labels(data, index, sample.target, *spec.classes);
      require_finite(data, layout.fields, index, sample);
    } catch (const InputError& error) {
      bad.push_back({index, data.name(index), error.what()});
    }
  }
  return bad;
}

}  // namespace

std::vector<BadSample> check_dataset(const Dataset& data, const CheckOptions& options) {
  std::atomic<std::size_t> next = 0;
  std::vector<std::future<std::vector<BadSample>>> workers(options.workers > 0 ? std::min(options.workers, 256)
                                                                               : topology::current_cpus().size());
  for (auto& worker : workers)
    worker = std::async(std::launch::async, [&] { return check_some(data, options.as_batched, next); });
  std::vector<BadSample> bad;
  for (auto& worker : workers) {
    while (worker.wait_for(std::chrono::milliseconds(100)) != std::future_status::ready) {
      if (options.progress) options.progress(std::min(next.load(), data.size()));
    }
    for (BadSample& sample : worker.get()) bad.push_back(std::move(sample));
  }
  if (const pipeline::BuiltinDataset* builtin = pipeline::as_builtin(data)) builtin->check_files();
  if (options.progress) options.progress(data.size());
  std::ranges::sort(bad, {}, &BadSample::index);
  return bad;
}

std::shared_ptr<const pipeline::BuiltinDataset> refusing_non_finite(
    std::shared_ptr<const pipeline::BuiltinDataset> data) {
  const bool has_reals = std::ranges::any_of(
      data->spec().fields(), [](const FieldSpec& field) { return field.tensor.type == DataType::kFloat32; });
  return has_reals ? std::make_shared<FiniteOnly>(std::move(data)) : data;
}

void read_once(Device& device, const std::shared_ptr<const Dataset>& data, LoaderOptions options,
               const std::function<void(std::size_t)>& progress) {
  constexpr std::size_t kLeastBatchBytes = std::size_t{1} << 18U;  // So that tiny samples do not cost a batch each.
  const std::size_t sample_bytes = pipeline::sample_bytes(data->spec());
  // With skipping, each rank must meet the very samples that it will meet later.
  if (options.max_skipped == 0)
    options.global_batch = std::max(options.global_batch, kLeastBatchBytes / sample_bytes * options.shard.world_size);
  Loader loader(device, data, options);
  for (std::size_t done = 0; const Batch& batch : loader) progress(done += batch.global_size);
}

}  // namespace ringside::data
