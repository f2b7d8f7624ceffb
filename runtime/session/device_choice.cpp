#include "runtime/session/device_choice.hpp"

#include <fmt/core.h>

#include <map>

#include <ringside/error.hpp>

#include "platform/base/json.hpp"

namespace ringside::session {

DeviceChoice parse_device_choice(const std::string& text) {
  if (text == "auto") return DeviceChoice::kAuto;
  if (text == "cpu") return DeviceChoice::kCpu;
  if (text == "cuda") return DeviceChoice::kCuda;
  throw InputError(fmt::format("the device must be auto, cpu or cuda, not '{}'", text));
}

DeviceDecision decide_device(DeviceChoice choice, const launcher::Host& host, const launcher::RankPlacement& chosen) {
  if (choice == DeviceChoice::kCpu) return {};
  if (host.nvml.driver == topology::NvmlAnswer::Driver::kBroken) {
    throw Error(fmt::format("NVIDIA's driver is installed but does not work ({})", host.nvml.error));
  }
  const bool has_driver = host.nvml.driver == topology::NvmlAnswer::Driver::kWorking;
  const topology::Gpu* gpu = chosen.placement.gpu ? &host.machine.gpus[*chosen.placement.gpu] : nullptr;
  const bool is_nvidia = gpu != nullptr && gpu->vendor == topology::Vendor::kNvidia;
  if (is_nvidia && (has_driver || choice == DeviceChoice::kCuda)) return {.gpu = gpu->at.pci};
  // A faulty CUDA_VISIBLE_DEVICES is a mistake, whereas an empty one asks for the CPU.
  if (has_driver && chosen.visible_gpus_faulty) throw InputError(chosen.placement.warnings.front());

  std::string reason = "this host has no GPU";
  if (is_nvidia) {
    reason = "this host has a GPU but no NVIDIA driver";
  } else if (gpu != nullptr) {
    reason = "this host's GPUs are not NVIDIA's";
  } else if (!host.machine.gpus.empty()) {
    reason = "no GPU of this host is visible to the process";
  }
  if (choice == DeviceChoice::kCuda) throw Error(fmt::format("cannot use CUDA: {}", reason));
  return {.warning = host.machine.gpus.empty() ? "" : reason + ": training on the CPU"};
}

void check_devices(collectives::ControlPlane& control, const DeviceDecision& own, const std::string& host_id) {
  const auto all =
      control.exchange("choosing devices", {{"gpu", own.gpu ? own.gpu->to_string() : ""},
                                            {"host", host_id.empty() ? control.host(control.rank()) : host_id}});
  std::map<nlohmann::json, int> holders;
  for (int rank = 0; rank < control.size(); ++rank) {
    const std::string gpu = all[rank].at("gpu");
    if (gpu.empty() != all[0].at("gpu").get<std::string>().empty()) {
      throw Error(fmt::format("{} has a usable GPU but {} has none", control.describe(gpu.empty() ? 0 : rank),
                              control.describe(gpu.empty() ? rank : 0)));
    }
    const auto [holder, is_first] = holders.emplace(all[rank], rank);
    if (!gpu.empty() && !is_first) {
      throw InputError(fmt::format("there are more ranks than GPUs on {}: ranks {} and {} would share GPU {}",
                                   control.host(rank), holder->second, rank, gpu));
    }
  }
}

}  // namespace ringside::session
