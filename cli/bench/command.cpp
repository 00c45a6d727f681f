#include "cli/bench/command.hpp"

#include <algorithm>
#include <ranksim/run.hpp>

#include "cli/bench/table.hpp"
#include "cli/common/report_stream.hpp"
#include "core/model/quantity.hpp"
#include "real/launch/job_environment.hpp"
#include "scenarios/language/value.hpp"

namespace ranksim::cli {
namespace {

using namespace detail;

constexpr std::size_t rows_max = 10'000;

/// K, M and G are powers of 1024, as in nccl-tests.
std::int64_t parse_bytes(std::string_view text) {
  const bool has_letter =
      !text.empty() && std::string_view("kKmMgG").find(text.back()) != std::string_view::npos;
  const std::optional<double> bytes =
      detail::parse_quantity(std::string(text) + (has_letter ? "iB" : ""), detail::Dimension::size);
  if (!bytes || *bytes > 0x1p50)
    reject({}, "expected a size such as 8, 64K or 1G, got {}", quote(text));
  return static_cast<std::int64_t>(*bytes);
}

std::vector<std::int64_t> parse_sizes(const BenchArguments& arguments) {
  const std::int64_t first = parse_flag("-b", arguments.min_bytes, parse_bytes);
  const std::int64_t last = parse_flag("-e", arguments.max_bytes, parse_bytes)
                                .value_or(std::max(first, parse_bytes("32M")));
  const std::int64_t step = parse_flag("-i", arguments.step_bytes, parse_bytes);
  const std::int64_t factor = parse_flag("-f", arguments.step_factor, between(1, 1024));
  if (first > last) reject({}, "-b: expected at most the {} bytes of -e, got {}", last, first);
  if (factor == 1 && step == 0) reject({}, "-i: expected 1 byte or more, got 0");
  std::vector<std::int64_t> sizes;
  for (std::int64_t size = first; size <= last;) {
    if (sizes.size() == rows_max)
      reject({}, "expected at most {} sizes; use -f 2, or a larger -i", rows_max);
    sizes.push_back(size);
    size = factor > 1 ? std::max(size * factor, size + 1) : size + step;
  }
  return sizes;
}

std::vector<DType> parse_dtypes(std::string_view text) {
  std::vector<DType> dtypes;
  for (auto each = static_cast<int>(DType::int8); each <= static_cast<int>(DType::float64); ++each)
    dtypes.push_back(static_cast<DType>(each));
  const std::string name = lowercase(text);
  if (name == "all") return dtypes;
  const std::optional<DType> dtype =
      scenarios::parse_dtype(name.starts_with("f8") ? "float8_" + name.substr(2) : name);
  if (!dtype || dtype == DType::boolean)
    reject({}, "expected all, or a dtype of numbers such as float, half or int32, got {}",
           quote(text));
  return {*dtype};
}

std::vector<ReduceOp> parse_ops(std::string_view text) {
  const ReduceOp mulsum = ReduceOp::premul_sum(2);
  return among<std::vector<ReduceOp>>({{"sum", {ReduceOp::sum}},
                                       {"prod", {ReduceOp::product}},
                                       {"product", {ReduceOp::product}},
                                       {"max", {ReduceOp::max}},
                                       {"min", {ReduceOp::min}},
                                       {"avg", {ReduceOp::avg}},
                                       {"mean", {ReduceOp::avg}},
                                       {"mulsum", {mulsum}},
                                       {"all",
                                        {ReduceOp::sum, ReduceOp::product, ReduceOp::max,
                                         ReduceOp::min, ReduceOp::avg, mulsum}}})(text);
}

CallKind parse_collective(std::string_view text) {
  return among<CallKind>({{"all_reduce", CallKind::all_reduce},
                          {"all_gather", CallKind::all_gather},
                          {"reduce_scatter", CallKind::reduce_scatter},
                          {"broadcast", CallKind::broadcast},
                          {"reduce", CallKind::reduce},
                          {"all_to_all", CallKind::all_to_all},
                          {"alltoall", CallKind::all_to_all},
                          {"gather", CallKind::gather},
                          {"scatter", CallKind::scatter},
                          {"sendrecv", CallKind::send}})(text);
}

std::vector<BenchRow> plan_rows(const BenchArguments& arguments, int ranks) {
  const CallKind kind = parse_flag("COLLECTIVE", arguments.collective, parse_collective);
  std::vector<ReduceOp> ops = parse_flag("-o", arguments.op, parse_ops);
  if (!type_of(kind).reduces) ops = {ReduceOp::sum};
  const int root = parse_flag("-r", arguments.root, between(0, ranks - 1));
  const std::vector<std::int64_t> sizes = parse_sizes(arguments);

  std::vector<BenchRow> rows;
  for (const DType dtype : parse_flag("-d", arguments.dtype, parse_dtypes)) {
    const bool takes_mulsum = is_floating_point(dtype) && size_of(dtype) > 1;
    for (const ReduceOp op : ops) {
      if (op.kind == ReduceOp::Kind::premul_sum && !takes_mulsum) continue;
      for (const std::int64_t size : sizes) rows.push_back({{kind, size, dtype, op, root}, {}});
    }
  }
  if (rows.empty()) reject({}, "-o: mulsum expects -d half, bfloat16, float or double");
  return rows;
}

Options options_of(const BenchArguments& arguments) {
  Options options{
      .backend = parse_flag("--backend", arguments.backend, detail::parse_name<Backend>),
      .algorithm = parse_flag("--algorithm", arguments.algorithm, detail::parse_name<Algorithm>),
      // They would warn of the formats themselves, and take longer than the calls.
      .checks = {.drop = {"buffer_race", "non_finite", "overflow", "precision"}},
      .limits = {.events = UINT64_MAX},
      .share_gpu = arguments.share_gpu};
  const std::optional<int> ranks = parse_flag("-g", arguments.ranks, parse_ranks);
  const bool is_real = options.backend.value_or(Backend::emulator) != Backend::emulator;
  const auto job = is_real ? real::read_job_environment() : std::nullopt;
  // Under a launcher, nccl-tests' "-g 1" means a GPU for each process.
  options.ranks = job && ranks.value_or(1) == 1 ? job->size : ranks.value_or(2);
  return options;
}

}  // namespace

ExitStatus run_bench(const BenchArguments& arguments) {
  const Options options = options_of(arguments);
  std::vector<BenchRow> rows = plan_rows(arguments, options.ranks);
  const BenchMethod method{
      .iterations = parse_flag("-n", arguments.iterations, between(1, 1'000'000)),
      .warm_ups = parse_flag("-w", arguments.warm_ups, between(0, 1'000'000)),
      .blocks = parse_flag("-z", arguments.blocks, between(0, 1)) == 1,
      .checks = parse_flag("-c", arguments.checks, between(0, 1'000'000)) > 0 && !arguments.is_meta,
      .is_meta = arguments.is_meta};

  const ReportStream out(arguments.json);
  const Report report = run(options, [&](Rank& self) {
    for (const BenchRow& row : rows) {
      const BenchResult result = measure(row.trial, method, self);
      self.output("row", self.tensor({result.microseconds, result.wrong}, {2}));
    }
  });
  if (!report.passed()) {
    Report failure = report;
    failure.outputs.clear();
    fmt::print(stderr, "{}", failure.to_text());
    return failed;
  }
  for (std::size_t index = 0; index < report.outputs.size(); ++index) {
    const std::vector<double> values = report.outputs[index].to_vector<double>();
    BenchResult& result = rows[index % rows.size()].result;
    result.microseconds += values[0] / options.ranks;
    result.wrong += values[1];
  }
  if (arguments.json || !repeats_another_process(options.backend))
    out.write((arguments.json ? format_bench_json : format_bench_table)(rows, method, report));
  const auto is_wrong = [](const BenchRow& row) { return row.result.wrong > 0; };
  return std::ranges::any_of(rows, is_wrong) ? failed : passed;
}

}  // namespace ranksim::cli
