#include "cli/precision/command.hpp"

#include <algorithm>
#include <cmath>

#include "cli/common/report_stream.hpp"
#include "cli/precision/table.hpp"
#include "core/model/quantity.hpp"
#include "core/numerics/convert.hpp"
#include "core/support/reject.hpp"
#include "core/support/text.hpp"
#include "scenarios/language/value.hpp"

namespace ranksim::cli {
namespace {

using namespace detail;

DType parse_float_dtype(std::string_view text) {
  const std::optional<DType> dtype = scenarios::parse_dtype(text);
  if (!dtype || !is_floating_point(*dtype))
    reject({}, "expected float8_e4m3, float8_e5m2, float16, bfloat16, float32 or float64, got {}",
           quote(text));
  return *dtype;
}

Values parse_values(std::string_view text) {
  const std::size_t colon = text.find(':');
  const auto low = detail::parse_number(text.substr(0, colon));
  const auto high =
      colon == std::string_view::npos ? low : detail::parse_number(text.substr(colon + 1));
  const Values values{low ? to_double(*low) : std::nan(""), high ? to_double(*high) : std::nan("")};
  if (!std::isfinite(values.low) || !std::isfinite(values.high) || values.low > values.high)
    reject({}, "expected a finite number, or LOW:HIGH such as -1:1, got {}", quote(text));
  return values;
}

template <class Parse>
auto parse_list(std::string_view flag, const std::vector<std::string>& texts, Parse parse) {
  std::vector<decltype(parse(""))> items;
  items.reserve(texts.size());
  for (const std::string& text : texts) items.push_back(parse_flag(flag, text, parse));
  return items;
}

std::vector<Trial> plan_trials(const PrecisionArguments& arguments) {
  const auto dtypes = parse_list("--dtypes", arguments.dtypes, parse_float_dtype);
  const auto algorithms =
      parse_list("--algorithms", arguments.algorithms, detail::parse_name<Algorithm>);
  const auto rank_counts = parse_list("--ranks", arguments.ranks, [](std::string_view text) {
    const int ranks = parse_ranks(text);
    if (text.starts_with('0'))
      reject({}, "a comma separates the numbers here, so write 1024 or 1_024");
    return ranks;
  });
  Trial trial{};
  trial.op = parse_flag(
      "--op", arguments.op,
      among<ReduceOp>({{"sum", ReduceOp::sum}, {"avg", ReduceOp::avg}, {"mean", ReduceOp::avg}}));
  trial.numerics = parse_flag("--numerics", arguments.numerics, parse_name<Numerics>);
  trial.ranks_per_host = parse_flag("--ranks-per-host", arguments.ranks_per_host, parse_ranks);
  trial.elements = parse_flag("--elements", arguments.elements, between(1, 1 << 24));
  trial.seed = parse_flag("--seed", arguments.seed, parse_seed);
  constexpr std::int64_t inputs_max = std::int64_t{1} << 28U;
  if (const int most = std::ranges::max(rank_counts); trial.elements * most > inputs_max) {
    reject({}, "--elements: expected at most {} on {} ranks, which all share this process, got {}",
           inputs_max / most, most, trial.elements);
  }

  std::vector<Trial> trials;
  for (const Values& values : parse_list("--values", arguments.values, parse_values)) {
    trial.values = values;
    for (const DType dtype : dtypes) {
      trial.dtype = dtype;
      for (const Algorithm algorithm : algorithms) {
        trial.algorithm = algorithm;
        for (const int ranks : rank_counts) trials.emplace_back(trial).ranks = ranks;
      }
    }
  }
  return trials;
}

}  // namespace

ExitStatus print_precision(const PrecisionArguments& arguments) {
  const std::vector<Trial> trials = plan_trials(arguments);
  const ReportStream out(arguments.json);
  const Trial* previous = nullptr;
  for (const Trial& trial : trials) {
    const bool begins_a_table = previous == nullptr || previous->values != trial.values;
    if (!arguments.json && begins_a_table)
      out.write((previous != nullptr ? "\n" : "") + table_heading(trial));
    const Outcome outcome = measure(trial);
    out.write(arguments.json ? json_row(trial, outcome) : table_row(trial, outcome));
    previous = &trial;
  }
  return passed;
}

}  // namespace ranksim::cli
