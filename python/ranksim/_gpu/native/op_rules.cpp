#include "op_rules.hpp"

#include <algorithm>
#include <initializer_list>
#include <string_view>

namespace ranksim::gpu {
namespace {

bool is_among(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, name) > 0;
}

bool is_written(const c10::Argument& argument) {
  return argument.alias_info() != nullptr && argument.alias_info()->isWrite();
}

ArgumentRules rules_for(std::string_view op, const c10::Argument& argument) {
  const std::string& name = argument.name();
  const bool is_copy = is_among(op, {"aten::copy_", "aten::copy_sparse_to_sparse_"});
  const bool is_index =
      name == "indices" && is_among(op, {"aten::index", "aten::_index_put_impl_"});
  const bool is_length = op.starts_with("aten::_ctc_loss") && name.ends_with("_lengths");
  const bool is_overwritten =
      argument.is_out() ||
      (name == "self" && is_among(op, {"aten::copy_", "aten::fill_", "aten::zero_", "aten::normal_",
                                       "aten::uniform_", "aten::random_", "aten::bernoulli_"}));
  // The schemas of batch norm do not tell that it updates these.
  const bool is_statistic =
      name.starts_with("running_") &&
      is_among(op, {"aten::native_batch_norm", "aten::batch_norm_update_stats",
                    "aten::batch_norm_gather_stats", "aten::batch_norm_gather_stats_with_counts"});
  return {.is_read = !is_overwritten,
          .is_written = is_written(argument) || is_statistic,
          .may_be_elsewhere = is_copy || is_index || is_length,
          .is_generator = name == "generator"};
}

}  // namespace

OpRules::OpRules(const c10::OperatorHandle& op)
    : is_random(op.hasTag(at::Tag::nondeterministic_seeded)),
      is_pointwise(op.hasTag(at::Tag::pointwise)),
      has_stand_in(op.hasKernelForDispatchKey(stand_in_key)) {
  const c10::FunctionSchema& schema = op.schema();
  const std::string& name = schema.name();
  for (const c10::Argument& argument : schema.arguments())
    arguments.push_back(rules_for(name, argument));
  fills_results = !is_among(name, {"aten::empty", "aten::empty_strided"});
  is_product = schema.overload_name().empty() &&
               is_among(name, {"aten::mm", "aten::addmm", "aten::bmm", "aten::baddbmm",
                               "aten::convolution", "aten::convolution_backward"});
}

bool touches_no_values(const c10::FunctionSchema& schema) {
  const bool is_view = !schema.returns().empty() && schema.returns()[0].alias_info() != nullptr &&
                       !is_written(schema.returns()[0]);
  return is_view ||
         is_among(schema.name(),
                  {"aten::set_", "aten::is_set_to", "aten::resize_", "aten::_coalesced_",
                   "aten::_nnz", "aten::is_coalesced", "aten::sparse_dim", "aten::dense_dim"});
}

bool chooses_by_device(const c10::OperatorName& name) {
  return name.overload_name.empty() &&
         is_among(name.name, {"aten::copy_", "aten::convolution", "aten::_convolution",
                              "aten::convolution_backward"});
}

}  // namespace ranksim::gpu
