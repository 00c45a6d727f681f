#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>

#include "core/context/rank_context.hpp"
#include "core/model/stream_work.hpp"
#include "core/platform/device_stream.hpp"

namespace ranksim::detail {

struct Storage;

struct StreamTraits {
  using Kind = StreamKind;
  /// For work that no GPU does, as Gloo's.
  static constexpr int no_device = -1;

  std::string name{};  ///< Empty for the stream of `group`.
  GroupId group = 0;
  Kind kind = Kind::independent;
  int device = 0;
  Site site{};
};

/// One piece of work, with what it takes to carry it out.
struct StreamOp {
  StreamWork work{};
  /// The program runs it as a chore: at the end of a kernel, or just before a call.
  std::function<void()> body{};
  /// Called in the background.
  std::function<void()> on_finish{};
  /// Kept until it has finished.
  pooled::Vector<std::shared_ptr<Storage>> memory{};
  /// It only notes the time, and the harness does not hear of it.
  bool is_marker = false;
  /// It lasts until `Streams::open` is called for it.
  bool is_gate = false;
  /// The device has the work already, and it is over when this has passed. Its body has run.
  DeviceMark end{};

  // For a call.
  Callback release{};
  Duration deadline = never;
};

/// One rank's streams: queues of work without a fiber, which go on in the platform's callbacks.
/// All order between them is in their clocks, so an event is just a copy of one. Where a device
/// runs the streams, these only follow it.
class Streams {
 public:
  /// CUDA's queues are finite too, and a launch blocks while its stream has about this many.
  static constexpr std::int64_t depth_max = 1024;
  /// Of the program's own. Every clock has a place for each, so their cost grows with the square.
  static constexpr StreamId named_max = 4096;

  explicit Streams(RankContext& context) : context_(&context) {}
  Streams(const Streams&) = delete;
  Streams& operator=(const Streams&) = delete;
  ~Streams();

  StreamId make(const StreamTraits& traits);
  /// The program has let go of it. Its work goes on.
  void release(StreamId stream);
  StreamId count() const { return static_cast<StreamId>(lanes_.size()); }
  void set_device(StreamId stream, int device) const { lane(stream).device = device; }
  const std::string& name_of(StreamId stream) const { return lane(stream).name; }

  /// All that the stream has been given. It lasts until the next method is called.
  const StreamClock& record(StreamId stream);
  /// The same for a query, which must not make the default stream pass one stream's work on to
  /// another.
  const StreamClock& peek(StreamId stream);
  /// The same for all streams of a device, or of all.
  const StreamClock& record_device(std::optional<int> device);
  /// All but the plain calls that nothing else comes after.
  const StreamClock& record_named_work();
  void wait(StreamId stream, const StreamClock& event);

  /// Blocks while the stream is full.
  void make_room(StreamId stream, Site site);
  bool has_room(StreamId stream) const { return std::ssize(lane(stream).entries) < depth_max; }
  StreamPlace enqueue(StreamId stream, StreamOp op);
  /// For a gate, whether or not its turn has come.
  void open(StreamPlace gate);
  /// For a kernel's body, which may learn only as it runs what memory it uses.
  StreamWork& running_work(StreamId stream) const { return lane(stream).entries.front().op.work; }
  /// Frees the work that has finished.
  void drop_retired() { std::exchange(retired_, {}).clear(); }
  /// A call may fail before its turn has come.
  void finish_call(StreamPlace place, std::function<void()> at_its_turn = {});
  /// Whether unfinished work before that call has yet to use what the call writes.
  bool has_earlier_use_of_outputs(StreamPlace call) const;
  /// The last unfinished call that the clock covers on each stream but one.
  std::vector<CallNumber> calls_in(const StreamClock& clock, StreamId but) const;

  /// The oldest unfinished call that the clock covers, or 0.
  CallNumber first_call_in(const StreamClock& clock) const;
  bool has_finished(const StreamClock& clock) const { return finished_.covers(clock); }
  /// Blocks until that work has finished, and returns true, or until the deadline. This alone
  /// orders nothing. `what` completes "waiting ...".
  bool block_until(const StreamClock& clock, std::string_view what, Site site,
                   Duration deadline = never);
  /// The program knows that this work has finished, so all that it does from now on comes after.
  void catch_up(const StreamClock& clock);
  void synchronize(const StreamClock& clock, std::string_view what, Site site);
  /// Lets a little time pass, and says whether the work has finished by then.
  bool poll(const StreamClock& clock, Site site);
  /// The same, but it also catches up.
  bool query(const StreamClock& clock, Site site);
  const StreamClock& host() const { return host_; }

  /// When to ask the device again about work that it has had since `since`.
  Duration next_look(Duration since) const;

  /// Keeps the exception that is being handled, unless there is an earlier one.
  void note_kernel_error();
  /// The first that has left a kernel's body, until the program has had it.
  std::exception_ptr kernel_error;

 private:
  enum class Stage { queued, running, in_body, over };

  struct Entry {
    StreamOp op;
    Stage stage = Stage::queued;
    Duration issued{};
    Duration began{};
    /// What it comes after has finished on the streams from this one on.
    StreamId finished_from = 0;
  };

  /// What of finished work may run the program's code as it goes.
  struct Remains {
    std::function<void()> body;
    std::function<void()> on_finish;
    pooled::Vector<std::shared_ptr<Storage>> memory;
    DeviceMark end;
  };

  struct Lane {
    void on_timer();
    void run_body();

    Streams* streams = nullptr;
    std::string name;
    StreamTraits::Kind kind{};
    int device = 0;
    bool is_released = false;
    StreamClock clock;
    std::deque<Entry> entries;
    /// Those of `entries` that are calls, by position.
    std::deque<std::int64_t> calls;
    std::unique_ptr<Timer> timer;
  };

  Lane& lane(StreamId stream) const { return *lanes_.at(static_cast<std::size_t>(stream)); }
  void add_implicit_waits(const Lane& own, StreamClock& clock) const;
  Entry& entry_at(StreamPlace place) const;
  const Entry* oldest_call_in(const StreamClock& clock) const;
  Duration kernel_time_in(const StreamClock& clock) const;
  void advance();
  /// False if its first entry cannot finish yet.
  bool step(Lane& lane);
  void begin(Lane& lane, Entry& entry);
  void look_at_device(Lane& lane, Entry& entry);
  void finish(Lane& lane);

  RankContext* context_;
  std::vector<std::unique_ptr<Lane>> lanes_;
  /// Those that have entries.
  std::vector<Lane*> busy_;
  bool is_advancing_ = false;
  bool may_advance_further_ = false;
  StreamClock finished_;
  StreamClock host_;
  // These are members, since a rank that is stopped destroys no locals.
  StreamClock recorded_;
  StreamClock awaited_;
  bool is_awaiting_ = false;
  /// Dropped later, by the program.
  std::vector<Remains> retired_;
};

}  // namespace ranksim::detail
