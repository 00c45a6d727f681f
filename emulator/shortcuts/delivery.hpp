#pragma once

#include <map>

#include "core/algorithms/collective.hpp"
#include "core/algorithms/whole_group.hpp"
#include "emulator/shortcuts/terms.hpp"

namespace ranksim::emulator {

/// The values of one call whose sockets carry only sizes. It works out all results when the last
/// member begins, which is before any can finish. Ranks are the group's.
class Delivery : public detail::Pooled {
 public:
  explicit Delivery(const detail::Collective& first)
      : sequence_(first.call.sequence),
        terms_(first.call),
        calls_(static_cast<std::size_t>(first.size())),
        parties_(calls_.size()) {}

  /// Whether that is its call. Otherwise the members are out of step, and it never completes.
  bool fits(const detail::Call& call) const {
    return call.sequence == sequence_ && Terms(call) == terms_;
  }

  /// True if that was the last member, and the results are in place.
  bool add(const detail::Collective& call);

  /// Copies what the member has brought. Its peers may finish the call though it does not.
  void insure(int rank);

  /// The member's memory is gone. False if it was needed, and had no copy.
  bool drop(int rank);

 private:
  struct Copy {
    std::vector<std::byte> bytes;
    std::vector<detail::Buffer> inputs;
    std::vector<detail::Buffer> outputs;
  };

  std::int64_t sequence_;
  Terms terms_;
  /// Null until the member has begun, and once it has dropped out.
  detail::pooled::Vector<const detail::Call*> calls_;
  detail::pooled::Vector<detail::Party> parties_;
  std::size_t begun_ = 0;
  std::map<int, Copy> copies_;
};

}  // namespace ranksim::emulator
