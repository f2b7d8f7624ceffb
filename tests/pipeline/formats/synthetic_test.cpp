#include "tests/pipeline/samples.hpp"

namespace ringside::test {
namespace {

TEST(Synthetic, HasAnyShapeAndSoundLabels) {
  const auto images = open_dataset("synthetic:shape=3x5x4,type=float32,classes=7,samples=99");
  EXPECT_EQ(images->spec(), (SampleSpec{.input = {DataType::kFloat32, {3, 5, 4}}, .classes = 7}));
  EXPECT_EQ(images->size(), 99);
  EXPECT_THAT(data::check_dataset(*images), IsEmpty());
  EXPECT_NE(read_sample(*images, 0).first, read_sample(*images, 1).first);
  const auto [inputs, targets] = read_sample<std::int64_t>(*open_dataset("synthetic:tokens=3,classes=50257"), 4);
  EXPECT_THAT(targets, ElementsAre(inputs[1], inputs[2], testing::Lt(50257)));
  EXPECT_THAT(refusal_of("synthetic:colour=red"), HasSubstr("no setting 'colour=red'"));
  EXPECT_THAT(refusal_of("synthetic:shape=99999x99999"), HasSubstr("'99999' is not a whole number from 1 to"));
}

}  // namespace
}  // namespace ringside::test
