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

ArgumentRules::Leeway leeway_for(std::string_view op, std::string_view name) {
  using enum ArgumentRules::Leeway;
  if (is_among(op, {"aten::copy_", "aten::copy_sparse_to_sparse_"})) return anywhere;
  if (name == "indices" && is_among(op, {"aten::index", "aten::_index_put_impl_"})) return cpu;
  if (op.starts_with("aten::_ctc_loss") && name.ends_with("_lengths")) return cpu;
  const bool is_target = name == "target" && op.starts_with("aten::nll_loss");
  return is_target || name == "index" || name == "indices" ? none : cpu_number;
}

ArgumentRules rules_for(std::string_view op, const c10::Argument& argument) {
  const std::string& name = argument.name();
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
          .leeway = leeway_for(op, name),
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
  if (name.starts_with("aten::_scaled_dot_product")) {
    is_random &= !name.ends_with("_backward");
    dropout_index = schema.argumentIndexWithName("dropout_p");
  }

  std::string_view stem = name;
  if (!stem.starts_with("aten::")) return;
  stem.remove_prefix(stem.find("::") + 2);
  const bool is_product =
      is_among(stem, {"mm", "addmm", "bmm", "baddbmm", "addbmm", "mv", "addmv", "addmv_", "dot",
                      "vdot", "convolution", "convolution_backward"});
  refuses_integers =
      is_product || is_among(stem, {"avg_pool2d", "avg_pool3d", "max_pool2d_with_indices",
                                    "max_pool3d_with_indices"});
  refuses_mixed_dtypes = is_among(stem, {"native_layer_norm", "native_group_norm"});
  // Those on which PyTorch's oldest and newest supported releases agree.
  is_nondeterministic =
      is_among(stem, {"avg_pool3d_backward", "_adaptive_avg_pool2d_backward",
                      "_adaptive_avg_pool3d_backward", "adaptive_max_pool2d_backward",
                      "fractional_max_pool2d_backward", "fractional_max_pool3d_backward",
                      "upsample_bicubic2d_backward", "_ctc_loss_backward",
                      "grid_sampler_2d_backward", "grid_sampler_3d_backward"});
  if (stem.ends_with("_backward")) stem.remove_suffix(stem.size() - stem.rfind('_'));
  is_widened =
      schema.overload_name().empty() && !schema.is_mutable() &&
      (is_product ||
       is_among(stem, {"embedding_dense", "nll_loss_forward", "nll_loss2d_forward", "avg_pool3d",
                       "_upsample_bilinear2d_aa", "_upsample_bicubic2d_aa", "multi_margin_loss",
                       "multilabel_margin_loss_forward", "multilabel_margin_loss"}));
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
