#include "tests/standins/world.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <map>
#include <mutex>
#include <sstream>

#include "tests/standins/streams.hpp"

namespace standin {
namespace {

std::vector<std::string> items(const std::string& list) {
  std::vector<std::string> all;
  std::istringstream text(list);
  for (std::string item; std::getline(text, item, ',');) all.push_back(item);
  return all;
}

std::vector<Gpu> gpus_fastest_first() {
  std::vector<Gpu> gpus;
  for (const std::string& bus : items(setting("STANDIN_GPUS", "84,43,83,44"))) {
    gpus.push_back({static_cast<unsigned>(std::stoul(bus, nullptr, 16)), "Stand-in GPU " + bus,
                    fmt::format("GPU-{:0>8}-0000-0000-0000-000000000000", bus)});
  }
  return gpus;
}

std::vector<Gpu> visible_gpus() {
  auto all = setting("CUDA_DEVICE_ORDER") == "PCI_BUS_ID" ? gpus_in_pci_order() : gpus_fastest_first();
  std::erase_if(all, [](const Gpu& gpu) { return gpu.lost(); });
  if (std::getenv("CUDA_VISIBLE_DEVICES") == nullptr) return all;
  std::vector<Gpu> visible;
  for (const std::string& entry : items(setting("CUDA_VISIBLE_DEVICES"))) {
    const std::size_t before = visible.size();
    for (std::size_t ordinal = 0; ordinal < all.size(); ++ordinal) {
      if (entry == std::to_string(ordinal) || (entry.size() > 4 && all[ordinal].uuid.starts_with(entry))) {
        visible.push_back(all[ordinal]);
      }
    }
    if (visible.size() == before) break;
  }
  return visible;
}

}  // namespace

void breach(const std::string& what) {
  fmt::print(stderr, "stand-in: breach: {}\n", what);
  std::_Exit(kBreachStatus);
}

std::string setting(const char* name, const std::string& otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : otherwise;
}

bool Gpu::lost() const {
  const std::vector<std::string> buses = items(setting("STANDIN_LOST"));
  return std::count(buses.begin(), buses.end(), fmt::format("{:x}", bus)) != 0;
}

std::string Gpu::bus_id(int domain_digits) const { return fmt::format("{:0{}}:{:02X}:00.0", 0, domain_digits, bus); }

std::vector<Gpu> gpus_in_pci_order() {
  std::vector<Gpu> gpus = gpus_fastest_first();
  std::sort(gpus.begin(), gpus.end(), [](const Gpu& a, const Gpu& b) { return a.bus < b.bus; });
  return gpus;
}

const std::vector<Gpu>& gpus_by_ordinal() {
  static const auto* gpus = new std::vector(visible_gpus());
  return *gpus;
}

std::optional<std::string> fault(const std::string& call) {
  // Never destroyed, since calls may come from exit handlers.
  static auto* mutex = new std::mutex;
  static auto* counts = new std::map<std::string, long>;
  static const auto* faults = new std::vector(items(setting("STANDIN_FAULTS")));
  const std::lock_guard lock(*mutex);
  const long number = ++(*counts)[call];
  if (number == 1 && !setting("STANDIN_CALLS").empty())
    std::ofstream(setting("STANDIN_CALLS"), std::ios::app) << call + '\n';
  for (const std::string& entry : *faults) {
    const std::string target = entry.substr(0, entry.find('='));
    if (target == call || target == call + '#' + std::to_string(number)) return entry.substr(target.size() + 1);
  }
  return std::nullopt;
}

int injected_status(const std::string& call) {
  if (on_stream_thread()) breach(call + " was called from a host function");
  const auto action = fault(call);
  if (action == "hang") hang();
  if (action == "sync") wait_for_all_streams();
  return !action || action == "sync" ? 0 : std::stoi(*action);
}

void hang() {
  for (;;) pause();
}

}  // namespace standin
