#include "tests/support/corpus.hpp"

#include <numeric>

#include "tests/pipeline/samples.hpp"

namespace ringside::test {
namespace {

TEST_F(Corpus, RealArraysShardsAndTextAreRead) {
  std::vector<float> second(12);
  std::iota(second.begin(), second.end(), 12);
  for (const char* name : {"npy/f64-le-c.npy", "npy/f64-le-fortran.npy", "npy/f64-be-c.npy"}) {
    EXPECT_EQ(read_sample<float>(*open_dataset(corpus(name)), 1).first, second) << name;
  }
  EXPECT_THAT(read_sample<float>(*open_dataset(corpus("npy/f32-scalar-align16.npy")), 0).first, ElementsAre(42));
  const auto shard = open_dataset(corpus("tar/wds-gz-fields.tar"), {.sequence_length = 5});
  EXPECT_EQ(shard->size(), 3);
  EXPECT_THAT(read_sample<std::int64_t>(*shard, 1).first, ElementsAre('w', 'o', 'r', 'l', 'd'));
  EXPECT_EQ(open_dataset(corpus("text/tinyshakespeare.txt"), {.sequence_length = 1})->size(), 1'115'393);
  EXPECT_THAT(problems_of(corpus("jpeg")), ElementsAre(HasSubstr("truncated.jpg: it is a truncated JPEG")));
  EXPECT_THAT(problems_of(corpus("png")), IsEmpty());
}

}  // namespace
}  // namespace ringside::test
