#include "platform/base/yaml_writer.hpp"

#include <fmt/core.h>
#include <yaml.h>

#include <algorithm>
#include <array>
#include <utility>

#include <ringside/error.hpp>

#include "platform/base/text.hpp"

namespace ringside::base {
namespace {

/// libyaml quotes what would break the syntax, but not what a reader would take for a number, a date or a Boolean.
yaml_scalar_style_t style_of_string(const std::string& text) {
  constexpr std::array<std::string_view, 9> kWords{"y", "n", "yes", "no", "on", "off", "true", "false", "null"};
  if (text.ends_with('\n')) return YAML_LITERAL_SCALAR_STYLE;
  const std::string lower = lower_case(text);
  const bool is_text = !lower.empty() && lower.front() >= 'a' && lower.front() <= 'z' &&
                       std::find(kWords.begin(), kWords.end(), lower) == kWords.end();
  return is_text ? YAML_ANY_SCALAR_STYLE : YAML_DOUBLE_QUOTED_SCALAR_STYLE;
}

class YamlEmitter {
 public:
  YamlEmitter() {
    if (yaml_emitter_initialize(&emitter_) == 0) throw std::bad_alloc();
    yaml_emitter_set_width(&emitter_, -1);
    yaml_emitter_set_output(&emitter_, append, &text_);
  }
  YamlEmitter(const YamlEmitter&) = delete;
  YamlEmitter& operator=(const YamlEmitter&) = delete;
  ~YamlEmitter() { yaml_emitter_delete(&emitter_); }

  std::string write(const YamlValue& document) {
    emit(yaml_stream_start_event_initialize, YAML_UTF8_ENCODING);
    emit(yaml_document_start_event_initialize, nullptr, nullptr, nullptr, 0);
    write_value(document);
    emit(yaml_document_end_event_initialize, 1);
    emit(yaml_stream_end_event_initialize);
    return std::move(text_);
  }

 private:
  static int append(void* text, unsigned char* bytes, std::size_t size) {
    static_cast<std::string*>(text)->append(reinterpret_cast<const char*>(bytes), size);
    return 1;
  }

  template <class Initialize, class... Arguments>
  void emit(Initialize initialize, Arguments... arguments) {
    yaml_event_t event{};
    if (initialize(&event, arguments...) == 0 || yaml_emitter_emit(&emitter_, &event) == 0) {
      throw InputError(
          fmt::format("cannot write YAML: {}", emitter_.problem != nullptr ? emitter_.problem : "a name is not UTF-8"));
    }
  }

  void write_scalar(std::string text, yaml_scalar_style_t style) {
    emit(yaml_scalar_event_initialize, nullptr, nullptr, reinterpret_cast<yaml_char_t*>(text.data()),
         static_cast<int>(text.size()), 1, 1, style);
  }

  void write_string(const std::string& text) { write_scalar(text, style_of_string(text)); }

  void write_value(const YamlValue& value) {
    if (value.is_object()) {
      emit(yaml_mapping_start_event_initialize, nullptr, nullptr, 1, YAML_BLOCK_MAPPING_STYLE);
      for (auto entry = value.begin(); entry != value.end(); ++entry) {
        write_string(entry.key());
        write_value(entry.value());
      }
      emit(yaml_mapping_end_event_initialize);
    } else if (value.is_array()) {
      const bool of_numbers = !value.empty() && value.front().is_number();
      emit(yaml_sequence_start_event_initialize, nullptr, nullptr, 1,
           of_numbers ? YAML_FLOW_SEQUENCE_STYLE : YAML_BLOCK_SEQUENCE_STYLE);
      for (const YamlValue& item : value) write_value(item);
      emit(yaml_sequence_end_event_initialize);
    } else if (value.is_string()) {
      write_string(value.get_ref<const std::string&>());
    } else {
      write_scalar(value.dump(), YAML_PLAIN_SCALAR_STYLE);
    }
  }

  yaml_emitter_t emitter_{};
  std::string text_;
};

}  // namespace

std::string yaml_text(const YamlValue& document) { return YamlEmitter().write(document); }

}  // namespace ringside::base
