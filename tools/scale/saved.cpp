#include "tools/scale/saved.hpp"

#include <fmt/core.h>
#include <sys/stat.h>

#include <ringside/error.hpp>

#include "platform/base/date.hpp"
#include "platform/base/json.hpp"
#include "platform/base/text.hpp"
#include "runtime/report/saved_report.hpp"
#include "tools/scale/result.hpp"

namespace ringside::scale {
namespace {

using nlohmann::json;

bool is_scaling(const json& saved) { return saved.contains("runs"); }

/// Runs `read`, and lays any fault in it to the file.
template <class Read>
void blaming(const base::Source& source, Read read) {
  try {
    read();
  } catch (const json::exception& error) {
    const std::string_view cause = error.what();
    throw InputError(
        fmt::format("{} is damaged: {}", source.name(), base::excerpt(cause.substr(cause.find("] ") + 2), 200)));
  } catch (const InputError& error) {
    throw InputError(fmt::format("{} is damaged: {}", source.name(), error.what()));
  }
}

}  // namespace

json read_saved(const base::Source& source) {
  json saved;
  if (base::trim(source.text()).starts_with('{')) blaming(source, [&] { saved = base::parse_json(source.text()); });
  if (saved.contains("version") && saved["version"] != kScalingVersion) {
    throw InputError(fmt::format("{} has version {}, and this Ringside reads version {}", source.name(),
                                 base::excerpt(saved["version"].dump()), kScalingVersion));
  }
  if (!saved.contains("version") || !(is_scaling(saved) || saved.contains("steps"))) {
    throw InputError(fmt::format(
        "{} is not a report: 'ringside train' and 'ringside scale' write one with --save or --json", source.name()));
  }
  blaming(source, [&] {
    if (is_scaling(saved)) {
      for (const json& run : saved["runs"].get_ref<const json::array_t&>()) {
        if (!(speed_of(run) > 0) || run.at("ranks").get<int>() < 1) throw InputError("a run has no ranks or no speed");
      }
      static_cast<void>(scaling_csv(saved));
    }
    // Showing it reads every field that matters.
    static_cast<void>(saved_html(saved));
  });
  return saved;
}

json read_scaling(const base::Source& source) {
  json result = read_saved(source);
  if (is_scaling(result)) return result;
  throw InputError(fmt::format(
      "{} is not a result of 'ringside scale --json', but the report of one run: 'ringside report' shows it",
      source.name()));
}

std::string saved_text(const json& saved) {
  if (is_scaling(saved)) return scaling_text(saved);
  const std::string lines = to_text(report::read_report(saved));
  std::string text;
  for (const std::string_view line : base::split(lines, '\n')) text += base::printable(line) + '\n';
  text.pop_back();
  return text;
}

std::string saved_html(const json& saved, const PageOptions& options) {
  return is_scaling(saved) ? scaling_html(saved, options) : report_html(saved, options);
}

std::string date_of_file(const std::filesystem::path& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) ? base::date_text(status.st_mtime) : "";
}

}  // namespace ringside::scale
