#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <ranksim/options.hpp>
#include <string>

namespace ranksim::detail {

/// `limits.memory`, for the host tensors of the ranks in one process. Tensors may outlive it, and
/// so share it.
class TensorBudget {
 public:
  explicit TensorBudget(const Options& options);

  std::int64_t limit() const { return limit_; }
  /// "the limit of 8 GiB on tensor memory (limits.memory)".
  std::string describe_limit() const;

  /// False, with nothing taken, if it would pass the limit.
  bool take(std::int64_t bytes);
  void give_back(std::int64_t bytes) { taken_ -= bytes; }
  std::int64_t taken() const { return taken_; }

  /// Throws a UsageError on a rank. The default limit depends on the machine, as no finding may, so
  /// the emulator gives the run up too, even if the program catches that.
  [[noreturn]] void refuse_run(Site site, const std::string& cause);
  const std::optional<std::string>& refusal() const { return refusal_; }

 private:
  std::int64_t limit_;
  bool is_default_;
  std::atomic<std::int64_t> taken_ = 0;
  std::optional<std::string> refusal_;
};

}  // namespace ranksim::detail
