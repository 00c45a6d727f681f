#include <climits>
#include <ranksim/statistics.hpp>

#include "scenarios/language/script.hpp"

namespace ranksim::scenarios {

Action read_mean_var(const StepSource& source) {
  const Fields fields(source.arguments, {"tensor", "dim", "mean", "var", "keepdim", "unbiased",
                                         "sync", "group", "timeout"});
  Symbols& tensors = source.declarations.tensors;
  const Symbol samples = tensors.find(fields.require("tensor"));
  const auto declare = [&](std::string_view key) {
    const auto name = fields.find(key);
    Symbol result = tensors.declare(name ? name->text() : std::string(key));
    source.declarations.tensor_plan.note_like(result.index, samples.index);
    return result;
  };
  const Symbol mean = declare("mean");
  const Symbol var = declare("var");
  if (mean.index == var.index) refuse(source.site, "mean_var: 'mean' and 'var' need two names");

  MomentOptions moments;
  if (const auto dim = fields.find("dim")) moments.dim = dim->small_integer(INT_MIN);
  if (const auto keepdim = fields.find("keepdim")) moments.keepdim = keepdim->flag();
  if (const auto unbiased = fields.find("unbiased")) moments.unbiased = unbiased->flag();
  if (const auto sync = fields.find("sync")) moments.sync = sync->flag();
  CallOptions options{.site = source.site};
  if (const auto timeout = fields.find("timeout")) {
    if (!moments.sync) refuse(timeout->site(), "timeout: with 'sync: false' there is no call");
    options.timeout = timeout->timeout();
  }

  return [samples, mean, var, moments, options,
          choice = GroupChoice(fields.find("group"), source)](Frame& frame) {
    const auto group = choice.on(frame);
    if (!group) return;
    const MeanVar result = mean_var(*group, frame.tensor(samples, options.site), moments, options);
    frame.tensors[mean.index] = result.mean;
    frame.tensors[var.index] = result.var;
  };
}

}  // namespace ranksim::scenarios
