#include "collectives/nccl/log.hpp"

#include <fcntl.h>

#include <array>

#include "collectives/planner/nccl_graph.hpp"
#include "platform/base/environment.hpp"
#include "platform/base/processes.hpp"
#include "platform/base/text.hpp"

namespace ringside::collectives {
namespace {

/// NCCL_DEBUG_FILE has %h for the host, up to its first dot, and %p for the process.
std::string log_file_name(const std::string& pattern) {
  const std::string host = base::this_host();
  const std::map<std::string, std::string> codes{
      {"%h", host.substr(0, host.find('.'))}, {"%p", std::to_string(getpid())}, {"%%", "%"}};
  std::string name;
  for (std::size_t at = 0; at < pattern.size(); ++at) {
    const auto code = codes.find(pattern.substr(at, 2));
    if (code == codes.end()) {
      name += pattern[at];
    } else {
      name += code->second;
      ++at;
    }
  }
  return name;
}

}  // namespace

NcclLog::NcclLog() {
  const std::string level = base::lower_case(base::get_variable("NCCL_DEBUG").value_or(""));
  verbose_ = level == "info" || level == "trace";
  if (verbose_ || level == "warn") {
    std::FILE* file = std::fopen(log_file_name(base::get_variable("NCCL_DEBUG_FILE").value_or("")).c_str(), "we");
    if (file != nullptr) destination_ = file;
  }
  std::string subsystems = verbose_ ? base::get_variable("NCCL_DEBUG_SUBSYS").value_or("INIT,BOOTSTRAP,ENV") : "GRAPH";
  // A list that starts with ^ names what to leave out.
  if (verbose_ && !subsystems.starts_with('^')) subsystems += ",GRAPH";
  if (!verbose_) base::set_variable("NCCL_DEBUG", "INFO");
  base::set_variable("NCCL_DEBUG_SUBSYS", subsystems);
  base::set_variable("NCCL_DEBUG_FILE", file_.path());
}

void NcclLog::pass_on() {
  const std::lock_guard lock(mutex_);
  std::string text = std::move(unfinished_line_);
  std::array<char, 4096> piece{};
  const off_t before = read_;
  for (ssize_t bytes = 0; (bytes = pread(file_.descriptor(), piece.data(), piece.size(), read_)) > 0; read_ += bytes)
    text.append(piece.data(), bytes);
  // Otherwise a verbose log would fill the memory in a long run.
  if (read_ != before) fallocate(file_.descriptor(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, read_);

  std::size_t start = 0;
  for (std::size_t end = 0; (end = text.find('\n', start)) != std::string::npos; start = end + 1) {
    const std::string line = text.substr(start, end + 1 - start);
    if (line.find(kRingLabelInLog) != std::string::npos) ring_lines_ += line;
    if (verbose_ || line.find("NCCL WARN") != std::string::npos) std::fputs(line.c_str(), destination_);
  }
  unfinished_line_ = text.substr(start);
  std::fflush(destination_);
}

std::string NcclLog::take_ring_lines() {
  pass_on();
  const std::lock_guard lock(mutex_);
  return std::exchange(ring_lines_, {});
}

}  // namespace ringside::collectives
