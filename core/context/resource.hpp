#pragma once

#include <ranksim/detail/handle.hpp>
#include <utility>

namespace ranksim::detail {

class ResourceRegistry;

/// The state behind a public handle. It is registered with the rank that made it, if any, and
/// freed with its last Handle or when that rank ends.
class Resource {
 public:
  Resource(const Resource&) = delete;
  Resource& operator=(const Resource&) = delete;
  virtual ~Resource();

  /// Null if it was made outside a rank, or has outlived its rank.
  const ResourceRegistry* registry() const { return registry_; }

  bool was_made_by_a_rank() const { return was_made_by_a_rank_; }

 protected:
  Resource();

 private:
  friend class Handle;
  friend class ResourceRegistry;

  /// Whether it needs nothing of its rank, so that a test can read it after the run.
  virtual bool can_outlive_rank() const { return false; }
  void unregister();

  Slot* slot_;
  ResourceRegistry* registry_ = nullptr;
  Resource* older_ = nullptr;
  Resource* newer_ = nullptr;
  bool was_made_by_a_rank_ = false;
};

template <class State, class... Arguments>
Ref<State> make_resource(Arguments&&... arguments) {
  return Ref<State>(*new State(std::forward<Arguments>(arguments)...));
}

/// All that ranksim has allocated for one rank's program.
class ResourceRegistry {
 public:
  ResourceRegistry() = default;
  ResourceRegistry(const ResourceRegistry&) = delete;
  ResourceRegistry& operator=(const ResourceRegistry&) = delete;
  ~ResourceRegistry();

  /// For a rank that has ended by itself: frees what cannot outlive it, and lets go of the rest.
  void release();
  /// For a rank that is being stopped, while its stack is intact: frees everything.
  void revoke();

  /// Visits those of one kind, newest first.
  template <class State, class Visit>
  void for_each(Visit visit) const {
    for (const Resource* resource = newest_; resource != nullptr; resource = resource->older_) {
      if (const auto* state = dynamic_cast<const State*>(resource)) visit(*state);
    }
  }

 private:
  friend class Resource;
  friend class FreeIfStopped;

  Resource* newest_ = nullptr;
  FreeIfStopped* innermost_local_ = nullptr;
};

struct Access {
  template <class Public>
  static const auto& state(const Public& object) {
    return object.state_;
  }

  template <class Public, class State>
  static Public wrap(State state) {
    Public object;
    object.state_ = std::move(state);
    return object;
  }
};

}  // namespace ranksim::detail
