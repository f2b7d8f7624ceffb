#include "platform/storage/safetensors.hpp"

#include <fmt/format.h>

#include <array>
#include <bit>

#include <ringside/error.hpp>

#include "platform/base/bytes.hpp"
#include "platform/base/data_types.hpp"
#include "platform/base/json.hpp"
#include "platform/storage/array.hpp"

namespace ringside::storage {
namespace {

using nlohmann::json;

NamedTensor tensor_in(std::string_view data, const std::string& name, const json& entry) {
  const std::string spelt = entry.at("dtype");
  const auto type = base::type_named(spelt == "BOOL" ? "U8" : spelt, &base::TypeNames::safetensors);
  if (!type) throw InputError(fmt::format("{} has an unknown type, {}", base::excerpt(name), base::excerpt(spelt)));
  const TensorSpec spec{*type, entry.at("shape")};
  const auto [first, end] = entry.at("data_offsets").get<std::pair<std::size_t, std::size_t>>();
  if (first > end || end > data.size() || array_bytes(size_of(spec.type), spec.shape) != end - first)
    throw InputError(fmt::format("{} does not fit its place in the file", base::excerpt(name)));
  return {name, spec, const_cast<char*>(data.data() + first)};
}

}  // namespace

std::string safetensors_header(const std::vector<NamedTensor>& tensors, const std::string& producer) {
  json header{{"__metadata__", {{"format", "pt"}}}};
  if (!producer.empty()) header["__metadata__"]["producer"] = producer;
  std::size_t offset = 0;
  for (const auto& [name, spec, data] : tensors) {
    if (header.contains(name) || base::printable(name) != name) {
      throw InputError(fmt::format(
          "a checkpoint needs a different, printable name for each tensor, and '{}' is not one", base::excerpt(name)));
    }
    header[name] = {{"dtype", base::names_of(spec.type).safetensors},
                    {"shape", spec.shape},
                    {"data_offsets", {offset, offset + spec.bytes()}}};
    offset += spec.bytes();
  }
  std::string text = header.dump();
  text.resize((text.size() + 7) / 8 * 8, ' ');
  const auto length = std::bit_cast<std::array<char, 8>>(std::uint64_t{text.size()});
  return std::string(length.begin(), length.end()) + text;
}

bool is_produced_by(std::string_view file, const std::string& producer) {
  if (file.size() < sizeof(std::uint64_t)) return false;
  const std::string_view header = file.substr(sizeof(std::uint64_t), base::load<std::uint64_t>(file.data()));
  return header.find(fmt::format(R"("producer":{})", json(producer).dump())) != std::string_view::npos;
}

std::vector<NamedTensor> read_safetensors(std::string_view file) {
  const std::uint64_t length = file.size() < sizeof(std::uint64_t) ? 0 : base::load<std::uint64_t>(file.data());
  if (length == 0 || length > file.size() - sizeof length)
    throw InputError("it is cut short, or is no safetensors file");
  std::vector<NamedTensor> tensors;
  try {
    const json header = base::parse_json(file.substr(sizeof length, length));
    for (const auto& [name, entry] : header.items()) {
      if (name != "__metadata__") tensors.push_back(tensor_in(file.substr(sizeof length + length), name, entry));
    }
  } catch (const json::exception& error) {
    throw InputError(fmt::format("its header is damaged: {}", base::excerpt(error.what(), 200)));
  }
  return tensors;
}

std::string describe(const TensorSpec& spec) {
  return fmt::format("{} [{}]", base::names_of(spec.type).safetensors, fmt::join(spec.shape, ", "));
}

}  // namespace ringside::storage
