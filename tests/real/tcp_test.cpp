#include <sys/time.h>

#include <csignal>
#include <thread>

#include "tests/real/real_support.hpp"

namespace ranksim::tests {
namespace {

Report on_tcp(const Options& options, const Program& program) {
  return run_on(Backend::tcp, options, program);
}

class Shipped : public ::testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(, Shipped,
                         ::testing::Values("all_reduce", "ring_bits", "mean_var", "ddp",
                                           "sharded_came", "pipeline", "moe", "elastic"),
                         [](const auto& test) { return test.param; });

TEST_P(Shipped, ScenarioHasTheEmulatorsBitsOnTcp) {
  const Scenario scenario = load_scenario(shipped(GetParam()));
  const Report real = on_tcp(scenario.options, scenario.program);
  EXPECT_TRUE(has_no_finding(real));
  EXPECT_EQ(real.backend, Backend::tcp);
  EXPECT_TRUE(have_equal_outputs(real, run(scenario.options, scenario.program)));
}

TEST(Tcp, RanksDrawTheEmulatorsRandomNumbers) {
  const Program draws = [](Rank& self) {
    self.output("draw", self.full({}, self.random().uniform(), DType::float64));
  };
  const Options options{.ranks = 2, .seed = 9};
  EXPECT_TRUE(have_equal_outputs(on_tcp(options, draws), run(options, draws)));
}

TEST(Tcp, RanksAreProcessesOfTheirOwn) {
  int visits = 0;
  const Report report = on_tcp({.ranks = 3}, [&](Rank& self) {
    self.output("seen", self.tensor({++visits, getpid(), self.stream() == nullptr ? 1 : 0}, {3}));
  });
  EXPECT_EQ(visits, 0);
  const Ints first = report.output(0, "seen").to_vector<int>();
  const Ints last = report.output(2, "seen").to_vector<int>();
  EXPECT_EQ((Ints{first[0], last[0], last[2]}), (Ints{1, 1, 1}));
  EXPECT_NE(first[1], last[1]);
}

TEST(Tcp, CarriesLargeTensorsThroughAStormOfSignals) {
  constexpr std::int64_t count = 3'000'001;
  const Report report = on_tcp({.ranks = 3}, [](Rank& self) {
    struct sigaction interrupting{};
    interrupting.sa_handler = [](int) {};
    sigaction(SIGALRM, &interrupting, nullptr);
    const itimerval often{{0, 500}, {0, 500}};
    setitimer(ITIMER_REAL, &often, nullptr);

    const Tensor values = self.full({count}, self.rank() + 1, DType::int32);
    self.world().all_reduce(values);
    self.world().all_reduce(self.meta({count}));
    self.store().set("large", std::string(count, 'x'));
    if (std::ssize(self.store().get("large")) != count) self.fail("a short value");
    if (self.rank() == 1) self.output("values", values);
  });
  ASSERT_TRUE(has_no_finding(report));
  EXPECT_TRUE(report.output(1, "values").to_vector<int>() == Ints(count, 6));
}

TEST(Tcp, MakesAWriteToAClosedSocketAnErrorAndNoSignal) {
  const Report report = on_tcp({.ranks = 1}, [](Rank& self) {
    const Listener listener = self.net().listen();
    Socket socket = self.net().connect({"localhost", listener.address().port});
    listener.accept().close();
    const auto write_on = [&] {
      while (true) send_string(socket, "anyone there?");
    };
    for (int turn = 0; turn < 2; ++turn) self.log(error_of<NetworkError>(write_on));
    self.output("survived", self.full({}, 1));
  });
  EXPECT_TRUE(has_no_finding(report));
  EXPECT_EQ(report.outputs.size(), 1U);
}

RANK_TEST(Tcp, ListensOnLoopbackAndNamesWhatGoesWrongAtAPort,
          {.ranks = 1, .backend = Backend::tcp}) {
  const Listener listener = self.net().listen();
  const Address address = listener.address();
  EXPECT_EQ(address.host, "127.0.0.1");
  EXPECT_ERROR(self.net().connect({"127.0.0.2", address.port}), NetworkError, "refused");
  EXPECT_ERROR(self.net().listen(address.port), NetworkError, "Address already in use");
  EXPECT_ERROR(listener.accept({.timeout = 1ms}), TimeoutError, "timed out after 1 ms");

  Socket client = self.net().connect(address);
  Socket server = listener.accept();
  EXPECT_EQ(server.peer_address(), client.local_address());
  send_value(client, 7);
  client.shutdown_write();
  EXPECT_EQ(recv_value<int>(server), 7);
  EXPECT_ERROR(recv_value<int>(server), NetworkError, "closed");

  client = self.net().connect(address);
  listener.accept().reset();
  EXPECT_ERROR(recv_value<int>(client), NetworkError, "reset");
}

TEST(Tcp, CallsProgressWhileTheProgramIsOutsideRanksim) {
  const ScratchFolder folder;
  const Report report = on_tcp({}, [&](Rank& self) {
    const Work work = self.world().all_reduce_async(self.zeros({1'000'000}));
    if (self.rank() == 1) {
      work.wait();
      folder.write("done", "");
    }
    while (!std::filesystem::exists(folder.path("done"))) std::this_thread::sleep_for(1ms);
    work.wait();
  });
  EXPECT_TRUE(has_no_finding(report));
}

TEST(Addresses, OfIpv6GoInBrackets) {
  EXPECT_EQ((Address{"::1", 80}.to_string()), "[::1]:80");
  EXPECT_EQ(Address::parse("[fe80::1]:7"), (Address{"fe80::1", 7}));
}

}  // namespace
}  // namespace ranksim::tests
