#include "collectives/nccl/settings.hpp"

namespace ringside::collectives {

NcclSettings& NcclSettings::of_process(const RingChoice& choice, int position) {
  // Never destroyed, since NCCL's threads may write to its files until the process ends.
  static auto* settings = new NcclSettings(choice, position);
  return *settings;
}

NcclSettings::NcclSettings(const RingChoice& choice, int position)
    : blocking(choice.blocking), dumping_position(position) {
  // It wins over a communicator's own configuration.
  if (!blocking && base::get_variable("NCCL_COMM_BLOCKING") == "1") {
    warnings.emplace_back(
        "NCCL_COMM_BLOCKING=1 is ignored, since a blocking call cannot be aborted: "
        "RINGSIDE_OVERRIDE=blocking=on asks for that");
  }
  base::set_variable("NCCL_COMM_BLOCKING", blocking ? "1" : "0");
  // Also for forced rings that come later. But a dump that the user wants must not be written by every rank at once.
  if (choice.mode == RingMode::kForced || !base::get_variable("NCCL_GRAPH_DUMP_FILE"))
    base::set_variable("NCCL_GRAPH_DUMP_FILE_RANK", std::to_string(position));
  if (choice.read_back) log.emplace();
}

}  // namespace ringside::collectives
