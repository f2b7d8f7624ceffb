#include "pipeline/formats/json_lines.hpp"

#include <fmt/format.h>

#include "pipeline/file_names.hpp"
#include "platform/base/json.hpp"
#include "platform/base/text.hpp"
#include "platform/storage/mapped_file.hpp"

namespace ringside::pipeline {

bool is_json_lines(std::string_view file) {
  const std::string_view line = base::trim(file.substr(0, file.find('\n')));
  return line.ends_with('}') && nlohmann::json::accept(line);
}

bool has_several_json_lines(std::string_view file) {
  const std::string_view start = base::trim(file.substr(0, std::size_t{16} << 20U));
  return start.find('\n') != std::string_view::npos && is_json_lines(start);
}

bool has_columns(const std::string& path, const DatasetOptions& options) {
  if (!options.target.empty() || !options.extra_inputs.empty() || !options.pad_to.empty()) return true;
  const storage::File file(path);
  std::string start;
  std::string_view line;
  for (std::size_t bytes = 64 << 10U; bytes <= 64 << 20U && line.size() == base::trim(start).size(); bytes *= 32) {
    file.read(0, bytes, start);
    line = base::trim(start).substr(0, base::trim(start).find('\n'));
  }
  try {
    const nlohmann::json record = base::parse_json(line);
    const std::string key = options.input.empty() ? "text" : options.input;
    const bool has_text = record.contains(key) && record[key].is_string();
    return record.is_object() && std::ranges::any_of(record.items(), [&](const auto& item) {
             if (is_label_by_name(item.key())) return true;
             return !has_text && (item.value().is_array() || base::lower_case(item.key()) == base::lower_case(key));
           });
  } catch (const nlohmann::json::exception&) {
    return false;  // The reader of texts says what is wrong.
  }
}

void for_each_text(const std::string& path, const std::string& key,
                   const std::function<void(std::size_t, std::string_view)>& take) {
  const std::string wanted = key.empty() ? "text" : key;
  const storage::MappedFile file(path);
  std::string_view unread = file.bytes();
  for (std::size_t number = 1; !unread.empty(); ++number) {
    const std::string_view line = unread.substr(0, unread.find('\n'));
    unread.remove_prefix(std::min(line.size() + 1, unread.size()));
    if (base::trim(line).empty()) continue;
    nlohmann::json record;
    try {
      record = base::parse_json(line);
    } catch (const nlohmann::json::exception& error) {
      throw InputError(fmt::format("{}:{}: it is not JSON in UTF-8: {}", base::printable(path), number,
                                   base::excerpt(error.what(), 200)));
    }
    if (record.contains(wanted) && record[wanted].is_string()) {
      take(number, record[wanted].get_ref<const std::string&>());
      continue;
    }
    std::vector<std::string> keys;
    for (const auto& item : record.items()) keys.push_back(item.key());
    throw InputError(fmt::format("{}:{}: it has no string under '{}': name the text's key with --input (its keys: {})",
                                 base::printable(path), number, base::excerpt(wanted),
                                 base::excerpt(fmt::format("{}", fmt::join(keys, ", ")), 200)));
  }
  file.check();
}

}  // namespace ringside::pipeline
