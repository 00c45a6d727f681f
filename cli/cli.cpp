#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <ranksim/cli.hpp>
#include <ranksim/errors.hpp>

#include "cli/run_command.hpp"
#include "core/support/text.hpp"

namespace ranksim {
namespace {

void add_run_command(CLI::App& app, cli::RunArguments& arguments) {
  CLI::App& run = *app.add_subcommand("run", "Run scenario files, and report on each");
  run.add_option("FILE", arguments.files, "Scenario files")->required();
  run.add_option("--backend", arguments.backend, "Where the ranks run (default: emulator)")
      ->type_name("NAME");
  run.add_option("--ranks", arguments.ranks, "Replace the files' number of ranks")->type_name("N");
  run.add_option("--seed", arguments.seed, "Replace the files' seed")->type_name("S");
  run.add_flag("--json", arguments.json,
               "Print one JSON object for each scenario, and nothing else");
  run.footer(
      "Exit status: 0 passed, or the expectation was met; 1 failed; 2 bad input;\n"
      "3 the backend cannot run here.");
}

int complain(const std::exception& error, cli::ExitStatus status) {
  fmt::print(stderr, "error: {}\n", detail::printable(error.what()));
  return status;
}

}  // namespace

int cli_main(int argc, char** argv) {
  CLI::App app("Deterministic simulation testing for distributed GPU training", "ranksim");
  cli::RunArguments run_arguments;
  add_run_command(app, run_arguments);
  try {
    app.parse(argc, argv);
    if (app.get_subcommands().empty()) throw CLI::RequiredError("A command, such as 'run',");
    return cli::run_scenarios(run_arguments);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? cli::passed : cli::bad_input;
  } catch (const UsageError& error) {
    return complain(error, cli::bad_input);
  } catch (const BackendUnavailableError& error) {
    return complain(error, cli::backend_unavailable);
  } catch (const std::exception& error) {
    return complain(error, cli::failed);
  }
}

}  // namespace ranksim
