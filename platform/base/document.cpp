#include "platform/base/document.hpp"

#include <fmt/core.h>
#include <yaml.h>

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <span>

#include "platform/base/json.hpp"
#include "platform/base/text.hpp"

namespace ringside::base {
namespace {

using Wanted = std::function<bool(std::string_view)>;

/// Builds nodes from a parser's events.
class Assembler {
 public:
  Assembler(const Source& source, const Wanted& wanted) : source_(source), wanted_(wanted), open_(1) {}

  [[nodiscard]] bool expects_key() const { return open_.back().node.is_map() && !open_.back().key; }
  [[nodiscard]] bool is_between_documents() const { return open_.size() == 1; }

  void open(Node::Kind kind, int line, std::string anchor = {}) {
    if (open_.size() > Node::kDeepest)
      source_.refuse(line, fmt::format("it nests deeper than the limit of {} levels", Node::kDeepest));
    const bool skipped = anchor.empty() && skipping();
    open_.push_back({.node = {.kind = kind, .line = line}, .anchor = std::move(anchor), .skipped = skipped});
  }

  void close() {
    Open done = std::move(open_.back());
    open_.pop_back();
    // Merged keys go after the map's own, which therefore win.
    std::move(done.merged.begin(), done.merged.end(), std::back_inserter(done.node.items));
    done.node.items.shrink_to_fit();
    add(std::move(done.node), done.anchor);
  }

  void scalar(std::string_view text, int line, const std::string& anchor = {}) {
    if (!expects_key() && anchor.empty() && skipping()) return open_.back().key.reset();
    add({.line = line, .text = std::string(text)}, anchor);
  }

  void alias(const std::string& anchor, int line) {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) source_.refuse(line, fmt::format("the alias *{} has no anchor", excerpt(anchor)));
    charge(found->second, open_.size(), line);
    add(found->second, {});
  }

  std::vector<Node> documents() { return std::move(open_.front().node.items); }

 private:
  struct Open {
    Node node{.kind = Node::Kind::kList};
    std::string anchor{};
    bool skipped = false;
    std::optional<std::string> key{};
    int key_line = 0;
    std::vector<Node> merged{};
  };

  [[nodiscard]] bool skipping() const {
    const Open& holder = open_.back();
    return holder.skipped || (holder.key && !wanted_(*holder.key));
  }

  /// Counts a copy against the limit, with long texts as several values.
  void charge(const Node& node, std::size_t depth, int line) {
    aliased_ += 1 + (node.key.size() + node.text.size()) / sizeof(Node);
    if (aliased_ > Node::kMaxAliased || depth > Node::kDeepest) {
      source_.refuse(line, fmt::format("its aliases would expand past the limit of {} values or {} levels",
                                       Node::kMaxAliased, Node::kDeepest));
    }
    for (const Node& item : node.items) charge(item, depth + 1, line);
  }

  void add(Node node, const std::string& anchor) {
    if (!anchor.empty()) {
      charge(node, 0, node.line);
      anchors_[anchor] = node;
    }
    Open& holder = open_.back();
    if (expects_key()) {
      holder.key = std::move(node.text);
      holder.key_line = node.line;
      return;
    }
    const bool skipped = skipping();
    if (holder.key) {
      node.key = std::move(*holder.key);
      node.line = holder.key_line;
      holder.key.reset();
    }
    if (node.key == "<<") {
      for (Node& map : node.is_list() ? std::span(node.items) : std::span(&node, 1))
        std::move(map.items.begin(), map.items.end(), std::back_inserter(holder.merged));
    } else if (!skipped) {
      holder.node.items.push_back(std::move(node));
    }
  }

  const Source& source_;
  const Wanted& wanted_;
  std::vector<Open> open_;
  std::map<std::string, Node> anchors_;
  std::size_t aliased_ = 0;
};

/// Feeds the JSON parser, which does not say where it is, and counts the lines that it has taken.
struct Cursor {
  using iterator_category = std::input_iterator_tag;
  using value_type = char;
  using difference_type = std::ptrdiff_t;
  using pointer = const char*;
  using reference = const char&;

  struct Position {
    const char* at;
    int line;
  };

  reference operator*() const { return *position->at; }
  Cursor& operator++() {
    position->line += *position->at++ == '\n' ? 1 : 0;
    return *this;
  }
  bool operator!=(const Cursor& end) const { return position->at != end.position->at; }

  Position* position;
};

class JsonEvents final : public nlohmann::json::json_sax_t {
 public:
  JsonEvents(Assembler& assembler, const int& line) : assembler_(assembler), line_(line) {}

  bool null() override { return add(""); }
  bool boolean(bool value) override { return add(value ? "true" : "false"); }
  bool number_integer(number_integer_t value) override { return add(std::to_string(value)); }
  bool number_unsigned(number_unsigned_t value) override { return add(std::to_string(value)); }
  bool number_float(number_float_t /*value*/, const string_t& text) override { return add(text); }
  bool string(string_t& text) override { return add(text); }
  bool key(string_t& text) override { return add(text); }
  bool binary(binary_t& /*bytes*/) override { return false; }
  bool start_object(std::size_t /*size*/) override { return open(Node::Kind::kMap); }
  bool start_array(std::size_t /*size*/) override { return open(Node::Kind::kList); }
  bool end_object() override {
    assembler_.close();
    return true;
  }
  bool end_array() override { return end_object(); }
  bool parse_error(std::size_t /*at*/, const std::string& /*token*/, const nlohmann::json::exception& error) override {
    fault = error.what();
    fault.erase(0, fault.find(": ") + 2);
    return false;
  }

  std::string fault;

 private:
  bool open(Node::Kind kind) {
    assembler_.open(kind, line_);
    return true;
  }
  bool add(std::string_view text) {
    assembler_.scalar(text, line_);
    return true;
  }

  Assembler& assembler_;
  const int& line_;
};

void read_json(const Source& source, Assembler& assembler) {
  Cursor::Position now{source.text().data(), 1};
  Cursor::Position end{now.at + source.text().size(), 0};
  JsonEvents events(assembler, now.line);
  // Pages of a reply may follow one another.
  while (!trim({now.at, end.at}).empty()) {
    if (!nlohmann::json::sax_parse(Cursor{&now}, Cursor{&end}, &events, nlohmann::json::input_format_t::json, false))
      source.refuse(now.line, fmt::format("this is not valid JSON: {}, in '{}'", excerpt(events.fault, 200),
                                          source.excerpt_of_line(now.line)));
  }
}

void read_yaml(const Source& source, Assembler& assembler) {
  yaml_parser_t parser{};
  if (yaml_parser_initialize(&parser) == 0) throw std::bad_alloc();
  const std::unique_ptr<yaml_parser_t, decltype(&yaml_parser_delete)> parser_owner(&parser, yaml_parser_delete);
  // To YAML a no-break space is a letter, so it would change a key or a value without a fault.
  const std::string input = with_plain_spaces(source.text());
  yaml_parser_set_input_string(&parser, reinterpret_cast<const unsigned char*>(input.data()), input.size());
  const auto name = [](const yaml_char_t* text) { return text != nullptr ? reinterpret_cast<const char*>(text) : ""; };
  for (yaml_event_type_t type = YAML_NO_EVENT; type != YAML_STREAM_END_EVENT;) {
    yaml_event_t event{};
    if (yaml_parser_parse(&parser, &event) == 0) {
      const std::string_view before = std::string_view(input).substr(0, parser.problem_offset);
      const auto line = 1 + static_cast<int>(parser.error == YAML_READER_ERROR
                                                 ? std::count(before.begin(), before.end(), '\n')
                                                 : static_cast<std::ptrdiff_t>(parser.problem_mark.line));
      source.refuse(line, fmt::format("this is not valid YAML: {}, in '{}'",
                                      parser.problem != nullptr ? parser.problem : "it is too large",
                                      source.excerpt_of_line(line)));
    }
    const std::unique_ptr<yaml_event_t, decltype(&yaml_event_delete)> event_owner(&event, yaml_event_delete);
    const int line = static_cast<int>(event.start_mark.line) + 1;
    type = event.type;
    if (type == YAML_SCALAR_EVENT) {
      const std::string_view text(name(event.data.scalar.value), event.data.scalar.length);
      const bool is_null = event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE && (text == "null" || text == "~");
      assembler.scalar(is_null ? "" : text, line, name(event.data.scalar.anchor));
      if (assembler.is_between_documents() && !is_null && !text.empty()) return;
    }
    if (type == YAML_ALIAS_EVENT) assembler.alias(name(event.data.alias.anchor), line);
    if (type == YAML_SEQUENCE_START_EVENT)
      assembler.open(Node::Kind::kList, line, name(event.data.sequence_start.anchor));
    if (type == YAML_MAPPING_START_EVENT) assembler.open(Node::Kind::kMap, line, name(event.data.mapping_start.anchor));
    if (type == YAML_SEQUENCE_END_EVENT || type == YAML_MAPPING_END_EVENT) assembler.close();
  }
}

}  // namespace

const Node& Node::operator[](std::string_view name) const {
  static const Node absent;
  const auto found = std::find_if(items.begin(), is_map() ? items.end() : items.begin(),
                                  [&](const Node& item) { return item.key == name; });
  return is_map() && found != items.end() ? *found : absent;
}

std::vector<std::string> Node::texts() const {
  std::vector<std::string> all;
  if (!text.empty()) all.push_back(text);
  for (const Node& item : items) all.push_back(item.text);
  return all;
}

std::vector<Node> read_documents(const Source& source, const Wanted& wanted) {
  Assembler assembler(source, wanted);
  // YAML's own brackets seldom open a file with a quote, an empty list or an empty map.
  const std::string_view text = trim(source.text());
  const std::size_t first = text.find_first_not_of("{[ \t\r\n");
  const bool is_json = first != 0 && (first == std::string_view::npos ||
                                      std::string_view("\"]}").find(text[first]) != std::string_view::npos);
  const auto read = is_json ? read_json : read_yaml;
  read(source, assembler);
  std::vector<Node> documents = assembler.documents();
  std::erase_if(documents, [](const Node& node) { return node.kind == Node::Kind::kScalar && node.text.empty(); });
  return documents;
}

}  // namespace ringside::base
