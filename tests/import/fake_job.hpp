#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <ranksim/report.hpp>
#include <set>
#include <string>
#include <vector>

#include "dumps/verdict.hpp"
#include "tests/support/command.hpp"

namespace ranksim::tests {

using Ranks = std::vector<int>;

struct Transfer {
  bool sends;
  int peer;  ///< Within the group.
  std::int64_t count = 4;
};

struct FakeCall {
  std::string name = "all_reduce";
  std::string group = "0";
  std::int64_t count = 4;
  std::string dtype = "Float";
  /// If any, it is these instead of a collective, and several are a batch.
  std::vector<Transfer> transfers{};
  /// More entries of this name, which a `coalesced` entry closes.
  int coalesced = 0;
  /// Replaces the state that it would have.
  std::string state{};
  std::string file = "/job/train.py";
};

/// What an import makes of a folder, and what a run of its scenario finds.
struct Imported {
  static Imported from(const std::string& folder, std::optional<int> ranks = {});

  /// Such as "mismatch [0, 2]", or "passed".
  std::string verdict() const;
  /// Such as "certain [2]", or "undecided [0, 1]" with the candidates.
  std::string blame() const;
  bool says(const std::string& text) const { return scenario.find(text) != std::string::npos; }

  std::string scenario;
  Report report;
  dumps::Verdict judgement;
};

void expect_too_thin(const Imported& imported, const std::string& reason);

/// Runs each rank's calls as far as they get, and writes the JSON dumps that PyTorch would. A call
/// finishes once all its parties have reached it and agree, so a rank stalls by making no more.
struct FakeJob {
  explicit FakeJob(int ranks, std::string backend_name = "nccl");

  /// On all members of the call's group.
  void all_call(const FakeCall& each, int times = 1);
  void call(const Ranks& ranks, const FakeCall& call);

  std::vector<std::string> dumps() const;
  /// As rank_0.json and so on.
  void write(const ScratchFolder& folder) const;
  Imported import(std::optional<int> ranks = {}) const;

  std::string backend;
  std::map<std::string, Ranks> groups;  ///< "0" is the world.
  std::vector<std::vector<FakeCall>> programs;
  std::set<int> without_dump{};
  std::size_t buffer_size = 2000;
  std::size_t host_lead = 0;         ///< How many calls a host issues beyond the one that is stuck.
  std::map<int, int> clock_leads{};  ///< By rank, how far its clock is ahead.
  bool has_timed_out = false;        ///< Then the calls that are stuck are retired.
};

}  // namespace ranksim::tests
