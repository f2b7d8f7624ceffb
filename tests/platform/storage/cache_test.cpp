#include "platform/storage/remote/cache.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/wait.h>

#include <csignal>
#include <fstream>
#include <random>

#include "platform/base/parallel.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/files.hpp"

namespace ringside::test {
namespace {

using storage::Cache;

std::string noise_of(std::size_t size, std::size_t seed) {
  std::minstd_rand random(seed + 1);
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

void put_in(const Cache& cache, const std::string& key, const std::string& bytes) {
  if (auto claim = cache.claim(key)) claim->commit(bytes);
}

std::uintmax_t bytes_in(const Cache& cache) {
  // Nothing grows while the ledger is locked, though an abandoned draft may go.
  const base::Descriptor ledger(open((cache.folder() + "/usage").c_str(), O_RDONLY));
  flock(ledger.get(), LOCK_EX);
  std::uintmax_t bytes = 0;
  for (const auto& entry : std::filesystem::directory_iterator(cache.folder())) {
    std::error_code gone;
    const std::uintmax_t size = entry.file_size(gone);
    bytes += gone ? 0 : size;
  }
  return bytes - sizeof(std::uint64_t);  // The ledger.
}

TEST(Cache, GivesAnyRangeOfAnEntryAndNoticesAChangedByteInIt) {
  const Scratch folder;
  const Cache cache(folder.path(), 1 << 24);
  std::mt19937 random(0);
  for (const std::size_t size : {1, 16'383, 16'384, 16'385, 32'768, 700'001}) {
    const std::string key = Cache::key_for(std::to_string(size));
    const std::string whole = noise_of(size, size);
    for (int trial = 0; trial < 10; ++trial) {
      put_in(cache, key, whole);
      ASSERT_EQ(cache.read(key), whole);
      const std::size_t offset = random() % size;
      std::string part(1 + random() % (size - offset), '\0');
      ASSERT_TRUE(cache.read(key, offset, part));
      ASSERT_EQ(part, whole.substr(offset, part.size()));
      const std::size_t changed = offset + random() % part.size();
      std::fstream(cache.folder() + '/' + key)
          .seekp(static_cast<std::streamoff>(changed))
          .put(static_cast<char>(~whole[changed]));
      ASSERT_FALSE(cache.read(key, offset, part));
      ASSERT_FALSE(cache.has(key));
    }
  }
}

TEST(Cache, KeepsToItsSizeUnderManyWritersAndKeepsAnIndex) {
  const Scratch folder;
  const std::string index = Cache::key_for("a shard", true);
  put_in({folder.path(), 500'000}, index, "where its samples are");
  base::in_parallel(400, 8, [&](std::size_t number) {
    const Cache own(folder.path(), 500'000);
    const std::string key = Cache::key_for(std::to_string(number % 150));
    const std::string bytes = noise_of(20'000, number % 150);
    put_in(own, key, bytes);
    EXPECT_EQ(own.read(key).value_or(bytes), bytes);
  });
  const Cache cache(folder.path(), 500'000);
  EXPECT_THAT(bytes_in(cache), testing::AllOf(testing::Gt(200'000), testing::Le(500'000)));
  EXPECT_EQ(cache.read(index), "where its samples are");
}

TEST(Cache, CountsTheEntriesThatAreFinishedWhileItIsTrimmed) {
  const Scratch folder;
  const Cache cache(folder.path(), 2'000'000);
  const std::string bytes = noise_of(200'000, 0);
  std::atomic<int> times_too_large = 0;
  base::in_parallel(3000, 8, [&](std::size_t number) {
    put_in(cache, Cache::key_for(std::to_string(number)), bytes);
    if (number % 8 == 0 && bytes_in(cache) > 2'000'000) ++times_too_large;
  });
  EXPECT_EQ(times_too_large, 0);
}

TEST(Cache, HasOneMakerOfAnEntryUntilThatOneDies) {
  const Scratch folder;
  const Cache cache(folder.path(), 1 << 20);
  const std::string key = Cache::key_for("a piece");
  const pid_t child = fork();
  if (child == 0) {
    const auto claim = cache.claim(key);
    raise(SIGSTOP);
    _exit(0);
  }
  waitpid(child, nullptr, WUNTRACED);
  EXPECT_FALSE(cache.claim(key));
  kill(child, SIGKILL);
  waitpid(child, nullptr, 0);
  put_in(cache, key, "whole");
  EXPECT_EQ(cache.read(key), "whole");
  EXPECT_FALSE(cache.has_draft(key));
  EXPECT_FALSE(cache.claim(key));
}

}  // namespace
}  // namespace ringside::test
