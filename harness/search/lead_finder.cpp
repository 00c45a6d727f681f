#include "harness/search/lead_finder.hpp"

#include <algorithm>
#include <ranges>

#include "core/context/rank_context.hpp"
#include "core/model/call.hpp"
#include "core/store/protocol.hpp"
#include "core/support/hash.hpp"
#include "harness/state/event_text.hpp"

namespace ranksim::harness {
namespace {

using namespace detail;

constexpr std::size_t uses_max = 1 << 20;
constexpr std::size_t hashes_max = 8192;
constexpr std::size_t families_max = 1024;
constexpr std::size_t leads_per_family = 6;
/// A use is compared with this many changes before it, and as many looks.
constexpr std::size_t rivals_max = 2;

/// The families of leads that are no order's.
enum class LoneFamily { stall, closed_store, freed_port };

std::uint64_t place_of_move(const Event& event) {
  const Site site = site_in(event);
  const auto* const query = event.as<StoreQueried>();
  return hash_fields(hash_text(site.file), site.line, event.detail.index(),
                     query != nullptr ? query->query : 0);
}

}  // namespace

void LeadFinder::watch(const Event& event, std::uint64_t, const JobState&) {
  if (event.as<StoreClosed>() != nullptr) note_closed_store();
  if (event.rank == no_rank) return;
  Track& track = tracks_[event.rank];
  const RankContext* const running = RankContext::current();
  if (running != nullptr && running->rank() == event.rank && event.time > track.awake_at)
    note_waking(track, event.time);
  if (event.as<WaitEnded>() != nullptr) track.awaits_store = false;
  if (emulator::is_move(event)) {
    note_move(event, track);
  } else if (const auto* wait = event.as<WaitBegan>()) {
    track.awaits_store = wait->reason == WaitBegan::Reason::store;
    if (track.awaits_store) track.store_host = wait->peer;
  } else if (const auto* held = event.as<HeldBack>()) {
    if (held->packets_to == track.store_host)
      postpone_queries(track, event.time - held->duration, event.time);
  } else if (event.as<PortUsed>() != nullptr) {
    note_port(event, track);
  } else if (event.as<GroupJoined>() != nullptr || event.as<RankStarted>() != nullptr) {
    track.has_joined = event.as<GroupJoined>() != nullptr;
  }
}

void LeadFinder::note_waking(Track& track, Duration time) {
  track.awake_at = time;
  track.moves_asleep = track.moves;
  if (!track.awaits_store) return;
  // The store answers in order, so all that went before has arrived.
  for (const std::size_t query : std::views::reverse(track.queries)) {
    if (uses_[query].settled_in != UINT64_MAX) break;
    uses_[query].settled_in = track.collectives;
  }
}

void LeadFinder::note_move(const Event& event, Track& track) {
  const auto* const issued = event.as<CallIssued>();
  if (issued != nullptr && !is_point_to_point(issued->call->kind)) ++track.collectives;
  const std::uint64_t place = place_of_move(event);
  note(sightings_.states, hash_fields(std::exchange(track.place, place), place));
  // Ranks can also race through what has no events, such as files and polls.
  if (track.moves++ == track.moves_asleep) {
    offer({.family = hash_fields(LoneFamily::stall, place),
           .delay = {{static_cast<std::uint64_t>(event.rank), track.moves_asleep}}});
  }
  if (event.as<StoreQueried>() != nullptr && uses_.size() < uses_max) note_query(event, track);
}

void LeadFinder::note_query(const Event& event, Track& track) {
  using store::Query;
  using enum Use::Kind;
  const StoreQueried& query = *event.as<StoreQueried>();
  Use use{look,
          hash_text(query.key),
          track.place,
          {static_cast<std::uint64_t>(event.rank), track.moves, true},
          event.time};
  switch (static_cast<Query>(query.query)) {
    case Query::wait:
    case Query::get:
    case Query::multi_get: use.kind = await; break;
    case Query::queue_pop: use.kind = take; break;
    case Query::add:
    case Query::barrier: use.kind = count; break;
    case Query::compare_set:
    case Query::append:
    case Query::queue_push: use.kind = put; break;
    case Query::set:
    case Query::multi_set: use.kind = overwrite; break;
    case Query::delete_key: use.kind = remove; break;
    default: break;
  }
  if (!track.queries.empty() && (use.kind == overwrite || use.kind == remove)) {
    const Use& last = uses_[track.queries.back()];
    use.is_update = last.object == use.object && (!last.changes() || last.kind == count);
  }
  use.round = track.collectives;
  track.queries.push_back(uses_.size());
  uses_.push_back(use);
}

void LeadFinder::note_port(const Event& event, const Track& track) {
  using What = PortUsed::What;
  const PortUsed& port = *event.as<PortUsed>();
  const std::uint64_t object = hash_fields(port.host, port.port);
  // What listens before the program has begun is ranksim's own. A port that the shortcuts open late
  // counts too: its leads hold back the first message between two ranks, which shows real races.
  if (port.what == What::listening && track.has_joined) own_ports_.insert(object);
  if (!own_ports_.contains(object) || uses_.size() >= uses_max) return;
  const Use::Kind kind = port.what == What::listening ? Use::Kind::bind
                         : port.what == What::closed  ? Use::Kind::unbind
                                                      : Use::Kind::look;
  uses_.push_back({kind,
                   object,
                   hash_fields(track.place, port.what),
                   {static_cast<std::uint64_t>(event.rank), track.moves_asleep},
                   event.time,
                   false,
                   track.collectives,
                   track.collectives});
}

void LeadFinder::note_closed_store() {
  for (const auto& [rank, track] : tracks_) {
    if (track.queries.empty() || track.store_host == no_rank || track.store_host == rank) continue;
    const Use& last = uses_[track.queries.back()];
    offer({.family = hash_fields(LoneFamily::closed_store, last.place),
           .promise = Lead::Promise::reversal,
           .delay = last.delay});
  }
}

// Those that were made meanwhile, and the one that was on its way.
void LeadFinder::postpone_queries(const Track& track, Duration from, Duration until) {
  for (const std::size_t query : std::views::reverse(track.queries)) {
    Use& use = uses_[query];
    if (use.settled_in != UINT64_MAX || std::exchange(use.time, until) < from) break;
  }
}

void LeadFinder::compare(const Use& first, const Use& second, const Past& past) {
  using enum Use::Kind;
  // It has found the port free, and counts on that later.
  if (first.kind == unbind && second.kind == bind)
    offer({hash_fields(LoneFamily::freed_port, second.place), Lead::Promise::check_then_act});
  if (first.delay.rank == second.delay.rank) return;
  // It was still waiting for this very change.
  if (first.kind == await && past.first_change == nullptr) return;

  const auto order = [](const Use& earlier, const Use& later) {
    return hash_fields(earlier.object, earlier.place, earlier.delay.rank, later.place,
                       later.delay.rank);
  };
  const std::uint64_t family = hash_fields(first.place, second.place, 0);
  note(sightings_.orders, order(first, second));
  // Programs synchronise by these, so they are written for either order.
  const bool is_handshake =
      (first.kind == count && second.kind == count) ||
      (&first == past.first_change && (second.kind == await || second.kind == take));
  // A collective seems to lie between the two. It may be another group's, so the lead is kept.
  const bool is_fenced = first.settled_in < second.round;
  const Lead::Promise promise = is_fenced         ? Lead::Promise::stall
                                : first.is_update ? Lead::Promise::check_then_act
                                : is_handshake    ? Lead::Promise::stall
                                                  : Lead::Promise::reversal;
  if (!is_handshake)
    note(sightings_.states, hash_fields(family, first.delay.rank, second.delay.rank));
  offer({hash_fields(family, promise), promise, order(second, first), first.delay,
         second.delay.rank});
}

// Reservoir sampling, so that a loop's late turns are as likely as its first.
void LeadFinder::offer(const Lead& lead) {
  if (samples_.size() == families_max && !samples_.contains(lead.family)) return;
  Sample& sample = samples_[lead.family];
  ++sample.offered;
  if (sample.kept.size() < leads_per_family) {
    sample.kept.push_back(sightings_.leads.size());
    sightings_.leads.push_back(lead);
  } else if (const std::uint64_t slot = random_.below(sample.offered); slot < leads_per_family) {
    sightings_.leads[sample.kept[slot]] = lead;
  }
}

void LeadFinder::note(std::vector<std::uint64_t>& list, std::uint64_t hash) {
  if (list.size() < hashes_max && noted_.insert(hash).second) list.push_back(hash);
}

Sightings LeadFinder::conclude() && {
  std::ranges::stable_sort(uses_, {}, &Use::time);
  std::unordered_map<std::uint64_t, Past> pasts;
  for (const Use& use : uses_) {
    Past& past = pasts[use.object];
    for (const Use* const change : past.changes) compare(*change, use, past);
    if (use.changes()) {
      for (const Use* const look : past.looks) compare(*look, use, past);
      if (past.first_change == nullptr) past.first_change = &use;
      past.looks.clear();
    }
    std::vector<const Use*>& recent = use.changes() ? past.changes : past.looks;
    if (recent.size() == rivals_max) recent.erase(recent.begin());
    recent.push_back(&use);
  }
  return std::move(sightings_);
}

}  // namespace ranksim::harness
