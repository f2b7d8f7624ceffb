// Ringside's reading of Huffman codes, against libjpeg's own.

#include "pipeline/image/codecs.hpp"
#include "tests/pipeline/image/libjpeg.hpp"
#include "tests/pipeline/image/pictures.hpp"

namespace ringside::test {
namespace {

JpegRecipe any_recipe(Dice& dice) {
  constexpr std::array kSamplings{std::pair(1, 1), std::pair(2, 1), std::pair(1, 2), std::pair(2, 2), std::pair(4, 2)};
  const auto [across, down] = kSamplings.at(dice.between(0, 4));
  return {.size = {dice.between(1, 90), dice.between(1, 70)},
          .is_grey = dice.one_in(4),
          .across = across,
          .down = down,
          .quality = dice.one_in(3) ? 100 : dice.between(1, 99),
          .noise = 1 << dice.between(0, 8),
          .has_own_codes = dice.one_in(2),
          .restart_interval = dice.between(0, 1) * dice.between(1, 9)};
}

std::size_t start_of_codes(const std::string& file) {
  const std::size_t header = file.find("\xff\xda") + 2;
  return header + file[header + 1];
}

std::string whole_pixels(const std::string& file) {
  pipeline::JpegDecoder jpeg;
  pipeline::Canvas canvas;
  return pixels_of(pipeline::decode_image(file, jpeg, canvas));
}

TEST(Huffman, AnyCropAtAnyScaleHasLibjpegsPixels) {
  Dice dice(1);
  pipeline::JpegDecoder jpeg;
  pipeline::Canvas canvas;
  pipeline::Canvas whole_canvas;
  for (int trial = 0; trial < 1000; ++trial) {
    const std::string file = make_jpeg(any_recipe(dice), dice);
    const bool fast = dice.one_in(2);
    const int divisor = fast ? 1 << dice.between(0, 3) : 1;
    const pipeline::Picture whole = decode_with_libjpeg(file, divisor, fast, whole_canvas).value();
    for (int crop = 0; crop < 5; ++crop) {
      pipeline::Rect part{dice.between(0, whole.width - 1), dice.between(0, whole.height - 1)};
      part.width = dice.between(1, whole.width - part.left);
      part.height = dice.between(1, whole.height - part.top);
      jpeg.open(file);
      ASSERT_EQ(largest_gap(pixels_of(jpeg.decode(part, divisor, fast, canvas)), pixels_of(whole.part(part))), 0)
          << "trial " << trial;
    }
  }
}

TEST(Huffman, DamageIsRefusedJustWhereLibjpegWouldMakePixelsUp) {
  Dice dice(2);
  pipeline::Canvas canvas;
  std::map<std::string, int> outcomes;
  for (int trial = 0; trial < 3000; ++trial) {
    std::string file = make_jpeg(any_recipe(dice), dice);
    const std::size_t at = dice.between(static_cast<int>(start_of_codes(file)), static_cast<int>(file.size()) - 3);
    const std::array<std::string, 6> insertions{"",         std::string(1, static_cast<char>(dice.between(0, 255))),
                                                "\xff",     std::string("\xff\0\xff\0\xff\0", 6),
                                                "\xff\xd1", std::string("\xff\xff\0", 3)};
    file.replace(at, std::min<std::size_t>(dice.between(0, 3), file.size() - 2 - at),
                 insertions.at(dice.between(0, 5)));
    const std::optional<pipeline::Picture> theirs = decode_with_libjpeg(file, 1, false, canvas);
    std::string ours;
    ++outcomes[error_of<InputError>([&] { ours = whole_pixels(file); })];
    ASSERT_EQ(largest_gap(ours, theirs ? pixels_of(*theirs) : ""), 0) << "trial " << trial;
  }
  using testing::Gt, testing::Pair;
  EXPECT_THAT(outcomes, testing::Contains(Pair(HasSubstr("bad Huffman code"), Gt(100))));
  EXPECT_THAT(outcomes, testing::Contains(Pair(HasSubstr("premature end"), Gt(100))));
  EXPECT_THAT(outcomes, testing::ElementsAre(Pair(testing::_, Gt(100)), testing::_, testing::_));
}

/// libjpeg itself notices one only near the end of a file, and elsewhere takes it for the end of a block.
TEST(Huffman, ABadCodeFarFromTheEndIsRefused) {
  Dice dice(3);
  std::string file = make_jpeg({.size = {200, 200}, .noise = 64}, dice);
  file.insert(start_of_codes(file), "\xff\0\xff\0\xff\0", 6);
  EXPECT_THAT(error_of<InputError>([&] { whole_pixels(file); }), HasSubstr("bad Huffman code"));
}

}  // namespace
}  // namespace ringside::test
