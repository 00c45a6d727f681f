#include "cli/common/command.hpp"
#include "cli/common/report_stream.hpp"
#include "core/net/blocking.hpp"
#include "real/real.hpp"

namespace ranksim::cli {
namespace {

struct StoreCommand final : Command {
  Syntax syntax() override {
    return {"store",
            "Serve a store that speaks PyTorch's TCPStore protocol",
            {flag_with_default("--port", "P", "0 picks a free one", "29500", port,
                               between(0, detail::port_max)),
             {"--host", "ADDRESS", "Where to listen; :: for everywhere (default: " + host + ")",
              as_typed(host)}},
            {"store --port 29500"},
            "It prints its address, and serves until it is killed. It has no authentication."};
  }
  ExitStatus run() const override;

  std::string host = "127.0.0.1";
  int port = 0;
};

ExitStatus StoreCommand::run() const {
  if (host.empty()) detail::reject({}, "--host: expected an address, got none");
  try {
    real::serve_store({host, port}, [](const Address& address) {
      ReportStream(false).write(fmt::format("serving a store at {}\n", address.to_string()));
    });
  } catch (const NetworkError& error) {
    throw UsageError(error.what());
  }
}

}  // namespace

std::unique_ptr<Command> make_store_command() { return std::make_unique<StoreCommand>(); }

}  // namespace ranksim::cli
