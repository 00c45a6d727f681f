#include "core/context/resource.hpp"

#include <pthread.h>

#include <atomic>
#include <deque>
#include <mutex>

#include "core/context/rank_context.hpp"
#include "core/support/assert.hpp"

namespace ranksim::detail {

namespace {

/// Slots are reused but never freed, because a revoked handle may be read at any later time. The
/// pool grows to the most resources alive at once, and nothing in it can reach a run's decisions.
class SlotPool {
 public:
  Slot* take() {
    const std::lock_guard lock(mutex_);
    if (free_ == nullptr) return &slots_.emplace_back();
    return std::exchange(free_, free_->next_free);
  }

  void give_back(Slot* slot) {
    const std::lock_guard lock(mutex_);
    slot->next_free = std::exchange(free_, slot);
  }

  std::mutex& mutex() { return mutex_; }

 private:
  std::mutex mutex_;
  std::deque<Slot> slots_;
  Slot* free_ = nullptr;
};

// NOLINTNEXTLINE(misc-no-recursion): the handlers run only at a fork
SlotPool& slot_pool() {
  static auto* const pool = [] {
    // A real rank must not be forked while another thread's run has the lock.
    const auto unlock = [] { slot_pool().mutex().unlock(); };
    pthread_atfork([] { slot_pool().mutex().lock(); }, unlock, unlock);
    return new SlotPool;
  }();
  return *pool;
}

/// The slot that this thread gave back last, which spares a loop of calls the pool's lock.
[[gnu::tls_model("initial-exec")]] thread_local Slot* spare_slot = nullptr;

Slot* take_slot() {
  return spare_slot != nullptr ? std::exchange(spare_slot, nullptr) : slot_pool().take();
}

void give_back_slot(Slot* slot) {
  slot->generation.store(slot->generation.load(std::memory_order_relaxed) + 1,
                         std::memory_order_relaxed);
  slot->resource = nullptr;
  if (Slot* const older = std::exchange(spare_slot, slot)) slot_pool().give_back(older);
}

}  // namespace

Handle::Handle(Resource& resource)
    : slot_(resource.slot_), generation_(slot_->generation.load(std::memory_order_relaxed)) {
  ++slot_->references;
}

void Handle::release() {
  const Resource* const resource = get();
  if (resource != nullptr && --slot_->references == 0) delete resource;
}

Resource::Resource() : slot_(take_slot()) {
  slot_->resource = this;
  slot_->references = 0;
  if (RankContext* const context = RankContext::current()) {
    was_made_by_a_rank_ = true;
    registry_ = &context->resources();
    older_ = std::exchange(registry_->newest_, this);
    if (older_ != nullptr) older_->newer_ = this;
  }
}

Resource::~Resource() {
  unregister();
  give_back_slot(slot_);
}

void Resource::unregister() {
  if (registry_ == nullptr) return;
  if (older_ != nullptr) older_->newer_ = newer_;
  (newer_ != nullptr ? newer_->older_ : registry_->newest_) = older_;
  registry_ = nullptr;
}

ResourceRegistry::~ResourceRegistry() { RANKSIM_ASSERT(newest_ == nullptr); }

void ResourceRegistry::release() {
  while (newest_ != nullptr) {
    Resource* const resource = newest_;
    resource->unregister();
    if (!resource->can_outlive_rank()) delete resource;
  }
}

void ResourceRegistry::revoke() {
  for (; innermost_local_ != nullptr; innermost_local_ = innermost_local_->outer_) {
    innermost_local_->destroy_(innermost_local_->object_);
  }
  while (newest_ != nullptr) {
    Resource* const resource = newest_;
    resource->unregister();
    delete resource;
  }
}

FreeIfStopped::FreeIfStopped(void* object, void (*destroy)(void*))
    : object_(object), destroy_(destroy) {
  if (RankContext* const context = RankContext::current()) {
    innermost_ = &context->resources().innermost_local_;
    outer_ = std::exchange(*innermost_, this);
  }
}

FreeIfStopped::~FreeIfStopped() {
  if (innermost_ != nullptr) *innermost_ = outer_;
}

}  // namespace ranksim::detail
