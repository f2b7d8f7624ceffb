#pragma once

#include <string>
#include <string_view>

#include "platform/base/xml.hpp"

namespace ringside::base {

/// Draws into an SVG element, in pixels from its top left corner. Any text may be passed: it is made safe to show.
/// Each function returns the new element, and `more` adds attributes to it or replaces its defaults.
class Svg {
 public:
  /// A diagram that is a file of its own, in a monospaced font on white. It grows to hold its boxes and its text.
  Svg();
  /// A chart of a fixed size inside a page, which takes its fonts from that. `description` is for screen readers.
  Svg(XmlNode parent, double width, double height, const char* description);

  /// How wide a diagram shows this text.
  static int width_of(std::string_view text) { return static_cast<int>(text.size()) * 73 / 10; }

  XmlNode text(double x, double y, std::string_view words, XmlAttributes more = {});
  /// By default it is rounded and outlined.
  XmlNode box(double x, double y, double width, double height, const char* fill, XmlAttributes more = {});
  /// A grey line, which goes behind all boxes of a diagram.
  XmlNode path(const std::string& commands, XmlAttributes more = {});
  /// Has a browser show these words while the pointer is over an element.
  static void add_tip(XmlNode element, std::string_view words);

  /// Makes a diagram at least this large, for paths that reach beyond all else.
  void reach(double x, double y);
  /// The text of a diagram's file.
  [[nodiscard]] std::string finish();

 private:
  pugi::xml_document document_;
  XmlNode root_;
  XmlNode paths_;
  double right_ = 0;
  double bottom_ = 0;
};

}  // namespace ringside::base
