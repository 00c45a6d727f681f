#include "op_rules.hpp"

#include <algorithm>
#include <initializer_list>
#include <string_view>

#include "work_log.hpp"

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

ArgumentRules rules_for(const c10::FunctionSchema& schema, const c10::Argument& argument) {
  const std::string& op = schema.name();
  const std::string& name = argument.name();
  const bool is_overwritten =
      argument.is_out() ||
      (name == "self" &&
       is_among(op, {"aten::copy_", "aten::fill_", "aten::zero_", "aten::normal_", "aten::uniform_",
                     "aten::random_", "aten::bernoulli_", "aten::exponential_", "aten::cauchy_",
                     "aten::geometric_", "aten::log_normal_"}));
  // The schemas of batch norm do not tell that it updates these.
  const bool is_statistic =
      name.starts_with("running_") &&
      is_among(op, {"aten::native_batch_norm", "aten::batch_norm_update_stats",
                    "aten::batch_norm_gather_stats", "aten::batch_norm_gather_stats_with_counts"});
  std::optional<std::size_t> written_if;
  if (name.starts_with("running_")) written_if = schema.argumentIndexWithName("training");
  // A fused optimizer unscales them in place.
  if (name == "grads") written_if = schema.argumentIndexWithName("grad_scale");
  return {
      .is_read = !is_overwritten,
      .is_written = is_written(argument) || is_statistic,
      .written_if = written_if,
      .leeway = leeway_for(op, name),
      .is_generator = name == "generator",
      // With a beta of 0, these never read the term that they add to.
      .spreads = name != "self" ||
                 !is_among(op, {"aten::addmm", "aten::addmm_", "aten::baddbmm", "aten::baddbmm_",
                                "aten::addbmm", "aten::addbmm_", "aten::addmv", "aten::addmv_"}),
      .is_principal = is_among(name, {"self", "input", "weight", "bias", "query", "key", "value"}),
      .selects = name != "self" && is_among(op, {"aten::index", "aten::masked_select"})};
}

OpRules::Spread spread_of(const c10::OperatorHandle& op, std::string_view stem, bool is_product) {
  using enum OpRules::Spread;
  if (op.hasTag(at::Tag::data_dependent_output) ||
      is_among(stem, {"nonzero", "_unique2", "bincount"}))
    return decided_on;
  if (stem.ends_with('_')) stem.remove_suffix(1);
  // These pick from their arguments, and so may leave the undefined elements out.
  if (is_among(stem, {"where", "masked_fill", "lerp", "threshold_backward", "nan_to_num"}))
    return unknown;
  if (op.hasTag(at::Tag::pointwise) || stem == "copy") return by_element;
  if (stem == "cat") return joined;
  if (is_among(stem, {"embedding",
                      "index_select",
                      "index",
                      "gather",
                      "index_add",
                      "scatter_add",
                      "native_layer_norm",
                      "native_group_norm",
                      "native_batch_norm",
                      "native_dropout",
                      "nll_loss_forward",
                      "nll_loss2d_forward",
                      "sort",
                      "topk",
                      "_scaled_dot_product_efficient_attention",
                      "_scaled_dot_product_flash_attention",
                      "max_pool2d_with_indices",
                      "avg_pool2d",
                      "_adaptive_avg_pool2d",
                      "flip",
                      "roll"}))
    return picked;
  const bool mixes = is_among(
      stem,
      {"sum",    "nansum",   "mean",         "prod",    "max", "min", "amax", "amin",
       "argmax", "argmin",   "all",          "any",     "var", "std", "norm", "linalg_vector_norm",
       "cumsum", "_softmax", "_log_softmax", "mse_loss"});
  return mixes || (is_product && stem != "convolution_backward") ? mixed : unknown;
}

OpRules::Indexing indexing_of(std::string_view stem) {
  using enum OpRules::Indexing;
  if (is_among(stem, {"index", "_index_put_impl_"})) return by_dim;
  if (is_among(stem, {"nll_loss_forward", "nll_loss2d_forward"})) return classes;
  if (stem.ends_with('_')) stem.remove_suffix(1);
  const bool has_a_dim = is_among(stem, {"index_select", "index_add", "index_copy", "gather",
                                         "scatter", "scatter_add", "scatter_reduce"});
  return has_a_dim ? along_a_dim : none;
}

}  // namespace

OpRules::OpRules(const c10::OperatorHandle& op)
    : name(number_of_text(op.schema().name())),
      is_random(op.hasTag(at::Tag::nondeterministic_seeded)),
      is_pointwise(op.hasTag(at::Tag::pointwise)),
      has_stand_in(op.hasKernelForDispatchKey(stand_in_key)) {
  const c10::FunctionSchema& schema = op.schema();
  const std::string& text = schema.name();
  for (const c10::Argument& argument : schema.arguments())
    arguments.push_back(rules_for(schema, argument));
  fills_results = !is_among(text, {"aten::empty", "aten::empty_strided"});
  for (const c10::Argument& result : schema.returns())
    makes_result.push_back(fills_results && result.alias_info() == nullptr);
  is_copy = text == "aten::copy_";
  takes_indices = is_among(text, {"aten::index", "aten::_index_put_impl_"});
  synchronizes = !takes_indices && (op.hasTag(at::Tag::data_dependent_output) ||
                                    op.hasTag(at::Tag::dynamic_output_shape));
  if (text == "aten::repeat_interleave") size_index = schema.argumentIndexWithName("output_size");
  if (text.starts_with("aten::_scaled_dot_product")) {
    is_random &= !text.ends_with("_backward");
    dropout_index = schema.argumentIndexWithName("dropout_p");
  }

  std::string_view stem = text;
  if (!stem.starts_with("aten::")) return;
  stem.remove_prefix(stem.find("::") + 2);
  // It stands for the host's own look at the values, which has no name.
  if (stem == "resolve_neg") name = number_of_text("");
  can_be_deferred = std::ranges::all_of(schema.returns(), [](const c10::Argument& result) {
    return result.type()->isSubtypeOf(*c10::TensorType::get()) ||
           result.type()->isSubtypeOf(*c10::ListType::ofTensors());
  });
  const bool is_product =
      is_among(stem, {"mm", "addmm", "bmm", "baddbmm", "addbmm", "mv", "addmv", "addmv_", "dot",
                      "vdot", "convolution", "convolution_backward"});
  asks_of_all = stem == "all" || stem == "_is_all_true";
  asserts = stem == "_assert_async";
  finds_entries = is_among(stem, {"_to_sparse", "_coalesce"});
  indexing = indexing_of(stem);
  spread = spread_of(op, stem, is_product);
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

std::optional<c10::OperatorHandle> op_on_values(const at::RecordFunction& call) {
  const std::optional<c10::OperatorName> name = call.operator_name();
  auto op = name ? c10::Dispatcher::singleton().findSchema(*name) : std::nullopt;
  // `tolist` and `numpy` read the memory themselves, just after this.
  if (!op || name->name == "aten::resolve_neg") return op;
  const bool has_kernel = op->hasKernelForDispatchKey(c10::DispatchKey::CPU);
  if (!(has_kernel || chooses_by_device(*name)) || touches_no_values(op->schema()))
    return std::nullopt;
  return op;
}

bool chooses_by_device(const c10::OperatorName& name) {
  return name.overload_name.empty() &&
         is_among(name.name, {"aten::copy_", "aten::convolution", "aten::_convolution",
                              "aten::convolution_backward"});
}

}  // namespace ranksim::gpu
