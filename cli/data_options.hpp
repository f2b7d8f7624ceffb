#pragma once

#include <ringside/context.hpp>
#include <ringside/loader.hpp>

#include "cli/options.hpp"
#include "pipeline/open.hpp"
#include "platform/base/environment.hpp"

namespace ringside::cli {

constexpr const char* kDataHelp =
    "An image folder, tar shards ('train-{00..31}.tar'), Parquet, Arrow, .npy, .npz, IDX, CIFAR, tokens, text, or "
    "'synthetic'. It may start with s3://";

/// How data is opened and loaded, for every command that reads it.
struct DataOptions {
  /// Those that say what the samples are, and how many threads read them.
  void add_reading_to(CLI::App& app) {
    add_text(
        app, "--format", "NAME", dataset.format,
        "Read only images, shards, arrays, idx, cifar, tokens, text, jsonl, parquet or arrow, and leave out all else");
    add_repeated(app, "--input", "FIELD",
                 "The shard's member (rgb.jpg), the array or the column that is the input. Repeat it for more fields",
                 "a value", [this](const std::string& name) { return add_input(name); });
    add_text(app, "--target", "FIELD", dataset.target,
             "The shard's member (json:label), the array or the column that has the label");
    add_repeated(app, "--pad", "FIELD=N", "Pad a column or a shard's npy field, whose length varies, to N",
                 "a field and a length, such as tokens.npy=128", [this](const std::string& text) { return pad(text); });
    add_text(app, "--validation-data", "PATH", dataset.validation_data,
             "The test set (default: the one beside the data, by its name)");
    app.add_option("--transform", dataset.transform,
                   "For images: imagenet-train, imagenet-eval, or steps such as random-crop:32:4,flip,normalize,bf16")
        ->type_name("SPEC");
    add_choice(app, "--exif", {{"ignore", false}, {"apply", true}}, dataset.apply_exif,
               "Whether images are turned as their EXIF tag says");
    add_integer(app, "--sequence-length", 1, dataset.sequence_length, "Tokens in a sample (default: 128)");
    add_integer(app, "--vocabulary", 1, dataset.vocabulary,
                "How many different tokens there are. Each is checked against it");
    add_integer(app, "--token-bytes", 1, dataset.token_bytes, "Of tokens with no header: 1, 2, 4 or 8 (default: 2)");
    add_integer(app, "--workers", 1, loading.workers,
                "Threads that read samples, on each rank (default: by its cores)");
    app.add_flag_callback(
        "--no-sign-request", [] { base::set_variable("AWS_NO_SIGN_REQUEST", "1"); },
        "Read a public bucket without credentials");
  }

  void add_skipping_to(CLI::App& app) {
    add_integer(app, "--skip-damaged", 0, loading.max_skipped,
                "Replace up to N damaged samples on each rank with sound ones");
  }

  void add_to(CLI::App& app) {
    add_reading_to(app);
    add_skipping_to(app);
    add_integer(app, "--depth", 2, loading.depth, "Batches in the loader's pool (default: 4 or more, by the workers)");
    add_integer(app, "--shuffle-block", 0, loading.shuffle_block,
                "For cold disks: shuffle blocks of N neighbours, or single samples if 0");
    add_integer(app, "--shuffle-window", 1, loading.shuffle_window,
                "Blocks whose samples are mixed. A table's or a bucket's are of about 4 MB");
  }

  bool add_input(const std::string& name) {
    (dataset.input.empty() ? dataset.input : dataset.extra_inputs.emplace_back()) = name;
    return !name.empty();
  }

  bool pad(const std::string& text) {
    const std::size_t equals = text.rfind('=');
    const auto bound = base::parse_integer<std::size_t>(base::trim(text.substr(equals + 1)));
    if (equals == std::string::npos || !bound) return false;
    dataset.pad_to[std::string(base::trim(text.substr(0, equals)))] = *bound;
    return true;
  }

  /// Collective: the ranks share the work of indexing what lies in a bucket.
  [[nodiscard]] pipeline::OpenData open(const Context& context,
                                        pipeline::OpenData::Use use = pipeline::OpenData::Use::kTraining) const;

  /// For scoring, where the order does not matter. In order, every rank would have to decode all of a table.
  [[nodiscard]] static bool scores_shuffled(const Context& context, const Dataset& data) {
    return context.world_size() > 1 && pipeline::blocks_of(data) != nullptr;
  }

  std::string path;
  DatasetOptions dataset;
  LoaderOptions loading;
};

}  // namespace ringside::cli
