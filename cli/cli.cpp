#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <ranksim/cli.hpp>
#include <ranksim/errors.hpp>

#include "cli/bench/command.hpp"
#include "cli/exec/command.hpp"
#include "cli/explore_command.hpp"
#include "cli/import_command.hpp"
#include "cli/precision/command.hpp"
#include "cli/replay_command.hpp"
#include "cli/run_command.hpp"
#include "cli/store_command.hpp"
#include "core/support/text.hpp"

namespace ranksim {
namespace {

void add_backend_flags(CLI::App& command, std::optional<std::string>& backend, bool& share_gpu) {
  command
      .add_option("--backend", backend, "Where the ranks run: emulator (the default), tcp or nccl")
      ->type_name("NAME");
  command.add_flag("--share-gpu", share_gpu, "On nccl, let several ranks use one GPU");
}

void add_store_command(CLI::App& app, cli::StoreArguments& arguments) {
  CLI::App& command =
      *app.add_subcommand("store", "Serve a store that speaks PyTorch's TCPStore protocol");
  command.add_option("--port", arguments.port, "0 picks a free one")
      ->type_name("P")
      ->capture_default_str();
  command.add_option("--host", arguments.host, "The address to listen on; :: for all")
      ->type_name("ADDRESS")
      ->capture_default_str();
  command.footer("It prints its address, and serves until it is killed. It has no authentication.");
}

constexpr const char* exit_statuses =
    "Exit status: 0 passed, or the expectation was met; 1 failed; 2 bad input;\n"
    "3 the backend cannot run here.";

void add_scenario_flags(CLI::App& command, cli::ScenarioFlags& flags) {
  command.add_option("--ranks", flags.ranks, "Replace the file's number of ranks")->type_name("N");
  command.add_option("--seed", flags.seed, "Replace the file's seed")->type_name("S");
  command.add_option("--timeout", flags.timeout, "Replace the file's timeout")->type_name("TIME");
  command.add_option("--schedule", flags.schedule, "Replace the file's: auto, uniform or priority")
      ->type_name("NAME");
}

void add_path(CLI::App& command, const char* flag, std::string& path, const char* help) {
  command.add_option(flag, path, help)->type_name("FILE")->check([](const std::string& text) {
    return text.empty() ? "expected a path, got an empty one" : "";
  });
}

void add_picture_flags(CLI::App& command, std::string& trace, std::string& html) {
  add_path(command, "--trace", trace, "Write Chrome trace JSON, for Perfetto");
  add_path(command, "--html", html, "Write a page with the timeline and the wait graph");
}

void add_run_command(CLI::App& app, cli::RunArguments& arguments) {
  CLI::App& run = *app.add_subcommand("run", "Run scenario files, and report on each");
  run.add_option("FILE", arguments.files, "Scenario files")->required();
  add_backend_flags(run, arguments.backend, arguments.share_gpu);
  add_scenario_flags(run, arguments.flags);
  add_path(run, "--record", arguments.outputs.record, "Write a recording, for 'replay'");
  add_picture_flags(run, arguments.outputs.trace, arguments.outputs.html);
  run.add_flag("--json", arguments.json,
               "Print one JSON object for each scenario, and nothing else");
  run.footer(exit_statuses);
}

void add_explore_command(CLI::App& app, cli::ExploreArguments& arguments) {
  CLI::App& command =
      *app.add_subcommand("explore", "Run a scenario on many seeds, and shrink the first failure");
  command.add_option("FILE", arguments.file, "A scenario file")->required();
  command.add_option("--seeds", arguments.seeds, "How many, from the file's on (default: 1000)")
      ->type_name("N");
  command.add_option("-j,--jobs", arguments.jobs, "Runs at once (default: one for each core)")
      ->type_name("J");
  add_scenario_flags(command, arguments.flags);
  command
      .add_option("--patience", arguments.patience,
                  "How long a rank may run without a call (default: 5s)")
      ->type_name("TIME");
  add_path(command, "--record", arguments.record, "Write a recording of the run that is shown");
  add_path(command, "--shrunk", arguments.shrunk, "Write the shrunk scenario here");
  command
      .add_option("--record-dir", arguments.record_dir,
                  "Where a failure's files go otherwise (default: ranksim-failures)")
      ->type_name("DIR");
  command.add_flag("--no-shrink", arguments.skips_shrinking, "Show the first failure as it is")
      ->excludes("--shrunk");
  command.add_flag("--json", arguments.json, "Print one JSON object, and nothing else");
  command.footer(exit_statuses);
}

void add_exec_command(CLI::App& app, cli::ExecArguments& arguments) {
  CLI::App& command =
      *app.add_subcommand("exec", "Run a PyTorch program in the emulator, as torchrun would");
  command.add_option("COMMAND", arguments.words, "What each rank runs, after --");
  add_path(command, "--scenario", arguments.scenario, "Its faults, cluster and other settings");
  add_scenario_flags(command, arguments.flags);
  command.get_option("--ranks")->description("How many, unless the scenario says");
  command
      .add_option("--patience", arguments.patience,
                  "How long a rank may run without a call, or none (default: 30s)")
      ->type_name("TIME");
  auto* const seeds =
      command
          .add_option("--seeds", arguments.seeds, "Search so many, and shrink the first failure")
          ->type_name("N");
  command.add_option("-j,--jobs", arguments.jobs, "Runs at once (default: one for each core)")
      ->type_name("J")
      ->needs(seeds);
  command.add_flag("--no-shrink", arguments.skips_shrinking, "Show the first failure as it is")
      ->needs(seeds);
  command
      .add_option("--record-dir", arguments.record_dir,
                  "Where a search records a failure otherwise (default: ranksim-failures)")
      ->type_name("DIR")
      ->needs(seeds);
  add_path(command, "--record", arguments.outputs.record, "Write a recording, for 'replay'");
  add_picture_flags(command, arguments.outputs.trace, arguments.outputs.html);
  add_path(command, "--report", arguments.report, "Write the report as JSON");
  command.add_flag("--json", arguments.json, "Print one JSON object, and nothing else");
  // For the Python package.
  command.add_option("--nursery", arguments.nursery)->group("");
  command.add_option("--text", arguments.text)->group("");
  command.footer(std::string("Example: ranksim exec --ranks 8 -- python train.py\n") +
                 exit_statuses);
}

void add_replay_command(CLI::App& app, cli::ReplayArguments& arguments) {
  CLI::App& command = *app.add_subcommand("replay", "Run a recording again, in the emulator");
  command.add_option("FILE", arguments.file, "A recording")->required();
  command.add_option("COMMAND", arguments.words,
                     "For one of 'exec', what each rank runs, after --");
  command
      .add_option("--stop-at", arguments.stop_at, "Show the ranks and the store after this event")
      ->type_name("EVENT");
  command.add_flag("--break", arguments.traps, "Trap into gdb at the culprit's failing call");
  add_picture_flags(command, arguments.trace, arguments.html);
  command.add_flag("--json", arguments.json, "Print one JSON object, and nothing else");
  command.footer("Exit status: as for 'run', and 1 as well if the run is not the recorded one.");
}

void add_import_command(CLI::App& app, cli::ImportArguments& arguments) {
  CLI::App& command =
      *app.add_subcommand("import", "Make a scenario of Flight Recorder dumps, and diagnose it");
  command.add_option("DIR", arguments.folder, "A folder with a dump for each rank")->required();
  add_path(command, "-o,--output", arguments.output, "Write the scenario here, not to stdout");
  command.add_option("--ranks", arguments.ranks, "The job's size, if the dumps do not give it")
      ->type_name("N");
  command.add_flag("--json", arguments.json, "Print the diagnosis as JSON")->needs("--output");
  command.footer("Exit status: 0 a scenario was made, whatever it finds; 2 bad input.");
}

void add_precision_command(CLI::App& app, cli::PrecisionArguments& arguments) {
  CLI::App& command =
      *app.add_subcommand("precision", "Show the error of an all_reduce, and where it overflows");
  const auto add = [&](const char* names, auto& target, const char* type, const char* help) {
    return command.add_option(names, target, help)->type_name(type)->capture_default_str();
  };
  add("--dtypes,--dtype", arguments.dtypes, "LIST", "Dtypes of floats")->delimiter(',');
  add("--algorithms,--algorithm", arguments.algorithms, "LIST", "ring, tree or auto")
      ->delimiter(',');
  add("--ranks", arguments.ranks, "LIST", "Numbers of ranks")->delimiter(',');
  add("--values", arguments.values, "LIST", "Each LOW:HIGH, or one value for all")->delimiter(',');
  add("--op", arguments.op, "NAME", "sum or avg");
  add("--numerics", arguments.numerics, "NAME", "nccl or hccl");
  add("--ranks-per-host", arguments.ranks_per_host, "N", "It shapes the tree");
  add("--elements", arguments.elements, "N", "The samples in each reduction");
  add("--seed", arguments.seed, "S", "Of the values");
  command.add_flag("--json", arguments.json, "Print one JSON object for each row");
  command.footer(
      "Example: ranksim precision --dtypes bf16,fp16 --ranks 64,1024 --values=-1e-3:1e-3");
}

void add_bench_command(CLI::App& app, cli::BenchArguments& arguments) {
  CLI::App& command = *app.add_subcommand("bench", "Time a collective, as nccl-tests does");
  const auto add = [&](const char* names, std::string& target, const char* type, const char* help) {
    command.add_option(names, target, help)->type_name(type)->capture_default_str();
  };
  add("COLLECTIVE", arguments.collective, "NAME",
      "all_reduce, all_gather, reduce_scatter, broadcast, reduce, alltoall, gather, scatter or "
      "sendrecv");
  add_backend_flags(command, arguments.backend, arguments.share_gpu);
  command
      .add_option("-g,--ngpus,--ranks", arguments.ranks, "Default: the launcher's job, or else 2")
      ->type_name("N");
  add("-b,--minbytes", arguments.min_bytes, "SIZE", "The first size");
  command.add_option("-e,--maxbytes", arguments.max_bytes, "The last size (default: 32M, or -b)")
      ->type_name("SIZE");
  add("-i,--stepbytes", arguments.step_bytes, "SIZE", "Added from one size to the next");
  add("-f,--stepfactor", arguments.step_factor, "N", "Multiplies them instead, if above 1");
  add("-d,--datatype", arguments.dtype, "NAME", "A dtype, or all");
  add("-o,--op", arguments.op, "NAME", "sum, prod, max, min, avg, mulsum or all");
  add("-r,--root", arguments.root, "RANK", "For the calls that have one");
  add("-n,--iters", arguments.iterations, "N", "Timed calls for each size");
  add("-w,--warmup_iters", arguments.warm_ups, "N", "Calls before those");
  add("-c,--check", arguments.checks, "N", "0 leaves the results unchecked");
  add("-z,--blocking", arguments.blocks, "0|1", "1 waits for each call before the next");
  add("--algorithm", arguments.algorithm, "NAME", "auto, ring or tree");
  // Command lines for nccl-tests often spell these defaults out.
  for (const char* const names : {"-t,--nthreads", "-m,--agg_iters", "-a,--average"})
    command.add_option(names)->description("Only 1")->check(CLI::IsMember({"1"}));
  command.add_option("-G,--cudagraph")->description("Only 0")->check(CLI::IsMember({"0"}));
  command.add_flag("--meta", arguments.is_meta, "Use meta tensors, which have no values to check");
  command.add_flag("--json", arguments.json, "Print one JSON object for each row");
  command.footer("Example: ranksim bench all_reduce -b 8 -e 128M -f 2 -g 8 --backend nccl");
}

/// CLI11 splits a word such as "[a,b]", so those of a rank's command are taken from `argv` again.
void restore_words(std::vector<std::string>& words, std::span<char*> argv) {
  if (words.empty()) return;
  const auto mark = std::ranges::find(argv, std::string_view("--"));
  if (argv.end() - mark < 2 || mark[1] != words.front())
    throw UsageError("expected a flag, or -- and a command, got " + detail::quote(words.front()));
  words.assign(mark + 1, argv.end());
}

int complain(const std::exception& error, cli::ExitStatus status) {
  fmt::print(stderr, "error: {}\n", detail::printable(error.what()));
  return status;
}

}  // namespace

int cli_main(int argc, char** argv) {
  CLI::App app("Deterministic simulation testing for distributed GPU training", "ranksim");
  cli::RunArguments run_arguments;
  run_arguments.command = argc > 0 ? argv[0] : "ranksim";
  add_run_command(app, run_arguments);
  cli::ExploreArguments explore_arguments;
  explore_arguments.command = run_arguments.command;
  add_explore_command(app, explore_arguments);
  cli::ExecArguments exec_arguments;
  exec_arguments.command = run_arguments.command;
  add_exec_command(app, exec_arguments);
  cli::ReplayArguments replay_arguments;
  add_replay_command(app, replay_arguments);
  cli::ImportArguments import_arguments;
  import_arguments.command = run_arguments.command;
  add_import_command(app, import_arguments);
  cli::PrecisionArguments precision_arguments;
  add_precision_command(app, precision_arguments);
  cli::BenchArguments bench_arguments;
  add_bench_command(app, bench_arguments);
  cli::StoreArguments store_arguments;
  add_store_command(app, store_arguments);
  app.require_subcommand(0, 1);
  try {
    app.parse(argc, argv);
    if (app.get_subcommands().empty()) throw CLI::RequiredError("A command, such as 'run',");
    restore_words(exec_arguments.words, {argv, argv + argc});
    restore_words(replay_arguments.words, {argv, argv + argc});
    if (app.got_subcommand("explore")) return cli::explore_scenario(explore_arguments);
    if (app.got_subcommand("exec")) return cli::exec_ranks(exec_arguments);
    if (app.got_subcommand("replay")) return cli::replay_file(replay_arguments);
    if (app.got_subcommand("import")) return cli::import_dumps(import_arguments);
    if (app.got_subcommand("precision")) return cli::print_precision(precision_arguments);
    if (app.got_subcommand("bench")) return cli::run_bench(bench_arguments);
    if (app.got_subcommand("store")) cli::serve_store(store_arguments);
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
