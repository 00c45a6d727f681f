#include "dumps/scenario_writer.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/support/sort.hpp"
#include "core/support/text.hpp"
#include "harness/state/rank_sets.hpp"

namespace ranksim::dumps {
namespace {

/// "3", "0-3" or "[0-3, 8]", for ascending ranks.
std::string yaml_ranks(const std::vector<int>& ranks) {
  const std::string ranges = detail::format_ranges(ranks, ranks.size());
  return ranks.back() - ranks.front() < std::ssize(ranks) ? ranges : fmt::format("[{}]", ranges);
}

std::string with_line_prefix(std::string_view prefix, std::string_view lines) {
  return fmt::format("{}{}\n", prefix,
                     detail::replace_each(lines, '\n', fmt::format("\n{}", prefix)));
}

/// A call that went through is only background, and not worth a long replay.
bool is_cheap(const Meeting& meeting) {
  constexpr std::int64_t members_max = 64;
  constexpr std::int64_t elements_max = std::int64_t{1} << 28U;
  const std::int64_t members = std::ssize(meeting.group->members);
  return !meeting.operation().is_transfer() && members <= members_max &&
         members * meeting.operation().count <= elements_max;
}

bool precedes_on_some_rank(const Meeting& first, const Meeting& second) {
  return std::ranges::any_of(first.arrivals, [&](const Arrival& one) {
    const auto other = std::ranges::find(second.arrivals, one.rank, &Arrival::rank);
    return other != second.arrivals.end() && one.call->launch < other->call->launch;
  });
}

/// Times alone will not do: clocks differ, and a rank may come to a call long before its peers.
void follow_each_ranks_order(std::vector<const Meeting*>& meetings) {
  for (auto place = meetings.begin(); place != meetings.end(); ++place) {
    const auto next = std::find_if(place, meetings.end(), [&](const Meeting* candidate) {
      return std::none_of(place, meetings.end(), [&](const Meeting* other) {
        return precedes_on_some_rank(*other, *candidate);
      });
    });
    if (next != meetings.end()) std::rotate(place, next, std::next(next));
  }
}

/// The calls that went through on the groups nearest to the trouble, or else on the last used.
std::vector<const Meeting*> background_of(const Survey& survey, const Stops& stops,
                                          const Reading& reading) {
  std::vector<const Meeting*> meetings;
  for (const auto* const list : {&survey.recent, &stops.unhindered}) {
    for (const Meeting& meeting : *list) {
      if (is_cheap(meeting)) meetings.push_back(&meeting);
    }
  }
  detail::sort_stably(meetings, std::less(), &Meeting::time_ns);
  constexpr std::size_t groups_max = 2;
  std::set<const Group*> groups;
  for (const Blockage& blockage : reading.blockages) {
    if (groups.size() < groups_max) groups.insert(blockage.group);
  }
  for (auto last = meetings.rbegin(); reading.blockages.empty() && last != meetings.rend();
       ++last) {
    if (groups.size() < groups_max) groups.insert((*last)->group);
  }
  std::erase_if(meetings, [&](const Meeting* each) { return !groups.contains(each->group); });
  follow_each_ranks_order(meetings);
  return meetings;
}

/// Dumps have no roots, so the one is chosen that keeps the callers waiting: a rank that has not
/// come. In a dispute it is the odd rank, since a run holds each block against the root's.
int root_for(const Blockage& blockage) {
  if (blockage.is_agreed()) return *blockage.group->index_of(blockage.awaited().front());
  std::map<decltype(blockage.operation().terms()), std::vector<int>> sides;
  for (const auto& [rank, call] : blockage.arrivals)
    sides[call->operation->terms()].push_back(rank);
  const auto odd = std::ranges::min_element(sides, {}, [](const auto& side) {
    return std::pair(side.second.size(), -side.second.front());
  });
  return *blockage.group->index_of(odd->second.front());
}

/// A wide all_to_all would take a connection for each pair, and a barrier waits for the same ranks.
bool becomes_a_barrier(const Blockage& blockage) {
  constexpr std::size_t members_max = 256;
  return blockage.operation().kind == CallKind::all_to_all && blockage.is_agreed() &&
         blockage.group->members.size() > members_max;
}

/// One rank's part in a meeting.
struct Part {
  const Meeting* meeting;
  const RecordedCall* call;
  /// Of the meeting. Asking that again for each rank would cost ranks².
  bool is_agreed;
  CallKind kind = call->operation->kind;
  int root = 0;
};

class StepWriter {
 public:
  void add_text(std::string_view text) { steps_ += text; }

  /// Members that are not seen there do as the first caller does.
  void add_whole(const Meeting& meeting) {
    std::map<int, std::vector<Part>> parts;
    const bool is_agreed = meeting.is_agreed();
    for (const auto& [rank, call] : meeting.arrivals) parts[rank] = {{&meeting, call, is_agreed}};
    for (const int rank : harness::united(meeting.unseen, meeting.through))
      parts[rank] = {{&meeting, meeting.arrivals.front().call, is_agreed}};
    add_folded(parts, meeting.group->members, false);
  }

  void add_waits(const std::vector<Blockage>& blockages) {
    std::map<int, std::vector<Part>> parts;
    std::vector<int> order;
    for (const Blockage& blockage : blockages) {
      const int root = root_for(blockage);
      const bool is_agreed = blockage.is_agreed();
      const bool is_barrier = becomes_a_barrier(blockage);
      for (const auto& [rank, call] : blockage.arrivals) {
        if (parts[rank].empty()) order.push_back(rank);
        parts[rank].push_back({&blockage, call, is_agreed,
                               is_barrier ? CallKind::barrier : call->operation->kind, root});
      }
    }
    add_folded(parts, order, true);
  }

  std::string groups_key() const {
    std::string text;
    for (const auto& [label, group] : groups_)
      text += fmt::format("  {}: {}{}\n", label, yaml_ranks(group->members),
                          group->is_inferred ? "  # Inferred." : "");
    return text.empty() ? text : "groups:\n" + text;
  }

  std::string steps_key() const {
    std::string text;
    for (const auto& [name, fields] : tensors_)
      text += fmt::format("  - tensor: {{name: {}, {}, meta: true}}\n", name, fields);
    return steps_.empty() ? "steps: []\n" : "steps:\n" + text + steps_;
  }

 private:
  /// Ranks whose steps read alike share one.
  void add_folded(const std::map<int, std::vector<Part>>& parts, const std::vector<int>& order,
                  bool shows_callers) {
    std::map<std::string, std::vector<int>> ranks_by_step;
    std::vector<decltype(ranks_by_step)::iterator> steps;
    for (const int rank : order) {
      const auto [step, is_new] =
          ranks_by_step.try_emplace(step_for(parts.at(rank), shows_callers));
      step->second.push_back(rank);
      if (is_new) steps.push_back(step);
    }
    for (const auto& step : steps) {
      std::vector<int>& ranks = step->second;
      std::ranges::sort(ranks);
      steps_ += step->first;
      if (ranks != parts.at(ranks.front()).front().meeting->group->members)
        steps_ += fmt::format("    only: {}\n", yaml_ranks(ranks));
    }
  }

  std::string step_for(const std::vector<Part>& parts, bool shows_callers) {
    const std::string_view stack = *parts.front().call->stack;
    const std::size_t callers = stack.find('\n');
    std::string text;
    if (shows_callers && callers != std::string_view::npos)
      text = with_line_prefix("  # Called from ", stack.substr(callers + 1));
    if (parts.size() == 1) return text + "  - " + line_for(parts.front(), "");
    text += "  - batch:\n";
    // Each receive of a batch needs a tensor of its own.
    for (std::size_t index = 0; index < parts.size(); ++index)
      text += "      - " + line_for(parts[index], fmt::format("_{}", index));
    return text;
  }

  std::string line_for(const Part& part, std::string_view suffix) {
    const Operation& operation = *part.call->operation;
    const Group& group = *part.meeting->group;
    std::vector<std::string> fields = arguments_of(part, suffix);
    if (!group.is_world) {
      groups_[group.label] = &group;
      fields.push_back("group: " + group.label);
    }
    std::vector<std::string> remarks;
    if (!part.call->stack->empty()) remarks.emplace_back(detail::first_line(*part.call->stack));
    if (!operation.is_transfer() && part.meeting->number > 0)
      remarks.push_back(fmt::format("collective {}", part.meeting->number));
    std::string joined(name_of(part.kind));
    std::erase(joined, '_');
    if (operation.name != name_of(part.kind) && operation.name != joined)
      remarks.push_back("was " + operation.name);
    return fmt::format("{}: {{{}}}{}{}\n", name_of(part.kind), detail::join(fields),
                       remarks.empty() ? "" : "  # ", detail::join(remarks, "; "));
  }

  std::vector<std::string> arguments_of(const Part& part, std::string_view suffix) {
    const Operation& operation = *part.call->operation;
    const Group& group = *part.meeting->group;
    // An empty collective would wait for nobody here, where the real one did.
    const bool is_padded = operation.count == 0 && !operation.is_transfer() && part.is_agreed;
    const Shape block = is_padded ? Shape{1} : operation.shape;
    const auto own = [&] { return tensor(operation.dtype, block, suffix); };
    const auto all = [&](std::string_view role) {
      Shape blocks = block;
      blocks.insert(blocks.begin(), std::ssize(group.members));
      return tensor(operation.dtype, blocks, role);
    };
    const detail::CallType& type = detail::type_of(part.kind);
    const auto side = [&](detail::Blocks blocks, std::string_view role) {
      return is_wide(blocks) ? all(role) : own();
    };
    std::vector<std::string> fields;
    if (type.input != detail::Blocks::none && type.output != detail::Blocks::none) {
      fields = {"input: " + side(type.input, ""),
                "output: " + side(type.output, type.takes_splits() ? "_out" : "")};
    } else if (type.input != type.output) {
      fields = {"tensor: " + own()};
    }
    if (!part.is_agreed && operation.reduction > 0 && type.reduces)
      fields.push_back(
          fmt::format("op: {}", reduction_names.at(static_cast<std::size_t>(operation.reduction))));
    const bool has_own_root =
        !part.is_agreed && operation.root >= 0 && operation.root < std::ssize(group.members);
    if (type.has_root())
      fields.push_back(
          fmt::format("root: {}", has_own_root ? place_of(operation.root, group) : part.root));
    if (type.is_point_to_point())
      fields.push_back((part.kind == CallKind::send ? "to: " : "from: ") +
                       std::to_string(place_of(operation.peer, group)));
    return fields;
  }

  /// A scenario orders a group's members by rank, which PyTorch need not.
  static int place_of(int member, const Group& group) {
    if (group.recorded_order == nullptr) return member;
    return *group.index_of((*group.recorded_order)[static_cast<std::size_t>(member)]);
  }

  std::string tensor(DType dtype, const Shape& shape, std::string_view suffix) {
    std::string name = fmt::format("{}_{}{}", name_of(dtype), detail::join(shape, "x"), suffix);
    tensors_[name] = fmt::format("dtype: {}, shape: [{}]", name_of(dtype), detail::join(shape));
    return name;
  }

  std::map<std::string, const Group*> groups_;
  std::map<std::string, std::string> tensors_;
  std::string steps_;
};

/// Ranks that must not seem to have returned compute until long after the others' timeout.
std::string idling_step(const std::vector<int>& ranks, std::string_view reason) {
  if (ranks.empty()) return "";
  return fmt::format("  - compute: 1h  # {}\n    only: {}\n", reason, yaml_ranks(ranks));
}

/// An unknown rank that returned in the end would vote with those that have. So it hangs, but only
/// after the others' timeout, so that it is not the cause of that.
std::string faults_key(const Reading& reading) {
  std::string text;
  for (const int rank : reading.hung)
    text += fmt::format("  - {}: {{rank: {}, at: 1min}}\n", reading.has_crashes ? "crash" : "hang",
                        rank);
  for (const int rank : reading.lets_awaited_ranks_return ? reading.unknown : std::vector<int>{})
    text += fmt::format("  - hang: {{rank: {}, at: 30min}}\n", rank);
  return text.empty() ? text : "faults:\n" + text;
}

}  // namespace

std::string write_scenario(const Job& job, const Survey& survey, const Stops& stops,
                           const Reading& reading) {
  StepWriter writer;
  for (const Meeting* const meeting : background_of(survey, stops, reading))
    writer.add_whole(*meeting);
  if (!reading.blockages.empty()) writer.add_text("  # Here each rank stopped.\n");
  writer.add_waits(reading.blockages);
  writer.add_text(idling_step(reading.hung, "Never came to the call."));
  if (reading.has_made_up_wait)
    writer.add_text("  - barrier: {}  # It stands for whichever call came next.\n");
  writer.add_text(idling_step(reading.unknown, "Unknown, or held up elsewhere."));
  const std::string_view checks =
      reading.blockages.size() > 1
          ? "checks: {drop: [line_order]}  # The steps need not be in the order of the source.\n"
          : "";
  return fmt::format("ranks: {}\n{}{}{}{}", job.ranks, checks, writer.groups_key(),
                     writer.steps_key(), faults_key(reading));
}

std::string write_heading(std::string_view source, std::span<const std::string> notes,
                          std::string_view conclusion) {
  std::string text = "# Imported from " + std::string(source) + ".\n";
  for (const std::string& note : notes) text += with_line_prefix("# ", note);
  return fmt::format("{}description: {}\n", text, conclusion);
}

}  // namespace ranksim::dumps
