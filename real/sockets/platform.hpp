#pragma once

#include "real/sockets/event_loop.hpp"
#include "real/sockets/sockets.hpp"

namespace ranksim::real {

/// Where a process's servers can be reached.
struct Reach {
  std::string host = "127.0.0.1";
  /// Only for a job that spans hosts, since nothing is authenticated.
  bool listens_everywhere = false;
};

/// The operating system itself.
class PosixPlatform final : public detail::Platform {
 public:
  PosixPlatform(Duration epoch, Reach reach, Random random)
      : loop_(epoch), reach_(std::move(reach)), random_(random) {}

  EventLoop& loop() { return loop_; }

  Duration now() const override { return loop_.now(); }
  Random& random() override { return random_; }
  std::string host_name() const override { return reach_.host; }

  std::unique_ptr<detail::RawListener> listen(int port, int backlog) override {
    return listen_on(loop_, {reach_.listens_everywhere ? "" : reach_.host, port}, reach_.host,
                     backlog);
  }
  std::unique_ptr<detail::RawSocket> connect(const Address& address) override {
    return dial(loop_, address);
  }
  std::unique_ptr<detail::Timer> make_timer(Callback on_expiry) override {
    return loop_.make_timer(on_expiry);
  }

  void park(Duration deadline) override { loop_.park(deadline); }
  void unpark() override { loop_.unpark(); }
  void lock() override { loop_.lock(); }
  void unlock() override { loop_.unlock(); }

 private:
  EventLoop loop_;
  Reach reach_;
  Random random_;
};

}  // namespace ranksim::real
