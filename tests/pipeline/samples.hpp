#pragma once

#include <cstring>
#include <string>
#include <vector>

#include <ringside/dataset.hpp>

#include "platform/storage/npy.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/commands.hpp"
#include "tests/support/files.hpp"
#include "tools/data/check.hpp"

namespace ringside::test {

using Bytes = std::vector<std::uint8_t>;
using Integers = std::vector<std::int64_t>;
using Shape = std::vector<std::size_t>;

/// The recorded answers of Pillow, torchvision and NumPy.
inline const nlohmann::json& oracle() {
  static const auto recorded = nlohmann::json::parse(read_file(source("tests/oracles/data_files.json")));
  return recorded;
}

template <class Value = std::uint8_t>
std::pair<std::vector<Value>, Integers> read_sample(const Dataset& data, std::size_t index, std::uint64_t seed = 0) {
  std::vector<Value> input(data.spec().input.bytes() / sizeof(Value));
  Integers target(data.spec().target.elements());
  data.read(index, {std::as_writable_bytes(std::span(input)), std::as_writable_bytes(std::span(target)), seed});
  return {input, target};
}

template <class Value>
std::string bytes_of(const std::vector<Value>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(Value)};
}

/// A PPM image of one grey.
inline std::string flat_image(char level, int width = 2, int height = 2) {
  return "P6 " + std::to_string(width) + " " + std::to_string(height) + " 255\n" +
         std::string(3 * width * height, level);
}

/// Makes the folders on the way.
inline std::filesystem::path put_file(const Scratch& folder, const std::string& name, const std::string& bytes) {
  std::filesystem::create_directories((folder.path() / name).parent_path());
  return folder.write(name, bytes);
}

inline std::string refusal_of(const std::filesystem::path& path, const DatasetOptions& options = {}) {
  return error_of<InputError>([&] { open_dataset(path, options); });
}

inline std::string from_hex(const std::string& hex) {
  std::string bytes;
  for (std::size_t at = 0; at < hex.size(); at += 2)
    bytes += static_cast<char>(std::stoi(hex.substr(at, 2), nullptr, 16));
  return bytes;
}

using Members = std::vector<std::pair<std::string, std::string>>;

/// Made by the system's tar.
inline std::string tar_of(const Members& members, const std::string& format = "pax") {
  const Scratch folder;
  Words command{"tar", "--format", format, "-C", folder.path(), "-cf", "-"};
  for (const auto& [name, content] : members) {
    put_file(folder, name, content);
    command.push_back(name);
  }
  return run_command(command).out;
}

inline Members one_sample(int label) {
  return {{"s.cls", std::to_string(label)}, {"s.png", flat_image(static_cast<char>(label))}};
}

inline Integers all_labels(const Dataset& data) {
  Integers labels;
  for (std::size_t index = 0; index < data.size(); ++index) labels.push_back(read_sample(data, index).second.at(0));
  return labels;
}

inline Words problems_of(const std::filesystem::path& path, const DatasetOptions& options = {}) {
  Words problems;
  for (const data::BadSample& bad : data::check_dataset(*open_dataset(path, options))) problems.push_back(bad.problem);
  return problems;
}

template <class Value>
std::string npy_of(DataType type, const Shape& shape, const std::vector<Value>& values) {
  return storage::npy_header(type, shape) + bytes_of(values);
}

}  // namespace ringside::test
