#include <gmock/gmock.h>

#include <future>
#include <numeric>

#include "collectives/control/posts.hpp"
#include "collectives/control/tcp/channel.hpp"
#include "collectives/control/tcp/tcp_control_plane.hpp"
#include "platform/base/json.hpp"

namespace ringside::test {
namespace {

using collectives::ControlPlane;

/// Runs each rank on a thread, with a store of one key. `on_invitation` sees its value before any rank does.
void run_over_tcp(int ranks, const std::function<void(ControlPlane&)>& body,
                  const std::function<void(const std::string&)>& on_invitation = {}) {
  std::promise<std::string> written;
  const std::shared_future<std::string> value = written.get_future();
  const collectives::KeyValueStore store{[&](const std::string& /*key*/, const std::string& invitation) {
                                           if (on_invitation) on_invitation(invitation);
                                           written.set_value(invitation);
                                         },
                                         [value](const std::string& /*key*/) { return value.get(); }};
  std::vector<std::future<void>> threads;
  threads.reserve(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    threads.push_back(std::async(std::launch::async, [&, rank] {
      body(*collectives::meet_through_store({.rank = rank, .size = ranks, .timeout = base::Seconds(30)}, store));
    }));
  }
  for (auto& thread : threads) thread.get();
}

TEST(Tcp, ExchangesValuesOfAnySize) {
  run_over_tcp(4, [](ControlPlane& control) {
    for (const std::size_t bytes : {0, 1, 9'000'000}) {
      const auto all = control.exchange("testing", std::string(bytes * (control.rank() % 2), '\xff'));
      for (int rank = 0; rank < 4; ++rank) EXPECT_TRUE(all[rank] == std::string(bytes * (rank % 2), '\xff'));
    }
    control.close();
  });
}

TEST(Tcp, LinksKeepMessagesWholeAndInOrderWhenTheKernelsBuffersAreFull) {
  run_over_tcp(3, [](ControlPlane& control) {
    const int previous = (control.rank() + 2) % 3;
    const ControlPlane::Links links = control.connect(previous, (control.rank() + 1) % 3);
    const auto message_of = [](int rank, int number) {
      return std::vector(collectives::kChunkBytes * (number % 5) / 4, static_cast<std::byte>(number + rank));
    };
    constexpr int kMessages = 1000;
    for (int sent = 0, received = 0; received < kMessages || sent < kMessages || links.out->in_flight() != 0;) {
      while (sent < kMessages && links.out->try_send(message_of(control.rank(), sent))) ++sent;
      EXPECT_LE(links.out->in_flight(), 1);
      if (const auto message = links.in->peek()) {
        ASSERT_TRUE(std::ranges::equal(*message, message_of(previous, received++)));
        links.in->pop();
      }
    }
    control.close();
  });
}

TEST(Tcp, Rank0PassesPostsOnAndSeesWhoHasLeft) {
  run_over_tcp(3, [](ControlPlane& control) {
    if (control.rank() == 1) return collectives::post(control, 2, {{"last", "words"}});
    std::optional<nlohmann::json> taken;
    while (!(control.rank() == 0 ? control.has_left(1) && control.has_left(2) : taken.has_value()))
      taken = collectives::take_post(control);
    EXPECT_EQ(taken.value_or(nullptr), (control.rank() == 2 ? nlohmann::json{{"last", "words"}} : nullptr));
  });
}

TEST(Tcp, AnExchangeNamesARankThatHasGone) {
  run_over_tcp(2, [](ControlPlane& control) {
    if (control.rank() == 1) return;
    EXPECT_THAT([&] { control.exchange("testing", 1); },
                testing::ThrowsMessage<Error>(testing::ContainsRegex("testing: rank 1 on .* has gone")));
  });
}

TEST(Tcp, ThePortTakesOnlyThoseWhoKnowTheTokenAndThenCloses) {
  int port = 0;
  std::vector<collectives::Channel> strangers;
  run_over_tcp(
      2,
      [&](ControlPlane& control) {
        EXPECT_EQ(control.exchange("testing", control.rank()), (std::vector<nlohmann::json>{0, 1}));
        EXPECT_THROW(collectives::dial("127.0.0.1", port, base::Seconds(0)), Error);
      },
      [&](const std::string& invitation) {
        port = std::stoi(invitation);
        for (const std::string& greeting : {std::string("another job 1"), invitation + " 9", std::string(1000, 'x')})
          strangers.emplace_back(collectives::dial("127.0.0.1", port, base::Seconds(1))).send(greeting);
        strangers.push_back(collectives::dial("127.0.0.1", port, base::Seconds(1)));  // It says nothing.
      });
}

TEST(Tcp, Rank0NamesARankThatNeverComes) {
  EXPECT_THAT([] { collectives::meet_at_port({.size = 2, .timeout = base::Seconds(0.05)}, 0, "token"); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("rank 1 has not come")));
}

}  // namespace
}  // namespace ringside::test
