#include <zlib.h>

#include "pipeline/builtin_dataset.hpp"
#include "pipeline/image/codecs.hpp"
#include "tests/pipeline/image/libjpeg.hpp"
#include "tests/pipeline/image/pictures.hpp"
#include "tests/support/commands.hpp"
#include "tests/support/corpus.hpp"

namespace ringside::test {
namespace {

using nlohmann::json;

std::string decoded(const std::string& file) {
  pipeline::JpegDecoder jpeg;
  pipeline::Canvas canvas;
  return pixels_of(pipeline::decode_image(file, jpeg, canvas));
}

void expect_exact_crops(const std::string& file) {
  pipeline::JpegDecoder jpeg;
  pipeline::Canvas whole_canvas;
  pipeline::Canvas canvas;
  const pipeline::Picture whole = pipeline::decode_image(file, jpeg, whole_canvas);
  Dice dice(1);
  for (int trial = 0; trial < 300; ++trial) {
    pipeline::Rect part{dice.between(0, whole.width - 1), dice.between(0, whole.height - 1)};
    part.width = dice.between(1, whole.width - part.left);
    part.height = dice.between(1, whole.height - part.top);
    jpeg.open(file);
    ASSERT_EQ(largest_gap(pixels_of(jpeg.decode(part, 1, false, canvas)), pixels_of(whole.part(part))), 0)
        << part.left << " " << part.top << " " << part.width << " " << part.height;
  }
}

TEST(Codecs, GivePillowsPixels) {
  for (const auto& [name, image] : oracle()["images"].items()) {
    EXPECT_EQ(largest_gap(decoded(from_hex(image["file"])), from_hex(image["rgb"])), 0) << name;
  }
}

TEST(Codecs, RefuseATiffWhoseRangeIsUnknown) {
  for (const auto& file : oracle()["deep tiffs"])
    EXPECT_THAT(error_of<InputError>([&] { decoded(from_hex(file)); }), HasSubstr("over 16 bits"));
}

TEST(Codecs, NeverMakeUpPixelsForAFileThatIsCutShort) {
  for (const auto& [name, image] : oracle()["images"].items()) {
    const std::string file = from_hex(image["file"]);
    // As text, a file may end with its last number, as Pillow allows. A cut inside that number cannot be seen.
    const std::size_t last_number = file.find_last_of(" \n", file.find_last_not_of(" \n")) + 1;
    const bool is_text = name.ends_with("as text");
    if (is_text) {
      EXPECT_EQ(decoded(file.substr(0, file.find_last_not_of(" \n") + 1)), decoded(file));
    }
    for (std::size_t bytes = 0; bytes < (is_text ? last_number + 1 : file.size()); ++bytes) {
      std::string pixels = decoded(file);
      error_of<InputError>([&] { pixels = decoded(file.substr(0, bytes)); });
      ASSERT_EQ(pixels, decoded(file)) << name << " at " << bytes;
    }
    if (name == "gif of two frames") continue;  // Its first frame is whole.
    EXPECT_THAT(error_of<InputError>([&] { decoded(file.substr(0, file.size() - 20)); }), HasSubstr("truncated"))
        << name;
  }
}

TEST(Codecs, RefuseAbsurdSizesAndOtherFormats) {
  const auto refusal = [](const char* name, const std::string& mark, std::size_t after, const std::string& size) {
    std::string file = from_hex(oracle()["images"][name]["file"]);
    file.replace(file.find(mark) + after, size.size(), size);
    if (mark == "IHDR")
      file.replace(29, 4, bytes_of(std::vector{__builtin_bswap32(crc32(0, reinterpret_cast<Bytef*>(&file[12]), 17))}));
    return error_of<InputError>([&] { decoded(file); });
  };
  EXPECT_THAT(refusal("jpeg 444", "\xff\xc0", 5, "\xf0\1\xf0\1"), HasSubstr("61441 x 61441 pixels is too large"));
  EXPECT_THAT(refusal("jpeg 444", "\xff\xc0", 5, "\x20\1\x20\1"), HasSubstr("cannot hold 8193 x 8193"));
  EXPECT_THAT(refusal("png rgba", "IHDR", 4, "\1\1\1\1\1\1\1\1"), HasSubstr("too large"));
  EXPECT_THAT(refusal("png rgba", "IHDR", 4, {0, 0, 32, 0, 0, 0, 32, 0}), HasSubstr("cannot hold 8192 x 8192"));
  EXPECT_THAT(refusal("bmp 24", "BM", 18, {0, 32, 0, 0, 0, 32, 0, 0}), HasSubstr("Insufficient image data"));
  EXPECT_THAT(error_of<InputError>([] { decoded("    ftypheic"); }), HasSubstr("a HEIF or AVIF image"));
  EXPECT_THAT(error_of<InputError>([] { decoded("<html>"); }), HasSubstr("starts with '<html>'"));
}

TEST(Codecs, ACropOfAJpegHasTheWholeImagesPixels) {
  expect_exact_crops(from_hex(oracle()["transforms"]["file"]));
  for (const char* name : {"jpeg 444", "jpeg progressive", "jpeg grey", "jpeg cmyk"})
    expect_exact_crops(from_hex(oracle()["images"][name]["file"]));
}

TEST(Codecs, ACropOfAProgressiveJpegThatLacksItsLastScansHasTheWholeImagesPixels) {
  Dice dice(1);
  for (const auto& [across, down] : {std::pair(1, 1), std::pair(2, 1), std::pair(2, 2), std::pair(4, 2)}) {
    const std::string file =
        make_jpeg({.size = {150, 70}, .across = across, .down = down, .noise = 128, .is_progressive = true}, dice);
    const auto scan_after = [&](std::size_t place) { return file.find("\xff\xda", place + 1); };
    for (std::size_t end = scan_after(scan_after(0)); end != std::string::npos; end = scan_after(end)) {
      SCOPED_TRACE(testing::Message() << across << " by " << down << ", cut at " << end);
      expect_exact_crops(file.substr(0, end) + "\xff\xd9");
    }
  }
}

TEST_F(Corpus, RealImagesDecodeAndCropExactly) {
  for (const char* name : {"baseline-420", "progressive-420", "subsampling-410", "grey-2x2", "cmyk", "arithmetic"}) {
    SCOPED_TRACE(name);
    expect_exact_crops(read_file(corpus("jpeg") / (std::string(name) + ".jpg")));
  }
  EXPECT_EQ(decoded(read_file(corpus("jpeg/baseline-420.jpg"))),
            decoded(read_file(corpus("jpeg/progressive-420.jpg"))));
  const std::string deep = decoded(read_file(corpus("png/grey-16bit.png")));
  EXPECT_GT(std::set(deep.begin(), deep.end()).size(), 100) << "16 bits are scaled, and not clipped";
}

TEST(Images, ATruncatedJpegFailsWhereverTheCropFalls) {
  const Scratch folder;
  const std::string file = from_hex(oracle()["transforms"]["file"]);
  const auto data = one_image(folder, file.substr(0, file.size() - 40), {.transform = "random-crop:4"});
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    EXPECT_THAT(error_of<InputError>([&] { read_sample(*data, 0, seed); }),
                HasSubstr("misnamed.jpg: it is a truncated JPEG"));
  }
}

TEST(Images, AreTurnedOnlyOnRequest) {
  const Scratch folder;
  for (const json& image : oracle()["orientations"]) {
    for (const bool apply : {false, true}) {
      const auto data = one_image(folder, from_hex(image["file"]), {.transform = "channels-last", .apply_exif = apply});
      EXPECT_EQ(bytes_of(read_sample(*data, 0).first), from_hex(image[apply ? "turned" : "stored"]));
    }
  }
}

}  // namespace
}  // namespace ringside::test
