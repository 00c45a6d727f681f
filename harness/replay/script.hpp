#pragma once

#include <map>
#include <ranksim/options.hpp>

#include "core/model/group_layout.hpp"
#include "harness/replay/steps.hpp"

namespace ranksim::harness {

/// A transcript that makes sense, sorted by attempt and rank.
struct Script {
  /// What each member knows of it, by world rank.
  using Group = std::map<int, detail::GroupLayout>;

  struct Attempt {
    Duration start{};
    std::map<detail::GroupId, Group> groups{};
    std::vector<std::vector<const Step*>> steps_by_rank{};
    std::vector<const Step*> strikes{};
    /// The restart or stop that cut it off, if any.
    const Step* cut = nullptr;
  };

  /// Throws as `refuse_step` does, at the first step that no rank with these options could take.
  static Script of(Transcript transcript, const Options& options);

  Transcript transcript;
  std::vector<Attempt> attempts{};
};

}  // namespace ranksim::harness
