#include <cmath>

#include "core/group/group_state.hpp"
#include "core/support/hash.hpp"
#include "core/support/reject.hpp"
#include "core/support/text.hpp"
#include "training/block.hpp"
#include "training/came_state.hpp"
#include "training/pieces.hpp"

// The optimizer's arguments, and its parameters.
namespace ranksim {

using namespace detail;

namespace {

void require_valid(const CameOptions& options, Site site) {
  const auto require = [site](bool holds, std::string_view what, double value) {
    if (!holds) reject(site, "Came: expected {}, got {}", what, value);
  };
  const auto is_finite_from_zero = [](double value) { return value >= 0 && std::isfinite(value); };
  require(options.lr > 0 && std::isfinite(options.lr), "a finite lr above 0", options.lr);
  require(options.beta1 >= 0 && options.beta1 <= 1, "a beta1 from 0 to 1", options.beta1);
  // At 1 an average would stay at 0, and be divided by.
  require(options.beta2 >= 0 && options.beta2 < 1, "a beta2 from 0 to below 1", options.beta2);
  require(options.beta3 >= 0 && options.beta3 < 1, "a beta3 from 0 to below 1", options.beta3);
  require(is_finite_from_zero(options.eps1), "a finite eps1 of 0 or more", options.eps1);
  require(is_finite_from_zero(options.eps2), "a finite eps2 of 0 or more", options.eps2);
  require(options.clip_threshold > 0, "a clip_threshold above 0", options.clip_threshold);
  require(is_finite_from_zero(options.weight_decay), "a finite weight_decay of 0 or more",
          options.weight_decay);
  const double decay_rate = options.decay_rate.value_or(1);
  require(decay_rate > 0 && std::isfinite(decay_rate), "a finite decay_rate above 0", decay_rate);
}

void require_addable(const CameState& came, const TensorState& piece, const LayoutState& layout,
                     Caller caller) {
  require_wide_float(piece, caller, "the piece");
  require_shape(piece, shape_of(layout.piece), caller, "this rank's piece");
  if (Access::state(layout.mesh->group).get() != Access::state(came.mesh->group).get())
    caller.reject("expected a layout on the optimizer's group, got one on another group");
  for (std::size_t index = 0; index < came.parameters.size(); ++index) {
    const TensorState& other = *Access::state(came.parameters[index].piece);
    require_device(piece, other.device(), caller, "the piece, like the first,");
    if (piece.extent().overlaps(other.extent()))
      caller.reject("expected a new parameter, but it shares memory with parameter {}", index);
  }
}

void require_gradient(const Tensor& gradient, const CameParameter& parameter, std::size_t index,
                      Caller caller) {
  if (!gradient && !Access::state(gradient).revoked()) return;
  const TensorState& piece = *Access::state(parameter.piece);
  const std::string role = fmt::format(
      "gradient {}{}", index, piece.label.empty() ? "" : ", of " + quote(piece.label) + ",");
  const TensorState& state = state_of(gradient, caller, role);
  require_wide_float(state, caller, role);
  require_shape(state, piece.shape, caller, role);
  require_device(state, piece.device(), caller, role);
}

}  // namespace

std::vector<std::size_t> CameParameter::row_dims() const { return all_dims(dimensions() - 1); }

std::vector<std::size_t> CameParameter::column_dims() const {
  std::vector<std::size_t> dims = all_dims(dimensions());
  if (is_factored()) dims.erase(dims.end() - 2);
  return dims;
}

Came::Came(const Mesh& mesh, CameOptions options, Site site) {
  usable(Access::state(mesh), "Came", site);
  require_valid(options, site);
  state_ = make_resource<CameState>(Access::state(mesh), options);
}

void Came::add(Tensor piece, Layout layout, Site site) {
  const Caller caller{"Came::add", site};
  CameState& came = usable(state_, caller.name, site);
  const LayoutState& spread = usable(Access::state(layout), caller.name, site);
  const TensorState& values = state_of(piece, caller, "the piece");
  require_addable(came, values, spread, caller);

  CameParameter parameter{std::move(piece), Access::state(layout)};
  const auto means = [&](const std::vector<std::size_t>& dims) {
    return allocate_zeros(values.device(), shape_of(select(spread.piece, dims)), DType::float64,
                          caller);
  };
  const DType wide = values.dtype == DType::float64 ? DType::float64 : DType::float32;
  parameter.momentum = allocate_zeros(values.device(), values.shape, wide, caller);
  parameter.squares.columns = means(parameter.column_dims());
  if (parameter.is_factored()) {
    parameter.squares.rows = means(parameter.row_dims());
    parameter.instability = {means(parameter.row_dims()), means(parameter.column_dims())};
  }
  came.parameters.push_back(std::move(parameter));
  came.layouts_hash = hash_fields(came.layouts_hash,
                                  hash_text(came.parameters.back().layout->placement.describe()));
}

void Came::step(const std::vector<Tensor>& gradients, CallOptions options) {
  const Caller caller{"Came::step", options.site};
  CameState& came = usable(state_, caller.name, caller.site);
  RankContext::timeout_of(caller.name, options, no_timeout);
  if (gradients.size() != came.parameters.size()) {
    caller.reject("expected {}, one for each parameter, got {}",
                  count_of(std::ssize(came.parameters), "gradient"), gradients.size());
  }
  for (std::size_t index = 0; index < gradients.size(); ++index)
    require_gradient(gradients[index], came.parameters[index], index, caller);
  const BlockScope scope(caller, fmt::format("{} with the layouts {:08x}",
                                             count_of(std::ssize(came.parameters), "parameter"),
                                             came.layouts_hash >> 32U));
  step_came(came, gradients, options, caller);
}

const CameOptions& Came::options() const { return usable(state_, "options", {}).options; }

void Came::set_lr(double lr, Site site) {
  CameState& came = usable(state_, "set_lr", site);
  if (!(lr >= 0) || std::isinf(lr))
    reject(site, "set_lr: expected a finite lr of 0 or more, got {}", lr);
  came.options.lr = lr;
}

}  // namespace ranksim
