#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include <ringside/tensor.hpp>

namespace ringside {

/// Stored weights, mapped into memory. Copies share the mapping, and the files must not change while one lives.
class Weights {
 public:
  /// Opens a safetensors file, a model's folder as Hugging Face's hub or an export has it, or a checkpoint. A folder of
  /// checkpoints stands for its best one, or else its newest.
  explicit Weights(const std::filesystem::path& path);

  /// The file or the folder that was read.
  [[nodiscard]] const std::filesystem::path& path() const;
  /// All the files that were.
  [[nodiscard]] const std::vector<std::filesystem::path>& files() const;
  /// In host memory, and not always aligned.
  [[nodiscard]] const std::vector<NamedTensor>& tensors() const;
  /// Null if there is none of that name.
  [[nodiscard]] const NamedTensor* find(const std::string& name) const;
  /// The JSON object in config.json, which is empty if there is no such file.
  [[nodiscard]] const std::string& config() const;
  /// The preprocessing of images that the configuration names, for `DatasetOptions::default_transform`. Without a
  /// configuration, a ResNet with ImageNet's classes gets torchvision's. It is empty if there is none, and throws if no
  /// transform can express it.
  [[nodiscard]] std::string transform() const;
  /// In the order of their labels. Empty if the configuration has none.
  [[nodiscard]] std::vector<std::string> class_names() const;
  /// The content of the tokenizer's files and of generation_config.json, by their names.
  [[nodiscard]] const std::map<std::string, std::string>& companions() const;
  /// Whether the model expects a tokenizer's tokens, and so cannot take the bytes of a text.
  [[nodiscard]] bool has_tokenizer() const;

 private:
  struct Contents;
  std::shared_ptr<const Contents> contents_;
};

/// How a model's tensors appear in published files, and what else an export of it holds. Its patterns are as in
/// `ParameterGroup`.
struct WeightScheme {
  struct Alias {
    std::string name;
    /// The file has this matrix the other way round.
    bool transposed = false;
  };

  /// By the model's own names. A file may use either, and an export uses these.
  std::map<std::string, Alias> aliases{};
  /// A start of the aliases that some files go without.
  std::string optional_prefix{};
  /// The model's output layer. It keeps its first values if a file lacks it, or has it for another number of outputs.
  std::vector<std::string> head{};
  /// The model's tensors that a file may lack, and a file's tensors that the model does not need.
  std::vector<std::string> optional{};
  std::vector<std::string> unneeded{};
  /// A file's tensors that must equal one of the model's, whose name is the value, since the model has only one of
  /// them.
  std::map<std::string, std::string> tied{};
  /// For an export: the JSON object that config.json starts from, and other files' content by their names.
  std::string config = "{}";
  std::map<std::string, std::string> companions{};
};

/// What became of each tensor, by name.
struct LoadedWeights {
  std::vector<std::string> loaded{};
  /// The model's, which keep their first values.
  std::vector<std::string> replaced{};
  /// The file's.
  std::vector<std::string> left_out{};
};

}  // namespace ringside
