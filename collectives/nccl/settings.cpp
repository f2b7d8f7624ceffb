#include "collectives/nccl/settings.hpp"

#include <atomic>
#include <cstdlib>

namespace ringside {
namespace {

/// Takes the place of the first letter of a variable that is off.
constexpr char kOffMark = '_';

}  // namespace

SwitchedVariable::SwitchedVariable(const std::string& name, const std::string& value)
    : entry_(kOffMark + name.substr(1) + '=' + value), initial_(name.front()) {
  check_call(putenv(entry_.data()) == 0, "cannot set a variable for NCCL");
  // getenv finds the first entry of a name, so the user's own goes behind this one.
  if (const char* found = std::getenv(name.c_str())) {
    const std::string own = found;
    unsetenv(name.c_str());
    setenv(name.c_str(), own.c_str(), 1);
  }
}

SwitchedVariable::On::On(SwitchedVariable& variable) : variable_(variable) {
  std::atomic_ref(variable_.entry_.front()).store(variable_.initial_);
}

SwitchedVariable::On::~On() { std::atomic_ref(variable_.entry_.front()).store(kOffMark); }

NcclSettings& NcclSettings::of_process(const RingChoice& choice, int position) {
  // Never destroyed, since the environment points into it.
  static auto* settings = new NcclSettings(choice, position);
  return *settings;
}

NcclSettings::NcclSettings(const RingChoice& choice, int position)
    : blocking(choice.blocking), dumping_position(position) {
  // It wins over a communicator's own configuration.
  const char* asked = std::getenv("NCCL_COMM_BLOCKING");
  if (!blocking && asked != nullptr && asked == std::string_view("1")) {
    warnings.emplace_back(
        "NCCL_COMM_BLOCKING=1 is ignored, since a blocking call cannot be aborted: "
        "RINGSIDE_OVERRIDE=blocking=on asks for that");
  }
  setenv("NCCL_COMM_BLOCKING", blocking ? "1" : "0", 1);
  // Also for forced rings that come later. But a dump that the user wants must not be written by every rank at once.
  if (choice.mode == RingMode::kForced || std::getenv("NCCL_GRAPH_DUMP_FILE") == nullptr)
    setenv("NCCL_GRAPH_DUMP_FILE_RANK", std::to_string(position).c_str(), 1);
  if (choice.read_back) log.emplace();
}

}  // namespace ringside
