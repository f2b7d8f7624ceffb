#pragma once

#include <nlohmann/json_fwd.hpp>

#include <string>

namespace ringside::scale {

struct PageOptions {
  /// Empty for one that names the model and the devices.
  std::string title{};
  /// When the file was last written, for a run that did not record its own date.
  std::string file_date{};
};

std::string scaling_html(const nlohmann::json& result, const PageOptions& options = {});
/// Of one run's report.
std::string report_html(const nlohmann::json& saved, const PageOptions& options = {});

}  // namespace ringside::scale
