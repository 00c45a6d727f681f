#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <new>
#include <ranksim/site.hpp>
#include <utility>

namespace ranksim {

namespace detail {
/// A RankLocal without its type.
struct RankLocalKey {
  RankLocalKey(std::size_t value_size, std::size_t value_alignment,
               std::function<void(void*)> construct_value, void (*destroy_value)(void*));

  /// The calling rank's value, constructed if this is its first use.
  void* value(Site site) const;

  std::uint64_t id;  // An address could be reused by a later RankLocal of another type.
  std::size_t size;
  std::size_t alignment;
  std::function<void(void*)> construct;
  void (*destroy)(void*);
};
}  // namespace detail

/// A global with one value per rank, as thread_local has one per thread. Emulated ranks share the
/// process, and so share ordinary globals.
///
/// A rank's value is made when that rank first uses it, and destroyed when the rank ends.
template <class T>
class RankLocal {
 public:
  RankLocal() : key_(sizeof(T), alignof(T), [](void* place) { new (place) T(); }, destroy) {}
  /// Every rank starts with a copy of `initial`.
  explicit RankLocal(T initial)
      : key_(
            sizeof(T), alignof(T),
            [first = std::move(initial)](void* place) { new (place) T(first); }, destroy) {}
  RankLocal(const RankLocal&) = delete;
  RankLocal& operator=(const RankLocal&) = delete;
  ~RankLocal() = default;

  T& get(Site site = Site::here()) const { return *static_cast<T*>(key_.value(site)); }
  T& operator*() const { return get({}); }
  T* operator->() const { return &get({}); }

 private:
  static void destroy(void* value) { static_cast<T*>(value)->~T(); }

  detail::RankLocalKey key_;
};

}  // namespace ranksim
