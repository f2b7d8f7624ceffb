#include <cstdlib>

#include "platform/base/overrides.hpp"
#include "tests/contract/contract.hpp"

namespace ringside::test {
namespace {

Context* running = nullptr;  // GoogleTest has no way to hand a test an argument.

}  // namespace

Context& context() { return *running; }

}  // namespace ringside::test

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  const char* rings = std::getenv("CONTRACT_RINGS");
  return ringside::run(argc, argv,
                       [](ringside::Context& context) {
                         ringside::test::running = &context;
                         if (RUN_ALL_TESTS() != 0) throw ringside::Error("a contract test failed");
                       },
                       {.timeout = std::chrono::seconds(120),
                        .rings = ringside::base::parse_ring_mode(rings != nullptr ? rings : "planned")});
}
