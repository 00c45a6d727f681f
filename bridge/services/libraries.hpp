#pragma once

#include <ranksim/process_group.hpp>

#include "bridge/protocol/request.hpp"
#include "core/support/tables.hpp"

// What each library that a group may stand for takes, beyond the engine's own rules.
namespace ranksim::bridge {

/// How a tensor lies in the program's memory. A library that takes one takes those before it.
enum class Strides { row_major, channels_last, dense, gapped };

struct Library {
  std::string_view name;
  detail::EnumSet<ReduceOp::Kind> reductions;
  bool has_float8 = false;
  bool averages_integers = false;
  bool coalesces_mixed_dtypes = false;
  /// Otherwise the parts of a gather or a scatter must have one shape, and join along its rows.
  bool joins_any_shapes = false;
  /// Its sends are of plain bytes in the CPU's memory, and pair by their tags, so a receive may
  /// name no source. Otherwise the transfers of each two ranks run in order.
  bool has_tags = false;

  Strides for_collectives;
  /// For a gather or a scatter.
  Strides for_parts;
  Strides for_transfers;
};

/// The one that the request names.
const Library& library_in(const Request& request);

const detail::CallType& type_in(const Json& call);
/// Throws UsageError for one that the library lacks.
ReduceOp op_in(const Json& call, const Request& request);
/// What the engine takes the tensor for. Throws UsageError if the library cannot use it.
DType dtype_in(const Json& tensor, const Json& call, const Request& request);

/// Throws UsageError for the first call of the request that its library would refuse.
void require_allowed(const Request& request, const ProcessGroup& group);

}  // namespace ranksim::bridge
