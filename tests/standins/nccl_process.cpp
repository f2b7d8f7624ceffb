#include "tests/standins/nccl_process.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <map>
#include <mutex>
#include <set>

#include "tests/standins/world.hpp"

namespace standin {
namespace {

/// Never destroyed, since calls may come from exit handlers.
struct Process {
  Process() {
    for (char** entry = environ; *entry != nullptr; ++entry) {
      entries.insert(*entry);
      if (std::string_view(*entry).starts_with("NCCL_")) own_entries.insert(*entry);
    }
    const bool logs = level == "WARN" || level == "INFO";
    if (logs && !setting("NCCL_DEBUG_FILE").empty()) log = std::fopen(setting("NCCL_DEBUG_FILE").c_str(), "w");
    require(log != nullptr, "NCCL cannot open its log");
  }

  void write(const char* kind, const std::string& text) const {
    fmt::print(log, "host:1:1 [0] NCCL {} {}\n", kind, text);
    std::fflush(log);
  }

  std::mutex mutex;
  std::map<std::string, long> parameters;
  std::set<const char*> entries;
  std::set<const char*> own_entries;
  std::string level = setting("NCCL_DEBUG");
  std::string subsystems = setting("NCCL_DEBUG_SUBSYS", "INIT,BOOTSTRAP,ENV");
  std::FILE* log = stdout;
  std::string last_warning;
};

Process& process() {
  static auto* only = new Process;
  return *only;
}

}  // namespace

long nccl_parameter(const char* name, long otherwise) {
  const std::lock_guard lock(process().mutex);
  const std::string text = setting(name);
  return process().parameters.emplace(name, text.empty() ? otherwise : std::stol(text)).first->second;
}

void check_nccl_environment() {
  constexpr const char* kRace = "setenv or unsetenv raced with NCCL's threads";
  std::set<const char*> missing = process().own_entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    require(process().entries.contains(*entry) || !std::string_view(*entry).starts_with("NCCL_"), kRace);
    missing.erase(*entry);
  }
  require(missing.empty(), kRace);
}

void nccl_info(const std::string& subsystem, const std::string& text) {
  if (process().level == "INFO" && process().subsystems.find(subsystem) != std::string::npos)
    process().write("INFO", text);
}

void nccl_warning(const std::string& text) {
  if (process().level == "WARN" || process().level == "INFO") process().write("WARN", text);
  const std::lock_guard lock(process().mutex);
  process().last_warning = text;
}

const char* last_nccl_warning() {
  thread_local std::string copy;
  const std::lock_guard lock(process().mutex);
  copy = process().last_warning;
  return copy.c_str();
}

}  // namespace standin
