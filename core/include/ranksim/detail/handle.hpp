#pragma once

#include <atomic>
#include <cstdint>
#include <utility>

namespace ranksim::detail {

class Resource;

/// What a Handle points to. A handle is revoked once its slot's generation has moved on.
struct Slot {
  std::atomic<std::uint64_t> generation = 0;
  Resource* resource = nullptr;
  std::int64_t references = 0;
  Slot* next_free = nullptr;
};

/// Refers to a Resource without keeping it.
struct WeakHandle {
  /// Null if it is empty, or the resource has gone.
  [[gnu::always_inline]] Resource* get() const {
    const bool is_live =
        slot != nullptr && slot->generation.load(std::memory_order_relaxed) == generation;
    return is_live ? slot->resource : nullptr;
  }

  Slot* slot = nullptr;
  std::uint64_t generation = 0;
};

/// A counted reference to a Resource that its rank can revoke.
///
/// A rank that is stopped runs no destructors, so the references on its stack are never dropped
/// and a shared_ptr would leak. Its resources are freed regardless, and every handle to them,
/// wherever it is, reads as revoked from then on.
class Handle {
 public:
  Handle() = default;
  explicit Handle(Resource& resource);
  Handle(const Handle& other) : slot_(other.slot_), generation_(other.generation_) {
    if (get() != nullptr) ++slot_->references;
  }
  Handle(Handle&& other) noexcept
      : slot_(std::exchange(other.slot_, nullptr)), generation_(other.generation_) {}
  Handle& operator=(Handle other) noexcept {
    std::swap(slot_, other.slot_);
    std::swap(generation_, other.generation_);
    return *this;
  }
  ~Handle() {
    if (slot_ != nullptr) release();
  }

  /// Null if the handle is empty or revoked.
  [[gnu::always_inline]] Resource* get() const { return weak().get(); }
  WeakHandle weak() const { return {slot_, generation_}; }
  bool revoked() const { return slot_ != nullptr && get() == nullptr; }

 private:
  void release();

  Slot* slot_ = nullptr;
  std::uint64_t generation_ = 0;
};

template <class State>
class Ref : public Handle {
 public:
  Ref() = default;
  explicit Ref(State& state) : Handle(state) {}

  [[gnu::always_inline]] State* get() const { return static_cast<State*>(Handle::get()); }
  [[gnu::always_inline]] State* operator->() const { return get(); }
  [[gnu::always_inline]] State& operator*() const { return *get(); }
};

/// Frees a local variable's heap memory if its rank is stopped while the variable is in scope.
/// Every local of ours that owns memory across a blocking call needs one.
class FreeIfStopped {
 public:
  template <class T>
  explicit FreeIfStopped(T& local)
      : FreeIfStopped(&local, [](void* object) { static_cast<T*>(object)->~T(); }) {}
  FreeIfStopped(const FreeIfStopped&) = delete;
  FreeIfStopped& operator=(const FreeIfStopped&) = delete;
  ~FreeIfStopped();

 private:
  friend class ResourceRegistry;
  FreeIfStopped(void* object, void (*destroy)(void*));

  void* object_;
  void (*destroy_)(void*);
  FreeIfStopped** innermost_ = nullptr;
  FreeIfStopped* outer_ = nullptr;
};

/// Reaches the private state of the public classes.
struct Access;

}  // namespace ranksim::detail
