#include "cli/common/command.hpp"

#include <algorithm>
#include <ranksim/run.hpp>

#include "cli/bench/table.hpp"
#include "cli/common/report_stream.hpp"
#include "core/model/quantity.hpp"
#include "core/numerics/reduction.hpp"
#include "real/launch/job_environment.hpp"
#include "scenarios/language/value.hpp"

namespace ranksim::cli {
namespace {

using namespace detail;

constexpr std::size_t rows_max = 10'000;

/// K, M and G are powers of 1024, as in nccl-tests.
std::int64_t parse_bytes(std::string_view text) {
  const std::string binary = std::string(text) + "iB";
  const bool lacks_its_unit = parse_quantity(binary, Dimension::size).has_value();
  return parse_size(lacks_its_unit ? binary : text, 0, std::int64_t{1} << 50U);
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

/// The flags with a short form, and their defaults, are those of nccl-tests.
struct BenchCommand final : Command {
  Syntax syntax() override;
  ExitStatus run() const override;
  Options run_options() const;
  std::vector<std::int64_t> sizes() const;
  std::vector<BenchRow> plan_rows(int size) const;

  CallKind kind = CallKind::all_reduce;
  OptionFlags backend;
  std::optional<int> ranks;
  Algorithm algorithm{};
  std::int64_t first_size = 0;
  std::optional<std::int64_t> last_size;
  std::int64_t step = 0;
  int factor = 0;
  std::vector<DType> dtypes;
  std::vector<ReduceOp> ops;
  int root = 0;
  std::optional<int> checks;
  BenchMethod timing{};
};

Syntax BenchCommand::syntax() {
  constexpr int calls_max = 1'000'000;
  Flags all{
      {"COLLECTIVE", "NAME",
       "all_reduce (the default), all_gather, reduce_scatter, broadcast, reduce, alltoall, gather, "
       "scatter or sendrecv",
       into(kind, parse_collective)},
      {"-g,--ngpus,--ranks", "N", "Default: the launcher's job, or else 2",
       into(ranks, parse_ranks)},
      flag_with_default("-b,--minbytes", "SIZE", "The first size", "32M", first_size, parse_bytes),
      {"-e,--maxbytes", "SIZE", "The last size (default: 32M, or -b)",
       into(last_size, parse_bytes)},
      flag_with_default("-i,--stepbytes", "SIZE", "Added from one size to the next", "1M", step,
                        parse_bytes),
      flag_with_default("-f,--stepfactor", "N", "Multiplies them instead, if above 1", "1", factor,
                        between(1, 1024)),
      flag_with_default("-d,--datatype", "NAME", "A dtype, or all", "float", dtypes, parse_dtypes),
      flag_with_default("-o,--op", "NAME", "sum, prod, max, min, avg, mulsum or all", "sum", ops,
                        parse_ops),
      flag_with_default("-r,--root", "RANK", "For the calls that have one", "0", root,
                        between(0, ranks_max - 1)),
      flag_with_default("-n,--iters", "N", "Timed calls for each size", "20", timing.iterations,
                        between(1, calls_max)),
      flag_with_default("-w,--warmup_iters", "N", "Calls before those", "1", timing.warm_ups,
                        between(0, calls_max)),
      {"-c,--check", "N", "0 leaves the results unchecked (default: 1)",
       into(checks, between(0, calls_max))},
      flag_with_default("-z,--blocking", "0|1", "1 waits for each call before the next", "0",
                        timing.blocks, between(0, 1)),
      flag_with_default("--algorithm", "NAME", "auto, ring or tree", "auto", algorithm,
                        parse_name<Algorithm>),
      switch_flag("--meta", "Use meta tensors, which have no values to check", timing.is_meta),
      json_flag("Print one JSON object for each row")};
  backend.add_to(all, OptionFlags::Use::backend_only);
  // Command lines for nccl-tests often spell these defaults out.
  for (const auto& [names, only] : {std::pair{"-t,--nthreads", "1"},
                                    {"-m,--agg_iters", "1"},
                                    {"-a,--average", "1"},
                                    {"-G,--cudagraph", "0"}})
    all.push_back({names, "N", fmt::format("Only {}", only), among<bool>({{only, true}})});
  return {"bench",
          "Time a collective, as nccl-tests does",
          all,
          {"bench all_gather -b 1K -e 1M -f 4 -g 16",
           "bench all_reduce -b 8 -e 128M -f 2 -g 8 --backend nccl"},
          exit_statuses};
}

std::vector<std::int64_t> BenchCommand::sizes() const {
  const std::int64_t last = last_size.value_or(std::max(first_size, parse_bytes("32M")));
  if (first_size > last)
    reject({}, "-b: expected at most the {} bytes of -e, got {}", last, first_size);
  if (factor == 1 && step == 0) reject({}, "-i: expected 1 byte or more, got 0");
  std::vector<std::int64_t> all;
  for (std::int64_t size = first_size; size <= last;) {
    if (all.size() == rows_max)
      reject({}, "expected at most {} sizes; use -f 2, or a larger -i", rows_max);
    all.push_back(size);
    size = factor > 1 ? std::max(size * factor, size + 1) : size + step;
  }
  return all;
}

std::vector<BenchRow> BenchCommand::plan_rows(int size) const {
  if (root >= size) reject({}, "-r: expected a rank from 0 to {}, got {}", size - 1, root);
  std::vector<BenchRow> rows;
  for (const DType dtype : dtypes) {
    for (const ReduceOp op : type_of(kind).reduces ? ops : std::vector{ReduceOp::sum}) {
      if (!has_op(dtype, op)) continue;
      for (const std::int64_t bytes : sizes()) rows.push_back({{kind, bytes, dtype, op, root}, {}});
    }
  }
  if (rows.empty()) reject({}, "-o: mulsum expects -d half, bfloat16, float or double");
  return rows;
}

Options BenchCommand::run_options() const {
  Options options{.algorithm = algorithm,
                  // They would warn of the formats themselves, and take longer than the calls.
                  .checks = {.drop = {"buffer_race", "non_finite", "overflow", "precision"}},
                  .limits = {.events = UINT64_MAX}};
  backend.apply(options);
  const auto job = is_real(options) ? real::read_job_environment() : std::nullopt;
  // Under a launcher, nccl-tests' "-g 1" means a GPU for each process.
  options.ranks = job && ranks.value_or(1) == 1 ? job->size : ranks.value_or(2);
  return options;
}

ExitStatus BenchCommand::run() const {
  if (timing.is_meta && checks.value_or(0) > 0)
    reject({}, "--check and --meta: expected one of them, since meta tensors have no values");
  const Options options = run_options();
  std::vector<BenchRow> rows = plan_rows(options.ranks);
  BenchMethod method = timing;
  method.checks = checks != 0 && !method.is_meta;

  const ReportStream out(json, options.backend);
  Report report = ranksim::run(options, [&](Rank& self) {
    for (const BenchRow& row : rows) {
      const BenchResult result = measure(row.trial, method, self);
      self.output("row", self.tensor({result.microseconds, result.wrong}, {2}));
    }
  });
  if (!report.passed()) {
    report.outputs.clear();
    fmt::print(stderr, "{}", report.to_text());
    return failed;
  }
  for (std::size_t index = 0; index < report.outputs.size(); ++index) {
    const std::vector<double> values = report.outputs[index].to_vector<double>();
    BenchResult& result = rows[index % rows.size()].result;
    result.microseconds += values[0] / options.ranks;
    result.wrong += values[1];
  }
  out.write((json ? format_bench_json : format_bench_table)(rows, method, report));
  const auto is_wrong = [](const BenchRow& row) { return row.result.wrong > 0; };
  return std::ranges::any_of(rows, is_wrong) ? failed : passed;
}

}  // namespace

std::unique_ptr<Command> make_bench_command() { return std::make_unique<BenchCommand>(); }

}  // namespace ranksim::cli
