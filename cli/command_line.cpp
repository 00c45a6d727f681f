#include "cli/command_line.hpp"

#include <CLI/CLI.hpp>
#include <ranksim/version.hpp>

#include "scenarios/language/suggest.hpp"

namespace ranksim::cli {
namespace {

constexpr std::string_view exit_statuses =
    "Exit status: 0 passed, or the expectation was met; 1 failed; 2 bad input, or past a limit;\n"
    "3 the backend cannot run here.";

/// Each example is what follows "ranksim".
void end_help(CLI::App& command, std::initializer_list<std::string_view> examples,
              std::string_view last_words) {
  std::string text = "Examples:\n";
  for (const std::string_view example : examples) text += fmt::format("  ranksim {}\n", example);
  command.footer(fmt::format("{}\n{}", text, last_words));
}

void add_backend_flags(CLI::App& command, std::optional<std::string>& backend, bool& share_gpu) {
  command
      .add_option("--backend", backend, "Where the ranks run: emulator (the default), tcp or nccl")
      ->type_name("NAME");
  command.add_flag("--share-gpu", share_gpu, "On nccl, let several ranks use one GPU");
}

void add_store_command(CLI::App& app, StoreArguments& arguments) {
  CLI::App& command =
      *app.add_subcommand("store", "Serve a store that speaks PyTorch's TCPStore protocol");
  command.add_option("--port", arguments.port, "0 picks a free one")
      ->type_name("P")
      ->capture_default_str();
  command.add_option("--host", arguments.host, "The address to listen on; :: for all")
      ->type_name("ADDRESS")
      ->capture_default_str();
  end_help(command, {"store --port 29500"},
           "It prints its address, and serves until it is killed. It has no authentication.");
}

void add_scenario_flags(CLI::App& command, ScenarioFlags& flags) {
  command.add_option("--ranks", flags.ranks, "Replace the file's number of ranks")->type_name("N");
  command.add_option("--seed", flags.seed, "Replace the file's seed")->type_name("S");
  command.add_option("--timeout", flags.timeout, "Replace the file's timeout")->type_name("TIME");
  command.add_option("--schedule", flags.schedule, "Replace the file's: auto, uniform or priority")
      ->type_name("NAME");
  command.add_option("--memory", flags.memory, "Replace the file's limit on tensor memory")
      ->type_name("SIZE");
}

/// Returns --seeds, and the others.
std::pair<CLI::Option*, std::vector<CLI::Option*>> add_search_flags(CLI::App& command,
                                                                    SearchFlags& flags,
                                                                    const char* seeds_help) {
  return {
      command.add_option("--seeds", flags.seeds, seeds_help)->type_name("N"),
      {command.add_option("-j,--jobs", flags.jobs, "Runs at once (default: one for each core)")
           ->type_name("J"),
       command.add_flag("--no-shrink", flags.skips_shrinking, "Show the first failure as it is"),
       command
           .add_option("--record-dir", flags.record_dir,
                       "For a failure's files that have no path (default: ranksim-failures)")
           ->type_name("DIR")}};
}

void add_path(CLI::App& command, const char* flag, std::string& path, const char* help) {
  command.add_option(flag, path, help)->type_name("FILE")->check([](const std::string& text) {
    if (text.empty()) return std::string("expected a path, got an empty one");
    if (!text.starts_with('-')) return std::string();
    return fmt::format("expected a path, got {}; for a file of that name, put ./ before it",
                       detail::quote(text));
  });
}

void add_picture_flags(CLI::App& command, std::string& trace, std::string& html) {
  add_path(command, "--trace", trace, "Write Chrome trace JSON, for Perfetto");
  add_path(command, "--html", html, "Write a page with the timeline and the wait graph");
}

void add_run_command(CLI::App& app, RunArguments& arguments) {
  CLI::App& run = *app.add_subcommand("run", "Run scenario files, and report on each");
  run.add_option("FILE", arguments.files, "Scenario files")->required();
  add_backend_flags(run, arguments.backend, arguments.share_gpu);
  add_scenario_flags(run, arguments.flags);
  run.add_option("--patience", arguments.patience,
                 "How long a rank may run without a call, or none (default: 30s)")
      ->type_name("TIME");
  add_path(run, "--record", arguments.outputs.record, "Write a recording, for 'replay'");
  add_picture_flags(run, arguments.outputs.trace, arguments.outputs.html);
  run.add_flag("--json", arguments.json,
               "Print one JSON object for each scenario, and nothing else");
  end_help(run,
           {"run crash.yaml", "run crash.yaml --ranks 64 --seed 7 --html crash.html",
            "run all_reduce.yaml ddp.yaml --backend tcp --json"},
           exit_statuses);
}

void add_explore_command(CLI::App& app, ExploreArguments& arguments) {
  CLI::App& command =
      *app.add_subcommand("explore", "Run a scenario on many seeds, and shrink the first failure");
  command.add_option("FILE", arguments.file, "A scenario file")->required();
  add_search_flags(command, arguments.search, "How many, from the file's on (default: 1000)");
  add_scenario_flags(command, arguments.flags);
  command
      .add_option("--patience", arguments.patience,
                  "How long a rank may run without a call (default: 5s)")
      ->type_name("TIME");
  add_path(command, "--record", arguments.record, "Write a recording of the run that is shown");
  add_path(command, "--shrunk", arguments.shrunk, "Write the shrunk scenario here");
  command.get_option("--no-shrink")->excludes("--shrunk");
  command.add_flag("--json", arguments.json, "Print one JSON object, and nothing else");
  end_help(command,
           {"explore race.yaml",
            "explore race.yaml --seeds 200 --record race.ranksim --shrunk small.yaml"},
           exit_statuses);
}

void add_exec_command(CLI::App& app, ExecArguments& arguments) {
  CLI::App& command =
      *app.add_subcommand("exec", "Run a PyTorch program in the emulator, on virtual GPUs");
  command.add_option("COMMAND", arguments.words,
                     "What each rank runs, or torchrun's command, after --");
  add_path(command, "--scenario", arguments.scenario, "Its faults, cluster and other settings");
  add_scenario_flags(command, arguments.flags);
  command.get_option("--ranks")->description(
      "How many, each with a GPU, unless the scenario or torchrun says");
  command
      .add_option("--patience", arguments.patience,
                  "How long a rank may run without a call, or none (default: 30s)")
      ->type_name("TIME");
  command.add_flag("--no-gpus", arguments.has_no_gpus, "Give the hosts no virtual GPUs");
  const auto [seeds, others] =
      add_search_flags(command, arguments.search, "Search so many, and shrink the first failure");
  for (CLI::Option* const option : others) option->needs(seeds);
  add_path(command, "--record", arguments.outputs.record, "Write a recording, for 'replay'");
  add_picture_flags(command, arguments.outputs.trace, arguments.outputs.html);
  add_path(command, "--report", arguments.report, "Write the report as JSON");
  command.add_flag("--json", arguments.json, "Print one JSON object, and nothing else");
  // For the Python package alone, and free to change.
  // The name never changes, so that any release's package gets as far as the protocol's check.
  command.add_option("--internal-nursery", arguments.fork_server)->group("");
  command.add_option("--internal-text", arguments.text)->group("");
  end_help(command,
           {"exec --ranks 8 -- python train.py", "exec -- torchrun --nproc-per-node 4 train.py",
            "exec --scenario faults.yaml --seeds 20 -- python train.py"},
           exit_statuses);
}

void add_replay_command(CLI::App& app, ReplayArguments& arguments) {
  CLI::App& command = *app.add_subcommand("replay", "Run a recording again, in the emulator");
  command.add_option("FILE", arguments.file, "A recording")->required();
  command.add_option("COMMAND", arguments.words, "For one of 'exec', its command, after --");
  command
      .add_option("--stop-at", arguments.stop_at, "Show the ranks and the store after this event")
      ->type_name("EVENT");
  command.add_flag("--break", arguments.traps, "Trap into gdb at the culprit's failing call");
  add_picture_flags(command, arguments.trace, arguments.html);
  command.add_flag("--json", arguments.json, "Print one JSON object, and nothing else");
  end_help(command,
           {"replay race.ranksim", "replay race.ranksim --stop-at 40",
            "replay race.ranksim --html race.html"},
           "Exit status: as for 'run', and 1 as well if the run is not the recorded one.");
}

void add_import_command(CLI::App& app, ImportArguments& arguments) {
  CLI::App& command =
      *app.add_subcommand("import", "Make a scenario of Flight Recorder dumps, and diagnose it");
  command.add_option("DIR", arguments.folder, "A folder with a dump for each rank")->required();
  add_path(command, "-o,--output", arguments.output, "Write the scenario here, not to stdout");
  command.add_option("--ranks", arguments.ranks, "The job's size, if the dumps do not give it")
      ->type_name("N");
  command.add_flag("--json", arguments.json, "Print the diagnosis as JSON")->needs("--output");
  end_help(command, {"import dumps/ --output hang.yaml"},
           "Exit status: 0 a scenario was made, whatever it finds; 2 bad input.");
}

void add_precision_command(CLI::App& app, PrecisionArguments& arguments) {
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
  end_help(command, {"precision --dtypes bf16,fp16 --ranks 64,1024 --values=-1e-3:1e-3"},
           "Exit status: 0, or 2 for bad input.");
}

void add_bench_command(CLI::App& app, BenchArguments& arguments) {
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
  end_help(command,
           {"bench all_gather -b 1K -e 1M -f 4 -g 16",
            "bench all_reduce -b 8 -e 128M -f 2 -g 8 --backend nccl"},
           exit_statuses);
}

/// CLI11 splits a word such as "[a,b]", so those of a rank's command are taken from `argv` again.
void restore_words(std::vector<std::string>& words, std::span<char*> argv) {
  if (words.empty()) return;
  const auto mark = std::ranges::find(argv, std::string_view("--"));
  if (argv.end() - mark < 2 || mark[1] != words.front())
    throw UsageError("expected a flag, or -- and a command, got " + detail::quote(words.front()));
  words.assign(mark + 1, argv.end());
}

[[noreturn]] void refuse_flags(const CLI::App& app, const CLI::ParseError& error) {
  const CLI::App& command = app.get_subcommands().empty() ? app : *app.get_subcommands().front();
  std::vector<std::string> flags;
  for (const CLI::Option* const option : command.get_options()) {
    if (!option->get_group().empty()) {
      for (const std::string& name : option->get_lnames()) flags.push_back("--" + name);
    }
  }
  const std::vector<std::string_view> known(flags.begin(), flags.end());
  for (const std::string& word : command.remaining()) {
    if (!word.starts_with("--") || word == "--") continue;
    const std::string flag = word.substr(0, word.find('='));
    throw UsageError(fmt::format("{} has no flag {}{}", command.get_name(), detail::quote(flag),
                                 scenarios::suggest(flag, known)));
  }
  throw UsageError(fmt::format("{}; see --help", error.what()));
}

/// CLI11 would take the next word for the value of `--flag=`, and a flag for a missing value. It
/// wants the words last to first.
std::vector<std::string> words_to_parse(const CLI::App& app, std::span<char*> argv) {
  const auto commands = app.get_subcommands(
      [&](const CLI::App* each) { return argv.size() > 1 && each->get_name() == argv[1]; });
  const auto option_at = [&](const std::string& word) {
    return commands.empty() || !word.starts_with('-') ? nullptr
                                                      : commands.front()->get_option_no_throw(word);
  };
  const auto takes_value = [&](const std::string& word) {
    return option_at(word) != nullptr && option_at(word)->get_items_expected_min() > 0;
  };
  std::vector<std::string> words;
  bool is_past_the_flags = false;
  for (std::size_t index = 1; index < argv.size(); ++index) {
    const std::string word = argv[index];
    const std::string next = index + 1 < argv.size() ? argv[index + 1] : "";
    is_past_the_flags |= word == "--";
    if (!is_past_the_flags && takes_value(word) &&
        (next.starts_with("--") || option_at(next) != nullptr))
      throw UsageError(
          fmt::format("{}: expected a value after it, got the flag {}", word, detail::quote(next)));
    const std::string stem = word.substr(0, word.size() - 1);
    if (!is_past_the_flags && word.ends_with('=') && takes_value(stem)) {
      words.insert(words.end(), {stem, ""});
    } else {
      words.push_back(word);
    }
  }
  std::ranges::reverse(words);
  return words;
}

void require_known_command(const CLI::App& app, std::string_view word) {
  std::vector<std::string_view> names;
  for (const CLI::App* const command : app.get_subcommands({}))
    names.emplace_back(command->get_name());
  if (word.starts_with('-') || std::ranges::count(names, word) > 0) return;
  const bool is_scenario = word.ends_with(".yaml") || word.ends_with(".yml");
  throw UsageError(fmt::format(
      "there is no command {}{}", detail::quote(word),
      is_scenario ? "; did you mean 'run' before it?" : scenarios::suggest(word, names)));
}

}  // namespace

Request read_command_line(std::span<char*> argv) {
  CLI::App app("Deterministic simulation testing for distributed GPU training", "ranksim");
  app.set_version_flag("-V,--version", fmt::format("ranksim {}", version()),
                       "Print the release and exit");
  const std::string command = argv.empty() ? "ranksim" : argv.front();
  RunArguments run;
  ExploreArguments explore;
  ExecArguments exec;
  ReplayArguments replay;
  ImportArguments dumps;
  PrecisionArguments precision;
  BenchArguments bench;
  StoreArguments store;
  run.command = explore.command = exec.command = dumps.command = command;
  add_run_command(app, run);
  add_explore_command(app, explore);
  add_exec_command(app, exec);
  add_replay_command(app, replay);
  add_import_command(app, dumps);
  add_precision_command(app, precision);
  add_bench_command(app, bench);
  add_store_command(app, store);
  end_help(
      app,
      {"run crash.yaml", "explore race.yaml --record race.ranksim",
       "replay race.ranksim --html race.html", "exec --ranks 8 -- python train.py"},
      "'ranksim SUBCOMMAND --help' has each one's flags. An install has scenario files to try in\n"
      "share/ranksim/scenarios.");
  app.require_subcommand(0, 1);
  if (argv.size() > 1) require_known_command(app, argv[1]);
  try {
    app.parse(words_to_parse(app, argv));
    if (app.get_subcommands().empty()) throw CLI::RequiredError("A command, such as 'run',");
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() != 0) refuse_flags(app, error);
    app.exit(error);
    return passed;
  }
  restore_words(exec.words, argv);
  restore_words(replay.words, argv);
  if (app.got_subcommand("explore")) return explore;
  if (app.got_subcommand("exec")) return exec;
  if (app.got_subcommand("replay")) return replay;
  if (app.got_subcommand("import")) return dumps;
  if (app.got_subcommand("precision")) return precision;
  if (app.got_subcommand("bench")) {
    if (bench.is_meta && bench.checks != "0" && app.get_subcommand("bench")->count("--check") > 0)
      throw UsageError(
          "--check and --meta: expected one of them, since meta tensors have no values");
    return bench;
  }
  if (app.got_subcommand("store")) return store;
  return run;
}

}  // namespace ranksim::cli
