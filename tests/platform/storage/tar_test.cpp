#include "platform/storage/tar.hpp"

#include <numeric>

#include "tests/support/checks.hpp"
#include "tests/support/commands.hpp"
#include "tests/support/files.hpp"

namespace ringside::test {
namespace {

TEST(Tar, TakesASizeInBinary) {
  const Scratch folder;
  folder.write("a.txt", "hello");
  std::string tar = run_command({"tar", "--format", "gnu", "-C", folder.path(), "-cf", "-", "a.txt"}).out;
  tar.replace(124, 12, "\x80" + std::string(10, '\0') + "\5").replace(148, 8, 8, ' ');
  std::snprintf(&tar[148], 7, "%06o",
                std::accumulate(&tar[0], &tar[512], 0U, [](unsigned sum, unsigned char byte) { return sum + byte; }));
  EXPECT_EQ(storage::TarReader(tar).next().value().content, "hello");
}

}  // namespace
}  // namespace ringside::test
