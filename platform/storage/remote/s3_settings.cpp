// AWS's library finds keys, but leaves a profile's role and endpoint to its caller.

#include <fmt/core.h>

#include <filesystem>
#include <fstream>

#include "platform/base/environment.hpp"
#include "platform/base/text.hpp"
#include "platform/storage/remote/s3.hpp"

namespace ringside::storage {
namespace {

using Section = std::map<std::string, std::string>;

std::string first_variable(std::initializer_list<const char*> names, const std::string& otherwise = "") {
  for (const char* name : names) {
    if (std::string value = base::get_variable(name).value_or(""); !value.empty()) return value;
  }
  return otherwise;
}

/// By their headings. A setting that is indented under another, as under "s3 =", is called "s3.NAME".
std::map<std::string, Section> read_sections(const char* variable, const char* name) {
  const std::string home = first_variable({"HOME"});
  std::string path = first_variable({variable}, fmt::format("~/.aws/{}", name));
  if (path.starts_with("~/")) path.replace(0, 1, home);
  std::map<std::string, Section> sections;
  Section* section = nullptr;
  std::string parent;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    const std::string_view text = base::trim(line);
    const std::size_t equals = text.find('=');
    if (text.starts_with('[')) {
      std::string heading;
      for (const std::string_view word : base::words(text.substr(1, text.find(']') - 1), " \t\"'"))
        heading.append(heading.empty() ? "" : " ").append(word);
      section = &sections[heading];
      parent.clear();
    } else if (section != nullptr && equals != std::string_view::npos && text[0] != '#' && text[0] != ';') {
      const std::string key = base::lower_case(base::trim(text.substr(0, equals)));
      const std::string_view value = base::trim(text.substr(equals + 1));
      const bool is_indented = text.data() != line.data();
      (*section)[is_indented ? parent + key : key] = value;
      if (!is_indented) parent = value.empty() ? key + '.' : "";
    }
  }
  return sections;
}

class Profiles {
 public:
  /// The file of credentials wins over the other.
  [[nodiscard]] Section named(const std::string& name) const {
    std::optional<Section> profile;
    const auto add = [&](const std::map<std::string, Section>& file, const std::string& heading) {
      if (const auto found = file.find(heading); found != file.end())
        (profile ? *profile : profile.emplace()).insert(found->second.begin(), found->second.end());
    };
    add(credentials_, name);
    add(config_, "profile " + name);
    if (name == "default") add(config_, name);
    if (profile || name == "default") return profile.value_or(Section());
    throw InputError(fmt::format("AWS's config and credentials files have no profile '{}'", base::excerpt(name)));
  }

  [[nodiscard]] std::string endpoint_of(Section profile) {
    const std::string own = config_["services " + profile["services"]]["s3.endpoint_url"];
    return own.empty() ? profile["endpoint_url"] : own;
  }

 private:
  std::map<std::string, Section> config_ = read_sections("AWS_CONFIG_FILE", "config");
  std::map<std::string, Section> credentials_ = read_sections("AWS_SHARED_CREDENTIALS_FILE", "credentials");
};

bool is_on(const char* variable) {
  const std::string value = base::lower_case(first_variable({variable}));
  return value == "1" || value == "true" || value == "yes" || value == "on";
}

void check_endpoint(const std::string& endpoint) {
  if (endpoint.empty()) return;
  // It is not shown, since it may hold a password.
  if ((!endpoint.starts_with("http://") && !endpoint.starts_with("https://")) ||
      endpoint.find_first_of("@?") != std::string::npos)
    throw InputError("S3's endpoint, in AWS_ENDPOINT_URL or the profile, must look like https://HOST[:PORT]");
}

}  // namespace

S3Settings S3Settings::current() {
  Profiles profiles;
  const std::string name = first_variable({"AWS_DEFAULT_PROFILE", "AWS_PROFILE"}, "default");
  Section profile = profiles.named(name);
  S3Settings settings{.region = first_variable({"AWS_REGION", "AWS_DEFAULT_REGION"}, profile["region"]),
                      .certificates = first_variable({"AWS_CA_BUNDLE"}, profile["ca_bundle"]),
                      .anonymous = is_on("AWS_NO_SIGN_REQUEST")};
  if (!is_on("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS"))
    settings.endpoint = first_variable({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"}, profiles.endpoint_of(profile));
  check_endpoint(settings.endpoint);
  // The library in pyarrow's wheel looks only where Red Hat keeps them.
  constexpr const char* kDebians = "/etc/ssl/certs/ca-certificates.crt";
  std::error_code missing;
  if (settings.certificates.empty())
    settings.certificates =
        first_variable({"SSL_CERT_FILE"}, std::filesystem::exists(kDebians, missing) ? kDebians : "");

  const bool has_own_way = settings.anonymous || !first_variable({"AWS_ACCESS_KEY_ID"}).empty() ||
                           profile.contains("web_identity_token_file");
  if (has_own_way || profile["role_arn"].empty()) return settings;
  settings.role_arn = profile["role_arn"];
  settings.session_name = profile["role_session_name"];
  settings.external_id = profile["external_id"];
  settings.source_profile = profile["source_profile"];
  const bool is_chained = !settings.source_profile.empty() && settings.source_profile != name &&
                          profiles.named(settings.source_profile).contains("role_arn");
  if (is_chained || profile.contains("mfa_serial")) {
    throw InputError(fmt::format(
        "the profile '{}' takes its role {}: pass on the keys that 'aws configure export-credentials' gives",
        base::excerpt(name), is_chained ? "through another role" : "with a one-time code"));
  }
  return settings;
}

}  // namespace ringside::storage
