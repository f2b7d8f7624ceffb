#include "platform/base/xml.hpp"

#include <fmt/core.h>

#include <sstream>

#include "platform/base/text.hpp"

namespace ringside::base {
namespace {

struct DepthCheck final : pugi::xml_tree_walker {
  bool for_each(XmlNode& node) override {
    last = node;
    return depth() < Xml::kDeepestElement;
  }

  XmlNode last;
};

}  // namespace

Xml::Xml(const Source& source) : source_(source) {
  const auto result =
      document_.load_buffer(source.text().data(), source.text().size(),
                            pugi::parse_default | pugi::parse_doctype | pugi::parse_comments, pugi::encoding_utf8);
  if (!result) source.refuse(source.line_at(result.offset), fmt::format("malformed XML: {}", result.description()));
  for (const XmlNode node : document_.children()) {
    if (node.type() == pugi::node_doctype &&
        std::string_view(node.value()).find("<!ENTITY") != std::string_view::npos) {
      refuse(node, "it declares XML entities, which are never expanded");
    }
    if (node.type() == pugi::node_element && node != root()) refuse(node, "a second XML document follows the first");
  }
  DepthCheck check;
  if (!document_.traverse(check)) refuse(check.last, fmt::format("elements nest more than {} deep", kDeepestElement));
}

std::optional<int> Xml::integer(XmlNode node, const char* name) const {
  return attribute(node, name, "a whole number", [](std::string_view text) {
    text = trim(text);
    return text.starts_with("0x") || text.starts_with("0X") ? parse_integer(text.substr(2), 16) : parse_integer(text);
  });
}

void Xml::refuse_attribute(XmlNode node, const char* name, const char* expected) const {
  refuse(node, fmt::format("{}=\"{:.60}\" is not {}", name, node.attribute(name).value(), expected));
}

XmlNode set_attributes(XmlNode element, XmlAttributes attributes) {
  for (const auto& [name, value] : attributes) {
    element.remove_attribute(name);
    element.append_attribute(name) = value.c_str();
  }
  return element;
}

XmlNode add_element(XmlNode parent, const char* name, XmlAttributes attributes) {
  return set_attributes(parent.append_child(name), attributes);
}

std::string xml_text(XmlNode node) {
  std::ostringstream text;
  node.print(text, "  ");
  return text.str();
}

}  // namespace ringside::base
