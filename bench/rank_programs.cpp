// Our side of the comparisons with the programs in peers/. Each has the default options and checks,
// and exits with 1 unless its result is right.

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <chrono>
#include <cstring>
#include <ranksim/ranksim.hpp>

namespace {

using ranksim::Rank;

struct Work {
  int ranks = 8;
  int iterations = 1;
  std::int64_t elements = 256;
};

/// The same steps as peers/all_reduce.c.
void sum_and_check(Rank& self, const ranksim::ProcessGroup& group, const Work& work) {
  const ranksim::Tensor tensor = self.zeros({work.elements});
  const std::span data(tensor.data<float>(), static_cast<std::size_t>(work.elements));
  const int ones = group.size() / 2;
  for (int iteration = 0; iteration < work.iterations; ++iteration) {
    std::ranges::fill(data, static_cast<float>(group.rank() % 2));
    group.all_reduce(tensor);
    int wrong = 0;
    for (const float sum : data) wrong |= static_cast<int>(sum != static_cast<float>(ones));
    if (wrong != 0) throw std::runtime_error("wrong sum");
  }
}

bool all_reduce(const Work& work) {
  const ranksim::Report report = ranksim::run(
      {.ranks = work.ranks}, [&](Rank& self) { sum_and_check(self, self.world(), work); });
  if (!report.findings.empty()) fmt::print(stderr, "{}", report.to_text());
  return report.findings.empty();
}

/// Prints the median of the seconds that a run takes.
bool turnaround(const Work& work, int runs) {
  std::vector<double> seconds;
  for (int run = 0; run < runs; ++run) {
    const auto began = std::chrono::steady_clock::now();
    if (!all_reduce(work)) return false;
    seconds.push_back(
        std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count());
  }
  std::ranges::sort(seconds);
  fmt::print("{:.9f}\n", seconds[seconds.size() / 2]);
  return true;
}

/// After a split and the iterations, one rank hangs before a last all_reduce.
bool hang(const Work& work) {
  constexpr int group_size = 8;
  const int culprit = work.ranks / 3;
  const ranksim::Report report = ranksim::run(
      {.ranks = work.ranks,
       .faults = {ranksim::Fault::hang(culprit).before_call(work.iterations + 2)}},
      [&](Rank& self) {
        const auto group = *self.world().split(self.rank() / group_size, self.rank());
        sum_and_check(self, group, {.iterations = work.iterations + 1, .elements = work.elements});
      });
  const bool is_diagnosed = !report.passed() && report.findings.front().kind == "rank_lost" &&
                            report.findings.front().culprits == std::vector{culprit};
  if (!is_diagnosed) fmt::print(stderr, "{}", report.to_text());
  return is_diagnosed;
}

/// For scale: copies each rank's bytes once for each iteration, and does nothing else.
bool copy(const Work& work) {
  const auto copy_all = [&](Rank& self) {
    const ranksim::Tensor all = self.zeros({work.ranks * work.elements});
    const auto part = [&](int rank) {
      return all.data<float>() + (rank % work.ranks * work.elements);
    };
    for (int turn = 0; turn < work.iterations * work.ranks; ++turn)
      std::memmove(part(turn), part(turn + 1),
                   static_cast<std::size_t>(work.elements) * sizeof(float));
  };
  return ranksim::run({.ranks = 1}, copy_all).passed();
}

}  // namespace

int main(int argc, char** argv) {
  const CLI::Range positive(1, 1 << 30);
  CLI::App app("The rank programs that ./dev bench times");
  Work work;
  int runs = 1;
  std::string name;
  app.add_option("program", name)
      ->required()
      ->check(CLI::IsMember({"all_reduce", "turnaround", "hang", "copy"}));
  app.add_option("--ranks", work.ranks)->check(positive);
  app.add_option("--iterations", work.iterations)->check(positive);
  app.add_option("--elements", work.elements, "In float32")->check(positive);
  app.add_option("--runs", runs, "Of turnaround")->check(positive);
  CLI11_PARSE(app, argc, argv);
  try {
    if (name == "turnaround") return turnaround(work, runs) ? 0 : 1;
    if (name == "copy") return copy(work) ? 0 : 1;
    return (name == "hang" ? hang(work) : all_reduce(work)) ? 0 : 1;
  } catch (const ranksim::Error& error) {
    fmt::print(stderr, "error: {}\n", error.what());
    return 2;
  }
}
