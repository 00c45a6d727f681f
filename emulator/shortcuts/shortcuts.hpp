// Two ways to carry out a healthy call with less work than its packets take. The members of a small
// call meet, and a Timetable says when each finishes. A large call's sockets carry only sizes, and
// a Delivery moves its values. Start-up is charged by formula, and a rank gets sockets on first
// use.
#pragma once

#include <memory>

#include "core/context/rank_context.hpp"
#include "core/platform/communicator.hpp"
#include "emulator/shortcuts/almanac.hpp"
#include "emulator/shortcuts/terms.hpp"

namespace ranksim::emulator {

class Gathering;

/// What the shortcuts of one attempt have in common. It outlives the attempt's processes.
class Shortcuts {
 public:
  // A run takes them only if its options and all of its faults suit. They leave no packet for a
  // fault or a schedule to act on, and no queue at the store to overflow.
  static bool suit(const Options& options, Network& network);
  static bool suit(const Fault& fault);

  Shortcuts(const detail::Job& job, Network& network, Almanac& almanac);

  /// As `Job::join_world`.
  std::unique_ptr<detail::Communicator> join_world(detail::RankContext& context,
                                                   const detail::GroupLayout& world);

  /// The one that all members of that group get.
  std::shared_ptr<Gathering> gathering_of(const detail::GroupLayout& layout);

  /// The rank's process is over, and will join no more groups.
  void note_end(int rank);

  const detail::Job& job() const { return *job_; }
  Network& network() const { return *network_; }
  Almanac& almanac() const { return *almanac_; }
  AddressOffice& office() { return office_; }
  Random& random() { return random_; }

 private:
  struct Invitations {
    /// Of `forming_`, and some that have left it.
    detail::pooled::Vector<std::uint64_t> keys{};
    bool has_ended = false;
  };

  void invite(const detail::Members& members, std::uint64_t key, Gathering& gathering);

  const detail::Job* job_;
  Network* network_;
  Almanac* almanac_;
  AddressOffice office_;
  Random random_;
  /// Until all of its members have come.
  detail::pooled::HashMap<std::uint64_t, std::shared_ptr<Gathering>> forming_;
  /// By rank, the groups that count on it.
  detail::pooled::Vector<Invitations> invitations_;
};

}  // namespace ranksim::emulator
