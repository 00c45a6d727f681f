#pragma once

#include <ranksim/report.hpp>

#include "cli/bench/trial.hpp"

namespace ranksim::cli {

struct BenchRow {
  BenchTrial trial;
  /// The mean of the ranks' times, and the sum of their wrong elements.
  BenchResult result;
};

/// In the columns of nccl-tests, with its comments behind a #.
std::string format_bench_table(const std::vector<BenchRow>& rows, const BenchMethod& method,
                               const Report& report);
/// One object on a line for each row.
std::string format_bench_json(const std::vector<BenchRow>& rows, const BenchMethod& method,
                              const Report& report);

}  // namespace ranksim::cli
