#include "platform/topology/machine/cpu_set.hpp"

#include <array>

#include "platform/topology/machine/pci_address.hpp"
#include "tests/support/checks.hpp"

namespace ringside::test {
namespace {

TEST(CpuSet, ReadsTheKernelsWordsLowestFirst) {
  constexpr int kWordBits = 8 * sizeof(unsigned long);
  const std::array<unsigned long, 3> words{0b101, 0, 1UL << (kWordBits - 1)};
  EXPECT_EQ(topology::CpuSet::from_words(words), (topology::CpuSet{0, 2, 3 * kWordBits - 1}));
  EXPECT_TRUE(topology::CpuSet::from_words({}).empty());
}

TEST(CpuSet, ReadsAndWritesLinuxLists) {
  EXPECT_EQ(topology::CpuSet::parse_list("8, 0-2,2-3\n"), (topology::CpuSet{0, 1, 2, 3, 8}));
  EXPECT_EQ((topology::CpuSet{0, 1, 2, 5, 48, 49}).to_string(), "0-2,5,48-49");
  for (const char* bad : {"-31,64-95", "3-1", "1-2-3", "a", "1,,2", "0-99999999"}) {
    EXPECT_FALSE(topology::CpuSet::parse_list(bad)) << bad;
  }
}

TEST(CpuSet, ReadsMasksWithTheHighWordFirst) {
  EXPECT_EQ(topology::CpuSet::parse_mask("1,00000003"), (topology::CpuSet{0, 1, 32}));
  EXPECT_EQ(topology::CpuSet::parse_mask("0x100000000C"), (topology::CpuSet{2, 3, 36}));
  EXPECT_FALSE(topology::CpuSet::parse_mask("0xfg"));
}

TEST(CpuSet, SurvivesARoundTrip) {
  Dice dice(1);
  for (int trial = 0; trial < 500; ++trial) {
    topology::CpuSet set;
    for (int count = dice.between(0, 40); count > 0; --count) set.insert(dice.between(0, 70));
    EXPECT_EQ(topology::CpuSet::parse_list(set.to_string()), set);
  }
}

TEST(PciAddress, ReadsEveryToolsSpellingAndKeepsTheDomain) {
  for (const char* text : {"0000:3b:00.0", "00000000:3B:00.0", "3b:00.0"}) {
    EXPECT_EQ(topology::PciAddress::parse(text).value().to_string(), "0000:3b:00.0");
  }
  EXPECT_EQ(topology::PciAddress::parse("00000001:00:00.0").value().to_string(), "0001:00:00.0");
  for (const char* bad : {"", "3b", "0:3b:00", "0:300:00.0", "x:3b:00.0"})
    EXPECT_FALSE(topology::PciAddress::parse(bad)) << bad;
}

}  // namespace
}  // namespace ringside::test
