#include "tools/bench/loader_bench.hpp"

#include <fmt/core.h>

#include <cmath>

#include <ringside/error.hpp>

#include "pipeline/loader/batch_info.hpp"
#include "pipeline/loader/sample_reader.hpp"
#include "platform/base/clock.hpp"
#include "platform/base/number_formats.hpp"
#include "platform/base/processes.hpp"
#include "platform/device/backend.hpp"

namespace ringside::bench {
namespace {

double seconds_since(base::Clock::time_point start) { return base::Seconds(base::Clock::now() - start).count(); }

Buffer fetch(Device& device, const void* from, std::size_t bytes) {
  Buffer host = device.allocate_pinned(bytes).buffer;
  device.compute().copy(host.data(), from, bytes);
  device.compute().synchronize();
  return host;
}

bool is_normalized(const Buffer& values, std::span<const std::byte> bytes, const Normalization& rule,
                   std::size_t image_bytes) {
  const std::size_t channels = rule.mean.size();
  const bool narrow = rule.type == DataType::kBfloat16;
  for (std::size_t at = 0; at < bytes.size(); ++at) {
    const std::size_t channel = at % channels;
    const std::size_t planar = at - at % image_bytes + channel * (image_bytes / channels) + at % image_bytes / channels;
    const std::size_t index = rule.channels_last ? at : planar;
    const float value =
        narrow ? base::Bfloat16::load(values.data<std::uint16_t>()[index]) : values.data<float>()[index];
    const float expected = (static_cast<float>(bytes[at]) / 255 - rule.mean[channel]) / rule.deviation[channel];
    if (!(std::abs(value - expected) <= std::abs(expected) * (narrow ? 4e-3F : 0) + 1e-5F / rule.deviation[channel]))
      return false;
  }
  return true;
}

/// Throws unless a batch on the device holds the same samples as a read on this thread gives.
void verify(Device& device, const Dataset& data, const Batch& batch, std::uint64_t number) {
  const LoaderOptions& options = batch.info->options;
  const pipeline::Sampler sampler(data, options);
  const pipeline::SampleReader reader(data, sampler, options);
  const detail::SlotLayout& layout = reader.layout();
  std::vector<std::byte> slot(layout.bytes);
  const pipeline::ReadResult result = reader.read(sampler.batch(number), 0, batch.size, slot.data());
  if (result.error) std::rethrow_exception(result.error);
  const auto rule = data.normalization();
  const std::vector<FieldSpec> fields = batch.info->spec.fields();
  for (std::size_t field = 0; field < fields.size(); ++field) {
    const std::span read(slot.data() + layout.offsets[field], batch.size * layout.sizes[field]);
    const Buffer delivered = fetch(device, batch.field(fields[field].name), batch.size * fields[field].tensor.bytes());
    if (field == 0 && rule ? is_normalized(delivered, read, *rule, layout.sizes[0])
                           : std::equal(read.begin(), read.end(), delivered.data()))
      continue;
    throw Error(fmt::format("batch {} on the device is not what the data set gives", number));
  }
}

/// Stands in for a model on a GPU, which takes time but no core.
class HeldStream {
 public:
  HeldStream(Stream& stream, double step_seconds) : stream_(stream), step_(step_seconds) {}

  void step(const detail::BatchInfo& info) {
    stream_.enqueue([step = step_] { std::this_thread::sleep_for(step); });
    info.delivered.synchronize();  // So the host runs one step ahead, as a trainer's does.
    if (!device::is_recorded(first_)) {
      first_ = info.delivered;
    } else {
      waited_ += info.delivered.seconds_since(info.asked);
    }
  }

  double input_share() {
    const Event end = stream_.record();
    end.synchronize();
    return waited_ / end.seconds_since(first_);
  }

 private:
  Stream& stream_;
  base::Seconds step_;
  Event first_;
  double waited_ = 0;
};

}  // namespace

std::uint64_t private_bytes() { return base::own_memory("RssAnon"); }

LoaderMeasure measure_loader(Device& device, const std::shared_ptr<const Dataset>& data, const LoaderOptions& loading,
                             const LoaderBenchOptions& options) {
  constexpr std::size_t kMaxEpochsListed = 100;
  LoaderMeasure measure;
  const base::Clock::time_point asked = base::Clock::now();
  Loader loader(device, data, loading);
  const base::Clock::time_point start = base::Clock::now();
  measure.start_seconds = base::Seconds(start - asked).count();
  HeldStream model(device.compute(), options.step_seconds);
  const Batch* batch = nullptr;
  for (bool more = true; more;) {
    const base::Clock::time_point epoch_start = base::Clock::now();
    const std::uint64_t before = measure.samples;
    do {
      batch = &loader.next();
      measure.samples += batch->size;
      if (options.progress) options.progress(measure.samples);
      if (options.step_seconds > 0) model.step(*batch->info);
      if (loader.position() == 1) {
        batch->info->delivered.synchronize();
        measure.first_batch_seconds = seconds_since(asked);
      }
      more = options.seconds == 0 || seconds_since(start) < options.seconds;
    } while (more && loader.position() % loader.batches_per_epoch() != 0);
    if (measure.epochs.size() < kMaxEpochsListed) {
      measure.epochs.push_back(
          {static_cast<double>(measure.samples - before) / seconds_since(epoch_start), private_bytes()});
    }
    const std::uint64_t epochs = batch->epoch + 1;
    if (epochs >= options.epochs.value_or(3) && (options.epochs || seconds_since(start) >= 1)) more = false;
  }
  device.compute().synchronize();
  measure.seconds = seconds_since(start);
  if (options.step_seconds > 0) measure.input_share = model.input_share();
  measure.statistics = loader.statistics();
  measure.options = batch->info->options;
  measure.pool_bytes = batch->info->pool_bytes;
  measure.warnings = loader.warnings();
  measure.warnings.insert(measure.warnings.end(), loader.memory().warnings.begin(), loader.memory().warnings.end());
  verify(device, *data, *batch, loader.position() - 1);
  return measure;
}

}  // namespace ringside::bench
