#include "shapes_call.hpp"

#include <ATen/ThreadLocalState.h>

#include "indices.hpp"
#include "made_up.hpp"
#include "twins.hpp"

namespace ranksim::gpu {

void ShapesCall::run(c10::function_ref<void()> compute, c10::Stream stream, bool host_waits) {
  const auto shapes = can_be_left_out() ? Shapes::of(op_, rules_, arguments_) : nullptr;
  const std::vector<Claim> claims = OpWork(rules_, arguments_).claims();
  const auto is_blank = [](const Claim& each) { return each.allocation->is_blank; };
  const bool is_small =
      !shapes || !(shapes->has_large_result() || std::ranges::any_of(claims, is_blank));
  std::optional<std::string> failure;
  if (is_small) {
    try {
      compute();
      return;
    } catch (const c10::Error& error) {
      // Made-up values may fail an assertion, or be a singular matrix.
      if (!shapes || !reads_made_up(claims)) throw;
      failure = error.msg();
    }
  }
  require_true_indices_in_range(rules_, arguments_);
  if (failure || rules_.asserts) tell_of_void_test(op_, failure, reading_site());
  leave_out(*shapes, stream, host_waits);
}

void ShapesCall::note_computed(const OpWork& work) {
  const std::vector<Claim> claims = work.claims();
  has_computed_with_made_up_ = reads_made_up(claims);
  mark_results(claims, has_computed_with_made_up_);
}

std::function<void()> ShapesCall::following_made_up(std::function<void()> deed,
                                                    const OpWork& work) const {
  return [op = op_, asserts = rules_.asserts, deed = std::move(deed), claims = work.claims(),
          site = reading_site(), tell = teller_of_copy(rules_, arguments_)] {
    const bool is_made_up = reads_made_up(claims);
    try {
      deed();
      if (is_made_up && asserts) tell_of_void_test(op, {}, site);
    } catch (const c10::Error& error) {
      if (!is_made_up) throw;
      tell_of_void_test(op, error.msg(), site);
    }
    mark_results(claims, is_made_up);
    if (tell) tell();
  };
}

void ShapesCall::tell_of_reads() const {
  if (!has_computed_with_made_up_) return;
  if (rules_.asserts) {
    tell_of_void_test(op_, {}, reading_site());
  } else if (const std::function<void()> tell = teller_of_copy(rules_, arguments_)) {
    tell();
  } else {
    tell_if_read(op_, rules_, arguments_, results());
  }
}

/// Otherwise the host needs its values, or meta kernels know nothing of its tensors.
bool ShapesCall::can_be_left_out() const {
  if (is_sparse_ || rules_.needs_values(arguments_)) return false;
  if (rules_.is_copy && arguments_[0].toTensor().is_cpu()) return false;
  bool can = true;
  for (std::size_t index = 0; index < arguments_.size(); ++index) {
    each_tensor(arguments_[index], [&](const at::Tensor& each) {
      can &= !rules_.arguments[index].selects_by(each) && !each.is_meta() &&
             each.layout() == c10::kStrided;
      if (can && each.is_cuda()) require_memory(each);
    });
  }
  return can;
}

void ShapesCall::leave_out(const Shapes& shapes, c10::Stream stream, bool host_waits) {
  stack_.resize(first_);
  std::ranges::move(shapes.make_results(arguments_), std::back_inserter(stack_));
  if (!rules_.fills_results) {
    log_undefined(results()[0].toTensor().storage());
    return;
  }
  OpWork work(rules_, arguments_);
  work.add_results(results());
  const MakingUp making_up(rules_, work);
  std::int64_t action = 0;
  if (has_actions() && std::ranges::any_of(making_up.claims, is_claimed)) {
    action = add_action(making_up.claims, [making_up, state = at::ThreadLocalState()] {
      const at::ThreadLocalStateGuard as_then(state);
      making_up();
    });
  } else {
    making_up();
  }
  work.log_on(stream, action, !host_waits);
}

}  // namespace ranksim::gpu
