// What the shared libraries export. Anything more would be a promise, and could clash with a name in a user's program.

#include <regex>

#include "platform/base/text.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/files.hpp"
#include "tests/system/launching.hpp"

namespace ringside::test {
namespace {

Words exported_by(const std::string& library) {
  return lines_of({"nm", "--dynamic", "--defined-only", "--demangle", "--format=just-symbols", library});
}

/// The text of each public header, without its comments.
Words public_headers() {
  Words headers;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(source("include"))) {
    if (entry.is_regular_file()) headers.push_back(std::regex_replace(read_file(entry), std::regex("//.*"), ""));
  }
  return headers;
}

/// Whether one header defines each class in a symbol's name, and declares its function if it has one.
bool is_public(const std::string& symbol, const Words& headers) {
  static const std::regex form(
      R"(^(?:(?:typeinfo|typeinfo name|vtable) for )?ringside::(?:detail::)?([^(\[]+)(?:\[abi:cxx11\])?(\(.*)?$)");
  std::smatch parts;
  if (!std::regex_match(symbol, parts, form)) return false;
  Words classes;
  const std::string name = std::regex_replace(parts.str(1), std::regex("::"), ":");
  for (const std::string_view part : base::split(name, ':')) classes.emplace_back(part);
  std::string function;
  if (parts[2].matched) {
    function = " " + classes.back() + "(";
    classes.pop_back();
  }
  return std::ranges::any_of(headers, [&](const std::string& header) {
    const auto is_defined = [&](const std::string& type) {
      return std::regex_search(header, std::regex("(class|struct) " + type + "( [^;{]*)?\\{"));
    };
    return header.find(function) != std::string::npos && std::ranges::all_of(classes, is_defined);
  });
}

TEST(Symbols, TheLibraryHasAVersionInItsName) {
  std::smatch name;
  const std::string section = run_command({"readelf", "--dynamic", built("lib/libringside.so")}).out;
  ASSERT_TRUE(std::regex_search(section, name, std::regex(R"(\(SONAME\).*\[(libringside\.so\.([0-9.]+))\])")));
  EXPECT_THAT(RINGSIDE_VERSION, testing::StartsWith(name.str(2) + "."));
  EXPECT_THAT(run_command({"readelf", "--dynamic", built("examples/train_mlp")}).out, HasSubstr(name.str(1)));
}

TEST(Symbols, TheLibraryExportsOnlyWhatThePublicHeadersDeclare) {
  const Words headers = public_headers();
  const Words symbols = exported_by(built("lib/libringside.so"));
  EXPECT_THAT(symbols, testing::Contains("ringside::Trainer::step(ringside::Batch const&)"));
  for (const std::string& symbol : symbols) EXPECT_TRUE(is_public(symbol, headers)) << symbol;

  for (const char* internal :
       {"ringside::Trainer::Impl::step(ringside::Batch const&)", "ringside::Trainer::unheard_of()",
        "ringside::base::split(char)", "ringside::detail::Rank::of(ringside::Context&)", "ringside::run_more()",
        "vtable for ringside::detail::DeviceBackend", "fmt::v9::vformat()", "hwloc_topology_init"})
    EXPECT_FALSE(is_public(internal, headers)) << internal;
}

TEST(Symbols, APlugInExportsOnlyItsEntry) {
  int plugins = 0;
  for (const auto& file : std::filesystem::directory_iterator(built("lib"))) {
    const std::string name = file.path().filename();
    // The LibTorch plug-in shares the statics of LibTorch's inline code, and links its kernels as an ordinary library.
    if (name == "libringside_torch_models.so" || name == "libringside_fused_kernels.so") continue;
    if (!name.starts_with("libringside_")) continue;
    EXPECT_THAT(exported_by(file.path()), ElementsAre("ringside_plugin")) << name;
    ++plugins;
  }
  EXPECT_GT(plugins, 0);
}

}  // namespace
}  // namespace ringside::test
