#include "cli/store_command.hpp"

#include "cli/common/flags.hpp"
#include "cli/common/report_stream.hpp"
#include "core/net/blocking.hpp"
#include "real/real.hpp"

namespace ranksim::cli {

void serve_store(const StoreArguments& arguments) {
  const int port = parse_flag("--port", arguments.port, between(0, detail::port_max));
  if (arguments.host.empty()) detail::reject({}, "--host: expected an address, got none");
  try {
    real::serve_store({arguments.host, port}, [](const Address& address) {
      ReportStream(false).write(fmt::format("serving a store at {}\n", address.to_string()));
    });
  } catch (const NetworkError& error) {
    throw UsageError(error.what());
  }
}

}  // namespace ranksim::cli
