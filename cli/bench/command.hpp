#pragma once

#include "cli/common/flags.hpp"

namespace ranksim::cli {

/// The arguments of `ranksim bench`, as typed. The defaults are those of nccl-tests.
struct BenchArguments {
  std::string collective = "all_reduce";
  std::optional<std::string> backend;
  std::optional<std::string> ranks;
  std::string algorithm = "auto";
  std::string min_bytes = "32M";
  std::optional<std::string> max_bytes;
  std::string step_bytes = "1M";
  std::string step_factor = "1";
  std::string dtype = "float";
  std::string op = "sum";
  std::string root = "0";
  std::string iterations = "20";
  std::string warm_ups = "1";
  std::string checks = "1";
  std::string blocks = "0";
  bool is_meta = false;
  bool share_gpu = false;
  bool json = false;
};

/// Throws UsageError for bad input, before anything has run, and BackendUnavailableError.
ExitStatus run_bench(const BenchArguments& arguments);

}  // namespace ranksim::cli
