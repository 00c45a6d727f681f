#pragma once

#include "core/engine/connector.hpp"
#include "core/engine/socket_communicator.hpp"
#include "emulator/shortcuts/shortcuts.hpp"

namespace ranksim::emulator {

/// A rank's port, which gets a Connector only once the rank or a peer wants a connection.
class LazyConnector {
 public:
  LazyConnector(Shortcuts& shortcuts, detail::RankContext& context);
  LazyConnector(const LazyConnector&) = delete;
  LazyConnector& operator=(const LazyConnector&) = delete;
  ~LazyConnector();

  detail::RankContext& context() const { return *context_; }
  const std::shared_ptr<detail::Connector>& get();

 private:
  void listen();
  void on_connection() { get(); }

  Shortcuts* shortcuts_;
  detail::RankContext* context_;
  int rank_;
  std::unique_ptr<detail::RawListener> listener_;
  std::shared_ptr<detail::Connector> connector_;
};

/// One rank's end of a group. It takes a call to the group's Gathering where it can, and has a
/// SocketCommunicator for the others.
class Member final : public detail::Communicator, public detail::Pooled, private detail::Bypass {
 public:
  Member(Shortcuts& shortcuts, const detail::GroupLayout& layout,
         std::shared_ptr<LazyConnector> connector);
  Member(const Member&) = delete;
  Member& operator=(const Member&) = delete;
  ~Member() override;

  void start(detail::Operation& operation) override;
  bool begins_quietly(const detail::Operation& operation) override;
  void carry_on(detail::Operation& operation) override;
  void note_deadline(const detail::Operation& operation) override;
  void note_release(const detail::Operation& operation) override;
  void abort() override;
  std::unique_ptr<Communicator> make_child(const detail::GroupLayout& layout) override;

  // For its Gathering.
  const detail::GroupLayout& layout() const { return *layout_; }
  /// The call that it has taken there, until that has finished. Null if there is none.
  detail::Operation* operation() const { return operation_; }
  void finish_at(Duration time) { finish_task_.run_at(time); }
  /// The time by which that call must have finished, for its timeout and for the faults.
  Duration deadline() const { return std::min(operation_->deadline, next_strike()); }
  bool is_finishing() const { return finish_task_.is_scheduled(); }
  /// Carries that call out by sockets, which first catch up with what they would have done by now.
  void turn_back();
  detail::SocketCommunicator& sockets();
  bool has_socket_to(int peer) const { return sockets_ && sockets_->is_linked_to(peer); }

 private:
  bool takes(const detail::Collective& call, const detail::Operation& operation) override;
  std::unique_ptr<detail::RawSocket> standing_connection(int peer) override;
  void note_hang_up() override;

  /// Whether its rank will do nothing but wait for the call, and no fault waits to strike in it.
  bool is_undisturbed(const detail::Operation& operation) const;
  Duration next_strike() const;
  void finish();

  Shortcuts* shortcuts_;
  const detail::GroupLayout* layout_;
  Node* node_;
  std::shared_ptr<LazyConnector> connector_;
  std::shared_ptr<Gathering> gathering_;
  detail::Operation* operation_ = nullptr;
  Task finish_task_;
  std::unique_ptr<detail::SocketCommunicator> sockets_;
};

}  // namespace ranksim::emulator
