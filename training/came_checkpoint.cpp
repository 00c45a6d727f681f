#include <set>

#include "core/support/text.hpp"
#include "training/block.hpp"
#include "training/came_state.hpp"
#include "training/pieces.hpp"

// Saves and restores the optimizer's state. Beside the tensors of parameter N, "N.step" counts its
// steps, and "N.slice" has the begin, the end and the whole length of each of their dimensions.
namespace ranksim {

using namespace detail;

namespace {

constexpr std::int64_t slice_columns = 3;

struct Entry {
  std::string name;
  Tensor& tensor;
  /// The dimensions of the parameter that it has.
  std::vector<std::size_t> dims;
};

std::string key_of(std::size_t parameter, std::string_view field) {
  return fmt::format("{}.{}", parameter, field);
}

/// Under the names that the authors' PyTorch optimizer uses.
std::vector<Entry> entries_of(CameParameter& parameter, std::size_t index) {
  const auto entry = [index](std::string_view field, Tensor& tensor, auto dims) {
    return Entry{key_of(index, field), tensor, std::move(dims)};
  };
  const Entry momentum = entry("exp_avg", parameter.momentum, all_dims(parameter.dimensions()));
  if (!parameter.is_factored())
    return {momentum, entry("exp_avg_sq", parameter.squares.columns, parameter.column_dims())};
  return {momentum, entry("exp_avg_sq_row", parameter.squares.rows, parameter.row_dims()),
          entry("exp_avg_sq_col", parameter.squares.columns, parameter.column_dims()),
          entry("exp_avg_res_row", parameter.instability.rows, parameter.row_dims()),
          entry("exp_avg_res_col", parameter.instability.columns, parameter.column_dims())};
}

Tensor upload(const CameState& came, const Shape& values, Shape shape, Caller caller) {
  const Device& device = *came.context->job().device;
  Tensor tensor = allocate_tensor(device, std::move(shape), DType::int64, caller);
  const TensorState& state = *Access::state(tensor);
  device.upload(state.data(), reinterpret_cast<const std::byte*>(values.data()), state.bytes());
  return tensor;
}

void add_header(Came::State& state, const CameState& came, std::size_t index, const Region& region,
                Caller caller) {
  const CameParameter& parameter = came.parameters[index];
  Shape slice;
  for (std::size_t dim = 0; dim < region.size(); ++dim) {
    for (const std::int64_t value :
         {region[dim].begin, region[dim].end, parameter.layout->placement.shape[dim]})
      slice.push_back(value);
  }
  state[key_of(index, "step")] = upload(came, {parameter.steps}, {}, caller);
  state[key_of(index, "slice")] = upload(came, slice, {std::ssize(region), slice_columns}, caller);
}

/// Takes the entries of a saved state, and knows which have not been asked for.
class Reader {
 public:
  Reader(const Came::State& state, Caller caller) : state_(&state), caller_(caller) {}

  /// A copy of the parameter, with the saved state in place of its own.
  CameParameter read(CameParameter parameter, std::size_t index) {
    const std::int64_t steps = integers(key_of(index, "step"), {}).front();
    if (steps < 0 || steps == INT64_MAX)
      caller_.reject("expected '{}.step' to be a count of steps, got {}", index, steps);
    const Region saved = saved_region(*parameter.layout, key_of(index, "slice"));
    parameter.steps = steps;
    for (const Entry& entry : entries_of(parameter, index)) {
      entry.tensor =
          piece_of(entry, select(saved, entry.dims), select(parameter.layout->piece, entry.dims));
    }
    return parameter;
  }

  void require_all_taken() const {
    for (const auto& [name, tensor] : *state_) {
      if (taken_.contains(name)) continue;
      caller_.reject("expected only the state of the parameters that were added, got {}",
                     quote(name));
    }
  }

 private:
  const TensorState& take(const std::string& name, const Shape& shape) {
    const auto found = state_->find(name);
    if (found == state_->end())
      caller_.reject("expected an entry {}, but there is none", quote(name));
    taken_.insert(name);
    const TensorState& tensor = state_of(found->second, caller_, quote(name));
    require_shape(tensor, shape, caller_, quote(name));
    return tensor;
  }

  Shape integers(const std::string& name, const Shape& shape) {
    const TensorState& tensor = take(name, shape);
    if (tensor.dtype != DType::int64 || tensor.is_meta()) {
      caller_.reject("expected {} to hold int64 values, got {}", quote(name),
                     tensor.is_meta() ? "a meta tensor" : name_of(tensor.dtype));
    }
    Shape values(static_cast<std::size_t>(tensor.count));
    tensor.device().download(reinterpret_cast<std::byte*>(values.data()), tensor.data(),
                             tensor.bytes());
    return values;
  }

  Region saved_region(const LayoutState& layout, const std::string& name) {
    const Shape slice = integers(name, {std::ssize(layout.piece), slice_columns});
    Region saved;
    for (auto row = slice.begin(); row != slice.end(); row += slice_columns) {
      const std::size_t dim = saved.size();
      const Range range = saved.emplace_back(Range{row[0], row[1]});
      const Range own = layout.piece[dim];
      const std::int64_t length = layout.placement.shape[dim];
      if (row[2] != length) {
        caller_.reject("expected {} to be of a parameter with {} in dimension {}, got {}",
                       quote(name), length, dim, row[2]);
      }
      if (range.begin >= 0 && range.begin <= own.begin && range.end >= own.end &&
          range.end <= length)
        continue;
      caller_.reject(
          "expected {} to cover this rank's [{}, {}) of the {} in dimension {}, got [{}, {}); "
          "state() fits only the piece that it was saved from, and gather_state() any",
          quote(name), own.begin, own.end, length, dim, range.begin, range.end);
    }
    return saved;
  }

  Tensor piece_of(const Entry& entry, const Region& saved, const Region& own) {
    const TensorState& model = *Access::state(entry.tensor);
    const TensorState& source = take(entry.name, shape_of(saved));
    require_wide_float(source, caller_, quote(entry.name));
    require_device(source, model.device(), caller_, quote(entry.name));
    const Tensor part = cut_out(source, saved, own, caller_);
    Tensor piece = allocate_tensor(model.device(), model.shape, model.dtype, caller_);
    model.device().copy(Access::state(piece)->data(), model.dtype, Access::state(part)->data(),
                        source.dtype, model.count);
    return piece;
  }

  const Came::State* state_;
  Caller caller_;
  std::set<std::string> taken_;
};

}  // namespace

Came::State Came::state(Site site) const {
  const Caller caller{"Came::state", site};
  CameState& came = usable(state_, caller.name, site);
  State state;
  for (std::size_t index = 0; index < came.parameters.size(); ++index) {
    CameParameter& parameter = came.parameters[index];
    add_header(state, came, index, parameter.layout->piece, caller);
    for (const Entry& entry : entries_of(parameter, index)) {
      const Region all = region_of(entry.tensor.shape());
      state[entry.name] = cut_out(*Access::state(entry.tensor), all, all, caller);
    }
  }
  return state;
}

Came::State Came::gather_state(CallOptions options) const {
  const Caller caller{"Came::gather_state", options.site};
  CameState& came = usable(state_, caller.name, caller.site);
  State state;
  const FreeIfStopped state_guard(state);
  for (std::size_t index = 0; index < came.parameters.size(); ++index) {
    CameParameter& parameter = came.parameters[index];
    add_header(state, came, index, region_of(parameter.layout->placement.shape), caller);
    std::vector<Entry> entries = entries_of(parameter, index);
    const FreeIfStopped entries_guard(entries);
    for (const Entry& entry : entries)
      state[entry.name] =
          gather_pieces(*parameter.layout, entry.dims, entry.tensor, options, caller);
  }
  return state;
}

void Came::restore(const State& state, Site site) {
  const Caller caller{"Came::restore", site};
  CameState& came = usable(state_, caller.name, site);
  for (const auto& [name, tensor] : state) {
    const TensorState& entry = state_of(tensor, caller, quote(name));
    entry.read(site);
  }
  Reader reader(state, caller);
  std::vector<CameParameter> restored;
  restored.reserve(came.parameters.size());
  for (const CameParameter& parameter : came.parameters)
    restored.push_back(reader.read(parameter, restored.size()));
  reader.require_all_taken();
  came.parameters = std::move(restored);
}

}  // namespace ranksim
