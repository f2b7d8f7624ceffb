#include "pipeline/joined_fields.hpp"

#include <fmt/format.h>
#include <xxhash.h>

#include <ringside/error.hpp>

#include "pipeline/fields.hpp"
#include "platform/base/random.hpp"
#include "platform/base/text.hpp"

namespace ringside::pipeline {
namespace {

class JoinedFields final : public BuiltinDataset {
 public:
  JoinedFields(std::shared_ptr<const BuiltinDataset> first, std::vector<FieldSource> sources, std::size_t vocabulary)
      : first_(std::move(first)), sources_(std::move(sources)), spec_(first_->spec()) {
    origin = first_->origin;
    for (const FieldSource& source : sources_) {
      if (source.data->size() != size()) {
        throw InputError(fmt::format("the field {} has {}, and the input has {}", base::printable(source.name),
                                     base::counted(source.data->size(), "sample"), size()));
      }
      const SampleSpec theirs = source.data->spec();
      if (source.name == kTargetField) {
        take_target(theirs.input, vocabulary);
      } else {
        spec_.extra.push_back({source.name, theirs.input});
      }
      if (!theirs.varying.empty()) spec_.varying.push_back(source.name);
    }
    static_cast<void>(spec_.fields());  // It checks the names.
  }

  [[nodiscard]] std::size_t size() const override { return first_->size(); }
  [[nodiscard]] SampleSpec spec() const override { return spec_; }
  [[nodiscard]] std::optional<Normalization> normalization() const override { return first_->normalization(); }
  [[nodiscard]] std::string name(std::size_t index) const override { return first_->name(index); }
  [[nodiscard]] std::string place_of(std::size_t index) const override { return first_->place_of(index); }
  [[nodiscard]] const Blocks* blocks() const override { return first_->blocks(); }

  /// All get the same seed, so images of one size get the same crop.
  void read(std::size_t index, const Sample& sample) const override {
    Sample part = sample;
    if (replaces_target_) part.target = {};
    first_->read(index, part);
    part.target = {};
    for (const FieldSource& source : sources_) {
      part.input = sample.field(source.name);
      source.data->read(index, part);
    }
  }

  [[nodiscard]] bool read_ahead(std::size_t index) const override {
    bool useful = first_->read_ahead(index);
    for (const FieldSource& source : sources_) useful = source.data->read_ahead(index) || useful;
    return useful;
  }

  [[nodiscard]] std::uint64_t fingerprint() const override {
    std::uint64_t hash = first_->fingerprint();
    for (const auto& [name, data] : sources_)
      hash = XXH3_64bits_withSeed(name.data(), name.size(), base::mix(hash, data->fingerprint()));
    return hash;
  }

  void throw_if_damaged(bool may_skip) const override {
    first_->throw_if_damaged(may_skip);
    for (const FieldSource& source : sources_) source.data->throw_if_damaged(may_skip);
  }

  void check_files() const override {
    first_->check_files();
    for (const FieldSource& source : sources_) source.data->check_files();
  }

 private:
  void take_target(const TensorSpec& target, std::size_t vocabulary) {
    replaces_target_ = true;
    spec_.target = target;
    spec_.classes = vocabulary != 0 && target.type == DataType::kInt64 ? std::optional(vocabulary) : std::nullopt;
    origin.one_class = false;
    origin.least_label = 0;
    origin.why_no_classes = spec_.classes ? "" : "the targets are arrays, and --vocabulary does not give their classes";
  }

  std::shared_ptr<const BuiltinDataset> first_;
  std::vector<FieldSource> sources_;
  SampleSpec spec_;
  bool replaces_target_ = false;
};

}  // namespace

std::shared_ptr<BuiltinDataset> join_fields(std::shared_ptr<const BuiltinDataset> first,
                                            std::vector<FieldSource> sources, std::size_t vocabulary) {
  return std::make_shared<JoinedFields>(std::move(first), std::move(sources), vocabulary);
}

}  // namespace ringside::pipeline
