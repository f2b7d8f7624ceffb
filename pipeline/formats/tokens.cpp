#include <fmt/core.h>

#include "pipeline/formats/formats.hpp"
#include "pipeline/formats/json_lines.hpp"
#include "pipeline/formats/mapped_dataset.hpp"
#include "pipeline/formats/sparse_objects.hpp"
#include "pipeline/formats/token_files.hpp"
#include "pipeline/labels.hpp"
#include "platform/base/bytes.hpp"
#include "platform/storage/npy.hpp"
#include "platform/storage/path.hpp"

namespace ringside::pipeline {
namespace {

namespace fs = std::filesystem;

Tokens tokens_in(const std::string& path, std::string_view file, TokenFormat format, const DatasetOptions& options) {
  const auto find = [&] {
    if (format == TokenFormat::kText) return options.format.empty() ? text_tokens(file) : Tokens{file};
    if (const auto index = megatron_index_of(path))
      return megatron_tokens(storage::view_of(storage::map_file(*index)), file);
    if (is_llmc(file)) return llmc_tokens(file);
    return file.starts_with(storage::kNpyMagic) ? npy_tokens(file) : bare_tokens(file, options.token_bytes);
  };
  return base::with_error_context([&] { return base::printable(path); }, find);
}

/// Sample n of a document, which is a file or a part of one, is its tokens from n times the length, and one more.
class Sequences final : public MappedDataset {
 public:
  Sequences(const Paths& paths, TokenFormat format, const DatasetOptions& options, const SampleSpec* training)
      : paths_(paths) {
    if (storage::is_remote(paths.front())) {
      read_objects(format, options);
    } else {
      read_files(format, options);
    }
    origin.is_text = format == TokenFormat::kText;
    finish(options, training);
  }

  Sequences(const Paths& paths, const char* unit, const std::function<void(const TakeDocument&)>& for_each,
            const DatasetOptions& options, const SampleSpec* training)
      : paths_(paths), unit_(unit) {
    for_each([&](std::size_t file, std::size_t number, const Tokens& tokens) {
      documents_.push_back({.tokens = tokens, .file = static_cast<std::uint32_t>(file), .number = number});
      spool(tokens.bytes);
    });
    if (documents_.empty()) throw InputError(base::printable(paths_.front()) + " holds no texts");
    finish(options, training);
  }

  [[nodiscard]] std::size_t size() const override { return size_; }
  [[nodiscard]] SampleSpec spec() const override {
    return {.input = {DataType::kInt64, {length_}}, .target = {DataType::kInt64, {length_}}, .classes = vocabulary_};
  }

  [[nodiscard]] std::string_view stored(std::size_t index) const override {
    const Document& document = base::holder_of(documents_, index);
    const Tokens& tokens = document.tokens;
    return tokens.bytes.substr((index - document.first) * length_ * tokens.width, (length_ + 1) * tokens.width);
  }

  void read(std::size_t index, const Sample& sample) const override {
    const Document& document = base::holder_of(documents_, index);
    const Tokens sequence{content(index), document.tokens.width, document.tokens.is_signed};
    write_sequence(sequence, sample);
    if (document.mapping != kSpooled && !objects_) check_file(document.mapping);
    if (vocabulary_) {
      check_tokens(*this, index, sample.input, *vocabulary_, false);
      check_tokens(*this, index,
                   sample.target.subspan((sequence.count() - 2) * sizeof(std::int64_t), sizeof(std::int64_t)),
                   *vocabulary_, false);
    }
    if (sample.costs != nullptr) sample.costs->bytes_read += sequence.bytes.size();
  }

  [[nodiscard]] std::string name(std::size_t index) const override {
    const Document& document = base::holder_of(documents_, index);
    return fmt::format("the sequence at token {} of {}", (index - document.first) * length_, name_of(document));
  }

  [[nodiscard]] std::uint64_t fingerprint() const override { return hash_spread(vocabulary_.value_or(0), 256); }

  [[nodiscard]] const Blocks* blocks() const override { return blocks_.get(); }

  [[nodiscard]] bool read_ahead(std::size_t index) const override {
    if (!objects_) return MappedDataset::read_ahead(index);
    objects_->read_ahead(locate(index));
    return true;
  }

 private:
  static constexpr std::uint32_t kSpooled = UINT32_MAX;

  struct Document {
    Tokens tokens{};
    std::uint32_t file = 0;
    std::uint32_t mapping = kSpooled;
    /// Of its line or its row.
    std::size_t number = 0;
    /// Its first sample's index.
    std::size_t first = 0;
  };

  [[nodiscard]] ObjectBlocks::Place locate(std::size_t index) const {
    return objects_->locate(base::holder_of(documents_, index).file, stored(index));
  }

  [[nodiscard]] std::string_view content(std::size_t index) const override {
    return objects_ ? objects_->read(locate(index)) : stored(index);
  }

  void finish(const DatasetOptions& options, const SampleSpec* training) {
    length_ = training != nullptr ? training->input.elements() : options.sequence_length;
    map_spool();
    cut(training != nullptr);
    vocabulary_ = find_vocabulary(options.vocabulary);
    // Wider tokens must not take on the vocabulary of bytes, or they would pass for a text's test set.
    if (!vocabulary_ && training != nullptr && training->classes != 256) vocabulary_ = training->classes;
    if (!objects_) return;
    blocks_ = std::make_unique<ObjectBlocks>(paths_, size_, [this](std::size_t index) { return locate(index); });
  }

  [[nodiscard]] std::string name_of(const Document& document) const {
    const std::string file = base::printable(paths_[document.file]);
    return unit_ == nullptr ? file : fmt::format("{} {} of {}", unit_, document.number, file);
  }

  /// A process may have only some 65,000 mappings, so of very many files the small ones are copied into one.
  void read_files(TokenFormat format, const DatasetOptions& options) {
    constexpr std::size_t kManyFiles = 4096;
    constexpr std::size_t kSmallFile = std::size_t{1} << 20U;
    std::string bytes;
    for (std::uint32_t file = 0, mappings = 0; file < paths_.size(); ++file) {
      const std::string& path = paths_[file];
      const std::optional<storage::File> opened =
          paths_.size() > kManyFiles ? std::optional<storage::File>(path) : std::nullopt;
      const bool copied = opened && opened->size() <= kSmallFile;
      if (copied) opened->read(0, kSmallFile, bytes);
      const std::string_view content = copied ? bytes : map(path);
      const Tokens tokens = tokens_in(path, content, format, options);
      documents_.push_back({tokens, file, copied ? kSpooled : mappings++});
      if (copied) {
        spool(tokens.bytes);
      } else {
        note_mapping(tokens.bytes);
      }
    }
  }

  void read_objects(TokenFormat format, const DatasetOptions& options) {
    objects_.emplace(paths_);
    for (std::uint32_t file = 0; file < paths_.size(); ++file)
      documents_.push_back({tokens_in(paths_[file], objects_->stand_in(file), format, options), file, file});
  }

  void spool(std::string_view bytes) {
    if (!spool_) spool_.emplace();
    spool_->append(bytes);
    spooled_sizes_.push_back(bytes.size());
  }

  void map_spool() {
    if (!spool_) return;
    std::string_view spooled = keep(spool_->file().map());
    for (auto bytes = spooled_sizes_.begin(); Document & document : documents_) {
      if (document.mapping != kSpooled) continue;
      document.tokens.bytes = spooled.substr(0, *bytes);
      spooled.remove_prefix(*bytes++);
    }
    spooled_sizes_ = {};
    spool_.reset();
  }

  /// The end of a document, where that is no whole sequence, is left out unless such ends are much of the data.
  void cut(bool is_test_set) {
    const Document& longest =
        *std::ranges::max_element(documents_, [](auto& a, auto& b) { return a.tokens.count() < b.tokens.count(); });
    if (length_ == 0) length_ = std::clamp<std::size_t>(longest.tokens.count(), 2, kDefaultSequenceLength + 1) - 1;
    const auto targets_in = [](const Document& document) {
      return std::max<std::size_t>(document.tokens.count(), 1) - 1;
    };
    std::size_t targets = 0;
    std::size_t ends = 0;
    for (const Document& document : documents_) {
      targets += targets_in(document);
      ends += targets_in(document) % length_;
    }
    const bool pads = (ends > length_ && ends > targets / 10) || (is_test_set && ends == targets);
    for (Document& document : documents_) {
      document.first = size_;
      size_ += (targets_in(document) + (pads ? length_ - 1 : 0)) / length_;
      if (size_ == document.first)
        origin.leave_out({"files or texts that are shorter than one sequence", 1, name_of(document), true});
    }
    if (size_ == 0) {
      throw InputError(fmt::format("{} has {} tokens, too few for a sequence of {} and its last target",
                                   name_of(longest), longest.tokens.count(), length_));
    }
    if (!pads) origin.leave_out({"tokens after their files' last whole sequences", ends});
  }

  [[nodiscard]] std::optional<std::size_t> find_vocabulary(std::size_t given) const {
    const fs::path meta = fs::path(paths_.front()).parent_path() / "meta.pkl";
    if (given != 0) return given;
    if (std::ranges::all_of(documents_, [](auto& one) { return one.tokens.width == 1; })) return 256;
    if (!storage::status_of(meta).is_file) return std::nullopt;
    return pickled_vocabulary(storage::view_of(storage::map_file(meta)));
  }

  Paths paths_;
  /// Null if each file is one document.
  const char* unit_ = nullptr;
  std::optional<SparseObjects> objects_;
  std::unique_ptr<const Blocks> blocks_;
  std::vector<Document> documents_;
  std::optional<storage::Spool> spool_;
  std::vector<std::size_t> spooled_sizes_;
  std::size_t length_ = 0;
  std::size_t size_ = 0;
  std::optional<std::size_t> vocabulary_;
};

}  // namespace

std::optional<std::string> megatron_index_of(const std::string& file) {
  const std::string index = fs::path(file).replace_extension(".idx");
  return file.ends_with(".bin") && storage::status_of(index).is_file ? std::optional(index) : std::nullopt;
}

std::shared_ptr<BuiltinDataset> open_tokens(const Paths& files, TokenFormat format, const DatasetOptions& options,
                                            const SampleSpec* training) {
  if (format != TokenFormat::kJsonLines) return std::make_shared<Sequences>(files, format, options, training);
  const auto for_each = [&](const TakeDocument& take) {
    for (std::size_t file = 0; file < files.size(); ++file)
      for_each_text(files[file], options.input,
                    [&](std::size_t line, std::string_view text) { take(file, line, {text}); });
  };
  auto data = open_documents(files, "line", for_each, options, training);
  data->origin.is_text = true;
  return data;
}

std::shared_ptr<BuiltinDataset> open_documents(const Paths& files, const char* unit,
                                               const std::function<void(const TakeDocument&)>& for_each,
                                               const DatasetOptions& options, const SampleSpec* training) {
  return std::make_shared<Sequences>(files, unit, for_each, options, training);
}

}  // namespace ringside::pipeline
