#include "harness/replay/snapshot.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>

#include "core/store/server_state.hpp"
#include "core/support/text.hpp"
#include "core/tensor/tensor_state.hpp"
#include "emulator/emulator.hpp"
#include "harness/report/text.hpp"
#include "harness/state/event_text.hpp"
#include "harness/state/sites.hpp"
#include "harness/state/wait_graph.hpp"
#include "real/journal/archive.hpp"

namespace ranksim {
namespace real {

RANKSIM_FIELDS(Snapshot::TensorView, it.name, it.dtype, it.shape, it.values, it.made_at);
RANKSIM_FIELDS(Snapshot::RankView, it.state, it.site.rank, it.site.file, it.site.line, it.site.note,
               it.pending_calls, it.tensors);
RANKSIM_FIELDS(Snapshot::Key, it.server, it.key, it.value);
RANKSIM_FIELDS(Snapshot, it.event, it.time, it.what, it.ranks, it.keys);

}  // namespace real

namespace harness {
namespace {

using namespace detail;

std::string place_of(Site site) { return site.line == 0 ? "" : format_site(site); }

std::vector<std::string> pending_calls_of(const RankRecord& record, const JobState& job) {
  std::multimap<CallNumber, std::string> in_order;
  for (const auto& [group, membership] : record.groups) {
    if (!job.knows(group)) continue;
    for (const PendingCall& call : membership.pending) {
      const std::string place = place_of(call.site);
      in_order.emplace(call.number, job.call_name(call) + (place.empty() ? "" : ", from " + place));
    }
  }
  std::vector<std::string> names;
  names.reserve(in_order.size());
  for (auto& [number, name] : in_order) names.push_back(std::move(name));
  return names;
}

std::vector<Snapshot::TensorView> tensors_of(const RankContext& context) {
  std::vector<Snapshot::TensorView> views;
  context.resources().for_each<TensorState>([&](const TensorState& tensor) {
    if (!tensor.storage) return;
    const auto bytes = static_cast<std::size_t>(tensor.bytes());
    views.push_back(
        {tensor.name.empty() ? tensor.label : std::string(tensor.name), tensor.dtype, tensor.shape,
         tensor.is_meta() ? "meta" : format_values({tensor.data(), bytes}, tensor.dtype),
         place_of(tensor.made_at)});
  });
  std::ranges::reverse(views);
  return views;
}

/// Those of the program; ranksim's own have another prefix.
void add_keys(const store::Service& service, const std::string& server, Snapshot& snapshot) {
  const auto add = [&](const std::string& key, std::string value) {
    if (key.starts_with(store::client_prefix))
      snapshot.keys.push_back({server, key.substr(store::client_prefix.size()), std::move(value)});
  };
  for (const std::string& key : service.database().keys())
    add(key, quote(*service.database().find(key)));
  for (const auto& [key, queue] : service.database().queues()) {
    add(key, queue.empty()
                 ? "an empty queue"
                 : fmt::format("a queue of {}, from {}", queue.size(), quote(queue.front())));
  }
}

}  // namespace

Snapshot snapshot_of(std::uint64_t number, const Event& event, const JobState& job,
                     emulator::Controls* controls) {
  constexpr std::array<std::string_view, 5> states{"blocked", "busy", "lost", "returned", "threw"};
  const FindingSite what = describe(event, job);
  Snapshot snapshot{
      number, event.time,
      what.rank == no_rank ? what.note : fmt::format("rank {} {}", what.rank, what.note)};
  if (controls != nullptr) add_keys(controls->launcher_store(), "the launcher", snapshot);
  const WaitGraph wait_graph = WaitGraph::of(job, event.time);
  for (int rank = 0; rank < job.size(); ++rank) {
    const RankRecord& record = job.rank(rank);
    Snapshot::RankView& view = snapshot.ranks.emplace_back();
    view.state = states.at(static_cast<std::size_t>(wait_graph.state(rank)));
    view.site.rank = rank;
    if (record.has_ended && record.uncaught)
      view.site = job.site(rank, record.uncaught->site, record.uncaught->message);
    if (!record.has_ended) view.pending_calls = pending_calls_of(record, job);
    const RankContext* const context = controls == nullptr ? nullptr : controls->context_of(rank);
    if (context == nullptr || record.has_ended) continue;
    view.tensors = tensors_of(*context);
    context->resources().for_each<StoreServerState>([&](const StoreServerState& server) {
      if (server.service) add_keys(*server.service, fmt::format("rank {}", rank), snapshot);
    });
  }
  for (const FindingSite& site : wait_graph.sites)
    snapshot.ranks[static_cast<std::size_t>(site.rank)].site = site;

  const RankContext* const running = RankContext::current();
  if (running != nullptr && running->rank() == event.rank && !job.rank(event.rank).wait &&
      wait_graph.state(event.rank) == WaitGraph::State::busy) {
    Snapshot::RankView& view = snapshot.ranks[static_cast<std::size_t>(event.rank)];
    view.state = "running";
    view.site = what;
  }
  return snapshot;
}

std::string to_bytes(const Snapshot& snapshot) { return real::to_bytes(snapshot); }
Snapshot snapshot_from(std::string_view bytes) { return real::from_bytes<Snapshot>(bytes); }

}  // namespace harness
}  // namespace ranksim
