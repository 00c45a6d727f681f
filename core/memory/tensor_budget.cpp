#include "core/memory/tensor_budget.hpp"

#include "core/memory/machine_memory.hpp"
#include "core/support/reject.hpp"
#include "core/support/text.hpp"

namespace ranksim::detail {

TensorBudget::TensorBudget(const Options& options)
    : limit_(options.limits.memory ? *options.limits.memory : usable_memory()),
      is_default_(!options.limits.memory) {}

std::string TensorBudget::describe_limit() const {
  return fmt::format("the limit of {} on tensor memory (limits.memory{})",
                     format_bytes(static_cast<double>(limit_)),
                     is_default_ ? ", by default 3/4 of the machine's" : "");
}

bool TensorBudget::take(std::int64_t bytes) {
  if (bytes > limit_ - taken_) return false;
  taken_ += bytes;
  return true;
}

void TensorBudget::refuse_run(Site site, const std::string& cause) {
  std::string message =
      fmt::format("{}, over {}; a meta tensor needs none", cause, describe_limit());
  if (site.line != 0) message = fmt::format("{}:{}: {}", site.file, site.line, message);
  if (!refusal_) refusal_ = message;
  reject(site, "{}", message);
}

}  // namespace ranksim::detail
