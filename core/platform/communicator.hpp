#pragma once

#include <memory>
#include <optional>

#include "core/model/call.hpp"
#include "core/model/failure.hpp"
#include "core/model/group_layout.hpp"
#include "core/platform/device_stream.hpp"
#include "core/support/callback.hpp"
#include "core/support/deadline.hpp"

namespace ranksim::detail {

/// Told of each call with real tensors, before it reads them and once it has written them.
class DataObserver {
 public:
  virtual ~DataObserver() = default;
  virtual void before_data(const Call& call) = 0;
  virtual void after_data(const Call& call) = 0;
};

/// What a group carries out as one: a call, or the calls of a batch.
struct Operation {
  pooled::Vector<Call> calls;
  Duration timeout = no_timeout;
  Duration deadline = never;
  Callback on_start;
  Callback on_finish;
  /// If set, it may be called for `after_data` and `on_finish` together, upon success.
  Callback on_success;
  DataObserver* data_observer = nullptr;
  /// Earlier work on a stream keeps it from starting, though not from timing out. Where it has an
  /// `order`, the device holds it back, and this only puts `on_start` off.
  bool is_held = false;
  /// It is one call, and until it has finished its rank does nothing but wait for it.
  bool is_alone = false;
  /// When `on_start` and `before_data` were called, if an earlier try has got so far.
  std::optional<Duration> begun_at;
  /// For a call on a stream, where the device runs the streams.
  std::shared_ptr<DeviceOrder> order;

  // Set by the communicator before `on_finish`.
  std::optional<Failure> failure;
  /// This rank's place after a split, if it has one. The caller gives it an id.
  std::optional<GroupLayout> new_group;
};

/// One rank's end of a group: the part of a backend that moves and reduces data.
class Communicator {
 public:
  virtual ~Communicator() = default;

  /// Queues the operation behind the earlier ones, and returns before `on_start`. The operation
  /// lives until it has finished or the communicator is gone. Once one has failed, so do all later.
  virtual void start(Operation& operation) = 0;

  /// Whether an operation that is alone would begin at once, with no event but those of its start.
  /// The caller may then emit those itself, set `begun_at`, and call `carry_on` instead of `start`.
  virtual bool begins_quietly(const Operation&) { return false; }
  virtual void carry_on(Operation& operation) { start(operation); }

  /// The program is about to block for an operation, so a communicator that polls may do so here.
  virtual void hurry(const Operation&) {}
  /// The deadline of an unfinished operation has been brought forward.
  virtual void note_deadline(const Operation&) {}
  /// An unfinished operation is no longer held.
  virtual void note_release(const Operation&) {}
  /// Fails every operation, as soon as its memory is out of use, and lets the peers know.
  virtual void abort() = 0;

  /// The communicator of a group made from this one. `layout` outlives it.
  virtual std::unique_ptr<Communicator> make_child(const GroupLayout& layout) = 0;
};

}  // namespace ranksim::detail
