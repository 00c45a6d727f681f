#pragma once

#include <optional>
#include <ranksim/net.hpp>
#include <vector>

#include "core/model/failure.hpp"
#include "core/support/callback.hpp"

namespace ranksim::detail {

/// Where one rank looks up the peers that it dials, without blocking.
class AddressBook {
 public:
  virtual ~AddressBook() = default;

  /// `on_news` is called when addresses have come, or on giving up.
  virtual void watch(Callback on_news) = 0;

  /// Nothing until the address is known. The first such call asks for it.
  virtual std::optional<Address> find(int rank) = 0;

  /// The ranks whose addresses have come since the last call.
  virtual std::vector<int> take_found() = 0;

  /// Null unless it has given up.
  virtual const Failure* failure() const = 0;
};

}  // namespace ranksim::detail
