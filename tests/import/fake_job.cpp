#include "tests/import/fake_job.hpp"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <ranksim/run.hpp>
#include <ranksim/scenario.hpp>

#include "dumps/importer.hpp"

namespace ranksim::tests {
namespace {

/// What one party does in a collective or a transfer, and under which key the parties meet.
struct Promise {
  std::string key;
  std::string terms;
  std::size_t parties;
};

int place_in_group(const FakeJob& job, const FakeCall& call, int rank) {
  const Ranks& members = job.groups.at(call.group);
  return static_cast<int>(std::ranges::find(members, rank) - members.begin());
}

/// For each call of the rank.
std::vector<std::vector<Promise>> promises_of(const FakeJob& job, int rank) {
  std::vector<std::vector<Promise>> promises;
  std::map<std::string, int> counts;
  for (const FakeCall& call : job.programs[static_cast<std::size_t>(rank)]) {
    std::vector<Promise>& own = promises.emplace_back();
    const int self = place_in_group(job, call, rank);
    for (const auto& [sends, peer, count] : call.transfers) {
      const std::string way =
          fmt::format("{} {}>{}", call.group, sends ? self : peer, sends ? peer : self);
      own.push_back({fmt::format("{} {}", way, ++counts[way]), std::to_string(count), 2});
    }
    if (!own.empty()) continue;
    own.push_back({fmt::format("{} {}", call.group, ++counts[call.group]),
                   fmt::format("{} {} {}", call.name, call.count, call.dtype),
                   job.groups.at(call.group).size()});
  }
  return promises;
}

/// For each rank, the round in which each call that finished did so.
std::vector<std::vector<int>> finishing_rounds(const FakeJob& job) {
  std::vector<std::vector<std::vector<Promise>>> promises;
  promises.reserve(job.programs.size());
  for (int rank = 0; rank < std::ssize(job.programs); ++rank)
    promises.push_back(promises_of(job, rank));
  std::vector<std::vector<int>> rounds(promises.size());
  std::map<std::pair<std::string, std::string>, std::set<std::size_t>> present;
  for (int round = 1, last_move = 0; round <= last_move + 2; ++round) {
    for (std::size_t rank = 0; rank < promises.size(); ++rank) {
      if (rounds[rank].size() == promises[rank].size()) continue;
      bool finishes = true;
      for (const auto& [key, terms, parties] : promises[rank][rounds[rank].size()]) {
        std::set<std::size_t>& ranks = present[{key, terms}];
        ranks.insert(rank);
        finishes &= ranks.size() == parties;
      }
      if (!finishes) continue;
      rounds[rank].push_back(round);
      last_move = round;
    }
  }
  return rounds;
}

class FakeRecorder {
 public:
  FakeRecorder(const FakeJob& job, int rank) : job_(&job), rank_(rank) {}

  void record(const FakeCall& call, bool is_finished, int time) {
    ++(call.transfers.empty() ? collectives_ : transfers_)[call.group];
    const int self = place_in_group(*job_, call, rank_);
    const bool is_batch = call.transfers.size() > 1 || call.coalesced > 0;
    const auto add = [&](const std::string& name, const std::string& sizes, bool shows_progress) {
      add_entry(call, name, sizes, shows_progress && is_finished, time);
    };
    for (const auto& [sends, peer, count] : call.transfers) {
      add(fmt::format("{} {}{}{}", sends ? "send" : "recv", self, sends ? "->" : "<-", peer),
          sizes(call.dtype, count, count), !is_batch);
    }
    for (int copy = 0; call.transfers.empty() && copy <= call.coalesced; ++copy)
      add(call.name, collective_sizes(call), !is_batch);
    if (is_batch) add("coalesced", sizes("", -1, -1), true);
  }

  std::string dump() const {
    std::vector<std::string> config;
    for (const auto& [name, members] : job_->groups) {
      if (job_->backend == "gloo" || std::ranges::count(members, rank_) == 0) continue;
      config.push_back(fmt::format(R"("{}": {{"desc": "{}", "ranks": "[{}]"}})", name,
                                   description_of(name), fmt::join(members, ", ")));
    }
    const auto kept = static_cast<std::ptrdiff_t>(std::min(entries_.size(), job_->buffer_size));
    return fmt::format("{{\"version\": \"2.10\", \"pg_config\": {{{}}}, \"entries\": [\n{}]}}",
                       fmt::join(config, ", "),
                       fmt::join(entries_.end() - kept, entries_.end(), ",\n"));
  }

 private:
  static std::string description_of(const std::string& group) {
    return group == "0" ? "default_pg" : "undefined";
  }

  /// A negative count leaves that side without tensors.
  static std::string sizes(const std::string& dtype, std::int64_t in, std::int64_t out) {
    const auto side = [&](const char* name, std::int64_t count) {
      return fmt::format(R"("{0}_sizes": [{1}], "{0}_dtypes": [{2}])", name,
                         count < 0 ? "" : fmt::format("[{}]", count),
                         count < 0 ? "" : '"' + dtype + '"');
    };
    return side("input", in) + ", " + side("output", out);
  }

  std::string collective_sizes(const FakeCall& call) const {
    const Ranks& members = job_->groups.at(call.group);
    const std::int64_t all = call.count * std::ssize(members);
    const std::int64_t at_root = members.back() == rank_ ? all : -1;
    if (call.name == "barrier") return sizes("", -1, -1);
    if (call.name == "gather") return sizes(call.dtype, call.count, at_root);
    if (call.name == "scatter") return sizes(call.dtype, at_root, call.count);
    const auto has = [&](const char* word) { return call.name.find(word) != std::string::npos; };
    return sizes(call.dtype, has("reduce_scatter") ? all : call.count,
                 has("all_gather") ? all : call.count);
  }

  void add_entry(const FakeCall& call, const std::string& name, const std::string& all_sizes,
                 bool is_finished, int time) {
    const bool is_completed = is_finished && job_->backend != "gloo";
    const std::string state = is_completed ? "completed" : "scheduled";
    entries_.push_back(fmt::format(
        R"({{"record_id": {}, "process_group": ["{}", "{}"], "collective_seq_id": {}, )"
        R"("p2p_seq_id": {}, "profiling_name": "{}:{}", {}, "state": "{}", "retired": {}, )"
        R"("time_created_ns": {}, "frames": [)"
        R"({{"name": "wrapper", "filename": "/env/site-packages/torch/distributed/a.py", )"
        R"("line": 1}}, {{"name": "step", "filename": "{}", "line": 7}}]}})",
        entries_.size(), call.group, description_of(call.group), collectives_[call.group],
        transfers_[call.group], job_->backend, name, all_sizes,
        call.state.empty() ? state : call.state,
        call.state.empty() && (is_finished || job_->has_timed_out),
        time + (job_->clock_leads.contains(rank_) ? job_->clock_leads.at(rank_) : 0), call.file));
  }

  const FakeJob* job_;
  int rank_;
  std::map<std::string, int> collectives_;
  std::map<std::string, int> transfers_;
  std::vector<std::string> entries_;
};

}  // namespace

Imported Imported::from(const std::string& folder, std::optional<int> ranks) {
  dumps::Import import = dumps::import_job({&folder, 1}, ranks);
  const Scenario scenario = parse_scenario(import.scenario, "imported.yaml");
  return {import.scenario, run(scenario.options, scenario.program), std::move(import.verdict)};
}

std::string Imported::blame() const {
  constexpr std::array words{"undecided", "likely", "certain"};
  Ranks ranks;
  for (const auto& suspect : judgement.suspects) ranks.push_back(suspect.rank);
  return fmt::format("{} [{}]", words.at(static_cast<std::size_t>(judgement.certainty)),
                     fmt::join(ranks, ", "));
}

std::string Imported::verdict() const {
  if (report.findings.empty()) return "passed";
  const Finding& first = report.findings.front();
  return fmt::format("{} [{}]", first.kind, fmt::join(first.culprits, ", "));
}

void expect_too_thin(const Imported& imported, const std::string& reason) {
  EXPECT_EQ(imported.verdict(), "passed") << imported.scenario;
  EXPECT_TRUE(imported.says("description: the evidence is too thin")) << imported.scenario;
  EXPECT_TRUE(imported.says(reason)) << imported.scenario;
}

FakeJob::FakeJob(int ranks, std::string backend_name)
    : backend(std::move(backend_name)), programs(static_cast<std::size_t>(ranks)) {
  Ranks& world = groups["0"];
  world.resize(programs.size());
  std::iota(world.begin(), world.end(), 0);
}

void FakeJob::all_call(const FakeCall& each, int times) {
  for (int time = 0; time < times; ++time) call(groups.at(each.group), each);
}

void FakeJob::call(const Ranks& ranks, const FakeCall& call) {
  for (const int rank : ranks) programs[static_cast<std::size_t>(rank)].push_back(call);
}

std::vector<std::string> FakeJob::dumps() const {
  const std::vector<std::vector<int>> rounds = finishing_rounds(*this);
  std::vector<std::string> texts;
  for (std::size_t rank = 0; rank < programs.size(); ++rank) {
    FakeRecorder recorder(*this, static_cast<int>(rank));
    const std::size_t finished = rounds[rank].size();
    const std::size_t issued = std::min(programs[rank].size(), finished + 1 + host_lead);
    for (std::size_t index = 0; index < issued; ++index) {
      const std::size_t before = std::min(index, finished);
      recorder.record(programs[rank][index], index < finished,
                      before == 0 ? 0 : rounds[rank][before - 1]);
    }
    texts.push_back(recorder.dump());
  }
  return texts;
}

void FakeJob::write(const ScratchFolder& folder) const {
  int rank = 0;
  for (const std::string& text : dumps()) {
    if (!without_dump.contains(rank)) folder.write(fmt::format("rank_{}.json", rank), text);
    ++rank;
  }
}

Imported FakeJob::import(std::optional<int> ranks) const {
  const ScratchFolder folder;
  write(folder);
  return Imported::from(folder.path(""), ranks);
}

}  // namespace ranksim::tests
