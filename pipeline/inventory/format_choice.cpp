// Which format a folder holds, where it has files of several kinds.

#include <fmt/core.h>

#include <set>

#include "pipeline/formats/formats.hpp"
#include "pipeline/inventory/set_names.hpp"
#include "pipeline/inventory/survey.hpp"
#include "platform/base/bytes.hpp"
#include "platform/storage/file.hpp"
#include "platform/storage/npy.hpp"
#include "platform/storage/path.hpp"

namespace ringside::pipeline {
namespace {

constexpr const char* kOtherKinds = "files of other kinds";

/// All of a listing's files of one kind, which may be the data set.
struct Candidate {
  Candidate(const Listing& listing, Kind own_kind)
      : root(listing.root), kind(own_kind), files(listing.files.at(own_kind)) {
    for (const FolderFiles& some : files) count += some.names.size();
  }

  [[nodiscard]] std::string example() const { return files.front().path(root, 0); }

  [[nodiscard]] bool is_at_the_top() const { return files.front().folder.empty(); }

  /// Whether a name says that this is a training set. A picture's own name says nothing.
  [[nodiscard]] bool is_named() const {
    return std::ranges::any_of(files, [&](const FolderFiles& some) {
      if (kind == Kind::kImages) return SetName(some.folder).is_training();
      return some.names.any_of([&](const char* name) { return SetName(join_path(some.folder, name)).is_training(); });
    });
  }

  /// Whether its files are laid out as samples with labels, which no stray file is.
  [[nodiscard]] bool is_labelled() const {
    if (kind == Kind::kImages) return files.size() - (is_at_the_top() ? 1 : 0) >= 2;
    if (kind != Kind::kArrays) return kind == Kind::kIdx || kind == Kind::kCifar;
    const auto is_target = [](const char* name) { return SetName(name).role().first == Role::kTarget; };
    return count >= 2 &&
           std::ranges::any_of(files, [&](const FolderFiles& some) { return some.names.any_of(is_target); });
  }

  /// Whether it is the sort of thing that lies beside data: texts, tables, and a few plots or arrays.
  [[nodiscard]] bool may_be_aside() const {
    if (kind == Kind::kImages || kind == Kind::kArrays) return count <= kFewFiles && !is_labelled();
    return kind == Kind::kText || kind == Kind::kJsonLines || is_table(kind);
  }

  /// A dump may lie beside the very text that it was made from.
  [[nodiscard]] bool is_dump() const {
    return kind == Kind::kArrays && !storage::is_remote(root) && storage::status_of(example()).is_file &&
           storage::has_own_npy_header(storage::view_of(storage::map_file(example())));
  }

  [[nodiscard]] std::uintmax_t bytes() const {
    std::uintmax_t total = 0;
    for (const FolderFiles& some : files) {
      for (std::size_t index = 0; index < some.names.size(); ++index)
        total += storage::status_of(some.path(root, index)).bytes;
    }
    return total;
  }

  const std::string& root;
  Kind kind;
  const std::vector<FolderFiles>& files;
  std::size_t count = 0;
};

/// Whether `other` is left out, if `data` is the set.
bool gives_way(const Candidate& other, const Candidate& data) {
  if (data.kind == Kind::kTable) return false;
  // Beside a table, a hub's folder may have a few pictures, texts, and the sheets that it was made from.
  if (is_table(data.kind)) {
    if (is_table(other.kind)) return other.kind == Kind::kTable || (data.is_named() && !other.is_named());
    return other.may_be_aside() && !other.is_named() && !gives_way(data, other);
  }
  if (is_table(other.kind) && other.kind != Kind::kTable && data.may_be_aside() && !data.is_named() &&
      data.kind != Kind::kJsonLines)
    return false;
  if (data.is_dump()) return other.kind == Kind::kImages && other.may_be_aside();
  if (!other.may_be_aside()) {
    // Data may lie at the top of a project, whose folders hold all sorts of things.
    const bool is_under_it = data.kind != Kind::kImages && data.is_at_the_top() && !other.is_at_the_top();
    return is_under_it && data.is_labelled() && !other.is_labelled() && !other.is_named();
  }
  // Two folders with a plot in each must not displace a large text.
  if (data.is_labelled()) return data.kind != Kind::kImages || data.count > kFewFiles || other.bytes() <= data.bytes();
  if (is_table(other.kind)) return data.kind != Kind::kText && (data.is_named() || !other.is_named());
  // One stray archive must not displace a text, but nobody leaves a series of them lying about.
  if (!data.may_be_aside() && data.kind != Kind::kImages && data.count >= 2 && !other.is_named())
    return other.kind == Kind::kImages || other.bytes() <= data.bytes();
  if (data.kind == Kind::kImages) return data.count > 1 && data.count >= other.count;  // Captions, say.
  return data.is_named() && !other.is_named() && (!data.may_be_aside() || other.kind == Kind::kImages);
}

void reclassify(Listing& listing, Kind from, Kind to) {
  auto moved = listing.files.extract(from);
  if (!moved) return;
  for (FolderFiles& some : moved.mapped()) listing.files[to].push_back(std::move(some));
  std::ranges::stable_sort(listing.files[to], {}, &FolderFiles::folder);
}

/// Tokens have no header of their own, and arrays may hold them.
void find_tokens(Listing& listing, const Survey& survey, std::optional<Kind> given) {
  if (given == Kind::kCifar) reclassify(listing, Kind::kTokens, Kind::kCifar);
  if (given == Kind::kTokens || survey.options.token_bytes != 0) {
    reclassify(listing, Kind::kCifar, Kind::kTokens);
    if (!listing.files.contains(Kind::kTokens) && !listing.files.contains(Kind::kArrays))
      reclassify(listing, Kind::kUnknown, Kind::kTokens);
  }
  if (!listing.files.contains(Kind::kArrays) || given.value_or(Kind::kTokens) != Kind::kTokens) return;
  const Candidate arrays(listing, Kind::kArrays);
  const bool expected = given || survey.expects_tokens();
  if (arrays.is_labelled() || !survey.options.target.empty() || (arrays.count == 1 && !expected)) return;
  if (is_row_of_integers(arrays.example())) reclassify(listing, Kind::kArrays, Kind::kTokens);
}

/// A file in no format could be a sample or a shard of the set, unless both its name and its place say that it is not.
void account_for_unknown(const Candidate& unknown, const Candidate& data, Survey& survey) {
  std::set<std::string> data_folders;
  for (const FolderFiles& some : data.files) data_folders.insert(some.folder);
  const bool stands_out = data.is_labelled() || (data.is_named() && !data.may_be_aside());
  const bool is_outweighed =
      data.kind == Kind::kImages && data.count <= kFewFiles && !data.is_named() && unknown.bytes() > data.bytes();
  for (const FolderFiles& some : unknown.files) {
    bool is_among_data = data_folders.contains(some.folder) && !stands_out;
    for (std::string folder = some.folder; data.kind == Kind::kImages && !folder.empty(); folder = folder_of(folder))
      is_among_data = is_among_data || data_folders.contains(folder);
    for (std::size_t index = 0; index < some.names.size(); ++index) {
      if (is_among_data || data.may_be_aside() || is_outweighed ||
          SetName(join_path(some.folder, some.names[index])).split() != Split::kNone) {
        survey.unexplained(1, some.path(unknown.root, index), "could be data, but is in no format that can be read");
      } else {
        survey.leave_out({kOtherKinds, 1, some.path(unknown.root, index), data.kind == Kind::kImages});
      }
    }
  }
}

Kind prevailing_format(const Listing& listing) {
  std::vector<Candidate> candidates;
  for (const auto& [kind, files] : listing.files) {
    if (kind <= Kind::kTable) candidates.emplace_back(listing, kind);
  }
  if (candidates.empty() || candidates.front().kind == Kind::kTable) {
    for (const Kind kind : {Kind::kUnknown, Kind::kTable}) {
      if (listing.files.contains(kind)) throw InputError(why_unreadable(Candidate(listing, kind).example()));
    }
    throw NoData(fmt::format(
        "{} holds no data set: expected a folder of images for each class, tar shards, Parquet, inputs.npy, CIFAR "
        "batches, token files, text, or IDX files named like train-images-idx3-ubyte",
        base::printable(listing.root)));
  }
  std::vector<Kind> prevailing;
  for (const Candidate& data : candidates) {
    if (std::ranges::all_of(candidates, [&](auto& other) { return &other == &data || gives_way(other, data); }))
      prevailing.push_back(data.kind);
  }
  if (prevailing.size() == 1) return prevailing.front();
  std::string kinds;
  for (const Candidate& candidate : candidates) {
    kinds += fmt::format("{}{}, such as {}", kinds.empty() ? "" : "; ",
                         candidate.kind == Kind::kTable ? "tables that cannot be read" : name_of(candidate.kind),
                         base::printable(candidate.example()));
  }
  throw InputError(fmt::format("{} holds more than one kind of data ({}): say which to read with --format",
                               base::printable(listing.root), kinds));
}

}  // namespace

std::vector<FolderFiles> choose_format(Listing& listing, Survey& survey) {
  const std::optional<Kind> given = parse_format(survey.options.format);
  find_tokens(listing, survey, given);
  const Kind format = survey.set.format = given ? *given : prevailing_format(listing);
  if (!listing.files.contains(format))
    throw NoData(fmt::format("{} holds no data set of the format {}", base::printable(listing.root), name_of(format)));
  // Among images, whatever is not one may have been meant as a sample.
  const bool warns = format == Kind::kImages;
  survey.leave_out({"hidden files or folders", listing.hidden, "", warns});
  for (const auto& [kind, files] : listing.files) {
    if (kind == format) continue;
    const Candidate other(listing, kind);
    if (kind == Kind::kNote) {
      survey.leave_out({"notes, scripts and logs", other.count, other.example()});
    } else if (kind == Kind::kUnknown) {
      account_for_unknown(other, Candidate(listing, format), survey);
    } else if (given && !other.may_be_aside()) {
      survey.unexplained(other.count, other.example(), "is of another format");
    } else {
      survey.leave_out({kOtherKinds, other.count, other.example(), warns});
    }
  }
  return std::move(listing.files.at(format));
}

}  // namespace ringside::pipeline
