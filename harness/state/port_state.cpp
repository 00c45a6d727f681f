#include "harness/state/port_state.hpp"

#include <fmt/core.h>

namespace ranksim::harness {

using What = detail::PortUsed::What;

namespace {

std::int64_t port_key(int host, int port) { return (std::int64_t{host} * 65536) + port; }

}  // namespace

std::string PortRecord::name() const {
  if (owner == detail::no_rank) return "the launcher's store";
  return fmt::format("port {} of host{}", port, host);
}

void PortState::record(int rank, const detail::PortUsed& use, Duration time) {
  const std::int64_t key = port_key(use.host, use.port);
  switch (use.what) {
    case What::listening: {
      PortRecord& port = ports_[key];
      port = {use.host, use.port, rank, time, 0, std::move(port.released), {}, {}};
      return;
    }
    case What::closed: ports_[key].released[rank] = time; return;
    case What::connected: {
      PortRecord& port = ports_[key];
      ++port.connections;
      if (!port.released.empty()) port.connected.insert(rank);
      const auto trouble = troubles_.find(rank);
      if (trouble != troubles_.end() && port_key(trouble->second.host, trouble->second.port) == key)
        troubles_.erase(trouble);
      return;
    }
    case What::overflowed:
      ports_[key].backlog = use.backlog;
      ports_[key].turned_away.insert(rank);
      break;
    case What::in_use:
    case What::refused: break;
  }
  troubles_.insert_or_assign(rank, PortTrouble{use, time});
}

const PortRecord* PortState::find(int host, int port) const {
  const auto found = ports_.find(port_key(host, port));
  return found == ports_.end() ? nullptr : &found->second;
}

std::optional<PortTrouble> PortState::trouble_of(int rank) const {
  const auto found = troubles_.find(rank);
  return found == troubles_.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace ranksim::harness
