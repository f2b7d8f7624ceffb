#pragma once

// One opener for each format. All throw an `InputError` that names the file at fault.

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <ringside/dataset.hpp>

#include "pipeline/file_set.hpp"
#include "pipeline/formats/folder_files.hpp"
#include "pipeline/formats/token_files.hpp"

namespace ringside::pipeline {

constexpr std::size_t kDefaultSequenceLength = 128;

/// A .npy file whose first axis counts the samples, and then the file of their targets, if there is one. Either may be
/// a member of an .npz file, as in "set.npz/x.npy". A test set has the `training` set's type of targets.
std::shared_ptr<BuiltinDataset> open_arrays(const Paths& files, const DatasetOptions& options,
                                            const SampleSpec* training);
bool is_row_of_integers(const std::string& path);

bool is_idx(std::string_view start);
/// Samples of any IDX type and shape, with one integer label each. Bytes stay bytes; other samples become float32.
/// A plain file is read where it lies, and a gzipped one is unpacked into memory.
std::shared_ptr<BuiltinDataset> open_idx(const std::string& images, const std::string& labels);

/// The bytes in a record: one label or two, and an image.
constexpr std::size_t kCifar10Record = 1 + 3 * 32 * 32;
constexpr std::size_t kCifar100Record = kCifar10Record + 1;
/// One of those, or 0 if the file is neither.
std::size_t cifar_record_bytes(std::string_view file);
std::shared_ptr<BuiltinDataset> open_cifar(const Paths& batches);

enum class TokenFormat { kTokens, kText, kJsonLines };

/// Files of tokens or of text, cut into sequences. Each target is the token after its input. A test set has the
/// `training` set's length.
std::shared_ptr<BuiltinDataset> open_tokens(const Paths& files, TokenFormat format, const DatasetOptions& options,
                                            const SampleSpec* training);
/// Takes a document, with its file's place among the files and its own number in that file.
using TakeDocument = std::function<void(std::size_t file, std::size_t number, const Tokens& tokens)>;
/// The same for documents that `for_each` finds in the files, and that messages call by this `unit`, such as "row".
std::shared_ptr<BuiltinDataset> open_documents(const Paths& files, const char* unit,
                                               const std::function<void(const TakeDocument&)>& for_each,
                                               const DatasetOptions& options, const SampleSpec* training);
/// The Megatron index that lies beside a file of tokens.
std::optional<std::string> megatron_index_of(const std::string& file);

/// `settings` is what follows "synthetic:".
std::shared_ptr<BuiltinDataset> open_synthetic(std::string_view settings, const DatasetOptions& options);

/// Labels are the places in `classes` of the folders' first names. Without classes there are no labels.
std::unique_ptr<FileSet> index_images(std::string root, std::vector<FolderFiles> images,
                                      std::vector<std::string> classes);

}  // namespace ringside::pipeline
