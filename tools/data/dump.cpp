#include "tools/data/dump.hpp"

#include <fmt/core.h>

#include <cmath>
#include <deque>

#include "pipeline/builtin_dataset.hpp"
#include "pipeline/fields.hpp"
#include "pipeline/image/codecs.hpp"
#include "platform/base/bytes.hpp"
#include "platform/base/number_formats.hpp"
#include "platform/base/output_file.hpp"
#include "platform/storage/file.hpp"
#include "platform/storage/npy.hpp"

namespace ringside::data {
namespace {

namespace fs = std::filesystem;

float value_at(const void* values, DataType type, std::size_t index) {
  if (type == DataType::kUint8) return static_cast<const std::uint8_t*>(values)[index];
  if (type == DataType::kFloat32) return static_cast<const float*>(values)[index];
  return base::Bfloat16::load(static_cast<const std::uint16_t*>(values)[index]);
}

/// Writes a .npy file a batch at a time, with bfloat16 widened to float32.
class NpyWriter {
 public:
  NpyWriter(const fs::path& path, TensorSpec sample, std::size_t samples) : file(path), sample_(std::move(sample)) {
    std::vector<std::size_t> shape = sample_.shape;
    shape.insert(shape.begin(), samples);
    file.write(storage::npy_header(sample_.type, shape));
  }

  void add(const void* values, std::size_t samples) {
    if (sample_.type != DataType::kBfloat16)
      return file.write({static_cast<const char*>(values), samples * sample_.bytes()});
    std::vector<float> wide(samples * sample_.elements());
    for (std::size_t i = 0; i < wide.size(); ++i) wide[i] = value_at(values, sample_.type, i);
    file.write({reinterpret_cast<const char*>(wide.data()), wide.size() * sizeof(float)});
  }

  base::OutputFile file;

 private:
  TensorSpec sample_;
};

/// The first images in a grid, with any normalisation undone.
class ContactSheet {
 public:
  ContactSheet(const Dataset& data, std::size_t samples)
      : spec_(pipeline::delivered_spec(data)), rule_(data.normalization()) {
    constexpr std::size_t kMaxPixels = std::size_t{1} << 24U;
    std::vector<std::size_t> shape = spec_.input.shape;
    if (shape.size() == 2) shape.insert(shape.begin(), 1);
    if (shape.size() != 3 || (spec_.input.type != DataType::kUint8 && !rule_) ||
        spec_.input.elements() > 4 * kMaxPixels)
      return;
    planar_ = !spec_.channels_last && shape[0] <= 4;
    channels_ = shape[planar_ ? 0 : 2];
    if (channels_ > 4) return;
    tile_ = {static_cast<int>(shape[planar_ ? 2 : 1]), static_cast<int>(shape[planar_ ? 1 : 0])};
    room_ = static_cast<int>(
        std::clamp<std::size_t>(kMaxPixels / tile_.width / tile_.height, 1, std::min<std::size_t>(samples, 64)));
    columns_ = static_cast<int>(std::ceil(std::sqrt(room_)));
    const int rows = (room_ - 1) / columns_ + 1;
    sheet_ = canvas_.make({columns_ * (tile_.width + kGap) - kGap, rows * (tile_.height + kGap) - kGap},
                          channels_ < 3 ? 1 : 3);
    std::memset(sheet_.data, 255, sheet_.stride * sheet_.height);
  }

  void add(const void* inputs, std::size_t samples) {
    const std::size_t pixels = static_cast<std::size_t>(tile_.width) * tile_.height;
    for (std::size_t sample = 0; sample < samples && used_ < room_; ++sample, ++used_) {
      const pipeline::Picture tile = sheet_.part({used_ % columns_ * (tile_.width + kGap),
                                                  used_ / columns_ * (tile_.height + kGap), tile_.width, tile_.height});
      for (std::size_t pixel = 0; pixel < pixels; ++pixel) {
        for (int channel = 0; channel < tile.channels; ++channel) {
          float value = value_at(
              inputs, spec_.input.type,
              sample * pixels * channels_ + (planar_ ? channel * pixels + pixel : pixel * channels_ + channel));
          if (rule_) value = 255 * (value * rule_->deviation[channel] + rule_->mean[channel]);
          tile.at(static_cast<int>(pixel % tile.width), static_cast<int>(pixel / tile.width))[channel] =
              static_cast<std::uint8_t>(std::lround(std::clamp(value, 0.0F, 255.0F)));
        }
      }
    }
  }

  /// Empty if the samples are not images.
  [[nodiscard]] std::optional<std::string> png() const {
    return room_ != 0 ? std::optional(pipeline::encode_png(sheet_)) : std::nullopt;
  }

 private:
  static constexpr int kGap = 2;

  SampleSpec spec_;
  std::optional<Normalization> rule_;
  bool planar_ = false;
  std::size_t channels_ = 0;
  pipeline::Size tile_;
  int room_ = 0;
  int used_ = 0;
  int columns_ = 1;
  pipeline::Canvas canvas_;
  pipeline::Picture sheet_;
};

/// A file for each field. Those after the first two have their numbers too, since a field's name may be any text.
std::vector<fs::path> arrays_for(const SampleSpec& spec, const fs::path& folder) {
  std::vector<fs::path> files{folder / "inputs.npy", folder / "targets.npy"};
  const std::vector<FieldSpec> fields = spec.fields();
  while (files.size() < fields.size()) {
    std::string name = fields[files.size()].name.substr(0, 100);
    std::ranges::replace_if(name, std::not_fn(base::is_plain_in_name), '_');
    files.push_back(folder / fmt::format("field{}-{}.npy", files.size(), name));
  }
  return files;
}

/// The user has named only the folder, and may have arrays of their own in it.
void check_dump_outputs(const Dataset& data, const fs::path& folder) {
  std::vector<base::NamedPath> outputs;
  for (const fs::path& file : arrays_for(data.spec(), folder)) outputs.push_back({"the dump's", file});
  outputs.push_back({"the dump's", folder / "contact-sheet.png"});
  base::check_outputs(outputs, pipeline::inputs_of(data));
  for (const base::NamedPath& output : outputs) {
    const fs::path& file = output.path;
    std::error_code missing;
    if (!fs::is_regular_file(file, missing)) continue;
    const bool is_own = file.extension() == ".npy"
                            ? storage::has_own_npy_header(storage::view_of(storage::map_file(file)))
                            : fs::exists(folder / "inputs.npy", missing);
    if (!is_own) {
      throw InputError(fmt::format("{} is not from an earlier dump, so it is not replaced: give --out another folder",
                                   base::printable(file.native())));
    }
  }
}

void make_room(const fs::path& folder, const SampleSpec& spec, std::size_t samples) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) throw InputError(fmt::format("cannot make the folder {}: {}", folder.string(), error.message()));
  const std::size_t each =
      pipeline::sample_bytes(spec) + (spec.input.type == DataType::kBfloat16 ? spec.input.bytes() : 0);
  const double bytes = static_cast<double>(samples) * static_cast<double>(each);
  const auto available = static_cast<double>(fs::space(folder, error).available);
  if (bytes <= available) return;
  throw InputError(fmt::format("{} samples take {:.1f} GB, and {} has room for {:.1f}: write fewer with --count",
                               samples, bytes / 1e9, folder.string(), available / 1e9));
}

}  // namespace

Dump dump_dataset(const std::shared_ptr<const Dataset>& data, LoaderOptions options, std::size_t max_samples,
                  const fs::path& folder, const std::function<void(std::size_t)>& progress) {
  constexpr std::size_t kBatchBytes = std::size_t{8} << 20U;
  check_dump_outputs(*data, folder);
  const SampleSpec spec = pipeline::delivered_spec(*data);
  Dump dump{.samples = std::min(max_samples, data->size())};
  options.shuffle = false;
  options.layout.reset();
  // Whole batches, so that damage beyond the last sample is never met.
  options.global_batch = std::clamp<std::size_t>(kBatchBytes / std::max<std::size_t>(spec.input.bytes(), 1), 1, 256);
  while (dump.samples < data->size() && dump.samples % options.global_batch != 0) --options.global_batch;
  Device device = Device::cpu();
  Loader loader(device, data, options);
  make_room(folder, spec, dump.samples);
  const std::vector<FieldSpec> fields = spec.fields();
  dump.files = arrays_for(spec, folder);
  std::deque<NpyWriter> arrays;
  for (const FieldSpec& field : fields) arrays.emplace_back(dump.files[arrays.size()], field.tensor, dump.samples);
  ContactSheet sheet(*data, dump.samples);
  for (std::size_t done = 0; done < dump.samples;) {
    const Batch& batch = loader.next();
    device.compute().synchronize();
    for (std::size_t field = 0; field < fields.size(); ++field)
      arrays[field].add(batch.field(fields[field].name), batch.size);
    sheet.add(batch.inputs, batch.size);
    done += batch.size;
    if (progress) progress(done);
  }
  for (NpyWriter& array : arrays) array.file.sync();
  for (NpyWriter& array : arrays) array.file.commit();
  if (const auto png = sheet.png()) base::write_file(dump.files.emplace_back(folder / "contact-sheet.png"), *png);
  dump.skipped = {loader.warnings().end() - static_cast<std::ptrdiff_t>(loader.statistics().skipped),
                  loader.warnings().end()};
  return dump;
}

}  // namespace ringside::data
