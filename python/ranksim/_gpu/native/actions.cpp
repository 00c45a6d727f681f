#include "actions.hpp"

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>

#include "devices.hpp"
#include "work_log.hpp"

namespace ranksim::gpu {
namespace {

struct Action {
  std::vector<Claim> claimed;
  std::function<void()> deed;
};

struct ActionTable {
  std::mutex lock;
  std::int64_t last = 0;
  std::map<std::int64_t, Action> actions;
  /// By allocation and action.
  std::multimap<std::pair<std::int64_t, std::int64_t>, Claim> claims;
};

ActionTable& table = *new ActionTable;
std::atomic<int> action_count;
std::atomic<int> deferred_count;

void add_claim(std::int64_t action, const Claim& claim) {
  table.actions.at(action).claimed.push_back(claim);
  table.claims.emplace(std::pair(claim.allocation->number, action), claim);
}

Action take_action(std::int64_t number) {
  const std::scoped_lock held(table.lock);
  auto entry = table.actions.extract(number);
  if (!entry) return {};
  for (const Claim& claim : entry.mapped().claimed)
    table.claims.erase({claim.allocation->number, number});
  --action_count;
  if (entry.mapped().deed) --deferred_count;
  return std::move(entry.mapped());
}

}  // namespace

std::int64_t add_action(std::span<const Claim> claims, std::function<void()> deed) {
  const std::scoped_lock held(table.lock);
  ++action_count;
  if (deed) ++deferred_count;
  table.actions[++table.last].deed = std::move(deed);
  for (const Claim& claim : claims) add_claim(table.last, claim);
  return table.last;
}

bool is_claimed(const Claim& wanted) {
  const std::scoped_lock held(table.lock);
  const std::int64_t number = wanted.allocation->number;
  return std::any_of(table.claims.lower_bound({number, 0}),
                     table.claims.lower_bound({number + 1, 0}), [&](const auto& entry) {
                       const Claim& claim = entry.second;
                       return (claim.is_write || wanted.is_write) && claim.begin < wanted.end &&
                              wanted.begin < claim.end;
                     });
}

void await_values(const c10::Storage& storage) {
  const std::shared_ptr<Allocation> allocation = allocation_at(storage.data());
  if (allocation && is_claimed({allocation, 0, INT64_MAX, false}))
    block_host(HostWait::values, word_for(current_stream(storage.device())));
}

bool has_actions() { return action_count > 0; }
int count_deferred_ops() { return deferred_count; }

RANKSIM_FOR_PYTHON std::int64_t ranksim_add_action() { return add_action({}, {}); }

/// The number of the allocation that `data` is in, with its offset there. 0 if that is
/// none of ours.
RANKSIM_FOR_PYTHON std::int64_t ranksim_locate(const void* data, std::int64_t* offset) {
  const std::shared_ptr<Allocation> allocation = allocation_at(data);
  if (!allocation) return 0;
  *offset = allocation->offset_of(data);
  return allocation->number;
}

/// Without an action, it only tells whether the bytes may not be read yet.
RANKSIM_FOR_PYTHON bool ranksim_claim(std::int64_t action, const void* data, std::int64_t size,
                                      bool is_write) {
  const std::shared_ptr<Allocation> allocation = allocation_at(data);
  if (!allocation) return false;
  const std::int64_t begin = allocation->offset_of(data);
  const Claim claim{allocation, begin, begin + size, is_write};
  if (action == 0) return is_claimed(claim);
  const std::scoped_lock held(table.lock);
  add_claim(action, claim);
  return true;
}

// These two go by an action's claims, counted from 0, since the program may have freed their
// memory.

RANKSIM_FOR_PYTHON bool ranksim_has_claimed_made_up(std::int64_t action, std::int64_t index) {
  const std::scoped_lock held(table.lock);
  return table.actions.at(action).claimed.at(index).allocation->is_made_up;
}

RANKSIM_FOR_PYTHON void ranksim_note_delivery(std::int64_t action, std::int64_t index,
                                              bool is_made_up) {
  const std::scoped_lock held(table.lock);
  const Claim& claim = table.actions.at(action).claimed.at(index);
  claim.allocation->note_write(claim.end - claim.begin, is_made_up);
}

/// The last action that has yet to write any of those bytes, or else 0.
RANKSIM_FOR_PYTHON std::int64_t ranksim_last_writer(const void* data, std::int64_t size) {
  const std::shared_ptr<Allocation> allocation = has_actions() ? allocation_at(data) : nullptr;
  if (!allocation) return 0;
  const std::int64_t begin = allocation->offset_of(data);
  const std::scoped_lock held(table.lock);
  std::int64_t last = 0;
  std::for_each(table.claims.lower_bound({allocation->number, 0}),
                table.claims.lower_bound({allocation->number + 1, 0}), [&](const auto& entry) {
                  const auto& [key, claim] = entry;
                  if (claim.is_write && claim.begin < begin + size && begin < claim.end)
                    last = key.second;
                });
  return last;
}

/// Carries it out, if it is an op, and gives up its claims. Returns the op's error, or null.
RANKSIM_FOR_PYTHON const char* ranksim_finish_action(std::int64_t number) {
  static thread_local std::string message;
  try {
    if (const Action action = take_action(number); action.deed) action.deed();
    return nullptr;
  } catch (const c10::Error& error) {
    message = error.what_without_backtrace();
  } catch (const std::exception& error) {
    message = error.what();
  }
  return message.c_str();
}

RANKSIM_FOR_PYTHON void ranksim_record_stream(std::int64_t allocation, std::int64_t stream) {
  log(LogEntry::record_stream, {allocation, stream});
}

}  // namespace ranksim::gpu
