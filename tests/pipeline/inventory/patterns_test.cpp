#include "pipeline/inventory/patterns.hpp"

#include "tests/pipeline/samples.hpp"

namespace ringside::test {
namespace {

using namespace std::string_literals;

TEST(Patterns, ExpandAsBashDoes) {
  for (const char* pattern : {"a-{08..11}.tar", "{3..-1}", "{0..8..3}x{a,b}", "{10..1..4}", "a{,b,{1..2}c}d", "{a..c}",
                              "{x}", "{{1,2}}", "{1..x}", "{-01..1}"}) {
    std::string lines;
    for (const std::string& name : pipeline::expand_braces(pattern)) lines += name + "\n";
    EXPECT_EQ(lines, run_command({"bash", "-c", "printf '%s\\n' "s + pattern}).out);
  }
  for (const char* pattern : {"a{1..2", "a}b", "{{1,2}"})
    EXPECT_THAT(error_of<InputError>([&] { pipeline::expand_braces(pattern); }), HasSubstr("not balanced"));
  EXPECT_THAT(error_of<InputError>([] { pipeline::expand_braces("{0..2000000000}"); }), HasSubstr("too many"));
}

}  // namespace
}  // namespace ringside::test
