#include "tests/support/commands.hpp"

#include <filesystem>
#include <sstream>

#include <ringside/error.hpp>

#include "platform/base/plugin.hpp"
#include "runtime/launcher/process.hpp"
#include "tests/support/files.hpp"

namespace ringside::test {

Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

nlohmann::json Result::json() const {
  if (status != 0) throw Error("the command ended with status " + std::to_string(status) + ":\n" + out + err);
  return nlohmann::json::parse(out);
}

std::vector<std::string> Result::messages(const std::string& kind) const {
  std::vector<std::string> found;
  std::istringstream lines(err);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("ringside: " + kind + ": ")) found.push_back(line);
  }
  return found;
}

Result run_command(const Words& command) {
  const Scratch folder;
  const std::string errors = folder.path() / "stderr";
  const launcher::Outcome outcome = launcher::capture(
      Words{"sh", "-c", R"(exec timeout --foreground -s KILL 300 "$@" 2>"$0" </dev/null)", errors} + command);
  return {outcome.status, outcome.output, read_file(errors)};
}

std::string built(const std::string& name) { return base::installation() / name; }

std::string source(const std::string& name) { return std::filesystem::path(RINGSIDE_SOURCE_DIR) / name; }

Words ringside() { return {built("bin/ringside")}; }

Words mpirun(int ranks) { return {"mpirun", "--oversubscribe", "-np", std::to_string(ranks)}; }

}  // namespace ringside::test
