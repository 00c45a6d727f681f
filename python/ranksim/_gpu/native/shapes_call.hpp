#pragma once

#include <c10/util/FunctionRef.h>

#include "shapes.hpp"

namespace ranksim::gpu {

/// What `shapes_only` adds to one call of an op: it leaves the op out if that is large, and follows
/// made-up values through it if not.
class ShapesCall {
 public:
  /// `stack` ends with the `arguments`, and gets the results in their place.
  ShapesCall(const c10::OperatorHandle& op, const OpRules& rules, bool is_sparse,
             std::span<const c10::IValue> arguments, c10::Stack& stack)
      : op_(op),
        rules_(rules),
        is_sparse_(is_sparse),
        arguments_(arguments),
        stack_(stack),
        first_(stack.size() - arguments.size()) {}

  /// `compute` runs the op on values, and calls one of the next two.
  void run(c10::function_ref<void()> compute, c10::Stream stream, bool host_waits);
  void note_computed(const OpWork& work);
  /// Whether a deferred op's inputs are made up shows only once they have come.
  std::function<void()> following_made_up(std::function<void()> deed, const OpWork& work) const;
  /// Once the host has waited for the op, since the run must not hear of them before.
  void tell_of_reads() const;

 private:
  std::span<const c10::IValue> results() const { return std::span(stack_).subspan(first_); }
  bool can_be_left_out() const;
  void leave_out(const Shapes& shapes, c10::Stream stream, bool host_waits);

  const c10::OperatorHandle& op_;
  const OpRules& rules_;
  bool is_sparse_;
  std::span<const c10::IValue> arguments_;
  c10::Stack& stack_;
  std::size_t first_;
  bool has_computed_with_made_up_ = false;
};

}  // namespace ranksim::gpu
