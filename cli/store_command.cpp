#include "cli/store_command.hpp"

#include "cli/report_stream.hpp"
#include "core/net/blocking.hpp"
#include "core/rank/reject.hpp"
#include "core/support/text.hpp"
#include "real/real.hpp"

namespace ranksim::cli {

void serve_store(const StoreArguments& arguments) {
  const int port = detail::parse_whole<int>(arguments.port).value_or(-1);
  if (port < 0 || port > detail::port_max) {
    detail::reject({}, "--port: expected a port from 0 to {}, got {}", detail::port_max,
                   detail::quote(arguments.port));
  }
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
