#include "tests/standins/nccl_rings.hpp"

#include <fmt/core.h>
#include <pugixml.hpp>

#include <algorithm>
#include <fstream>
#include <map>
#include <sstream>

#include "tests/standins/nccl_process.hpp"
#include "tests/standins/world.hpp"

namespace standin {
namespace {

std::string host_of(const Fabric& fabric, int rank) {
  return fabric.identity(rank).substr(0, fabric.identity(rank).find(' '));
}

/// NVML's index for a rank's GPU, or -1 if this process may not open it.
int gpu_of(const Fabric& fabric, int rank) {
  for (int index = 0; const Gpu& gpu : gpus_in_pci_order()) {
    if (fabric.identity(rank).ends_with(gpu.bus_id(4))) return index;
    ++index;
  }
  return -1;
}

/// The lowest rank of each host, in order.
std::vector<int> first_ranks(const Fabric& fabric) {
  std::map<std::string, int> seen;
  std::vector<int> ranks;
  for (int rank = 0; rank < fabric.size; ++rank) {
    if (seen.emplace(host_of(fabric, rank), rank).second) ranks.push_back(rank);
  }
  return ranks;
}

/// This rank's host.
struct Host {
  explicit Host(const Fabric& fabric) : networked(first_ranks(fabric).size() > 1) {
    for (int rank = 0; rank < fabric.size; ++rank) {
      if (host_of(fabric, rank) == host_of(fabric, fabric.rank)) rank_by_gpu[gpu_of(fabric, rank)] = rank;
    }
  }

  /// NCCL's numbers for cards are not those of their GPUs.
  [[nodiscard]] int card_beside(int gpu) const {
    constexpr int kFirstCard = 0xb;
    return kFirstCard +
           (cards == "one" ? 0 : static_cast<int>(std::distance(rank_by_gpu.begin(), rank_by_gpu.find(gpu))));
  }

  bool networked;
  std::map<int, int> rank_by_gpu;
  std::string cards = setting("STANDIN_CARDS", "one");
};

Channel read_channel(const Host& host, pugi::xml_node element) {
  Channel channel;
  std::vector<int> gpus;
  std::vector<int> cards;
  for (const pugi::xml_node stop : element.children()) {
    const int device = std::stoi(stop.attribute("dev").value(), nullptr, 16);
    if (stop.name() == std::string_view("net")) {
      cards.push_back(device);
      continue;
    }
    require(host.rank_by_gpu.contains(device), "a graph names a GPU that NCCL does not have");
    gpus.push_back(device);
    channel.ranks.push_back(host.rank_by_gpu.at(device));
  }
  require(gpus.size() == host.rank_by_gpu.size() && cards.size() == (host.networked ? 2 : 0) &&
              !(host.networked && host.cards == "nvlink"),
          "a graph's channel has the wrong members");
  if (!host.networked) return channel;
  channel.card_in = cards.front();
  channel.card_out = cards.back();
  require(channel.card_in == host.card_beside(gpus.front()), "a ring comes in by a card that is not its GPU's");
  require(channel.card_out == channel.card_in || channel.card_out == host.card_beside(gpus.back()),
          "a ring goes out by a card that is neither its own nor its GPU's");
  return channel;
}

/// Empty if NCCL would pass over the file.
std::vector<Channel> channels_in_file(const Host& host) {
  std::ostringstream content;
  content << std::ifstream(setting("NCCL_GRAPH_FILE")).rdbuf();
  const std::string text = content.str();
  pugi::xml_document document;
  require(text.starts_with("<graphs version=\"1\"") && text.find('\t') == std::string::npos &&
              document.load_string(text.c_str()),
          "NCCL cannot parse a graph file");
  const auto graph = [&](const char* id) { return document.first_child().find_child_by_attribute("graph", "id", id); };
  require(!graph("0").attribute("typeintra").empty(), "a graph without typeintra crashes NCCL");
  if (nccl_parameter("NCCL_CROSS_NIC", 2) == 0 && graph("0").attribute("crossnic").as_int() == 1) return {};
  std::vector<Channel> channels;
  for (const pugi::xml_node element : graph("0").children("channel")) channels.push_back(read_channel(host, element));
  // No more rings are kept than there are trees, and a search for those may find just one.
  channels.resize(std::min<std::size_t>(channels.size(), graph("1").attribute("nchannels").as_uint(1)));
  return channels;
}

/// With multi-node NVLink, a channel lists the GPUs of all hosts, and has the host's number in the highest byte.
std::string dump_of_nvlink_domain(const Fabric& fabric) {
  std::map<std::string, std::uint64_t> systems;
  std::string text = R"(<graph id="0" crossnic="0" typeinter="PIX"><channel>)";
  for (int rank = 0; rank < fabric.size; ++rank) {
    const std::uint64_t system = systems.emplace(host_of(fabric, rank), systems.size()).first->second;
    text += fmt::format(R"(<gpu dev="{:#x}"/>)", (system << 56U) + gpu_of(fabric, rank));
  }
  return text + "</channel></graph>";
}

/// A ring from each GPU. It leaves by the card that it came in by, unless NCCL has to cross cards and may.
std::string dump_of_host(const Host& host) {
  const bool crossed = host.cards == "crossed" && nccl_parameter("NCCL_CROSS_NIC", 2) != 0;
  const char* on_one_card = host.cards == "pxn" ? "PXN" : "PHB";
  std::string text =
      fmt::format(R"(<graph id="0" crossnic="{}" typeinter="{}">)", crossed ? 2 : 0, crossed ? "PIX" : on_one_card);
  std::vector<int> gpus;
  for (const auto& [gpu, rank] : host.rank_by_gpu) gpus.push_back(gpu);
  for (std::size_t ring = 0; ring < gpus.size(); ++ring) {
    std::rotate(gpus.begin(), gpus.begin() + 1, gpus.end());
    text += fmt::format(R"(<channel><net dev="{:#x}"/>)", host.card_beside(gpus.front()));
    for (const int gpu : gpus) text += fmt::format(R"(<gpu dev="{:#x}"/>)", gpu);
    text += fmt::format(R"(<net dev="{:#x}"/></channel>)", host.card_beside(crossed ? gpus.back() : gpus.front()));
  }
  return text + "</graph>";
}

}  // namespace

std::vector<Channel> choose_channels(Fabric& fabric) {
  const Host host(fabric);
  std::vector<Channel> channels;
  if (!setting("NCCL_GRAPH_FILE").empty()) channels = channels_in_file(host);
  if (channels.empty()) {
    channels.emplace_back();
    for (const auto& [gpu, rank] : host.rank_by_gpu) channels[0].ranks.push_back(rank);
  }
  if (nccl_parameter("NCCL_GRAPH_DUMP_FILE_RANK", 0) == fabric.rank) {
    std::ofstream(setting("NCCL_GRAPH_DUMP_FILE"))
        << "<graphs version=\"1\">" << (host.cards == "nvlink" ? dump_of_nvlink_domain(fabric) : dump_of_host(host))
        << "</graphs>";
  }
  std::string entries;
  for (const Channel& channel : channels) entries += fmt::format("{} {} ", channel.ranks.front(), channel.card_in);
  fabric.publish(entries);
  return channels;
}

void join_channels(const Fabric& fabric, const std::vector<Channel>& channels) {
  const std::vector<int> hosts = first_ranks(fabric);
  std::size_t place = 0;
  while (host_of(fabric, hosts[place]) != host_of(fabric, fabric.rank)) ++place;
  std::istringstream entries(fabric.published(hosts[(place + 1) % hosts.size()]));
  int entering_rank = 0;
  int card = 0;
  for (std::size_t number = 0; number < channels.size() && entries >> entering_rank >> card; ++number) {
    // Round an odd number of hosts, a ring that changes cards in each of them has to change rails once.
    const bool may_cross = hosts.size() % 2 == 1 && place + 1 == hosts.size();
    require(may_cross || card == channels[number].card_out, "a ring changes rails between two hosts");
    std::vector<int> ring = channels[number].ranks;
    ring.push_back(entering_rank);
    nccl_info("GRAPH", fmt::format("Ring {:02} : -1 -> {} -> {}", number, fabric.rank,
                                   *(std::find(ring.begin(), ring.end(), fabric.rank) + 1)));
  }
  nccl_info("INIT", "Init COMPLETE");
}

ncclResult_t connect_peers(const Fabric& fabric) {
  const Host host(fabric);
  if (host.rank_by_gpu.contains(-1)) {
    nccl_warning("Cuda failure 101 'invalid device ordinal'");
    return ncclUnhandledCudaError;
  }
  // Each rank with a network connection makes a pool, and here they all share one /dev/shm.
  constexpr long kPoolBytes = 33'030'528;
  if (host.networked && (fabric.rank + 1) * kPoolBytes > std::stol(setting("STANDIN_SHM_MIB", "1024")) << 20U) {
    nccl_warning(
        fmt::format("Error while creating shared memory segment /dev/shm/nccl-000000 (size {}), error: No space left "
                    "on device (28)",
                    kPoolBytes));
    return ncclSystemError;
  }
  return ncclSuccess;
}

}  // namespace standin
