#include <fmt/format.h>
#include <xxhash.h>

#include <atomic>
#include <map>

#include "pipeline/formats/formats.hpp"
#include "platform/base/bytes.hpp"
#include "platform/base/random.hpp"
#include "platform/storage/file.hpp"

namespace ringside::pipeline {
namespace {

/// The images under a folder, in torchvision's order: by class, then by folder, then by name.
class ImageFolder final : public FileSet {
 public:
  ImageFolder(std::string root, std::vector<FolderFiles> images, std::vector<std::string> classes)
      : root_(std::move(root)) {
    std::map<std::string, std::int64_t> labels;
    for (std::int64_t label = 0; const std::string& name : classes) labels.emplace(name, label++);
    for (FolderFiles& files : images) {
      const std::int64_t label = classes.empty() ? 0 : labels.at(files.folder.substr(0, files.folder.find('/')));
      folders_.push_back({std::move(files), label});
    }
    std::ranges::stable_sort(folders_, {}, &Folder::label);
    for (Folder& folder : folders_) {
      folder.first = size_;
      size_ += folder.files.names.size();
    }
    marks_.resize(size_);
    origin.paths = {root_.empty() ? path_of(0) : root_};
    origin.files = size_;
    origin.one_class = classes.size() == 1;
    if (classes.empty())
      origin.why_no_classes = "the images have no labels: those would come from a folder for each class";
    origin.class_names = std::move(classes);
  }

  [[nodiscard]] std::size_t size() const override { return size_; }
  [[nodiscard]] std::optional<std::size_t> classes() const override {
    return origin.class_names.empty() ? std::nullopt : std::optional(origin.class_names.size());
  }
  [[nodiscard]] std::string name(std::size_t index) const override { return base::printable(path_of(index)); }
  [[nodiscard]] bool read_ahead(std::size_t index) const override {
    const storage::File file(path_of(index));
    return file.read_ahead(0, file.size());
  }

  std::int64_t load(std::size_t index, std::string& bytes) const override {
    const storage::File file(path_of(index));
    if (file.size() > kLargestFile)
      throw InputError(
          fmt::format("{}: {} bytes is too large for an image: the limit is 1 GiB", name(index), file.size()));
    require_unchanged(index, file.version());
    file.read(0, file.size(), bytes);
    return base::holder_of(folders_, index).label;
  }

  [[nodiscard]] std::uint64_t index_hash() const override {
    std::uint64_t hash = 0;
    const auto mix_in = [&](std::string_view text) { hash = XXH3_64bits_withSeed(text.data(), text.size(), hash); };
    for (const std::string& name : origin.class_names) mix_in(name);
    for (const Folder& folder : folders_) {
      mix_in(folder.files.folder);
      for (std::size_t i = 0; i < folder.files.names.size(); ++i) {
        const std::string_view name = folder.files.names[i];
        mix_in(name.substr(name.rfind('/') + 1));
      }
    }
    return hash;
  }

 private:
  struct Folder {
    FolderFiles files;
    std::int64_t label;
    std::size_t first = 0;
  };

  /// Asking for every file's status at the start would be slow, so each is noted when it is first read, in 16 bits.
  void require_unchanged(std::size_t index, const storage::FileVersion& version) const {
    const auto mark = static_cast<std::uint16_t>(1 + base::mix(version.bytes, version.modified) % UINT16_MAX);
    std::uint16_t first = 0;
    if (!std::atomic_ref(marks_[index]).compare_exchange_strong(first, mark) && first != mark)
      throw InputError(name(index) + ": it has been changed or replaced since it was first read");
  }

  [[nodiscard]] std::string path_of(std::size_t index) const {
    const Folder& folder = base::holder_of(folders_, index);
    return folder.files.path(root_, index - folder.first);
  }

  std::string root_;
  std::vector<Folder> folders_;
  std::size_t size_ = 0;
  mutable std::vector<std::uint16_t> marks_;
};

}  // namespace

std::unique_ptr<FileSet> index_images(std::string root, std::vector<FolderFiles> images,
                                      std::vector<std::string> classes) {
  return std::make_unique<ImageFolder>(std::move(root), std::move(images), std::move(classes));
}

}  // namespace ringside::pipeline
