#include "platform/storage/npy.hpp"

#include <array>

#include "tests/support/checks.hpp"

namespace ringside::test {
namespace {

using namespace std::string_literals;

TEST(Npy, ReadsWhatItsOwnHeaderDescribes) {
  const std::string file = storage::npy_header(DataType::kUint8, {2, 3}) + "abcdef";
  const storage::ArrayView array = storage::read_npy(file);
  EXPECT_TRUE(storage::has_own_npy_header(file));
  EXPECT_THAT(array.item_shape(), ElementsAre(3));
  EXPECT_EQ(array.stored(1), "def");
}

TEST(Npy, ConvertsBigEndianColumnsToRows) {
  const std::string header = "{'descr': '>i2', 'fortran_order': True, 'shape': (2, 2)}";
  const std::string file =
      "\x93NUMPY\1\0"s + static_cast<char>(header.size()) + '\0' + header + "\0\1\xff\xfe\0\3\1\0"s;
  std::array<std::int64_t, 2> integers{};
  std::array<float, 2> reals{};
  storage::read_npy(file).read(1, DataType::kInt64, integers.data());
  storage::read_npy(file).read(0, DataType::kFloat32, reals.data());
  EXPECT_THAT(integers, ElementsAre(-2, 256));
  EXPECT_THAT(reals, ElementsAre(1, 3));
}

}  // namespace
}  // namespace ringside::test
