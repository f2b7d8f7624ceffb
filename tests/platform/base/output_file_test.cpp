#include "platform/base/output_file.hpp"

#include <fcntl.h>
#include <sys/resource.h>

#include <csignal>

#include "tests/support/checks.hpp"
#include "tests/support/files.hpp"

namespace ringside::test {
namespace {

namespace fs = std::filesystem;

std::ptrdiff_t entries_in(const fs::path& folder) { return std::distance(fs::directory_iterator(folder), {}); }

TEST(Outputs, ThatClashAreRefusedByAnyName) {
  const Scratch scratch;
  const fs::path& root = scratch.path();
  const auto input = scratch.write("data/x.npy", "mine");
  fs::create_symlink("data/x.npy", root / "link");
  fs::create_directory_symlink(".", root / "here");
  const base::NamedPath log{"--log", root / "log", {"metrics"}};
  const auto refusal = [&](const fs::path& save, const fs::path& trace) {
    return error_of<InputError>([&] {
      base::check_outputs({{"--save", save}, {"--trace", trace}, log},
                          {{"the input", input}, {"the folder", root / "data"}});
    });
  };
  EXPECT_THAT(refusal(root / "link", ""), HasSubstr("would overwrite the input"));
  EXPECT_THAT(refusal(root / "data/new.txt", ""), HasSubstr("would become a part of the folder"));
  EXPECT_THAT(refusal(root / "a", root / "here/./a"), HasSubstr("would overwrite each other"));
  EXPECT_THAT(refusal(root / "a", root / "a/b"), HasSubstr("would overwrite each other"));
  EXPECT_THAT(refusal(root / "log", ""), HasSubstr("would overwrite each other"));
  EXPECT_THAT(refusal(root / "log/metrics.jsonl", ""), HasSubstr("would overwrite each other"));
  EXPECT_THAT(refusal(root / "link/a.json", ""), HasSubstr("Not a directory"));
  EXPECT_THAT(refusal("/proc/a", ""), HasSubstr("cannot write --save /proc/a"));
  EXPECT_EQ(refusal(root / "data/report.json", root / "log/new/trace.json"), "(nothing was thrown)");
  EXPECT_EQ(refusal("/dev/null", "/dev/null"), "(nothing was thrown)");
  EXPECT_EQ(entries_in(root), 3) << "checking makes nothing";
}

TEST(Outputs, KeepAnOldFilesModeAndLinksAndItsContentUntilTheyAreWhole) {
  const Scratch scratch;
  const auto path = scratch.write("report", "old");
  fs::permissions(path, fs::perms(0640));
  fs::create_symlink("report", scratch.path() / "link");
  base::OutputFile(path).write("never committed");
  EXPECT_EQ(read_file(path), "old");
  base::write_file(scratch.path() / "link", "new");
  EXPECT_EQ(read_file(path), "new");
  EXPECT_EQ(fs::status(path).permissions(), fs::perms(0640));
  EXPECT_EQ(entries_in(scratch.path()), 2);
}

TEST(Outputs, GoOnFromWhereAnOpenStreamIs) {
  const Scratch scratch;
  const auto path = scratch.write("all.log", "");
  const base::Descriptor stream(open(path.c_str(), O_WRONLY | O_CLOEXEC));
  ASSERT_TRUE(base::write_all(stream.get(), "one "));
  base::write_file("/dev/fd/" + std::to_string(stream.get()), "two ");
  ASSERT_TRUE(base::write_all(stream.get(), "three"));
  EXPECT_EQ(read_file(path), "one two three");
}

TEST(Outputs, OneThatFailsLosesNoOtherAndAFailedRunReplacesNone) {
  const Scratch scratch;
  const auto path = scratch.path() / "a.json";
  EXPECT_THAT(error_of([&] {
                base::write_results({.files = {{"/dev/full", "x"}, {"/proc/a", "x"}, {path, "good"}}});
              }),
              AllOf(HasSubstr("/dev/full: No space left"), HasSubstr("/proc/a")));
  base::write_results({.files = {{path, "bad"}}, .ending = base::Ending::kFailed});
  EXPECT_EQ(read_file(path), "good");
  EXPECT_EQ(read_file(scratch.path() / "a.failed.json"), "bad");
}

TEST(Logs, TakeWholeRecordsOrNoneAndOneWriterAtATime) {
  const Scratch scratch;
  const auto path = scratch.write("log", "torn");
  base::LogFile log(path);
  EXPECT_TRUE(log.ends_in_mid_line());
  EXPECT_THAT(error_of([&] { const base::LogFile second(path); }), HasSubstr("another job is writing the log"));
  rlimit before{};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit small{12, before.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  const std::array written{log.append("\none\n"), log.append("too long\n")};
  setrlimit(RLIMIT_FSIZE, &before);
  std::signal(SIGXFSZ, handler);
  EXPECT_THAT(written, ElementsAre(true, false));
  EXPECT_TRUE(log.append("two\n"));
  EXPECT_EQ(read_file(path), "torn\none\ntwo\n");
}

}  // namespace
}  // namespace ringside::test
