#include "bridge/services/libraries.hpp"

#include <algorithm>
#include <cctype>

#include "core/model/call.hpp"
#include "core/support/reject.hpp"
#include "core/support/text.hpp"

namespace ranksim::bridge {
namespace {

using Op = ReduceOp::Kind;

constexpr std::array libraries{
    Library{.name = "NCCL",
            .reductions = {Op::sum, Op::product, Op::min, Op::max, Op::avg, Op::premul_sum},
            .has_float8 = true,
            .averages_integers = true,
            .coalesces_mixed_dtypes = true,
            .joins_any_shapes = true,
            .for_collectives = Strides::channels_last,
            .for_parts = Strides::channels_last,
            .for_transfers = Strides::dense},
    // It would take a tensor with gaps for an all_reduce too, and reduce the wrong elements.
    Library{.name = "Gloo",
            .reductions = {Op::sum, Op::product, Op::min, Op::max, Op::avg, Op::band, Op::bor,
                           Op::bxor},
            .has_tags = true,
            .for_collectives = Strides::dense,
            .for_parts = Strides::gapped,
            .for_transfers = Strides::row_major}};

struct NamedDType {
  std::string_view name;
  /// Without one, a tensor can be moved as bytes, but not reduced.
  std::optional<DType> dtype{};
};

constexpr auto common_dtypes = std::to_array<NamedDType>({{"bool", DType::boolean},
                                                          {"int8", DType::int8},
                                                          {"uint8", DType::uint8},
                                                          {"int32", DType::int32},
                                                          {"int64", DType::int64},
                                                          {"float16", DType::float16},
                                                          {"bfloat16", DType::bfloat16},
                                                          {"float32", DType::float32},
                                                          {"float64", DType::float64}});
constexpr auto float8_dtypes = std::to_array<NamedDType>({{"float8_e4m3fn", DType::float8_e4m3},
                                                          {"float8_e5m2", DType::float8_e5m2},
                                                          {"float8_e4m3fnuz"},
                                                          {"float8_e5m2fnuz"},
                                                          {"float8_e8m0fnu"},
                                                          {"float4_e2m1fn_x2"}});

const std::string& text_in(const Json& object, const char* key) {
  return object.at(key).get_ref<const std::string&>();
}

[[noreturn]] void refuse(const Json& call, const Request& request, std::string_view reason) {
  detail::reject(request.options.site, "{}: {}", text_in(call, "name"), reason);
}

std::string list_in(const Json& tensor, const char* key) {
  return detail::format_list(tensor.at(key).get<Shape>());
}

void require_usable_peer(const Json& call, const Request& request, const ProcessGroup& group) {
  const Library& library = library_in(request);
  const Json& peer = call.at("peer");
  if (!library.has_tags) {
    if (!peer.is_null()) return;
    refuse(call, request, fmt::format("{} cannot receive from any source; pass src", library.name));
  }
  if (const std::int64_t tag = call.at("tag"); tag < 0)
    refuse(call, request, fmt::format("expected a tag of 0 or more, got {}", tag));
  if (!peer.is_null() && (peer == group.rank() || peer < 0 || peer >= group.size()))
    refuse(call, request, "expected another rank of the group as the peer, got " + dump(peer));
  if (call.at(call.at("inputs").empty() ? "outputs" : "inputs").at(0).at("is_on_gpu")) {
    refuse(call, request,
           fmt::format("{} cannot send or receive a CUDA tensor; move it to the CPU first",
                       library.name));
  }
}

void require_like_shapes(const Json& call, const Request& request, bool gathers) {
  const std::string_view library = library_in(request).name;
  const Json& part = call.at(gathers ? "inputs" : "outputs").at(0);
  const Json& others = call.at(gathers ? "outputs" : "inputs");
  const Json& shape = part.at("shape");
  for (std::size_t index = 0; index < others.size(); ++index) {
    const Json& other = others[index].at("shape");
    if (call.at("is_listed") && other != shape) {
      refuse(call, request,
             fmt::format("{} takes tensors of one shape, {}, but the list has {} at index {}",
                         library, list_in(part, "shape"), list_in(others[index], "shape"), index));
    }
    if (call.at("is_listed")) continue;
    if (shape.empty() || shape.size() != other.size() ||
        !std::equal(shape.begin() + 1, shape.end(), other.begin() + 1)) {
      refuse(call, request,
             fmt::format("{} joins parts only along their first dimension, so a part of shape {} "
                         "does not fit {}",
                         library, list_in(part, "shape"), list_in(others[index], "shape")));
    }
  }
}

void require_usable_tensors(const Json& call, const Request& request) {
  const Library& library = library_in(request);
  const detail::CallType& type = type_in(call);
  const bool is_listed = call.at("is_listed");
  const bool has_parts =
      is_wide(type.input) != is_wide(type.output) && (is_listed || !type.has_root());
  if (has_parts && !library.joins_any_shapes)
    require_like_shapes(call, request, is_wide(type.output));

  for (const auto& [side, blocks] : {std::pair("inputs", type.input), {"outputs", type.output}}) {
    Strides loosest = type.is_point_to_point() ? library.for_transfers : library.for_collectives;
    if (has_parts) loosest = is_listed && is_wide(blocks) ? Strides::gapped : library.for_parts;
    for (const Json& tensor : call.at(side)) {
      if (tensor.at("layout").get<Strides>() > loosest) {
        refuse(call, request,
               fmt::format("{} takes contiguous tensors, got one of shape {} with strides {}",
                           library.name, list_in(tensor, "shape"), list_in(tensor, "strides")));
      }
      const DType dtype = dtype_in(tensor, call, request);
      if (!library.averages_integers && !is_floating_point(dtype) &&
          op_in(call, request).kind == Op::avg)
        refuse(call, request, fmt::format("{} cannot average integers", library.name));
      if (!library.coalesces_mixed_dtypes && type.is_in_place() &&
          tensor.at("dtype") != request["calls"][0].at(side).at(0).at("dtype"))
        refuse(call, request, fmt::format("{} takes tensors of one dtype", library.name));
    }
  }
}

}  // namespace

const Library& library_in(const Request& request) {
  const auto* const library = std::ranges::find(libraries, request.text("library"), &Library::name);
  if (library == libraries.end())
    detail::reject({}, "there is no library {}", request.text("library"));
  return *library;
}

const detail::CallType& type_in(const Json& call) {
  const std::string& kind = text_in(call, "kind");
  const detail::CallType* const type = detail::find_call_type(kind);
  if (type == nullptr) detail::reject({}, "there is no call {}", kind);
  return *type;
}

ReduceOp op_in(const Json& call, const Request& request) {
  if (!call.contains("reduction")) return {};
  const Library& library = library_in(request);
  std::string name = text_in(call, "reduction");
  for (int kind = 0; kind <= static_cast<int>(Op::bxor); ++kind) {
    const ReduceOp op{static_cast<ReduceOp::Kind>(kind), call.value("factor", 1.0)};
    if (name_of(op) == name && library.reductions.has(op.kind)) return op;
  }
  for (char& letter : name) letter = static_cast<char>(std::toupper(letter));
  refuse(call, request, fmt::format("{} has no ReduceOp.{}", library.name, name));
}

DType dtype_in(const Json& tensor, const Json& call, const Request& request) {
  const Library& library = library_in(request);
  const detail::CallType& type = type_in(call);
  const std::string& name = text_in(tensor, "dtype");
  if (const auto* const common = std::ranges::find(common_dtypes, name, &NamedDType::name);
      common != common_dtypes.end())
    return common->dtype.value_or(DType::uint8);
  if (const auto* const small = std::ranges::find(float8_dtypes, name, &NamedDType::name);
      library.has_float8 && small != float8_dtypes.end() && (small->dtype || !type.reduces))
    return small->dtype.value_or(DType::uint8);
  if (library.has_tags && type.is_point_to_point()) return DType::uint8;
  refuse(call, request,
         fmt::format("{} cannot {} tensors of {}", library.name, type.reduces ? "reduce" : "carry",
                     name));
}

void require_allowed(const Request& request, const ProcessGroup& group) {
  for (const Json& call : request["calls"]) {
    op_in(call, request);
    if (type_in(call).is_point_to_point()) require_usable_peer(call, request, group);
    require_usable_tensors(call, request);
  }
}

}  // namespace ranksim::bridge
