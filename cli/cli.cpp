#include <fmt/core.h>

#include <csignal>
#include <new>
#include <ranksim/cli.hpp>
#include <ranksim/errors.hpp>

#include "cli/command_line.hpp"
#include "core/memory/memory_watch.hpp"
#include "core/support/text.hpp"

namespace ranksim {
namespace {

using namespace cli;

struct Answer {
  ExitStatus operator()(ExitStatus status) const { return status; }
  ExitStatus operator()(const RunArguments& given) const { return run_scenarios(given); }
  ExitStatus operator()(const ExploreArguments& given) const { return explore_scenario(given); }
  ExitStatus operator()(const ExecArguments& given) const { return exec_ranks(given); }
  ExitStatus operator()(const ReplayArguments& given) const { return replay_file(given); }
  ExitStatus operator()(const ImportArguments& given) const { return import_dumps(given); }
  ExitStatus operator()(const PrecisionArguments& given) const { return print_precision(given); }
  ExitStatus operator()(const BenchArguments& given) const { return run_bench(given); }
  ExitStatus operator()(const StoreArguments& given) const { serve_store(given); }
};

int complain(const std::exception& error, ExitStatus status) {
  fmt::print(stderr, "error: {}\n", detail::printable(error.what()));
  return status;
}

int answer(std::span<char*> argv) {
  try {
    return std::visit(Answer{}, read_command_line(argv));
  } catch (const UsageError& error) {
    return complain(error, bad_input);
  } catch (const BackendUnavailableError& error) {
    return complain(error, backend_unavailable);
  } catch (const std::bad_alloc&) {
    detail::end_for_lack_of_memory();
  } catch (const std::exception& error) {
    return complain(error, failed);
  }
}

}  // namespace

int cli_main(int argc, char** argv) {
  const detail::MemoryWatch memory_watch;
  // Under ulimit an allocation can fail anywhere, also where nothing may throw.
  const std::new_handler callers_handler = std::set_new_handler(detail::end_for_lack_of_memory);
  // So that a write past `ulimit -f` fails as on a full disk, and its half of a file is removed.
  const auto callers_action = std::signal(SIGXFSZ, [](int) {});
  const int status = answer({argv, argv + argc});
  std::signal(SIGXFSZ, callers_action);
  std::set_new_handler(callers_handler);
  return status;
}

}  // namespace ranksim
