#pragma once

#include <pugixml.hpp>

#include <optional>
#include <string>
#include <utility>

#include "platform/base/source.hpp"

namespace ringside::base {

using XmlNode = pugi::xml_node;

/// A parsed XML file. Entities are never expanded or fetched: a file that declares one is refused.
class Xml {
 public:
  static constexpr int kDeepestElement = 100;

  /// The source must outlive it.
  explicit Xml(const Source& source);

  [[nodiscard]] XmlNode root() const { return document_.document_element(); }
  [[nodiscard]] const Source& source() const { return source_; }
  [[nodiscard]] int line_of(XmlNode node) const { return source_.line_at(node.offset_debug()); }
  [[noreturn]] void refuse(XmlNode node, const std::string& cause) const { source_.refuse(line_of(node), cause); }

  /// An attribute as `parse` reads it. Empty if it is absent or blank, and refused if it is not `expected`.
  template <class Parse>
  auto attribute(XmlNode node, const char* name, const char* expected, Parse parse) const {
    const std::string_view text = node.attribute(name).value();
    if (text.empty()) return decltype(parse(text))();
    auto value = parse(text);
    if (!value) refuse_attribute(node, name, expected);
    return value;
  }

  /// Decimal, or hexadecimal after "0x".
  [[nodiscard]] std::optional<int> integer(XmlNode node, const char* name) const;

  template <class Value>
  [[nodiscard]] Value required(XmlNode node, const char* name, const std::optional<Value>& value) const {
    if (!value) refuse(node, std::string("<") + node.name() + "> has no " + name);
    return *value;
  }

 private:
  [[noreturn]] void refuse_attribute(XmlNode node, const char* name, const char* expected) const;

  const Source& source_;
  pugi::xml_document document_;
};

using XmlAttributes = std::initializer_list<std::pair<const char*, std::string>>;

/// Both return the element.
XmlNode set_attributes(XmlNode element, XmlAttributes attributes);
XmlNode add_element(XmlNode parent, const char* name, XmlAttributes attributes);

/// A node as indented text, with every name and value escaped.
std::string xml_text(XmlNode node);

}  // namespace ringside::base
