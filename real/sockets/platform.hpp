#pragma once

#include "real/sockets/event_loop.hpp"

namespace ranksim::real {

/// Where a process's servers can be reached.
struct Reach {
  std::string host = "127.0.0.1";
  /// Only for a job that spans hosts, since nothing is authenticated.
  bool listens_everywhere = false;
};

/// The operating system itself.
class PosixPlatform final : public EventLoop {
 public:
  PosixPlatform(Duration epoch, Reach reach, Random random)
      : EventLoop(epoch), reach_(std::move(reach)), random_(random) {}

  Random& random() override { return random_; }
  std::string host_name() const override { return reach_.host; }

  std::unique_ptr<detail::RawListener> listen(int port, int backlog) override;
  /// Tries each of the host's addresses in turn.
  std::unique_ptr<detail::RawSocket> connect(const Address& address) override;

 private:
  Reach reach_;
  Random random_;
};

}  // namespace ranksim::real
