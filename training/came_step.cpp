#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/group/group_state.hpp"
#include "core/support/hash.hpp"
#include "core/support/text.hpp"
#include "training/came_state.hpp"
#include "training/pieces.hpp"
#include "training/round.hpp"

// CAME takes seven means of each parameter, in three rounds that depend on each other:
//
//   1. of the squared gradient: along each row, along each column, and of those rows' averages;
//   2. of the squared update, over the whole tensor, to clip it;
//   3. of the instability, as in the first round.
//
// Ranks add sums and divide by the whole lengths, so pieces may be uneven or empty. What they add
// is already each one's term of the new moving average, in which one of them includes the old
// average. So the mean over the rows need not wait for the rows, and travels with them.
//
// Nothing is written to a parameter or its state until the last round is over, and no temporary is
// as large as a matrix: each pass computes the update again.
namespace ranksim::detail {
namespace {

// The axes of a parameter's box. Leading dimensions are a batch of matrices.
constexpr std::size_t row_axis = 1;
constexpr std::size_t column_axis = 2;
constexpr Box one_value{1, 1, 1};

struct AverageSlots {
  Round::Slot rows;
  Round::Slot columns;
  /// For each matrix, the sum of its rows' averages.
  Round::Slot totals;
};

struct FactorSlots {
  Round::Slot rows;
  Round::Slot columns;
};

struct Rounds {
  Round squares;
  Round clipping;
  Round instability;
  /// Never travels.
  Round scratch;
};

/// One parameter's part in a step.
class Update {
 public:
  Update(CameParameter& parameter, Tensor gradient, const CameOptions& options, Rounds& rounds);

  void sum_squares() const;
  void sum_squared_update() const;
  void sum_instability() const;
  void apply() const;

 private:
  AverageSlots reserve_average(Round& round) const;
  FactorSlots reserve_factors() const;
  Round::Slot reserve_scratch(const Box& box) const;

  /// Replicas have the same terms, so only the first of them adds its own.
  bool adds_to(Round::Slot slot) const { return is_primary_ || !slot.travels; }
  void sum_average(const Kernel& sample, const FactoredAverage& old, double beta,
                   const Round& round, const AverageSlots& slots) const;
  void find_factors(const Round& round, const AverageSlots& average, FactorSlots factors) const;
  void keep(const Round& round, const AverageSlots& slots, const FactoredAverage& average) const;

  Box rows() const { return collapsed(box_, column_axis); }
  Box columns() const { return collapsed(box_, row_axis); }
  Box totals() const { return collapsed(rows(), row_axis); }
  Operand row_factors(FactorSlots slots) const { return rounds_->scratch.at(slots.rows, rows()); }
  Operand column_factors(FactorSlots slots) const {
    return rounds_->scratch.at(slots.columns, columns());
  }
  Operand gradient() const { return operand_of(gradient_, box_); }
  Operand momentum() const { return operand_of(parameter_->momentum, box_); }

  CameParameter* parameter_;
  Tensor gradient_;
  const CameOptions* options_;
  Rounds* rounds_;
  const Device* device_;
  bool is_primary_;

  /// This rank's piece, the whole parameter, and where the one begins in the other's matrices.
  Box box_ = one_value;
  Box whole_ = one_value;
  Box begin_{};

  AverageSlots squares_;
  AverageSlots instability_;
  Round::Slot squared_update_;
  Round::Slot squared_update_by_row_;
  FactorSlots scale_;
  FactorSlots confidence_;
};

Update::Update(CameParameter& parameter, Tensor gradient, const CameOptions& options,
               Rounds& rounds)
    : parameter_(&parameter),
      gradient_(std::move(gradient)),
      options_(&options),
      rounds_(&rounds),
      device_(&Access::state(parameter.piece)->device()),
      is_primary_(parameter.layout->placement.is_primary(parameter.layout->mesh->rank)) {
  const LayoutState& layout = *parameter.layout;
  bool is_split = false;
  for (std::size_t dim = 0; dim < parameter.dimensions(); ++dim) {
    const std::size_t axis = column_axis - std::min(column_axis, parameter.dimensions() - 1 - dim);
    box_[axis] *= layout.piece[dim].length();
    whole_[axis] *= layout.placement.shape[dim];
    begin_[axis] = layout.piece[dim].begin;
    is_split |= layout.placement.parts(dim) > 1;
  }
  squares_ = reserve_average(rounds.squares);
  if (parameter.is_factored()) instability_ = reserve_average(rounds.instability);
  squared_update_ = rounds.clipping.reserve(is_split, {}, {});
  squared_update_by_row_ = reserve_scratch(rows());
  scale_ = reserve_factors();
  confidence_ = reserve_factors();
}

AverageSlots Update::reserve_average(Round& round) const {
  const LayoutState& layout = *parameter_->layout;
  const Region whole = region_of(layout.placement.shape);
  const auto reserve = [&](bool travels, const std::vector<std::size_t>& dims) {
    return round.reserve(travels, select(whole, dims), select(layout.piece, dims));
  };
  if (!parameter_->is_factored())
    return {.rows = {}, .columns = reserve(false, parameter_->column_dims()), .totals = {}};

  const std::size_t dims = parameter_->dimensions();
  const bool are_rows_split = layout.placement.parts(dims - 1) > 1;
  const bool are_columns_split = layout.placement.parts(dims - 2) > 1;
  return {.rows = reserve(are_rows_split, parameter_->row_dims()),
          .columns = reserve(are_columns_split, parameter_->column_dims()),
          .totals = reserve(are_rows_split || are_columns_split, all_dims(dims - 2))};
}

Round::Slot Update::reserve_scratch(const Box& box) const {
  const Region region{{0, volume(box)}};
  return rounds_->scratch.reserve(false, region, region);
}

FactorSlots Update::reserve_factors() const {
  return {.rows = reserve_scratch(rows()), .columns = reserve_scratch(columns())};
}

/// `sample` has no outputs yet.
void Update::sum_average(const Kernel& sample, const FactoredAverage& old, double beta,
                         const Round& round, const AverageSlots& slots) const {
  const auto blend_means = [&](std::size_t axis, const Tensor& earlier, Round::Slot slot) {
    if (!adds_to(slot)) return;
    const Operand sums = round.at(slot, collapsed(box_, axis));
    device_->sum({sample.formula, box_, sample.inputs, {sums}}, axis);
    const bool brings_the_old = begin_[axis] == 0;
    const auto length = static_cast<double>(whole_[axis]);
    device_->evaluate({formula::Blend{brings_the_old ? beta : 0, (1 - beta) / length},
                       sums.box,
                       {operand_of(earlier, sums.box), sums},
                       {sums}});
  };
  blend_means(row_axis, old.columns, slots.columns);
  if (!parameter_->is_factored()) return;
  blend_means(column_axis, old.rows, slots.rows);
  if (!adds_to(slots.totals)) return;
  device_->sum({formula::Identity{},
                rows(),
                {round.at(slots.rows, rows())},
                {round.at(slots.totals, totals())}},
               row_axis);
}

void Update::find_factors(const Round& round, const AverageSlots& average,
                          FactorSlots factors) const {
  device_->evaluate({formula::ColumnFactor{},
                     columns(),
                     {round.at(average.columns, columns())},
                     {column_factors(factors)}});
  if (!parameter_->is_factored()) return;
  device_->evaluate({formula::RowFactor{static_cast<double>(whole_[row_axis])},
                     rows(),
                     {round.at(average.rows, rows()), round.at(average.totals, totals())},
                     {row_factors(factors)}});
}

void Update::sum_squares() const {
  const auto step = static_cast<double>(parameter_->steps + 1);
  const double beta2 =
      options_->decay_rate ? 1 - std::pow(step, -*options_->decay_rate) : options_->beta2;
  sum_average({formula::PaddedSquare{options_->eps1}, box_, {gradient()}, {}}, parameter_->squares,
              beta2, rounds_->squares, squares_);
}

void Update::sum_squared_update() const {
  if (!parameter_->is_factored()) {
    const ElementBytes one = to_element(1, DType::float64);
    for (const Operand& ones :
         {row_factors(scale_), row_factors(confidence_), column_factors(confidence_)})
      device_->fill(ones.data, ones.dtype, one, volume(ones.box));
  }
  find_factors(rounds_->squares, squares_, scale_);
  if (!adds_to(squared_update_)) return;
  const Operand by_row = rounds_->scratch.at(squared_update_by_row_, rows());
  device_->sum({formula::SquaredUpdate{},
                box_,
                {gradient(), row_factors(scale_), column_factors(scale_)},
                {by_row}},
               column_axis);
  const Box in_a_line{1, volume(rows()), 1};
  device_->sum({formula::Identity{},
                in_a_line,
                {by_row.as(in_a_line)},
                {rounds_->clipping.at(squared_update_, one_value)}},
               row_axis);
}

void Update::sum_instability() const {
  const Operand scale = row_factors(scale_);
  device_->evaluate(
      {formula::ClippedFactor{static_cast<double>(volume(whole_)), options_->clip_threshold},
       rows(),
       {scale, rounds_->clipping.at(squared_update_, one_value)},
       {scale}});
  if (!parameter_->is_factored()) return;
  sum_average({formula::Instability{options_->beta1, options_->eps2},
               box_,
               {gradient(), scale, column_factors(scale_), momentum()},
               {}},
              parameter_->instability, options_->beta3, rounds_->instability, instability_);
}

void Update::keep(const Round& round, const AverageSlots& slots,
                  const FactoredAverage& average) const {
  const auto copy = [&](const Tensor& target, Round::Slot slot, const Box& box) {
    if (!target) return;
    device_->copy(operand_of(target, box).data, DType::float64, round.at(slot, box).data,
                  DType::float64, volume(box));
  };
  copy(average.rows, slots.rows, rows());
  copy(average.columns, slots.columns, columns());
}

void Update::apply() const {
  if (parameter_->is_factored()) find_factors(rounds_->instability, instability_, confidence_);
  const Operand values = operand_of(parameter_->piece, box_);
  device_->evaluate({formula::Descent{options_->beta1, options_->lr, options_->weight_decay},
                     box_,
                     {gradient(), row_factors(scale_), column_factors(scale_), momentum(),
                      row_factors(confidence_), column_factors(confidence_), values},
                     {momentum(), values}});
  keep(rounds_->squares, squares_, parameter_->squares);
  keep(rounds_->instability, instability_, parameter_->instability);
  ++parameter_->steps;
}

/// Ranks that skip different parameters may still send equally much. Their labels then differ,
/// which the `pairing` check reports.
std::string label_of(std::string_view sums, const std::vector<Tensor>& gradients) {
  std::vector<int> skipped;
  for (std::size_t index = 0; index < gradients.size(); ++index) {
    if (!gradients[index]) skipped.push_back(static_cast<int>(index));
  }
  if (skipped.empty()) return std::string(sums);
  return fmt::format("{}, without {} {}", sums, skipped.size() == 1 ? "parameter" : "parameters",
                     format_ranges(skipped));
}

/// Replicas that step with different gradients drift apart, and none of their calls shows it.
void offer_gradient(const CameState& came, std::size_t index, const Tensor& gradient, Site site) {
  const LayoutState& layout = *came.parameters[index].layout;
  const Placement& placement = layout.placement;
  const int holders = placement.grid.line_length(placement.replica_axes) / placement.opt_shard;
  const TensorState& values = *Access::state(gradient);
  // On a GPU it would take a download, and a wait, in every step.
  if (holders == 1 || values.count == 0 || &values.device() != &host_device()) return;

  std::string label = fmt::format("the gradient of Came's parameter {}", index);
  if (layout.piece != region_of(placement.shape)) {
    Shape corner;
    for (const Range& range : layout.piece) corner.push_back(range.begin);
    label += " from " + format_list(corner) + " on";
  }
  const std::uint64_t hash = hash_bytes({values.data(), static_cast<std::size_t>(values.bytes())});
  came.context->emit(ReplicaOffered{Access::state(came.mesh->group)->layout.id,
                                    label,
                                    {DType::uint64, {}, std::as_bytes(std::span(&hash, 1))},
                                    site,
                                    holders});
}

}  // namespace

void step_came(CameState& came, const std::vector<Tensor>& gradients, const CallOptions& options,
               Caller caller) {
  Rounds rounds;
  std::vector<Update> updates;
  const FreeIfStopped guard(updates);
  for (std::size_t index = 0; index < gradients.size(); ++index) {
    CameParameter& parameter = came.parameters[index];
    if (!gradients[index] || std::ranges::count(parameter.layout->placement.shape, 0) > 0) continue;
    Access::state(gradients[index])->read(caller.site);
    Access::state(parameter.piece)->write(caller.site);
    offer_gradient(came, index, gradients[index], caller.site);
    updates.emplace_back(parameter, gradients[index], came.options, rounds);
  }
  if (updates.empty()) return;
  const Device& device = Access::state(came.parameters.front().piece)->device();
  for (Round* round : {&rounds.squares, &rounds.clipping, &rounds.instability, &rounds.scratch})
    round->allocate(device, caller);

  const ProcessGroup& group = came.mesh->group;
  for (const Update& update : updates) update.sum_squares();
  rounds.squares.add_up(group, label_of("squared gradients", gradients), options);
  for (const Update& update : updates) update.sum_squared_update();
  rounds.clipping.add_up(group, label_of("squared updates", gradients), options);
  for (const Update& update : updates) update.sum_instability();
  rounds.instability.add_up(group, label_of("instabilities", gradients), options);
  for (const Update& update : updates) update.apply();
}

}  // namespace ranksim::detail
