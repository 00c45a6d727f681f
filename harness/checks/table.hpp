#pragma once

#include <array>

#include "harness/checks/check.hpp"

// The kinds of finding, and their checks. `expect`, `checks`, the merging of findings, their
// advice, the schema and the manual follow this table.
namespace ranksim::harness {

/// It may give null, if a run with these options has no need of the check.
using MakeCheck = std::unique_ptr<Check>(const Options&);

// Each has a file of its own.
MakeCheck make_mismatch_check, make_program_error_check, make_stall_check,
    make_unmatched_collective_check, make_limit_check, make_accident_check, make_shared_gpu_check,
    make_buffer_race_check, make_stream_race_check, make_undefined_data_check,
    make_group_lists_check, make_corruption_check, make_divergence_check, make_non_finite_check,
    make_overflow_check, make_precision_check, make_pairing_check, make_group_order_check,
    make_stale_key_check, make_sampler_check, make_straggler_check, make_no_group_check,
    make_unfired_fault_check, make_different_lines_check, make_held_back_check,
    make_join_terms_check, make_replica_check, make_shard_check, make_batches_check,
    make_passes_check, make_file_race_check, make_no_update_check, make_step_counts_check,
    make_made_up_value_check;

enum class Reach {
  all_backends,
  seen_only_emulated,    ///< A real run may have it, and its report says that nobody looked.
  arises_only_emulated,  ///< It takes faults, programs or options that a real backend refuses.
};

struct FindingKind {
  std::string_view name;
  std::string_view summary;
  /// For a finding whose check has nothing more exact to say.
  Advice help{};
  /// Null if another kind's check finds it.
  MakeCheck* make = nullptr;
  /// Without the others, a run that has not done its work could pass.
  bool is_optional = false;
  Reach reach = Reach::all_backends;
  /// It says that ranks made different calls.
  bool is_out_of_step = false;
  /// Whatever stall comes after it may follow from it.
  bool explains_any_stall = false;
  /// A restart excuses it, if a fault has caused it.
  bool may_end_an_attempt = false;
};

/// The checks run in this order.
inline constexpr auto finding_table = std::to_array<FindingKind>({
    {.name = "mismatch",
     .summary = "Calls that pair differ in their arguments.",
     .help = {"make the same calls, with the same arguments, on every rank of the group"},
     .make = make_mismatch_check,
     .is_out_of_step = true,
     .explains_any_stall = true},
    {.name = "usage", .summary = "A call had bad arguments.", .make = make_program_error_check},
    {.name = "bad_access",
     .summary = "A kernel, a call or the host used memory that it may not use.",
     .help = {"check the pointer, its GPU, and the count against the size of the allocation"},
     .reach = Reach::arises_only_emulated},
    {.name = "exception", .summary = "An exception left the program.", .may_end_an_attempt = true},
    {.name = "check_failed", .summary = "One of the program's own checks failed."},
    {.name = "deadlock",
     .summary = "Ranks wait for each other in a cycle.",
     .help = {"make these calls in one order on every rank"},
     .make = make_stall_check,
     .is_out_of_step = true},
    {.name = "late_rank",
     .summary = "A call timed out while a rank was still busy.",
     .help = {"give this call a longer timeout, or share out the work before it"},
     .may_end_an_attempt = true},
    {.name = "network",
     .summary = "Trouble in the network ended the job.",
     .help = {"allow a longer timeout, or catch the error and retry or regroup",
              "allow a longer timeout, or allow restarts",
              "poll ncclCommGetAsyncError, and abort and make the communicator again; or allow "
              "restarts"},
     .may_end_an_attempt = true},
    {.name = "store_lost",
     .summary = "The store went away while ranks needed it.",
     .help = {"catch NetworkError and ask for store() again, or allow restarts", resume_advice},
     .may_end_an_attempt = true},
    {.name = "unmatched_call",
     .summary = "A rank waits for ranks that have ended.",
     .help = {"look for a call under a condition, or a loop whose length differs between ranks"},
     .make = make_unmatched_collective_check,
     .is_out_of_step = true},
    {.name = "limit",
     .summary = "The run kept moving, and never finished.",
     .help = {"look for endless polling, or raise the limit"},
     .make = make_limit_check},
    {.name = "rank_lost",
     .summary = "A rank crashed or hung, and the job did not recover.",
     .help = {"catch CommError and call regroup(), or allow restarts", resume_advice,
              resume_advice},
     .make = make_accident_check,
     .may_end_an_attempt = true},
    {.name = "shared_gpu",
     .summary = "Two members of a group use one GPU.",
     .help = {.cpp = "call torch.cuda.set_device(local_rank) before the first tensor or collective",
              .cuda = "call cudaSetDevice with a GPU of each rank's own, before ncclCommInitRank"},
     .make = make_shared_gpu_check,
     .reach = Reach::arises_only_emulated,
     .explains_any_stall = true},
    {.name = "buffer_race",
     .summary = "A tensor was used while a call had it.",
     .help = {.cpp = "wait for the call first, or give it a tensor of its own",
              .cuda = "give each output memory of its own, or make the calls in separate groups"},
     .make = make_buffer_race_check,
     .is_optional = true,
     .reach = Reach::seen_only_emulated},
    {.name = "stream_race",
     .summary = "Nothing orders two uses of the same memory, of which one writes.",
     .make = make_stream_race_check,
     .is_optional = true},
    {.name = "undefined_data",
     .summary = "Data that has no defined value reached a result or a decision.",
     .make = make_undefined_data_check,
     .is_optional = true},
    {.name = "corruption",
     .summary = "A flipped bit reached a result that the program kept.",
     .help = {"compare checksums across ranks, and discard() and retry where they differ",
              "compare checksums across ranks, and make the call again where they differ"},
     .make = make_corruption_check,
     .is_optional = true,
     .reach = Reach::arises_only_emulated},
    {.name = "divergence",
     .summary = "Tensors that should be replicas differ.",
     .help = {"look for a local update, or a seed or input that differs between ranks"},
     .make = make_divergence_check,
     .is_optional = true},
    {.name = "nondeterminism",
     .summary = "Two runs with one seed went differently.",
     .help = {"take time from now() and numbers from random(), and keep no state between runs",
              "seed every generator, and keep files that a run reads back in RANKSIM_RUN_DIR"},
     .is_optional = true,
     .reach = Reach::arises_only_emulated},
    {.name = "non_finite",
     .summary = "A NaN or an infinity entered a call, or reached a weight.",
     .help = {"check for it on every rank, agree by an all_reduce, and skip the step together"},
     .make = make_non_finite_check,
     .is_optional = true,
     .reach = Reach::seen_only_emulated},
    {.name = "overflow",
     .summary = "A reduction overflowed its dtype.",
     .help = {"scale the inputs down first, as avg does, or reduce in float32"},
     .make = make_overflow_check,
     .is_optional = true,
     .reach = Reach::seen_only_emulated},
    {.name = "precision",
     .summary = "A reduction lost much of its result to rounding.",
     .help = {"reduce in a wider dtype; `ranksim precision` compares them"},
     .make = make_precision_check,
     .is_optional = true,
     .reach = Reach::seen_only_emulated},
    {.name = "pairing",
     .summary = "Calls that pair carry tensors with different labels.",
     .help = {"go through the tensors in one order on every rank"},
     .make = make_pairing_check,
     .is_optional = true},
    {.name = "group_order",
     .summary = "No one order of the calls on several groups fits all ranks.",
     .help = {"issue the calls of all groups in one order on every rank"},
     .make = make_group_order_check,
     .is_optional = true},
    {.name = "stale_key",
     .summary = "A rank read a key that was left from an earlier round or attempt.",
     .help = {"put attempt(), or a round that all ranks agree on, into the key",
              "put a round that all ranks agree on into the key"},
     .make = make_stale_key_check,
     .is_optional = true,
     .reach = Reach::seen_only_emulated,
     .explains_any_stall = true},
    {.name = "sampler",
     .summary = "Samplers overlap, leave samples out or repeat their order.",
     .help = {"give every rank the same size, options and epoch"},
     .make = make_sampler_check,
     .is_optional = true},
    {.name = "batches",
     .summary = "Ranks train on the same data where they should not, or the other way round.",
     .make = make_batches_check,
     .is_optional = true,
     .reach = Reach::arises_only_emulated},
    {.name = "file_race",
     .summary = "Nothing orders two ranks' uses of one file, of which one writes.",
     .make = make_file_race_check,
     .is_optional = true,
     .reach = Reach::arises_only_emulated},
    {.name = "no_update",
     .summary = "An optimizer's steps never change a parameter.",
     .make = make_no_update_check,
     .is_optional = true,
     .reach = Reach::arises_only_emulated},
    {.name = "made_up_value",
     .summary = "Under `shapes_only`, the program read a value that was never computed.",
     .help = {"if these values steer the program, run it at a small size without shapes_only too"},
     .make = make_made_up_value_check,
     .is_optional = true,
     .reach = Reach::arises_only_emulated},
    {.name = "resume",
     .summary = "A job that crashed and restarted did not end as the unbroken job did.",
     .reach = Reach::arises_only_emulated},
    {.name = "order_dependence",
     .summary = "What the program does depends on the order in which NCCL adds.",
     .reach = Reach::arises_only_emulated},
    {.name = "straggler",
     .summary = "One slow rank holds the job up.",
     .help = {"look at that rank's machine, or share out the work more evenly"},
     .make = make_straggler_check,
     .is_optional = true,
     .reach = Reach::seen_only_emulated},
    {.name = "no_group",
     .summary = "The processes never formed one group.",
     .help = {.cpp = "call init_process_group on every rank, with the RANK and WORLD_SIZE that it "
                     "is given",
              .cuda = "--ranks counts GPUs; give it the number that the program is to use, and "
                      "tell the program too if it has a flag for that"},
     .make = make_no_group_check,
     .is_optional = true,
     .reach = Reach::arises_only_emulated},
    {.name = "unfired_fault",
     .summary = "A fault never took effect.",
     .help = {"start it sooner, or aim it at ranks that talk to each other"},
     .make = make_unfired_fault_check,
     .is_optional = true},
});

/// These have no kind of their own. They add evidence to another's finding, or cases to its kind.
inline constexpr std::array supporting_checks{make_different_lines_check, make_held_back_check,
                                              make_group_lists_check,     make_join_terms_check,
                                              make_replica_check,         make_shard_check,
                                              make_passes_check,          make_step_counts_check};

const FindingKind& kind_of(const Finding& finding);
inline bool is_out_of_step(const Finding& finding) { return kind_of(finding).is_out_of_step; }

/// Those that these options ask for, other than `nondeterminism`, which spans two runs.
std::vector<std::unique_ptr<Check>> make_checks(const Options& options);

/// For `Report::unchecked`.
std::vector<std::string> unchecked_kinds(const Options& options);

/// Throws a UsageError if `expect` or `checks` names a kind that it cannot.
void validate_kinds(const Options& options);

}  // namespace ranksim::harness
