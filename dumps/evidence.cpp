#include "dumps/evidence.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/support/text.hpp"

namespace ranksim::dumps {
namespace {

using detail::count_of;
using detail::format_ranks;

constexpr std::size_t meetings_shown_max = 4;

std::string title_of(const Meeting& meeting) {
  const Group& group = *meeting.group;
  const std::string place =
      group.is_world ? group.title()
                     : fmt::format("{} ({})", group.title(), format_ranks(group.members));
  if (meeting.operation().is_transfer()) return "a transfer on " + place;
  return fmt::format("collective {} of {}", meeting.number, place);
}

std::string at_frame(const RecordedCall& call) {
  return call.stack->empty() ? "" : fmt::format(", at {}", detail::first_line(*call.stack));
}

/// A line for each thing that its callers did.
std::string describe_calls(const Meeting& meeting) {
  std::map<std::string, std::vector<int>> ranks_by_deed;
  for (const auto& [rank, call] : meeting.arrivals)
    ranks_by_deed[call->operation->describe() + at_frame(*call)].push_back(rank);
  std::vector<std::pair<std::vector<int>, std::string>> deeds;
  deeds.reserve(ranks_by_deed.size());
  for (const auto& [deed, ranks] : ranks_by_deed) deeds.emplace_back(ranks, deed);
  std::ranges::sort(deeds);
  std::string text;
  for (std::size_t index = 0; index < std::min(deeds.size(), meetings_shown_max); ++index)
    text += fmt::format("\n  {}: {}", format_ranks(deeds[index].first), deeds[index].second);
  if (deeds.size() > meetings_shown_max) text += "\n  and more";
  return text;
}

class NoteTaker {
 public:
  NoteTaker(const Job& job, const Survey& survey, const WaitGraph& graph, const Standoff& standoff)
      : job_(&job), survey_(&survey), graph_(&graph), standoff_(&standoff) {}

  std::vector<std::string> take() && {
    on_the_job();
    on_the_calls();
    on_the_suspects();
    on_the_doubts();
    return std::move(notes_);
  }

 private:
  using Cause = Standoff::Cause;

  template <class... Arguments>
  void note(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    notes_.push_back(fmt::format(format, std::forward<Arguments>(arguments)...));
  }

  void note_ranks(const std::set<int>& ranks, std::string_view what) {
    if (!ranks.empty()) note("{}: {}", format_ranks(std::vector(ranks.begin(), ranks.end())), what);
  }

  bool blames_nobody() const {
    return standoff_->cause == Cause::none || standoff_->cause == Cause::unclear;
  }

  void on_the_job() {
    std::int64_t calls = 0;
    std::int64_t wrapped = 0;
    for (const Dump* const dump : job_->dumps) {
      if (dump == nullptr) continue;
      calls += std::ssize(dump->calls);
      wrapped += dump->has_wrapped ? 1 : 0;
    }
    note("read {} from {} of {}{}", count_of(calls, "call"),
         job_->ranks - std::ssize(job_->missing), count_of(job_->ranks, "rank"),
         wrapped == 0 ? "" : fmt::format("; the buffer had wrapped on {}", wrapped));
    if (calls == 0)
      note("the recorder is off if TORCH_FR_BUFFER_SIZE is 0, as it is by default in PyTorch 2.9");
    if (!job_->missing.empty()) note("there is no dump of {}", format_ranks(job_->missing));
    if (!job_->is_size_known && (blames_nobody() || standoff_->is_tie))
      note("the dumps do not give the job's size; if it had more ranks, pass --ranks");
    for (const Group& group : job_->groups) {
      if (group.implied.empty()) continue;
      note("{} is taken to include {}, which no group like it does", group.title(),
           format_ranks(group.implied));
    }
  }

  void on_the_calls() {
    const std::vector<Blockage>& blockages =
        blames_nobody() ? graph_->blockages() : standoff_->blockages;
    const std::vector<Meeting>& unhindered = graph_->unhindered();
    const auto oldest = std::ranges::min_element(unhindered, {}, &Meeting::time_ns);
    const bool is_absence = standoff_->cause == Cause::absence;
    if (oldest != unhindered.end() &&
        (blames_nobody() || (is_absence && oldest->group->is_inferred)))
      on_unhindered(*oldest);
    for (std::size_t index = 0; index < std::min(blockages.size(), meetings_shown_max); ++index)
      on_blockage(blockages[index]);
    const std::size_t unshown =
        graph_->blockages().size() - std::min(blockages.size(), meetings_shown_max);
    if (unshown > 0)
      note("ranks also wait in {}", count_of(static_cast<std::int64_t>(unshown), "more call"));
    if (!survey_->old_disputes.empty()) {
      const Meeting& dispute = survey_->old_disputes.front();
      note("long before, ranks disagreed on {}, and went on:{}", title_of(dispute),
           describe_calls(dispute));
    }
  }

  void on_blockage(const Blockage& blockage) {
    std::string text = title_of(blockage) + ":" + describe_calls(blockage);
    const auto add = [&](const std::vector<int>& ranks, std::string_view what) {
      if (!ranks.empty()) text += fmt::format("\n  {}: {}", format_ranks(ranks), what);
    };
    add(blockage.behind, "issued, but not reached");
    add(blockage.absent, "not issued");
    add(blockage.unseen, "unknown");
    notes_.push_back(std::move(text));
  }

  void on_unhindered(const Meeting& meeting) {
    note("{} is unfinished on {}, though all that are known to take part have issued it:{}",
         title_of(meeting), format_ranks(meeting.unfinished()), describe_calls(meeting));
    std::int64_t surplus = 0;
    for (const Arrival& arrival : meeting.arrivals) surplus += arrival.call->operation->surplus;
    if (surplus != 0) {
      note("its splits disagree: in all, the ranks send {} {} than they expect",
           count_of(std::abs(surplus), "element"), surplus > 0 ? "more" : "less");
    } else {
      note("dumps show no op, root or splits, and no fault of a network or a device{}",
           meeting.group->is_inferred ? "; nor a member that has never called on its group" : "");
    }
    std::set<int> idle;
    for (int rank = 0; meeting.group->is_inferred && rank < job_->ranks; ++rank) {
      if (graph_->standing(rank) == WaitGraph::Standing::idle && !meeting.group->index_of(rank))
        idle.insert(rank);
    }
    note_ranks(idle, "in no call, and so perhaps a member that has not come");
  }

  void on_the_suspects() {
    std::map<std::string, std::set<int>> ranks_by_state;
    for (const int rank : standoff_->suspects) {
      const Dump* const dump = job_->dump_of(rank);
      if (dump == nullptr) continue;
      std::string state = "has recorded no call";
      if (graph_->standing(rank) == WaitGraph::Standing::held) {
        state = "the device has not begun a call that the peers' devices have";
      } else if (!dump->calls.empty()) {
        state = fmt::format("{} {} on {}{}",
                            dump->calls.back().is_finished() ? "in no call; the last was"
                                                             : "unlike the others, still in",
                            dump->calls.back().operation->name,
                            job_->group_of(rank, dump->calls.back()).title(),
                            at_frame(dump->calls.back()));
      }
      if (ranks_by_state.size() < meetings_shown_max || ranks_by_state.contains(state))
        ranks_by_state[state].insert(rank);
    }
    for (const auto& [state, ranks] : ranks_by_state) note_ranks(ranks, state);
    if (standoff_->cause == Cause::silence) {
      note("{}a rank without a dump may be dead, or stuck in a call that no other dump shows",
           standoff_->suspects.size() > 1 ? "one of them would be enough; " : "");
    }
    if (standoff_->is_tie) note("the vote is a tie, so the diagnosis names each side");
    if (!standoff_->likelier.empty()) {
      note("the likelier culprit is {}, going by what the groups like its own did",
           format_ranks(standoff_->likelier));
    }
  }

  void on_the_doubts() {
    note_ranks(survey_->stale, "dumped earlier than the others, which finished later calls");
    note_ranks(survey_->overwritten, "what is left in the buffer cannot be paired with the others");
    for (const Group* const group : survey_->miscounted)
      note("the members of {} number their calls differently", group->title());
    if (!blames_nobody()) {
      if (job_->is_gloo && standoff_->cause == Cause::absence)
        note("Gloo records no send or receive, so a rank in no call may be in one of those");
      return;
    }
    if (!survey_->open.empty() && !survey_->doubtful.empty()) {
      const Meeting& meeting = survey_->doubtful.front();
      note("{} may have failed, since no call followed it:{}", title_of(meeting),
           describe_calls(meeting));
    }
    if (!survey_->lingering.empty()) {
      const Meeting& meeting = survey_->lingering.front();
      note("{} is unfinished on {}, though the others have {} it", title_of(meeting),
           format_ranks(meeting.unfinished()), job_->is_gloo ? "finished or failed" : "finished");
    }
    if (job_->is_gloo && graph_->unhindered().empty()) {
      note("Gloo records no send or receive, and marks a call that failed as finished{}",
           job_->missing.empty() ? "" : "; if the job failed, begin with the ranks without a dump");
    }
  }

  const Job* job_;
  const Survey* survey_;
  const WaitGraph* graph_;
  const Standoff* standoff_;
  std::vector<std::string> notes_;
};

}  // namespace

std::vector<std::string> notes_on(const Job& job, const Survey& survey, const WaitGraph& graph,
                                  const Standoff& standoff) {
  return NoteTaker(job, survey, graph, standoff).take();
}

std::string conclusion_of(const Standoff& standoff) {
  const std::string suspects = format_ranks(standoff.suspects);
  switch (standoff.cause) {
    case Standoff::Cause::none: return "nothing is stuck in these dumps";
    case Standoff::Cause::dispute: return "ranks disagree on a call";
    case Standoff::Cause::absence:
      if (standoff.outvoted.empty()) return suspects + " did not come to a call";
      return fmt::format("{} made a call that {} did not", format_ranks(standoff.outvoted),
                         suspects);
    case Standoff::Cause::cycle: return "ranks wait for each other";
    case Standoff::Cause::silence: return fmt::format("ranks wait for {}, with no dump", suspects);
    case Standoff::Cause::unclear: break;
  }
  return "the evidence is too thin to blame any rank";
}

}  // namespace ranksim::dumps
