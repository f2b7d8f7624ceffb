#pragma once

#include <ringside/loader.hpp>

#include "cli/options.hpp"

namespace ringside::cli {

constexpr const char* kDataHelp =
    "An image folder, tar shards ('train-{00..31}.tar'), .npy, .npz, IDX, CIFAR, tokens, text, or 'synthetic'";

/// How data is opened and loaded, for every command that reads it.
struct DataOptions {
  /// Those that say what the samples are, and how many threads read them.
  void add_reading_to(CLI::App& app) {
    add_text(app, "--format", "NAME", dataset.format,
             "Read only images, shards, arrays, idx, cifar, tokens, text or jsonl, and leave out all else");
    add_repeated(app, "--input", "FIELD",
                 "The shard's member (rgb.jpg), the array or the JSON key that is the input. Repeat it for more fields",
                 "a value", [this](const std::string& name) { return add_input(name); });
    add_text(app, "--target", "FIELD", dataset.target,
             "The shard's member (json:label) or the array that has the label");
    add_repeated(app, "--pad", "FIELD=N", "Pad a shard's npy field, whose length varies, to N",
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
    add_integer(app, "--shuffle-window", 1, loading.shuffle_window, "Blocks whose samples are mixed");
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

  std::string path;
  DatasetOptions dataset;
  LoaderOptions loading;
};

}  // namespace ringside::cli
