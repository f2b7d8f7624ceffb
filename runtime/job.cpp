#include "runtime/job.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <map>

#include "platform/device/backend.hpp"
#include "platform/topology/processes.hpp"
#include "platform/topology/standard_streams.hpp"
#include "runtime/agreement.hpp"
#include "runtime/ring_choice.hpp"

namespace ringside::detail {

void Job::check_devices(const std::optional<PciAddress>& cuda_gpu, const std::string& nccl_host_id) {
  if (cuda_gpu) nccl_host_id_ = nccl_host_id;
  const auto all = group_.exchange("choosing devices", {{"gpu", cuda_gpu ? cuda_gpu->to_string() : ""},
                                                        {"host", nccl_host_id.empty() ? this_host() : nccl_host_id}});
  std::map<nlohmann::json, int> holders;
  for (int rank = 0; rank < group_.size(); ++rank) {
    const std::string gpu = all[rank].at("gpu");
    if (gpu.empty() != all[0].at("gpu").get<std::string>().empty()) {
      throw Error(fmt::format("{} has a usable GPU but {} has none", group_.describe(gpu.empty() ? 0 : rank),
                              group_.describe(gpu.empty() ? rank : 0)));
    }
    const auto [holder, is_first] = holders.emplace(all[rank], rank);
    if (!gpu.empty() && !is_first) {
      throw InputError(fmt::format("there are more ranks than GPUs on {}: ranks {} and {} would share GPU {}",
                                   group_.host(rank), holder->second, rank, gpu));
    }
  }
}

void Job::locate(const std::string& fabric_file, const std::string& switch_path) {
  const HostPlaces hosts = place_hosts(group_, fabric_file, switch_path);
  host_place_ = hosts.places[group_.rank()];
  host_order_ = hosts.source;
  warn(hosts.warnings);
}

RingChoice Job::rings_for(RingMode mode) {
  RingChoice choice = choose_rings(group_, nccl_host_id_.empty() ? group_.host(group_.rank()) : nccl_host_id_,
                                   host_place_, machine_, placement_, device_->is_cuda(), mode);
  choice.read_back = read_back_;
  choice.blocking = overrides_.blocking;
  return choice;
}

void Job::connect(Device device, RingMode mode, bool read_back,
                  const std::function<decltype(connect_ring)>& connector) {
  backend_ = device.backend();
  backend_->tuning = {overrides_.pinning, overrides_.prefetch, overrides_.workers.value_or(0)};
  backend_->local_ranks = 0;
  for (int rank = 0; rank < group_.size(); ++rank)
    backend_->local_ranks += group_.host(rank) == group_.host(group_.rank()) ? 1 : 0;
  device_ = std::make_unique<Device>(std::move(device));
  read_back_ = read_back;
  const RingChoice choice = rings_for(mode);
  if (mode == RingMode::kRankOrder) host_order_ = "ranks";
  ring_ = choice.rings.front();
  connection_ = connector(*device_, group_, choice);
  warn(connection_.warnings);
}

Connection Job::connect_again(RingMode mode) { return connect_ring(*device_, group_, rings_for(mode)); }

void Job::abandon(const std::exception_ptr& error) {
  if (backend_) backend_->fail(error);
  connection_.communicator.reset();
}

void Job::disconnect() {
  connection_.communicator.reset();
  device_.reset();
  backend_->throw_if_failed();
}

Layout Job::agreed_layout(const std::vector<NamedTensor>& parameters, std::size_t bucket_bytes, DataType wire) {
  bucket_bytes = overrides_.bucket_bytes.value_or(bucket_bytes);
  agree(group_, "laying out the model", model_facts(parameters, bucket_bytes, overrides_.wire.value_or(wire)));
  std::vector<TensorSpec> specs;
  specs.reserve(parameters.size());
  for (const NamedTensor& parameter : parameters) specs.push_back(parameter.spec);
  Layout layout = lay_out(specs, bucket_bytes);
  if (layout.floats == 0) throw InputError("the model has no parameters to train");
  return layout;
}

void Job::share(const std::vector<NamedTensor>& tensors) {
  for (const NamedTensor& tensor : tensors)
    communicator().broadcast(tensor.data, tensor.spec.bytes(), DataType::kUint8, 0, device_->compute());
  device_->compute().synchronize();
}

std::string Job::name_non_finite(float own_squares) {
  std::vector<int> culprits;
  for (int rank = 0; const bool finite : group_.exchange("a gradient that is not finite", std::isfinite(own_squares))) {
    if (!finite) culprits.push_back(rank);
    ++rank;
  }
  if (culprits.empty()) return "the gradient is finite on every rank, but its sum has overflowed";
  return fmt::format("the gradient is not finite on {}{}", group_.describe(culprits.front()),
                     culprits.size() > 1 ? fmt::format(" and {} more", culprits.size() - 1) : "");
}

const Roof& Job::roof() { return roof_ ? *roof_ : roof_.emplace(measure_roof(*device_)); }

Activity& Job::activity() const { return *backend_->activity; }

std::optional<std::string> Job::gpu_address() const {
  return gpu() != nullptr && gpu()->at.pci ? std::optional(gpu()->at.pci->to_string()) : std::nullopt;
}

bool Job::device_lost() const { return backend_ && backend_->lost(); }

void Job::warn_now(const std::string& warning) {
  if (!printed_.insert(warning).second) return;
  print_message(fmt::format("warning: {}{}", group_.size() > 1 ? group_.describe(group_.rank()) + ": " : "", warning));
}

void Job::warn(const std::vector<std::string>& warnings) {
  nlohmann::json own = nlohmann::json::array();
  for (const std::string& text : warnings) own.push_back(nlohmann::json::array({text, printed_.contains(text)}));
  const auto all = group_.exchange("sharing warnings", own);
  std::vector<std::string> texts;
  std::map<std::string, std::vector<int>> ranks;
  std::set<std::string> printed;
  for (int rank = 0; rank < group_.size(); ++rank) {
    for (const nlohmann::json& warning : all[rank]) {
      const std::string text = warning[0];
      if (warning[1]) printed.insert(text);
      if (!ranks.contains(text)) texts.push_back(text);
      if (ranks[text].empty() || ranks[text].back() != rank) ranks[text].push_back(rank);
    }
  }
  for (std::string text : texts) {
    const std::vector<int>& from = ranks[text];
    const bool is_news = !printed.contains(text);
    printed_.insert(text);
    if (from.size() != all.size()) {
      const std::string others = from.size() > 1 ? fmt::format(" and {} more", from.size() - 1) : "";
      text = fmt::format("{}{}: {}", group_.describe(from.front()), others, text);
    }
    if (std::find(warnings_.begin(), warnings_.end(), text) != warnings_.end()) continue;
    if (group_.rank() == 0 && is_news) print_message("warning: " + text);
    warnings_.push_back(text);
  }
}

}  // namespace ringside::detail
