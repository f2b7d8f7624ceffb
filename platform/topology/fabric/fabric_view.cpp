#include <fmt/format.h>

#include <algorithm>

#include "platform/base/svg.hpp"
#include "platform/base/text.hpp"
#include "platform/topology/fabric/fabric_file.hpp"
#include "platform/topology/fabric/hostlist.hpp"
#include "platform/topology/indices.hpp"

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
      sort_unique(groups);
      return groups;
    };
    for (std::size_t group = 0; group < entries.size(); ++group) {
      entries[twins[group]].names.push_back(part.groups[group].name);
      entries[group].children = distinct(part.groups[group].children);
    }
    for (Entry& entry : entries) std::ranges::sort(entry.names);
    roots = distinct(part.roots());
    std::ranges::stable_sort(roots, std::greater(), [&](int root) { return part.groups[root].level; });
  }

  [[nodiscard]] std::string name(int group) const { return base::printable(compress_hostlist(entries[group].names)); }
  [[nodiscard]] std::string hosts(int group) const {
    const std::vector<int>& own = hierarchy.groups[group].hosts;
    if (own.empty()) return "";
    return base::counted(own.size(), "host") + ": " + base::printable(compress_hostlist(fabric.names_of(own)));
  }

  const Fabric& fabric;
  const Hierarchy& hierarchy;
  std::vector<Entry> entries;
  /// The highest come first.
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
class FabricPicture {
 public:
  void draw(const Outline& outline, const char* title, const char* fill) {
    svg_.text(16, bottom_ + 28, title);
    bottom_ += 40;
    std::vector<int> tops(outline.entries.size(), -1);
    for (const int root : outline.roots) place(outline, root, fill, tops);
  }

  std::string finish() { return svg_.finish(); }

 private:
  static constexpr int kBox = 250;
  static constexpr int kPitch = kBox + 50;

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
    const int right = left(group) + kBox;
    for (const int child : children) {
      svg_.path(fmt::format("M{0} {1}C{2} {1} {3} {4} {5} {4}", right, top + 12, right + 25, left(child) - 25,
                            tops[child] + 12, left(child)));
    }
    base::Svg::add_tip(svg_.box(left(group), top, kBox, 24, fill), outline.name(group) + ' ' + hosts);
    svg_.text(left(group) + 6, top + 16, base::excerpt(outline.name(group), 30));
    svg_.text(right + 8, top + 16, base::excerpt(hosts, 70));
  }

  base::Svg svg_;
  int bottom_ = 0;
};

}  // namespace

std::string fabric_text(const Fabric& fabric) {
  std::string text =
      fmt::format("{} hosts, {} switches in {} tiers, {} NVLink domains\n", fabric.hosts.size(),
                  fabric.switches.groups.size(), fabric.switches.levels(), fabric.domains.roots().size());
  for (const Hierarchy* hierarchy : {&fabric.switches, &fabric.domains}) {
    if (hierarchy->groups.empty()) continue;
    text += hierarchy == &fabric.switches ? "\nSwitches\n" : "\nNVLink domains\n";
    const Outline outline(fabric, *hierarchy);
    std::vector<bool> shown(outline.entries.size());
    for (const int root : outline.roots) write_tree(outline, root, "  ", shown, text);
  }
  if (!fabric.unavailable.empty()) text += "\nUnavailable\n";
  for (const auto& [reason, names] : fabric.unavailable_by_reason())
    text += fmt::format("  {}: {}\n", base::printable(reason), base::printable(compress_hostlist(names)));
  if (!fabric.block_sizes.empty()) text += fmt::format("\nBlock sizes {}\n", fmt::join(fabric.block_sizes, ", "));
  return text;
}

std::string fabric_svg(const Fabric& fabric) {
  FabricPicture picture;
  if (!fabric.switches.groups.empty()) picture.draw(Outline(fabric, fabric.switches), "Switches", "#bbdefb");
  if (!fabric.domains.groups.empty()) picture.draw(Outline(fabric, fabric.domains), "NVLink domains", "#c8e6c9");
  return picture.finish();
}

}  // namespace ringside::topology
