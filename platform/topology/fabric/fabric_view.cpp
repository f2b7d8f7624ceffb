#include <fmt/format.h>

#include <algorithm>

#include "platform/base/text.hpp"
#include "platform/base/xml.hpp"
#include "platform/topology/fabric/fabric_file.hpp"
#include "platform/topology/fabric/hostlist.hpp"

namespace ringside::topology {
namespace {

/// A hierarchy in which twins, such as a pod's spines, stand together as one entry.
struct Outline {
  struct Entry {
    std::vector<std::string> names{};
    std::vector<int> children{};
  };

  Outline(const Fabric& whole, const Hierarchy& part) : fabric(whole), hierarchy(part), entries(part.groups.size()) {
    const std::vector<int> twins = part.twins();
    const auto distinct = [&](std::vector<int> groups) {
      for (int& group : groups) group = twins[group];
      std::sort(groups.begin(), groups.end());
      groups.erase(std::unique(groups.begin(), groups.end()), groups.end());
      return groups;
    };
    for (std::size_t group = 0; group < entries.size(); ++group) {
      entries[twins[group]].names.push_back(part.groups[group].name);
      entries[group].children = distinct(part.groups[group].children);
    }
    for (Entry& entry : entries) std::sort(entry.names.begin(), entry.names.end());
    roots = distinct(part.roots());
  }

  [[nodiscard]] std::string name(int group) const { return base::printable(compress_hostlist(entries[group].names)); }
  [[nodiscard]] std::string hosts(int group) const {
    const std::vector<int>& own = hierarchy.groups[group].hosts;
    if (own.empty()) return "";
    return fmt::format("{} host{}: {}", own.size(), own.size() == 1 ? "" : "s",
                       base::printable(compress_hostlist(fabric.names_of(own))));
  }

  const Fabric& fabric;
  const Hierarchy& hierarchy;
  std::vector<Entry> entries;
  std::vector<int> roots;
};

void write_tree(const Outline& outline, int group, const std::string& indent, std::vector<bool>& shown,
                std::string& text) {
  const std::string hosts = shown[group] ? "(as above)" : outline.hosts(group);
  text += fmt::format("{}{}{}{}\n", indent, outline.name(group), hosts.empty() ? "" : "  ", hosts);
  if (shown[group]) return;
  shown[group] = true;
  for (const int child : outline.entries[group].children) write_tree(outline, child, indent + "  ", shown, text);
}

/// Draws levels as columns, with the top on the left.
class Picture {
 public:
  Picture() {
    base::add_element(svg_, "rect", {{"width", "100%"}, {"height", "100%"}, {"fill", "white"}});
    lines_ = base::add_element(svg_, "g", {{"fill", "none"}, {"stroke", "#90a4ae"}});
  }

  void draw(const Outline& outline, const char* title, const char* fill) {
    write(16, bottom_ += 28, title);
    bottom_ += 12;
    std::vector<int> tops(outline.entries.size(), -1);
    for (const int root : outline.roots) place(outline, root, fill, tops);
  }

  std::string finish() {
    return base::xml_text(
        base::set_attributes(svg_, {{"width", std::to_string(right_ + 16)}, {"height", std::to_string(bottom_ + 12)}}));
  }

 private:
  static constexpr int kBox = 250;
  static constexpr int kPitch = kBox + 50;

  void write(int x, int y, const std::string& text) {
    base::add_element(svg_, "text", {{"x", std::to_string(x)}, {"y", std::to_string(y)}}).text() = text.c_str();
    right_ = std::max(right_, x + static_cast<int>(text.size()) * 73 / 10);
  }

  void place(const Outline& outline, int group, const char* fill, std::vector<int>& tops) {
    if (tops[group] >= 0) return;
    const int levels = outline.hierarchy.groups[outline.roots.front()].level;
    const auto left = [&](int of) { return 16 + kPitch * std::max(0, levels - outline.hierarchy.groups[of].level); };
    const std::vector<int>& children = outline.entries[group].children;
    const int start = bottom_;
    const std::string hosts = outline.hosts(group);
    if (!hosts.empty()) bottom_ += 30;
    for (const int child : children) place(outline, child, fill, tops);
    if (bottom_ == start) bottom_ += 30;
    const int top = tops[group] = hosts.empty() ? (start + bottom_ - 30) / 2 : start;
    for (const int child : children)
      base::add_element(
          lines_, "path",
          {{"d", fmt::format("M{} {}C{} {} {} {} {} {}", left(group) + kBox, top + 12, left(group) + kBox + 25,
                             top + 12, left(child) - 25, tops[child] + 12, left(child), tops[child] + 12)}});
    const pugi::xml_node box = base::add_element(svg_, "rect",
                                                 {{"x", std::to_string(left(group))},
                                                  {"y", std::to_string(top)},
                                                  {"width", std::to_string(kBox)},
                                                  {"height", "24"},
                                                  {"rx", "5"},
                                                  {"fill", fill},
                                                  {"stroke", "#546e7a"}});
    base::add_element(box, "title", {}).text() = (outline.name(group) + ' ' + hosts).c_str();
    write(left(group) + 6, top + 16, base::excerpt(outline.name(group), 30));
    write(left(group) + kBox + 8, top + 16, base::excerpt(hosts, 70));
  }

  pugi::xml_document document_;
  pugi::xml_node svg_ = base::add_element(
      document_, "svg", {{"xmlns", "http://www.w3.org/2000/svg"}, {"font-family", "monospace"}, {"font-size", "12"}});
  pugi::xml_node lines_;
  int right_ = 0;
  int bottom_ = 0;
};

Outline highest_first(const Fabric& fabric, const Hierarchy& hierarchy) {
  Outline outline(fabric, hierarchy);
  std::stable_sort(outline.roots.begin(), outline.roots.end(),
                   [&](int a, int b) { return hierarchy.groups[a].level > hierarchy.groups[b].level; });
  return outline;
}

}  // namespace

std::string fabric_text(const Fabric& fabric) {
  std::string text =
      fmt::format("{} hosts, {} switches in {} tiers, {} NVLink domains\n", fabric.hosts.size(),
                  fabric.switches.groups.size(), fabric.switches.levels(), fabric.domains.roots().size());
  for (const Hierarchy* hierarchy : {&fabric.switches, &fabric.domains}) {
    if (hierarchy->groups.empty()) continue;
    text += hierarchy == &fabric.switches ? "\nSwitches\n" : "\nNVLink domains\n";
    const Outline outline = highest_first(fabric, *hierarchy);
    std::vector<bool> shown(outline.entries.size());
    for (const int root : outline.roots) write_tree(outline, root, "  ", shown, text);
  }
  if (!fabric.unavailable.empty()) text += "\nUnavailable\n";
  for (const auto& [reason, names] : fabric.unavailable_by_reason())
    text += fmt::format("  {}: {}\n", base::printable(reason), base::printable(compress_hostlist(names)));
  return fabric.block_sizes.empty() ? text
                                    : text + fmt::format("\nBlock sizes {}\n", fmt::join(fabric.block_sizes, ", "));
}

std::string fabric_svg(const Fabric& fabric) {
  Picture picture;
  if (!fabric.switches.groups.empty()) picture.draw(highest_first(fabric, fabric.switches), "Switches", "#bbdefb");
  if (!fabric.domains.groups.empty()) picture.draw(highest_first(fabric, fabric.domains), "NVLink domains", "#c8e6c9");
  return picture.finish();
}

}  // namespace ringside::topology
