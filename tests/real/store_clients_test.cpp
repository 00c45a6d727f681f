#include <sys/resource.h>

#include <thread>

#include "core/context/rank_context.hpp"
#include "core/store/protocol.hpp"
#include "tests/real/real_support.hpp"
#include "tests/support/times.hpp"
#include "tests/support/vectors.hpp"

// One client misbehaves at a real store on loopback, and another must still be served.
namespace ranksim::tests {
namespace {

using detail::store::Query;

template <class... Fields>
std::string wire_of(const Fields&... fields) {
  std::string wire;
  const auto put = [&]<class Field>(const Field& field) {
    if constexpr (std::is_convertible_v<Field, std::string_view>) {
      detail::store::put_string(wire, field);
    } else {
      detail::store::put(wire, field);
    }
  };
  (put(fields), ...);
  return wire;
}

/// Returns once the server has closed or reset the connection. Silence is a TimeoutError.
void await_hang_up(Socket& socket) {
  try {
    while (true) recv_value<char>(socket);
  } catch (const NetworkError&) {
    return;
  }
}

/// The misbehaving rank's view.
struct Nuisance {
  Socket connect() const { return this_rank().net().connect(server); }

  /// Validates, and sends that.
  Socket say(const std::string& requests) const {
    Socket socket = connect();
    send_bytes(socket, bytes_of(wire_of(Query::validate, detail::store::magic) + requests));
    return socket;
  }

  /// Lets the other client in, and does `meanwhile` over and over until that has been served.
  void until_the_other_is_served(const std::function<void()>& meanwhile = [] {
    std::this_thread::sleep_for(1ms);
  }) const {
    meanwhile();
    this_rank().store().add("misbehaving", 1);
    while (!std::filesystem::exists(served_mark)) meanwhile();
  }

  Address server;
  std::string served_mark;
};

void cap(int resource, rlim_t most) {
  const rlimit limit{most, most};
  if (setrlimit(resource, &limit) != 0) this_rank().fail("cannot set a limit");
}

/// Rank 0 has the store, rank 1 misbehaves, and rank 2 is the other client, which sets "other".
void expect_no_stall(
    const std::function<void(const Nuisance&)>& misbehave,
    const std::function<void()>& confine_server = [] {}) {
  const ScratchFolder folder;
  const Report report = run_on(Backend::tcp, {.ranks = 3}, [&](Rank& self) {
    std::optional<StoreServer> server;
    self.world().barrier();
    if (self.rank() == 0) {
      server.emplace();
      confine_server();
      self.store().set("address", server->address().to_string());
    }
    const Address address = Address::parse(self.store().get("address"));
    if (self.rank() == 1) misbehave({address, folder.path("served")});
    if (self.rank() == 2) {
      self.store().wait({"misbehaving"});
      const StoreClient client(address, {.timeout = 30s});
      for (int turn = 0; turn < 5; ++turn) client.add("other", 1);
      self.output("sum", self.full({}, std::stoi(client.get("other"))));
      folder.write("served", "");
    }
    self.store().barrier("done", 3);
  });
  ASSERT_TRUE(has_no_finding(report));
  EXPECT_EQ(report.output(2, "sum").to_vector<int>(), Ints{5});
}

TEST(RealStore, ServesOthersWhileClientsAreSilentAtEveryByteOfARequest) {
  expect_no_stall([](const Nuisance& nuisance) {
    const std::string request = wire_of(Query::compare_set, "/k", "old", "new");
    std::vector<Socket> sockets{nuisance.connect()};
    for (std::size_t size = 0; size < request.size(); ++size)
      sockets.push_back(nuisance.say(request.substr(0, size)));
    nuisance.until_the_other_is_served();
  });
}

TEST(RealStore, ServesOthersWhileAValueTricklesIn) {
  expect_no_stall([](const Nuisance& nuisance) {
    Socket socket = nuisance.say(wire_of(Query::set, "/k", detail::store::value_bytes_max));
    nuisance.until_the_other_is_served([&] {
      send_value(socket, 'v');
      std::this_thread::sleep_for(1ms);
    });
  });
}

TEST(RealStore, HangsUpOnMalformedClientsAndServesOthers) {
  expect_no_stall([](const Nuisance& nuisance) {
    Socket browser = nuisance.connect();
    send_bytes(browser, bytes_of("GET / HTTP/1.1\r\n\r\n"));
    await_hang_up(browser);
    for (const std::string& request :
         {wire_of('\xFF'), wire_of(Query::get, UINT64_MAX), wire_of(Query::set, "/k", UINT64_MAX),
          wire_of(Query::wait, UINT64_MAX), wire_of(Query::validate, detail::store::magic),
          wire_of(Query::set, "/k", "word", Query::add, "/k", std::int64_t{1})}) {
      Socket socket = nuisance.say(request);
      await_hang_up(socket);
    }
    nuisance.until_the_other_is_served(
        [&] { nuisance.say(wire_of(Query::wait, std::uint64_t{1}, "/other")).reset(); });
  });
}

TEST(RealStore, ServesOthersWhileAClientSendsWithoutPause) {
  expect_no_stall([](const Nuisance& nuisance) {
    const std::string flood = times(20'000, wire_of(Query::set, "/k", ""));
    Socket socket = nuisance.say("");
    nuisance.until_the_other_is_served([&] { send_bytes(socket, bytes_of(flood)); });
    socket.reset();
  });
}

RANK_TEST(RealStore, TurnsToAnotherClientInTheMiddleOfABacklog,
          {.ranks = 1, .backend = Backend::tcp}) {
  const StoreServer server;
  const Nuisance nuisance{server.address(), {}};
  Socket busy = nuisance.say(wire_of(Query::num_keys));
  Socket other = nuisance.say(wire_of(Query::num_keys));
  for (Socket* const socket : {&busy, &other}) recv_value<std::uint64_t>(*socket);
  {
    // The server sees neither until both have sent all.
    const detail::Exclusive exclusive(detail::RankContext::current()->platform());
    send_bytes(busy,
               bytes_of(times(8000, wire_of(Query::num_keys)) + wire_of(Query::set, "/last", "")));
    send_bytes(other, bytes_of(wire_of(Query::check, std::uint64_t{1}, "/last")));
  }
  EXPECT_EQ(recv_value<std::uint8_t>(other), detail::store::keys_not_ready);
  EXPECT_EQ(StoreClient(server.address()).get("last"), "");
}

TEST(RealStore, ServesOthersWhileAClientAsksForATerabyteAndReadsNothing) {
  using detail::store::keys_per_request_max;
  expect_no_stall(
      [](const Nuisance& nuisance) {
        const std::string value(detail::store::value_bytes_max, 'v');
        Socket socket =
            nuisance.say(wire_of(Query::set, "/k", value, Query::multi_get, keys_per_request_max) +
                         times(keys_per_request_max, wire_of("/k")));
        if (recv_string(socket) != value) this_rank().fail("the first value is wrong");
        nuisance.until_the_other_is_served();
      },
      [] {
        if (!is_sanitized) cap(RLIMIT_DATA, rlim_t{1} << 30U);  // Their shadow is larger.
      });
}

TEST(RealStore, ServesOthersWhileSilentClientsHoldAllItsDescriptors) {
  if (is_sanitized) GTEST_SKIP() << "UBSan needs descriptors of its own to check a virtual call";
  constexpr int descriptors = 64;
  expect_no_stall(
      [](const Nuisance& nuisance) {
        std::vector<Socket> sockets(std::size_t{2} * descriptors);
        for (Socket& socket : sockets) socket = nuisance.connect();
        nuisance.until_the_other_is_served();
      },
      [] { cap(RLIMIT_NOFILE, descriptors); });
}

TEST(RealStore, HangsUpOnAClientThatPilesUpKeysOrWaits) {
  expect_no_stall([](const Nuisance& nuisance) {
    const std::string key(detail::store::key_bytes_max, 'k');
    const auto pile_up = [&](const std::string& start, const std::string& each, int mebibytes) {
      Socket socket = nuisance.say(start);
      const std::string mebibyte = times(128, each);
      try {
        for (int sent = 0; sent <= mebibytes; ++sent) send_bytes(socket, bytes_of(mebibyte));
      } catch (const NetworkError&) {
        return;
      }
      await_hang_up(socket);
    };
    pile_up(wire_of(Query::check, detail::store::keys_per_request_max), wire_of(key), 64);
    pile_up("", wire_of(Query::wait, std::uint64_t{1}, key), 128);
    nuisance.until_the_other_is_served();
  });
}

TEST(RealStore, KeepsAReleaseOutOfTheMiddleOfALongReply) {
  expect_no_stall([](const Nuisance& nuisance) {
    constexpr std::uint64_t copies = 8;
    const std::string value(detail::store::value_bytes_max, 'v');
    Socket socket = nuisance.say(wire_of(Query::wait, std::uint64_t{1}, "/other", Query::set, "/k",
                                         value, Query::multi_get, copies) +
                                 times(copies, wire_of("/k")));
    for (std::uint64_t copy = 0; copy < copies; ++copy) {
      if (recv_string(socket) != value) this_rank().fail("a value is wrong");
      if (copy == 0) nuisance.until_the_other_is_served();
    }
    if (recv_value<std::uint8_t>(socket) != detail::store::keys_ready)
      this_rank().fail("the wait has not ended");
  });
}

TEST(RealStore, TurnsANewClientAwayAtOnceWhenRealOnesHoldAllItsDescriptors) {
  if (is_sanitized) GTEST_SKIP() << "UBSan needs descriptors of its own to check a virtual call";
  expect_no_stall(
      [](const Nuisance& nuisance) {
        std::vector<Socket> sockets;
        try {
          while (sockets.size() < 200) {
            sockets.push_back(nuisance.say(wire_of(Query::ping, std::uint32_t{7})));
            recv_value<std::uint32_t>(sockets.back());
          }
          this_rank().fail("all were served");
        } catch (const NetworkError&) {
          sockets.clear();
        }
        std::this_thread::sleep_for(200ms);
        nuisance.until_the_other_is_served();
      },
      [] { cap(RLIMIT_NOFILE, 64); });
}

}  // namespace
}  // namespace ranksim::tests
