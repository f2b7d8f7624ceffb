#include "platform/storage/gzip.hpp"

#include "tests/support/checks.hpp"
#include "tests/support/files.hpp"

namespace ringside::test {
namespace {

TEST(Gzip, JoinsMembersAndIgnoresPaddingInMemoryAndInASpool) {
  const std::string file = gzip("first ") + gzip("second") + std::string(9, '\0');
  EXPECT_EQ(storage::view_of(storage::gunzip(file, 100, "a.gz")), "first second");
  EXPECT_EQ(storage::view_of(storage::gunzip(file, 8, "a.gz")), "first se");
  const Scratch folder;
  storage::Spool spool;
  storage::gunzip_into(spool, folder.write("a.gz", file));
  EXPECT_EQ(storage::view_of(spool.file().map()), "first second");
}

TEST(Gzip, NamesAFileThatIsCutShort) {
  const std::string whole = gzip("some text");
  const std::string cut = whole.substr(0, whole.size() - 3);
  EXPECT_THAT(error_of<InputError>([&] { storage::gunzip(cut, 100, "a.gz"); }),
              AllOf(HasSubstr("a.gz"), HasSubstr("truncated")));
  const Scratch folder;
  storage::Spool spool;
  EXPECT_THAT(error_of<InputError>([&] { storage::gunzip_into(spool, folder.write("a.gz", cut)); }),
              AllOf(HasSubstr("a.gz"), HasSubstr("truncated")));
}

}  // namespace
}  // namespace ringside::test
