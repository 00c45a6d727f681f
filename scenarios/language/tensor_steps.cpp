#include <algorithm>
#include <ranksim/errors.hpp>

#include "core/model/quantity.hpp"
#include "core/numerics/convert.hpp"
#include "core/numerics/magnitude.hpp"
#include "core/support/hash.hpp"
#include "core/support/text.hpp"
#include "core/tensor/tensor_state.hpp"
#include "scenarios/language/script.hpp"

namespace ranksim::scenarios {
namespace {

using namespace detail;

[[noreturn]] void refuse_number(Value value, std::string_view number, DType dtype) {
  const auto [lowest, highest] = range_of(dtype);
  refuse(value.site(), "{}: {} cannot hold {}; it has the whole numbers from {} to {}",
         value.name(), name_of(dtype), shorten(number, 80), static_cast<std::int64_t>(lowest),
         static_cast<std::uint64_t>(highest));
}

/// A number, `rank` or `random`.
class Filling {
 public:
  explicit Filling(Value value) {
    if (value.is_word("rank")) {
      kind_ = Kind::rank;
    } else if (value.is_word("random")) {
      kind_ = Kind::random;
    } else {
      number_ = value.number("a number, rank or random", {"rank", "random"});
    }
  }

  /// Refuses `value`, from which it was read, if none of the dtypes can hold it on all those ranks.
  void require_fit(Value value, const std::set<DType>& dtypes, const RankSet& ranks) const {
    if (kind_ == Kind::number) require_holdable(value, dtypes);
    if (kind_ != Kind::rank || ranks.size() == 0) return;
    const std::int64_t highest = ranks.ranges().back().end - 1;
    if (std::ranges::none_of(dtypes, [&](DType dtype) { return can_hold(dtype, highest); }))
      refuse_number(value, fmt::format("the rank {}", highest), *dtypes.begin());
  }

  void apply(Frame& frame, const Tensor& tensor, Site site) const {
    if (kind_ == Kind::random) {
      fill_at_random(frame, tensor, site);
    } else {
      tensor.fill(kind_ == Kind::rank ? Scalar(frame.self->rank()) : number_, site);
    }
  }

 private:
  enum class Kind { number, rank, random };

  /// The run's seed stays out of this, so that it changes the schedule and never the results.
  static void fill_at_random(Frame& frame, const Tensor& tensor, Site site) {
    Random random(hash_fields(frame.self->rank(), frame.random_fills++));
    if (tensor.is_meta()) return;
    const DType dtype = tensor.dtype();
    const std::uint64_t bound = dtype == DType::boolean ? 2 : 100;
    std::vector<std::byte> bytes(static_cast<std::size_t>(tensor.nbytes()));
    // In pieces, since all the doubles would take up to eight times the tensor's memory.
    constexpr std::int64_t piece_max = 4096;
    std::vector<double> values;
    for (std::int64_t done = 0; done < tensor.numel(); done += piece_max) {
      values.resize(static_cast<std::size_t>(std::min(piece_max, tensor.numel() - done)));
      for (double& value : values) {
        value = is_floating_point(dtype) ? (2 * random.uniform()) - 1
                                         : static_cast<double>(random.below(bound));
      }
      convert_bytes(std::as_bytes(std::span(values)), DType::float64,
                    bytes.data() + (done * size_of(dtype)), dtype);
    }
    tensor.copy_from_bytes(bytes, site);
  }

  Kind kind_ = Kind::number;
  Scalar number_ = 0;
};

Shape read_shape(Value value, int ranks) {
  Shape shape;
  for (const Value& length : value.one_or_more()) {
    if (!length.is_word("ranks")) length.number("a length, or ranks", {"ranks"});
    shape.push_back(length.is_word("ranks") ? ranks : length.integer());
  }
  return shape;
}

std::vector<std::byte> read_values(Value values, DType dtype, std::int64_t count) {
  const std::vector<Value> items = values.list();
  if (std::ssize(items) != count) {
    refuse(values.site(), "values: expected {}, as the shape has, got {}",
           count_of(count, "number"), items.size());
  }
  const std::set dtypes{dtype};
  std::vector<std::byte> bytes;
  for (const Value& item : items) {
    const Scalar number = item.number("a flat list of numbers");
    require_holdable(item, dtypes);
    const ElementBytes element = to_element(number, dtype);
    bytes.insert(bytes.end(), element.bytes.begin(), element.bytes.begin() + size_of(dtype));
  }
  return bytes;
}

struct TensorStep {
  void operator()(Frame& frame) const {
    Tensor& tensor = frame.tensors[symbol.index];
    tensor = is_meta ? frame.self->meta(shape, dtype, site) : frame.self->zeros(shape, dtype, site);
    tensor.set_label(label);
    Access::state(tensor)->name = symbol.name;
    if (filling) filling->apply(frame, tensor, site);
    if (!values.empty()) tensor.copy_from_bytes(values, site);
  }

  Symbol symbol;
  Site site;
  DType dtype = DType::float32;
  Shape shape{};
  std::string label{};
  bool is_meta = false;
  std::optional<Filling> filling{};
  std::vector<std::byte> values{};
};

}  // namespace

void require_holdable(Value number, const std::set<DType>& dtypes) {
  const Scalar scalar = number.number();
  const auto holds = [&](DType dtype) {
    if (is_floating_point(dtype)) return true;
    if (dtype == DType::boolean) return to_double(scalar) == 0 || to_double(scalar) == 1;
    // A double may have rounded digits off.
    const bool is_exact = !std::holds_alternative<double>(scalar.value) ||
                          parse_signed(number.text()) || parse_unsigned(number.text());
    return is_exact && can_hold(dtype, scalar);
  };
  if (std::ranges::none_of(dtypes, holds)) refuse_number(number, number.text(), *dtypes.begin());
}

Action read_tensor(const StepSource& source) {
  const Fields fields(source.arguments,
                      {"name", "shape", "dtype", "label", "fill", "values", "meta"});
  const int ranks = source.declarations.ranks;
  TensorStep step{source.declarations.tensors.declare(fields.require("name").text()), source.site};
  if (const auto dtype = fields.find("dtype")) step.dtype = dtype->dtype();
  if (const auto label = fields.find("label")) step.label = label->text();
  if (const auto meta = fields.find("meta")) step.is_meta = meta->flag();
  if (step.is_meta) fields.at_most_one_of({"meta", "fill", "values"});
  fields.at_most_one_of({"fill", "values"});

  const auto values = fields.find("values");
  step.shape = values && !fields.find("shape") ? Shape{std::ssize(values->list())}
                                               : read_shape(fields.require("shape"), ranks);
  std::int64_t count = 0;
  try {
    count = element_count(step.shape, step.dtype, {"tensor", source.site});
  } catch (const UsageError& error) {
    refuse(source.site, "{}", error.what());
  }
  if (values) step.values = read_values(*values, step.dtype, count);
  const RankSet& reach = source.declarations.reach;
  if (const auto fill = fields.find("fill"))
    step.filling.emplace(*fill).require_fit(*fill, {step.dtype}, reach);
  const auto bytes = static_cast<double>(step.is_meta ? 0 : count * size_of(step.dtype));
  source.declarations.tensor_plan.note(step.symbol.index, step.dtype,
                                       bytes * static_cast<double>(reach.size()), source.site);
  return step;
}

Action read_fill(const StepSource& source) {
  const Fields fields(source.arguments, {"tensor", "value"});
  const Declarations& declarations = source.declarations;
  Symbol symbol = declarations.tensors.find(fields.require("tensor"));
  const Value value = fields.require("value");
  const Filling filling(value);
  filling.require_fit(value, declarations.tensor_plan.dtypes_of(symbol.index), declarations.reach);
  return [symbol = std::move(symbol), filling, site = source.site](Frame& frame) {
    filling.apply(frame, frame.tensor(symbol, site), site);
  };
}

Action read_output(const StepSource& source) {
  const Value name = source.arguments.is_map()
                         ? Fields(source.arguments, {"tensor"}).require("tensor")
                         : source.arguments;
  return [symbol = source.declarations.tensors.find(name), site = source.site](Frame& frame) {
    frame.self->output(symbol.name, frame.tensor(symbol, site), site);
  };
}

}  // namespace ranksim::scenarios
