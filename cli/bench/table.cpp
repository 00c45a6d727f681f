#include "cli/bench/table.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "core/support/text.hpp"

namespace ranksim::cli {
namespace {

/// In 10^9 bytes per second.
double algbw_of(const BenchRow& row, int ranks) {
  const double time = row.result.microseconds;
  return time > 0 ? static_cast<double>(row.trial.bytes(ranks)) / time / 1e3 : 0;
}

std::string_view collective_of(const BenchTrial& trial) {
  return trial.kind == detail::CallKind::send ? "sendrecv" : name_of(trial.kind);
}

std::string_view op_of(const BenchTrial& trial) {
  return type_of(trial.kind).reduces ? name_of(trial.op) : "none";
}

int root_of(const BenchTrial& trial) { return type_of(trial.kind).has_root() ? trial.root : -1; }

}  // namespace

std::string format_bench_table(const std::vector<BenchRow>& rows, const BenchMethod& method,
                               const Report& report) {
  const int ranks = report.ranks;
  std::string text = fmt::format(
      "# {}, {} on {}, {}\n", collective_of(rows.front().trial), detail::count_of(ranks, "rank"),
      report.backend == Backend::emulator ? "the emulator, in virtual time"
                                          : name_of(report.backend),
      detail::count_of(method.iterations, "iteration"));
  constexpr std::string_view heading =
      "#{:>11} {:>11} {:>11} {:>10} {:>5} {:>10} {:>7} {:>7} {:>7}\n";
  text += fmt::format(heading, "size", "count", "type", "redop", "root", "time", "algbw", "busbw",
                      "#wrong");
  text += fmt::format("#{:>11} {:>11} {:>39} {:>7} {:>7}\n", "(B)", "(elements)", "(us)", "(GB/s)",
                      "(GB/s)");

  double wrong = 0;
  double busbw_sum = 0;
  for (const BenchRow& row : rows) {
    const BenchTrial& trial = row.trial;
    const double busbw = algbw_of(row, ranks) * trial.bus_factor(ranks);
    text += fmt::format("{:>12} {:>11} {:>11} {:>10} {:>5} {:>10.2f} {:>7.2f} {:>7.2f} {:>7}\n",
                        trial.bytes(ranks), trial.count(ranks), name_of(trial.dtype), op_of(trial),
                        root_of(trial), row.result.microseconds, algbw_of(row, ranks), busbw,
                        method.checks ? fmt::format("{}", row.result.wrong) : "N/A");
    wrong += row.result.wrong;
    busbw_sum += busbw;
  }
  if (method.checks)
    text += fmt::format("# Out of bounds values : {} {}\n", wrong, wrong == 0 ? "OK" : "FAILED");
  return text + fmt::format("# Avg bus bandwidth    : {:.4g}\n",
                            busbw_sum / static_cast<double>(rows.size()));
}

std::string format_bench_json(const std::vector<BenchRow>& rows, const BenchMethod& method,
                              const Report& report) {
  const int ranks = report.ranks;
  std::string text;
  for (const BenchRow& row : rows) {
    const BenchTrial& trial = row.trial;
    nlohmann::ordered_json object{{"collective", collective_of(trial)},
                                  {"backend", name_of(report.backend)},
                                  {"ranks", ranks},
                                  {"size", trial.bytes(ranks)},
                                  {"count", trial.count(ranks)},
                                  {"type", name_of(trial.dtype)},
                                  {"redop", op_of(trial)},
                                  {"root", root_of(trial)},
                                  {"time_us", row.result.microseconds},
                                  {"algbw", algbw_of(row, ranks)},
                                  {"busbw", algbw_of(row, ranks) * trial.bus_factor(ranks)},
                                  {"wrong", nullptr}};
    if (method.checks) object["wrong"] = static_cast<std::int64_t>(row.result.wrong);
    text += object.dump() + "\n";
  }
  return text;
}

}  // namespace ranksim::cli
