#pragma once

#include <string>
#include <vector>

#include "platform/base/json.hpp"

namespace ringside::test {

using Words = std::vector<std::string>;

Words operator+(Words first, const Words& second);

struct Result {
  int status = 0;
  std::string out;
  std::string err;

  /// The output of a command that should have succeeded.
  [[nodiscard]] nlohmann::json json() const;
  /// Ringside's own lines of standard error that start with this kind: "error" or "warning".
  [[nodiscard]] std::vector<std::string> messages(const std::string& kind) const;
};

/// Runs a command, and kills it after five minutes.
Result run_command(const Words& command);

/// Paths in the build tree, and in the sources.
std::string built(const std::string& name);
std::string source(const std::string& name);

Words ringside();
/// With Open MPI's own default binding, where the ranks fit.
Words mpirun(int ranks);

}  // namespace ringside::test
