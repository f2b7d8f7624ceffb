#include <fmt/core.h>

#include <algorithm>
#include <span>
#include <unordered_set>

#include <ringside/error.hpp>

#include "platform/base/text.hpp"
#include "platform/topology/fabric/formats.hpp"
#include "platform/topology/fabric/tiers.hpp"

namespace ringside::topology {
namespace {

enum class Syntax { kSlurm, kIbnetdiscover, kAwsText, kDocuments };

/// Goes by the first line that only one of the formats could have.
Syntax syntax_of(std::string_view text) {
  for (std::size_t at = 0, end = 0; at < text.size(); at = end + 1) {
    end = std::min(text.find_first_of("\r\n", at), text.size());
    const std::string line =
        base::lower_case(base::trim(base::with_plain_spaces(text.substr(at, std::min<std::size_t>(end - at, 200)))));
    const std::string word = line.substr(0, line.find_first_of(" \t="));
    const auto is_one_of = [&](std::initializer_list<std::string_view> words) {
      return std::ranges::find(words, word) != words.end();
    };
    if (line.starts_with('#')) continue;
    if (is_one_of({"switchname", "blockname", "blocksizes", "ringname", "include"})) return Syntax::kSlurm;
    if (is_one_of({"vendid", "switchguid", "caguid"}) ||
        (is_one_of({"switch", "ca"}) && line.find('"') != std::string::npos))
      return Syntax::kIbnetdiscover;
    if (is_one_of({"instances", "networknodes"})) return Syntax::kAwsText;
    if (word.ends_with(':') || word.starts_with('{') || is_one_of({"-", "---", "["}) || word.starts_with("[{")) break;
  }
  return Syntax::kDocuments;
}

/// Nodes' images and hundreds of other labels would take most of the memory.
bool is_wanted(std::string_view key, const std::vector<std::string>& tier_labels) {
  if (std::ranges::find(tier_labels, key) != tier_labels.end()) return true;
  if (key == "nvidia.com/gpu") return true;
  for (const std::string_view bulky : {"managedFields", "images", "nodeInfo", "runtimeHandlers", "message",
                                       "lastHeartbeatTime", "lastTransitionTime"}) {
    if (key == bulky) return false;
  }
  for (const std::string_view word : {"topo", "clique", "rdma", "instance-type"}) {
    if (key.find(word) != std::string_view::npos) return true;
  }
  return key.find('/') == std::string_view::npos || key.find('.') > key.find('/');
}

void read_into(const base::Source& source, const std::vector<std::string>& tier_labels, FabricBuilder& builder,
               bool embedded);

bool read_config_map(const base::Source& source, const base::Node& map, FabricBuilder& builder) {
  const base::Node* found = nullptr;
  for (const base::Node& file : map["data"].items) {
    if (file.key.find("topology") != std::string::npos && (found == nullptr || file.key.ends_with("yaml")))
      found = &file;
  }
  if (found != nullptr) read_into({source.name(), std::string(found->line, '\n') + found->text}, {}, builder, true);
  return found != nullptr;
}

[[noreturn]] void refuse_document(const base::Source& source, const base::Node& document) {
  const std::string subject = document.has("kind")
                                  ? fmt::format("a Kubernetes {} with no nodes", base::excerpt(document["kind"].text))
                                  : fmt::format("'{}'", source.excerpt_of_line(document.line));
  source.refuse(document.line,
                fmt::format("{} is not a fabric description. Ringside reads Slurm's topology.conf and topology.yaml, "
                            "'scontrol show topology', ibnetdiscover, 'kubectl get nodes -o json' or yaml, Topograph's "
                            "models, and the topology replies of AWS, Google Cloud and OCI",
                            subject));
}

void read_into(const base::Source& source, const std::vector<std::string>& tier_labels, FabricBuilder& builder,
               bool embedded) {
  const Syntax syntax = syntax_of(source.text());
  if (syntax == Syntax::kSlurm) return read_slurm_conf(source, builder);
  if (syntax == Syntax::kIbnetdiscover) return read_ibnetdiscover(source, builder);
  if (syntax == Syntax::kAwsText) return read_aws_text(source, builder);
  const std::vector<base::Node> documents =
      base::read_documents(source, [&](std::string_view key) { return is_wanted(key, tier_labels); });
  if (documents.empty()) source.refuse(1, "it describes no fabric: it is empty, or has only comments");
  if (documents.back().kind == base::Node::Kind::kScalar) refuse_document(source, documents.back());
  const base::Node& first = documents.front();
  const auto only = [&]() -> const base::Node& {
    if (documents.size() > 1) source.refuse(documents[1].line, "a second document follows the first: give one fabric");
    return first;
  };
  if (first.has("fabric_version")) return read_fabric_json(only(), builder);
  if (first.is_list() && !first.items.empty() && first.items.front().has("topology"))
    return read_slurm_yaml(source, only(), builder);
  if (first.has("switches") || first.has("blocks") || first.has("capacity_blocks"))
    return read_topograph_model(only(), builder);
  if (read_cloud_reply(documents, builder)) return;
  std::vector<const base::Node*> nodes;
  bool has_config_map = false;
  for (const base::Node& document : documents) {
    if (!document["metadata"]["continue"].text.empty())
      builder.warn(document["metadata"]["continue"].line, "this is one page of a longer list, so hosts are missing");
    for (const base::Node& item :
         document.has("items") ? std::span(document["items"].items) : std::span(&document, 1)) {
      const std::string kind = base::lower_case(item["kind"].text);
      if (kind.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789") != std::string::npos)
        builder.refuse(item["kind"].line, "'{}' is not a kind of Kubernetes object", base::excerpt(item["kind"].text));
      if (kind == "configmap" && !embedded && !has_config_map) has_config_map = read_config_map(source, item, builder);
      if (kind == "node" || (kind.empty() && item.has("metadata"))) nodes.push_back(&item);
    }
  }
  if (!has_config_map && nodes.empty()) refuse_document(source, first);
  if (!has_config_map) read_kubernetes_nodes(nodes, tier_labels, builder);
  for (const base::Node* node : nodes)
    builder.mark_unavailable((*node)["metadata"]["name"].text, why_unschedulable(*node));
}

}  // namespace

Fabric read_fabric(const base::Source& source, const std::vector<std::string>& tier_labels) {
  FabricBuilder builder(source.name());
  read_into(source, tier_labels, builder, false);
  return builder.finish();
}

Fabric load_fabric(const std::filesystem::path& path, const std::vector<std::string>& tier_labels) {
  return read_fabric(base::Source::load(path, kLargestFabricBytes), tier_labels);
}

void rename_hosts(Fabric& fabric, const base::Source& names) {
  std::vector<std::string> old_names;
  std::vector<std::pair<std::string, int>> new_names_and_lines;
  for (int number = 0; const std::string_view line : names.lines()) {
    const std::vector<std::string_view> pair = base::words(line.substr(0, line.find('#')), " \t\r,;\"");
    ++number;
    if (pair.empty()) continue;
    if (pair.size() != 2) names.refuse(number, "expected two words: a host's name in the fabric, and its new name");
    old_names.emplace_back(pair[0]);
    new_names_and_lines.emplace_back(pair[1], number);
  }
  std::unordered_set<int> renamed;
  for (std::size_t index = 0; const int host : fabric.find(old_names)) {
    const auto& [name, line] = new_names_and_lines[index];
    if (host >= 0 && !renamed.insert(host).second)
      names.refuse(line, fmt::format("duplicate name {}", base::excerpt(old_names[index])));
    if (host >= 0) fabric.hosts[host] = name;
    ++index;
  }
  if (renamed.empty()) {
    throw InputError(fmt::format("{} renames no host: each line must start with a name in the fabric, such as {}",
                                 names.name(), base::excerpt(fabric.hosts.front())));
  }
  std::unordered_set<std::string_view> taken;
  for (const std::string& host : fabric.hosts) {
    if (!taken.insert(host).second)
      throw InputError(fmt::format("{} gives two hosts the name {}", names.name(), base::excerpt(host)));
  }
}

void require_plain_names(const std::vector<std::string>& hosts) {
  for (const std::string& host : hosts) {
    if (!host.starts_with('-') && base::is_plain_name(host)) continue;
    throw InputError(
        fmt::format("the host name '{}' has characters that a host list cannot hold: rename it with --names",
                    base::printable(host)));
  }
}

std::string hostfile(const std::vector<std::string>& hosts, int slots) {
  require_plain_names(hosts);
  std::string text;
  for (const std::string& host : hosts) text += host + (slots > 0 ? fmt::format(" slots={}\n", slots) : "\n");
  return text;
}

std::vector<std::string> export_formats() {
  return {"slurm-tree", "slurm-block", "slurm-yaml", "k8s", "slinky", "kai", "hostfile", "json"};
}

std::string export_fabric(const Fabric& fabric, const std::string& format, int slots) {
  if (format == "slurm-tree") return slurm_tree_conf(fabric);
  if (format == "slurm-block") return slurm_block_conf(fabric);
  if (format == "slurm-yaml") return slurm_yaml(fabric);
  if (format == "k8s") return kubernetes_nodes(fabric);
  if (format == "slinky") return slinky_config_map(fabric);
  if (format == "kai") return kai_topology(fabric);
  if (format == "json") return fabric_json(fabric);
  const std::vector<int> hosts = fabric.available_hosts();
  if (hosts.empty()) throw InputError("every host of the fabric is unavailable; 'ringside fabric show' says why");
  return hostfile(fabric.names_of(order_hosts(fabric, hosts)), slots);
}

}  // namespace ringside::topology
