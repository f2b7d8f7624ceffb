#include "tests/pipeline/samples.hpp"

namespace ringside::test {
namespace {

TEST(Cifar, JoinsItsBatchesAndKeepsItsPlanes) {
  const Scratch folder;
  const std::string planes = std::string(1024, 'r') + std::string(1024, 'g') + std::string(1024, 'b');
  folder.write("data_batch_1.bin", "\3" + planes + "\x09" + planes);
  folder.write("data_batch_2.bin", "\1" + planes);
  folder.write("test_batch.bin", "\2" + planes);
  folder.write("batches.meta.txt", "airplane\n");
  EXPECT_THAT(all_labels(*open_dataset(folder.path())), ElementsAre(3, 9, 1));
  EXPECT_THAT(all_labels(*open_test_dataset(folder.path())), ElementsAre(2));
  EXPECT_EQ(bytes_of(read_sample(*open_dataset(folder.path()), 2).first), planes);
  EXPECT_EQ(
      bytes_of(read_sample(*open_dataset(folder.path(), {.transform = "center-crop:1x2,channels-last"}), 2).first),
      "rgbrgb");
  folder.write("data_batch_2.bin", planes);
  EXPECT_THAT(refusal_of(folder.path()), HasSubstr("data_batch_2.bin is truncated"));
  EXPECT_THAT(all_labels(*open_dataset(folder.write("hundred.bin", "\x13\x63" + planes))), ElementsAre(99));
}

}  // namespace
}  // namespace ringside::test
