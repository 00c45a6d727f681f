#pragma once

#include <string>
#include <vector>

#include "cli/common/flags.hpp"

namespace ranksim::cli {

/// The arguments of `ranksim precision`, as typed.
struct PrecisionArguments {
  std::vector<std::string> dtypes{"float32", "float16", "bfloat16"};
  std::vector<std::string> algorithms{"ring", "tree"};
  std::vector<std::string> ranks{"8", "64", "512"};
  std::vector<std::string> values{"-1:1", "0:1000"};
  std::string op = "sum";
  std::string numerics = "nccl";
  std::string ranks_per_host = "8";
  std::string elements = "128";
  std::string seed = "0";
  bool json = false;
};

/// Throws UsageError for bad input, before anything has run.
ExitStatus print_precision(const PrecisionArguments& arguments);

}  // namespace ranksim::cli
