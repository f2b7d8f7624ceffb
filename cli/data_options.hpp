#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include <ringside/loader.hpp>

#include "cli/command.hpp"

namespace ringside::cli {

constexpr const char* kDataHelp =
    "An image folder, tar shards ('train-{00..31}.tar'), .npy, .npz, IDX, CIFAR, tokens, text, or 'synthetic'";

/// How data is opened and loaded, for every command that reads it. Each option has a value, so it can be passed on.
struct DataOptions {
  /// Those that say what the samples are, and how many threads read them.
  void add_reading_to(Command& command) {
    command.text("--format", "NAME", format,
                 "Read only images, shards, arrays, idx, cifar, tokens, text or jsonl, and leave out all else");
    command.text("--input", "FIELD", input,
                 "The shard's member (rgb.jpg), the array or the JSON key that is the input");
    command.text("--target", "FIELD", target, "The shard's member (json:label) or the array that has the label");
    command.text("--validation-data", "PATH", validation_data,
                 "The test set (default: the one beside the data, by its name)");
    command.option("--transform", "SPEC",
                   "For images: imagenet-train, imagenet-eval, or steps such as random-crop:32:4,flip,normalize,bf16",
                   [this](const std::string& given) {
                     transform = given;
                     return "";
                   });
    command.choice("--exif", {"ignore", "apply"}, exif, "Whether images are turned as their EXIF tag says");
    command.integer<std::size_t>("--sequence-length", 1, sequence_length, "Tokens in a sample (default: 128)");
    command.integer<std::size_t>("--vocabulary", 1, vocabulary,
                                 "How many different tokens there are. Each is checked against it");
    command.integer<std::size_t>("--token-bytes", 1, token_bytes,
                                 "Of tokens with no header: 1, 2, 4 or 8 (default: 2)");
    command.integer("--workers", 1, workers, "Threads that read samples, on each rank (default: by its cores)");
  }

  void add_skipping_to(Command& command) {
    command.integer<std::size_t>("--skip-damaged", 0, skip_damaged,
                                 "Replace up to N damaged samples on each rank with sound ones (default: 0)");
  }

  void add_to(Command& command) {
    add_reading_to(command);
    add_skipping_to(command);
    command.integer("--depth", 2, depth, "Batches in the loader's pool (default: 4 or more, by the workers)");
    command.integer<std::size_t>("--shuffle-block", 0, shuffle_block,
                                 "For cold disks: shuffle blocks of N neighbouring samples (default: 0, no blocks)");
    command.integer<std::size_t>("--shuffle-window", 1, shuffle_window, "Blocks whose samples are mixed (default: 32)");
  }

  [[nodiscard]] DatasetOptions dataset() const {
    return {.transform = transform,
            .sequence_length = sequence_length.value_or(0),
            .vocabulary = vocabulary.value_or(0),
            .token_bytes = token_bytes.value_or(0),
            .apply_exif = exif == "apply",
            .format = format,
            .input = input,
            .target = target,
            .validation_data = validation_data};
  }

  void apply(LoaderOptions& options) const {
    options.workers = workers.value_or(options.workers);
    options.depth = depth.value_or(options.depth);
    options.shuffle_block = shuffle_block.value_or(options.shuffle_block);
    options.shuffle_window = shuffle_window.value_or(options.shuffle_window);
    options.max_skipped = skip_damaged.value_or(options.max_skipped);
  }

  std::string format;
  std::string input;
  std::string target;
  std::string validation_data;
  std::string transform;
  std::string exif = "ignore";
  std::optional<std::size_t> sequence_length;
  std::optional<std::size_t> vocabulary;
  std::optional<std::size_t> token_bytes;
  std::optional<int> workers;
  std::optional<int> depth;
  std::optional<std::size_t> skip_damaged;
  std::optional<std::size_t> shuffle_block;
  std::optional<std::size_t> shuffle_window;
};

}  // namespace ringside::cli
