#include <algorithm>
#include <climits>

#include "core/model/call.hpp"
#include "core/numerics/convert.hpp"
#include "core/support/assert.hpp"
#include "scenarios/language/script.hpp"

// The arguments of a call are the program's to get wrong, so a root outside its group or a dtype
// that an op refuses is a finding of the run, as it would be in C++, and not an error in the file.
namespace ranksim::scenarios {
namespace {

using detail::CallKind;
using Splits = ProcessGroup::Splits;

/// `group`, `timeout` and `async`.
class CallSettings {
 public:
  CallSettings(const Fields& fields, const StepSource& source)
      : group_(fields.find("group") ? fields.find("group") : source.declarations.batch_group,
               source),
        options_{.site = source.site},
        in_batch_(source.declarations.in_batch) {
    if (const auto timeout = fields.find("timeout")) options_.timeout = timeout->timeout();
    if (const auto handle = fields.find("async")) {
      if (in_batch_) refuse(handle->site(), "async: put it on the batch, not on a call inside it");
      if (handle->is_flag())
        handle->expected("a name for 'wait' to take; without 'async' the call blocks");
      handle_ = source.declarations.handles.declare(handle->text());
    }
  }

  const GroupChoice& group() const { return group_; }

  /// `issue(group, options)` makes the call's async form.
  template <class Issue>
  void run(Frame& frame, Issue issue) const {
    const auto group = group_.on(frame);
    if (!group) return;
    const Work work = issue(*group, options_);
    if (handle_) {
      frame.handles[handle_->index].push_back(work);
    } else if (!in_batch_) {
      work.wait(options_.site);
    }
  }

 private:
  GroupChoice group_;
  CallOptions options_;
  bool in_batch_;
  std::optional<Symbol> handle_;
};

/// One that no group has is a slip of the hand.
int read_rank(Value value, const Declarations& declarations) {
  if (declarations.expects_misuse) return value.small_integer(INT_MIN);
  return value.small_integer(0, declarations.ranks - 1);
}

/// A rank within the group, `next` or `prev`.
struct Peer {
  static Peer read(Value value, const Declarations& declarations) {
    if (value.is_word("next")) return {.rank = 1, .is_relative = true};
    if (value.is_word("prev")) return {.rank = -1, .is_relative = true};
    value.number("a rank, next or prev", {"next", "prev"});
    return {.rank = read_rank(value, declarations)};
  }
  int in(const ProcessGroup& group) const {
    return is_relative ? (group.rank() + rank + group.size()) % group.size() : rank;
  }

  int rank = 0;
  bool is_relative = false;
};

ReduceOp read_op(const Fields& fields) {
  const auto word = fields.find("op");
  const auto factor = fields.find("factor");
  ReduceOp op = ReduceOp::sum;
  if (word && (word->is_word("band") || word->is_word("bor") || word->is_word("bxor"))) {
    refuse(word->site(),
           "op: NCCL has no bitwise ops such as '{}'; on bool, use min for and, and max for or",
           word->text());
  }
  if (word && word->is_word("mean")) {
    op = ReduceOp::avg;
  } else if (word && word->is_word("prod")) {
    op = ReduceOp::product;
  } else if (word) {
    constexpr auto names =
        std::to_array<std::string_view>({"sum", "product", "min", "max", "avg", "premul_sum"});
    op.kind = static_cast<ReduceOp::Kind>(word->choice(names));
  }
  if (op.kind == ReduceOp::Kind::premul_sum) {
    op.factor = detail::to_double(fields.require("factor").number());
  } else if (factor) {
    refuse(factor->site(), "factor: only 'op: premul_sum' takes one");
  }
  return op;
}

Splits read_splits(const std::optional<Value>& value) {
  Splits splits;
  if (!value) return splits;
  for (const Value& item : value->list()) splits.push_back(item.integer());
  return splits;
}

CallKind kind_named(std::string_view verb) {
  auto kind = CallKind::all_reduce;
  while (name_of(kind) != verb) kind = static_cast<CallKind>(static_cast<int>(kind) + 1);
  return kind;
}

std::vector<std::string_view> keys_of(CallKind kind) {
  switch (kind) {
    case CallKind::all_reduce: return {"tensor", "op", "factor"};
    case CallKind::reduce: return {"tensor", "root", "op", "factor"};
    case CallKind::broadcast: return {"tensor", "root"};
    case CallKind::all_gather: return {"input", "output"};
    case CallKind::reduce_scatter: return {"input", "output", "op", "factor"};
    case CallKind::gather:
    case CallKind::scatter: return {"input", "output", "root"};
    case CallKind::all_to_all: return {"input", "output", "input_splits", "output_splits"};
    case CallKind::send: return {"tensor", "to"};
    case CallKind::recv: return {"tensor", "from"};
    default: return {};
  }
}

struct CallStep {
  void operator()(Frame& frame) const {
    settings.run(frame, [&](const ProcessGroup& group, const CallOptions& options) {
      return issue(frame, group, options);
    });
  }

  Work issue(const Frame& frame, const ProcessGroup& group, const CallOptions& options) const {
    const int other = peer.in(group);
    // Off the root, the root's tensor of a gather or scatter need not exist.
    const auto tensor = [&](const std::optional<Symbol>& symbol, CallKind only_at_root_of) {
      const bool is_needed = symbol && (kind != only_at_root_of || other == group.rank());
      return is_needed ? frame.tensor(*symbol, options.site) : Tensor();
    };
    const Tensor in = tensor(input, CallKind::scatter);
    const Tensor out = tensor(output, CallKind::gather);
    switch (kind) {
      case CallKind::all_reduce: return group.all_reduce_async(in, op, options);
      case CallKind::reduce: return group.reduce_async(in, other, op, options);
      case CallKind::broadcast: return group.broadcast_async(in, other, options);
      case CallKind::all_gather: return group.all_gather_async(out, in, options);
      case CallKind::reduce_scatter: return group.reduce_scatter_async(out, in, op, options);
      case CallKind::gather: return group.gather_async(out, in, other, options);
      case CallKind::scatter: return group.scatter_async(out, in, other, options);
      case CallKind::all_to_all:
        return group.all_to_all_async(out, in, output_splits, input_splits, options);
      case CallKind::send: return group.send_async(in, other, options);
      case CallKind::recv: return group.recv_async(in, other, options);
      case CallKind::barrier: return group.barrier_async(options);
      default: detail::broken_invariant("no verb makes this call");
    }
  }

  CallKind kind;
  CallSettings settings;
  ReduceOp op;
  std::optional<Symbol> input{};  // Or the call's only tensor.
  std::optional<Symbol> output{};
  Peer peer{};
  Splits input_splits{};
  Splits output_splits{};
};

}  // namespace

Action read_call(const StepSource& source) {
  const CallKind kind = kind_named(source.arguments.name());
  std::vector<std::string_view> keys = keys_of(kind);
  const auto takes = [&keys](std::string_view key) { return std::ranges::count(keys, key) > 0; };
  std::ranges::copy(call_setting_keys, std::back_inserter(keys));
  const Fields fields(source.arguments, keys);
  const Symbols& tensors = source.declarations.tensors;

  CallStep step{kind, CallSettings(fields, source), read_op(fields)};
  if (takes("tensor")) step.input = tensors.find(fields.require("tensor"));
  if (takes("input")) {
    // The root's side may be left out of a step that `only` keeps from the root.
    const auto side = [&](std::string_view key, CallKind optional_in) -> std::optional<Symbol> {
      if (kind == optional_in && !fields.find(key)) return std::nullopt;
      return tensors.find(fields.require(key));
    };
    step.input = side("input", CallKind::scatter);
    step.output = side("output", CallKind::gather);
  }
  if (const auto root = fields.find("root")) step.peer.rank = read_rank(*root, source.declarations);
  if (takes("to")) step.peer = Peer::read(fields.require("to"), source.declarations);
  if (takes("from")) step.peer = Peer::read(fields.require("from"), source.declarations);
  step.input_splits = read_splits(fields.find("input_splits"));
  step.output_splits = read_splits(fields.find("output_splits"));
  return step;
}

Action read_batch(const StepSource& source) {
  // Either a list of calls, with the settings beside the verb, or a map of `steps` and settings.
  const bool is_map = source.arguments.is_map();
  const Fields fields =
      is_map ? Fields(source.arguments, {"steps", "group", "timeout", "async"}) : source.step;
  for (const std::string_view key : call_setting_keys) {
    const auto beside = source.step.find(key);
    if (is_map && beside)
      refuse(beside->site(), "{}: put it inside the batch, beside its 'steps'", key);
  }
  CallSettings settings(fields, source);

  Declarations& declarations = source.declarations;
  std::optional<Reach> reach;
  if (const RankSet* const members = settings.group().members(declarations))
    reach.emplace(declarations, declarations.reach & *members);
  declarations.in_batch = true;
  declarations.batch_group = fields.find("group");
  Action calls = read_steps(is_map ? fields.require("steps") : source.arguments, declarations);
  declarations.in_batch = false;
  declarations.batch_group.reset();

  return [settings = std::move(settings), calls = std::move(calls)](Frame& frame) {
    settings.run(frame, [&](const ProcessGroup& group, const CallOptions& options) {
      return group.batch_async([&] { calls(frame); }, options);
    });
  };
}

Action read_wait(const StepSource& source) {
  std::vector<Symbol> handles;
  for (const Value& name : source.arguments.at_least_one())
    handles.push_back(source.declarations.handles.find(name));
  return [handles = std::move(handles), site = source.site](Frame& frame) {
    for (const Symbol& handle : handles) {
      std::vector<Work>& pending = frame.handles[handle.index];
      for (const Work& work : pending) work.wait(site);
      pending.clear();
    }
  };
}

}  // namespace ranksim::scenarios
