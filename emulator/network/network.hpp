#pragma once

#include <cmath>
#include <functional>
#include <optional>
#include <ranksim/net.hpp>
#include <ranksim/options.hpp>
#include <string_view>

#include "core/model/event_sink.hpp"
#include "core/support/pooled_containers.hpp"
#include "emulator/network/conditions.hpp"
#include "emulator/network/host.hpp"
#include "emulator/scheduler/priorities.hpp"
#include "emulator/scheduler/style.hpp"

namespace ranksim::emulator {

class Connection;

/// What goes on a link at a time, as with TCP segmentation offload.
inline constexpr std::size_t packet_bytes_max = std::size_t{64} << 10U;

/// How long a link takes to pass that many bytes.
inline Duration wire_time(std::int64_t bytes, double bandwidth) {
  return detail::from_nanoseconds(std::ceil(static_cast<double>(bytes) * 1e9 / bandwidth));
}

/// A process's place in the network. It outlives the process, as packets in flight do.
struct Node {
  int rank;
  int host;
  Random jitter;
  /// Decides where reads and writes are cut short.
  Random transfers;
  Random ports;
  Random loss;
  /// To the other ranks of its host.
  Uplink local_uplink{};
  /// Over all that the process does, but not over its kernel's part in TCP.
  Hold hold{};
  /// Its process is being killed, so each socket that closes is reset.
  bool is_dying = false;

  /// At the moment `catches_up_at`, its process does what it could have done from `behind_at` on.
  Duration catches_up_at = detail::never;
  Duration behind_at{};
};

/// The cluster's hosts and links. Ranks fill the hosts in order, and the launcher has one more.
class Network {
 public:
  Network(const Options& options, std::uint64_t seed, Scheduler& scheduler,
          detail::EventSink& events);

  const Cluster& cluster() const { return cluster_; }
  Scheduler& scheduler() const { return *scheduler_; }
  const Style& style() const { return style_; }
  /// Null under a uniform schedule.
  Priorities* priorities() { return priorities_ ? &*priorities_ : nullptr; }
  Duration now() const { return scheduler_->now(); }
  template <class Detail>
  void emit(int rank, const Detail& detail) const {
    events_->observe({rank, now(), detail});
  }

  /// Returns the number by which later events name the fault.
  std::size_t announce(const detail::FaultFired& fired) {
    emit(detail::no_rank, fired);
    return faults_fired_++;
  }

  /// `no_rank` is the launcher.
  Node& node(int rank) {
    return rank == detail::no_rank ? nodes_.back() : nodes_[static_cast<std::size_t>(rank)];
  }
  Host& host(int index) { return hosts_[static_cast<std::size_t>(index)]; }

  std::string host_name(int host) const;
  std::optional<int> resolve(std::string_view name, int from_host) const;
  Address address(Endpoint endpoint) const { return {host_name(endpoint.host), endpoint.port}; }

  const Link& link_between(int host, int other_host) const {
    return host == other_host ? cluster_.intra_host : cluster_.inter_host;
  }
  /// Queues a packet on the sender's and the receiver's links, and returns when it will have left.
  Duration transmit(Node& from, Node& to, std::int64_t bytes);
  /// Within this moment, the node's packets leave as if it were `time`, and its clock moves on with
  /// those that reach it. So small transfers that begin late make up for the time that they lost.
  void let_catch_up(Node& node, Duration time) {
    node.catches_up_at = last_catching_up_ = now();
    node.behind_at = std::min(time, now());
  }
  bool is_any_catching_up() const { return last_catching_up_ == now(); }
  Duration time_at(const Node& node) const {
    return node.catches_up_at == now() ? node.behind_at : now();
  }
  /// Something that it waits for has happened at that time, which has come.
  void bring_forward(Node& node, Duration time) const {
    if (node.catches_up_at == now()) node.behind_at = std::max(node.behind_at, time);
  }

  /// The most that any packet so far has taken to pass a link between hosts.
  Duration longest_packet_between_hosts() const { return longest_packet_between_hosts_; }

  /// The most that jitter adds to that latency, in nanoseconds.
  double jitter_max(Duration latency) const {
    return (cluster_.jitter.share * static_cast<double>(latency.count())) +
           static_cast<double>(cluster_.jitter.time.count());
  }

  /// The latency of one packet, with its jitter.
  Duration draw_latency(Node& from, int to_host) const;
  /// When a packet that has left at `departure` arrives. `to` is null if only its host is known.
  Duration draw_arrival(Node& from, int to_host, const Node* to, Duration departure);

  Conditions& conditions() { return conditions_; }
  /// Oldest first.
  detail::pooled::List<Connection*>& connections() { return connections_; }
  /// The rank that a packet for this port is on its way to, or would be if it listened.
  int rank_behind(Endpoint port);

  /// Called, if set, with each connection that a listener has taken.
  std::function<void(Connection&)> on_connection;

 private:
  Duration with_jitter(Duration latency, Node& from) const;
  int launcher_host() const { return static_cast<int>(hosts_.size()) - 1; }

  Cluster cluster_;
  Scheduler* scheduler_;
  detail::EventSink* events_;
  Style style_;
  std::optional<Priorities> priorities_;
  detail::pooled::Vector<Host> hosts_;
  detail::pooled::Vector<Node> nodes_;
  Conditions conditions_;
  detail::pooled::List<Connection*> connections_;
  std::size_t faults_fired_ = 0;
  Duration longest_packet_between_hosts_{};
  Duration last_catching_up_ = detail::never;
};

}  // namespace ranksim::emulator
