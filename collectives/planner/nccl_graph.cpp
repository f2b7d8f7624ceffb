#include "collectives/planner/nccl_graph.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>

#include <ringside/error.hpp>

#include "collectives/planner/ring_plan.hpp"
#include "platform/base/text.hpp"
#include "platform/base/xml.hpp"

namespace ringside::collectives {
namespace {

using base::XmlNode;

int device_of(XmlNode element) {
  const std::string_view text = element.attribute("dev").value();
  return base::parse_integer(text.starts_with("0x") ? text.substr(2) : text, 16).value_or(-1);
}

/// How NCCL reaches the network from this host.
struct Nets {
  /// The cards by which it comes in to each GPU. A ring's way out says nothing of what is near, since NCCL may send
  /// through another GPU to that one's card (PXN).
  std::map<int, std::vector<std::string>> by_gpu{};
  std::string path_type = "PIX";
};

Nets nets_in(const std::string& dump, std::size_t gpus) {
  Nets nets;
  const base::Source source("NCCL's dump of its graphs", dump);
  const base::Xml xml(source);
  const XmlNode rings = xml.root().find_child_by_attribute("graph", "id", "0");
  nets.path_type = rings.attribute("typeinter").as_string("SYS");
  for (const XmlNode channel : rings.children("channel")) {
    const auto members = channel.children("gpu");
    const auto listed = static_cast<std::size_t>(std::distance(members.begin(), members.end()));
    if (listed != gpus) {
      throw InputError(fmt::format("NCCL takes {} for one node where this host has {}{}, so its rings cannot be forced",
                                   base::counted(listed, "GPU"), gpus, listed > gpus ? " (multi-node NVLink)" : ""));
    }
    if (channel.child("net").empty()) continue;
    const std::string card = channel.child("net").attribute("dev").value();
    std::vector<std::string>& cards = nets.by_gpu[device_of(channel.child("gpu"))];
    if (std::count(cards.begin(), cards.end(), card) == 0) cards.push_back(card);
  }
  if (nets.by_gpu.empty())
    throw InputError("NCCL does not reach the other hosts through a network card, so its rings cannot be forced");
  return nets;
}

/// The cards of the nearest GPU that has any, or else all of them.
std::vector<std::string> cards_near(int gpu, const NcclGraph& graph, const Nets& nets) {
  if (nets.by_gpu.contains(gpu)) return nets.by_gpu.at(gpu);
  if (graph.nearest.contains(gpu)) {
    for (const int other : graph.nearest.at(gpu)) {
      if (nets.by_gpu.contains(other)) return nets.by_gpu.at(other);
    }
  }
  std::vector<std::string> all;
  for (const auto& [other, cards] : nets.by_gpu) all.insert(all.end(), cards.begin(), cards.end());
  return all;
}

/// One of NCCL's channels. On one host it has no cards.
struct Channel {
  std::vector<int> gpus;
  std::string card_in{};
  std::string card_out{};
};

struct Channels {
  std::vector<Channel> all{};
  /// The farthest path between a GPU and its card.
  std::string path_type = "PIX";

  [[nodiscard]] bool cross_cards() const {
    return std::any_of(all.begin(), all.end(), [](const Channel& one) { return one.card_in != one.card_out; });
  }
};

Channels channels_for(const NcclGraph& graph, const std::string& dump) {
  // NCCL gives a channel one block of threads, which cannot move much more than 30 GB/s.
  const std::size_t copies = graph.ring_bandwidth > 30 && 2 * graph.rings.size() <= RingPlan::kMaxRings ? 2 : 1;
  Channels channels;
  for (std::size_t index = 0; index < graph.rings.size() * copies; ++index)
    channels.all.push_back({graph.rings[index % graph.rings.size()]});
  if (dump.empty()) return channels;

  const Nets nets = nets_in(dump, graph.rings.at(0).size());
  const bool pxn = nets.path_type == "PXN";
  channels.path_type = nets.path_type;
  // Cards that are equally near take turns.
  std::map<std::vector<std::string>, std::size_t> turns_in;
  std::map<std::vector<std::string>, std::size_t> turns_out;
  for (Channel& channel : channels.all) {
    const std::vector<std::string> in = cards_near(channel.gpus.front(), graph, nets);
    const std::vector<std::string> out = cards_near(channel.gpus.back(), graph, nets);
    channel.card_in = in[turns_in[in]++ % in.size()];
    if (pxn || in == out) {
      channel.card_out = channel.card_in;
    } else if (graph.may_cross_cards) {
      channel.card_out = out[turns_out[out]++ % out.size()];
    } else {
      channel.card_out = channel.card_in;
      // That card may be anywhere, and a flattering path would let NCCL use a protocol that is not safe on it.
      channels.path_type = "SYS";
    }
  }
  return channels;
}

void check_channel(const base::Xml& xml, XmlNode channel, const std::vector<int>& gpus, bool across_hosts) {
  std::vector<int> listed;
  std::string shape;
  for (const XmlNode stop : channel.children()) {
    shape += stop.name()[0];
    if (device_of(stop) < 0) xml.refuse(stop, "dev is not a hexadecimal number");
    if (shape.back() == 'g') listed.push_back(device_of(stop));
  }
  std::sort(listed.begin(), listed.end());
  if (listed != gpus) xml.refuse(channel, "a channel must list each of this host's GPUs once");
  const std::string ends = across_hosts ? "n" : "";
  if (shape != ends + std::string(gpus.size(), 'g') + ends)
    xml.refuse(channel, "a channel has a <net> at each end across hosts, and none on one host");
}

}  // namespace

std::string nccl_graph_xml(const NcclGraph& graph, const std::string& dump) {
  const Channels channels = channels_for(graph, dump);
  const double share = static_cast<double>(graph.rings.size()) / static_cast<double>(channels.all.size());
  const std::string speed = fmt::format("{:g}", std::max(0.1, graph.ring_bandwidth * share));
  const bool all_alike =
      std::count(graph.rings.begin(), graph.rings.end(), graph.rings.at(0)) == std::ssize(graph.rings);
  // Pattern 4 is a ring, 3 a tree in which one GPU does all the networking, and 1 a balanced tree.
  const char* tree_pattern = dump.empty() ? "1" : "3";
  pugi::xml_document document;
  const XmlNode graphs = base::add_element(document, "graphs", {{"version", "1"}});
  for (const bool tree : {false, true}) {
    const XmlNode element = base::add_element(graphs, "graph",
                                              {{"id", tree ? "1" : "0"},
                                               {"pattern", tree ? tree_pattern : "4"},
                                               {"crossnic", !tree && channels.cross_cards() ? "1" : "0"},
                                               {"nchannels", std::to_string(channels.all.size())},
                                               {"speedintra", speed},
                                               {"speedinter", speed},
                                               {"latencyinter", "0"},
                                               {"typeintra", graph.path_type},
                                               {"typeinter", channels.path_type},
                                               {"samechannels", all_alike ? "1" : "0"}});
    for (const auto& [gpus, card_in, card_out] : channels.all) {
      const XmlNode channel = base::add_element(element, "channel", {});
      if (!dump.empty()) base::add_element(channel, "net", {{"dev", card_in}});
      for (const int gpu : gpus) base::add_element(channel, "gpu", {{"dev", fmt::format("{:#x}", gpu)}});
      if (!dump.empty()) base::add_element(channel, "net", {{"dev", tree ? card_in : card_out}});
    }
  }
  return base::xml_text(graphs);
}

bool crosses_cards(const NcclGraph& graph, const std::string& dump) { return channels_for(graph, dump).cross_cards(); }

void validate_nccl_graph(const std::string& text, std::vector<int> gpus, bool across_hosts) {
  const base::Source source("the graph for NCCL", text);
  const base::Xml xml(source);
  if (!text.starts_with("<graphs version=\"1\">") || text.find('\t') != std::string::npos) {
    source.refuse(1, "it must start with <graphs version=\"1\">, and have no tabs");
  }
  std::sort(gpus.begin(), gpus.end());
  std::set<std::ptrdiff_t> counts;
  for (const char* id : {"0", "1"}) {
    const XmlNode graph = xml.root().find_child_by_attribute("graph", "id", id);
    if (graph.empty()) xml.refuse(xml.root(), "it needs both the ring graph (0) and the tree graph (1)");
    for (const char* name : {"pattern", "crossnic", "speedintra", "speedinter", "samechannels"}) {
      if (graph.attribute(name).empty()) xml.refuse(graph, fmt::format("{} is missing", name));
    }
    constexpr std::array<std::string_view, 10> kPaths{"LOC", "NVL", "NVB", "C2C", "PIX",
                                                      "PXB", "P2C", "PXN", "PHB", "SYS"};
    for (const char* name : {"typeintra", "typeinter"}) {
      if (std::count(kPaths.begin(), kPaths.end(), graph.attribute(name).value()) == 0)
        xml.refuse(graph, fmt::format("{} is not a kind of path", name));
    }
    const std::ptrdiff_t channels = std::distance(graph.begin(), graph.end());
    if (channels < 1 || channels > RingPlan::kMaxRings || xml.integer(graph, "nchannels") != channels) {
      xml.refuse(graph, fmt::format("nchannels must be the number of channels, from 1 to {}", RingPlan::kMaxRings));
    }
    counts.insert(channels);
    for (const XmlNode channel : graph.children()) check_channel(xml, channel, gpus, across_hosts);
  }
  if (counts.size() != 1) xml.refuse(xml.root(), "it needs as many trees as rings");
}

std::map<int, int> next_ranks_in_log(const std::string& log) {
  std::map<int, int> next;
  for (const std::string_view line : base::split(log, '\n')) {
    const std::size_t at = line.find(kRingLabelInLog);
    if (at == std::string_view::npos) continue;
    const auto words = base::split(base::trim(line.substr(at + kRingLabelInLog.size())), ' ');
    const auto channel = base::parse_integer(words.front());
    const auto rank = base::parse_integer(words.back());
    if (words.size() == 7 && channel && rank) next[*channel] = *rank;
  }
  return next;
}

std::vector<std::vector<int>> rings_from_next_ranks(const std::vector<std::map<int, int>>& next_ranks) {
  std::vector<std::vector<int>> rings;
  for (const auto& [channel, second] : next_ranks.front()) {
    std::vector<int> ring;
    int rank = 0;
    do {
      if (rank < 0 || rank >= std::ssize(next_ranks) || !next_ranks[rank].contains(channel) ||
          ring.size() == next_ranks.size())
        return {};
      ring.push_back(rank);
      rank = next_ranks[rank].at(channel);
    } while (rank != 0);
    if (ring.size() != next_ranks.size()) return {};
    if (std::count(rings.begin(), rings.end(), ring) == 0) rings.push_back(ring);
  }
  return rings;
}

}  // namespace ringside::collectives
