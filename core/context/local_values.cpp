#include "core/context/local_values.hpp"

#include <algorithm>
#include <atomic>
#include <ranksim/rank_local.hpp>

#include "core/context/rank_context.hpp"
#include "core/support/sanitizers.hpp"

namespace ranksim::detail {
namespace {

std::uint64_t next_key_id() {
  static std::atomic<std::uint64_t> keys_made = 0;
  return keys_made.fetch_add(1, std::memory_order_relaxed);
}

}  // namespace

RankLocalKey::RankLocalKey(std::size_t value_size, std::size_t value_alignment,
                           std::function<void(void*)> construct_value, void (*destroy_value)(void*))
    : id(next_key_id()),
      size(value_size),
      alignment(value_alignment),
      construct(std::move(construct_value)),
      destroy(destroy_value) {}

void* RankLocalKey::value(Site site) const {
  return RankContext::require("RankLocal", site).local_values().get(*this);
}

void* LocalValues::get(const RankLocalKey& key) {
  if (const auto found = std::ranges::find(entries_, key.id, &Entry::id); found != entries_.end()) {
    return found->value;
  }
  // Registered first, because the constructor may block and never be resumed.
  void* const value = ::operator new(key.size, std::align_val_t{key.alignment});
  entries_.push_back({key.id, value, key.size, key.alignment, nullptr});
  try {
    key.construct(value);
  } catch (...) {
    free(key.id);
    throw;
  }
  // It goes behind the values that its constructor used, so that they outlive it.
  const auto entry = std::ranges::find(entries_, key.id, &Entry::id);
  entry->destroy = key.destroy;
  std::rotate(entry, entry + 1, entries_.end());
  return value;
}

void LocalValues::destroy() {
  while (!entries_.empty()) {
    const Entry entry = entries_.back();
    entry.destroy(entry.value);
    free(entry.id);
  }
}

void LocalValues::abandon() {
  while (!entries_.empty()) {
    sanitizers::forgive_leaks_from(entries_.back().value, entries_.back().size);
    free(entries_.back().id);
  }
}

void LocalValues::free(std::uint64_t id) {
  const auto entry = std::ranges::find(entries_, id, &Entry::id);
  ::operator delete(entry->value, std::align_val_t{entry->alignment});
  entries_.erase(entry);
}

}  // namespace ranksim::detail
