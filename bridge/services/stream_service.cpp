#include "bridge/services/stream_service.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/group/dispatcher.hpp"
#include "core/tensor/tensor_state.hpp"

namespace ranksim::bridge {
namespace {

using detail::StreamClock;
using detail::StreamId;
using detail::Streams;

constexpr std::int64_t devices_per_word = 256;

/// Its whole range, as an extent's space.
std::uintptr_t space_of(const std::shared_ptr<detail::Storage>& storage) {
  return reinterpret_cast<std::uintptr_t>(storage.get());
}

/// Of a kernel's uses or flows. Each rank has a thousand kernels queued, so none gets spare room.
std::size_t count_in(LogReader& log) {
  constexpr std::int64_t count_max = std::int64_t{1} << 24U;
  return static_cast<std::size_t>(log.word_up_to(count_max));
}

}  // namespace

StreamId StreamService::stream(std::int64_t word, Site made_at) {
  Streams& streams = context_->use_streams();
  const std::int64_t number = word / devices_per_word;
  if (word < 0 || number >= first_group_stream + streams.count()) LogReader::fail();
  if (number >= first_group_stream) return static_cast<StreamId>(number - first_group_stream);
  if (const auto known = client_.streams.find(word); known != client_.streams.end())
    return known->second;

  const auto device = static_cast<int>(word % devices_per_word);
  std::string name = number == 0 ? "the default stream" : fmt::format("stream {}", number);
  // Most processes use one GPU, and need not be told which.
  const auto is_elsewhere = [&](const auto& each) {
    return each.first % devices_per_word != device;
  };
  if (std::ranges::any_of(client_.streams, is_elsewhere))
    name += fmt::format(" of cuda:{}", device);
  return client_.streams[word] = streams.make({.name = name, .device = device, .site = made_at});
}

const std::shared_ptr<detail::Storage>& StreamService::allocation(std::int64_t number) {
  std::shared_ptr<detail::Storage>& storage = client_.allocations[number].storage;
  if (!storage) storage = std::make_shared<detail::Storage>(detail::meta_device(), nullptr, false);
  return storage;
}

const std::string& StreamService::text_in(LogReader& log) const {
  return client_.texts[static_cast<std::size_t>(log.word_up_to(std::ssize(client_.texts) - 1))];
}

Site StreamService::site_in(LogReader& log) {
  const std::string& file = text_in(log);
  const auto [known, is_new] = client_.files.try_emplace(&file - client_.texts.data());
  if (is_new) known->second = lasting_site(file, 0);
  return {known->second.file, static_cast<int>(log.word_up_to(INT32_MAX)), known->second.caller};
}

detail::Extent StreamService::range_in(LogReader& log) {
  const std::int64_t number = log.word();
  const auto begin = static_cast<std::uintptr_t>(log.word_up_to(INT64_MAX));
  const auto end = static_cast<std::uintptr_t>(log.word_up_to(INT64_MAX));
  if (end < begin) LogReader::fail();
  return {number == 0 ? 0 : space_of(allocation(number)), begin, end};
}

void StreamService::read_uses(LogReader& log, detail::StreamOp& op) {
  const std::size_t count = count_in(log);
  op.memory.reserve(count);
  op.work.uses.reserve(count);
  while (op.work.uses.size() < count) {
    op.memory.push_back(allocation(LogReader(log).word()));
    detail::MemoryUse& use = op.work.uses.emplace_back();
    use.bytes.extent = range_in(log);
    use.is_write = log.word() != 0;
    use.bytes.run = log.word();
    use.bytes.strides.resize(
        static_cast<std::size_t>(log.word_up_to(detail::Footprint::strides_max)));
    for (detail::Footprint::Stride& stride : use.bytes.strides) {
      stride = {log.word(), log.word()};
      if (stride.count <= 0 || stride.pitch <= 0) LogReader::fail();
    }
  }
}

void StreamService::allocate(LogReader& log) {
  // PyTorch's allocator keeps the blocks up to this size apart from the larger ones.
  constexpr std::int64_t small_max = std::int64_t{1} << 20U;
  const std::int64_t number = log.word();
  const StreamId home = stream(log.word());
  const detail::MemoryPool pool = (2 * detail::MemoryPool{home}) + (log.word() > small_max ? 1 : 0);
  context_->remark({context_->rank(), detail::BlockAllocated{space_of(allocation(number)), pool}});
  client_.allocations[number].pool = pool;
}

void StreamService::free(std::int64_t number) {
  const auto entry = client_.allocations.extract(number);
  if (!entry || !entry.mapped().pool) return;
  const Allocation& freed = entry.mapped();
  StreamClock awaited;
  for (const StreamId each : freed.recorded) awaited.join(context_->streams()->record(each));
  context_->remark(
      {context_->rank(), detail::BlockFreed{space_of(freed.storage), *freed.pool, &awaited}});
}

void StreamService::launch(LogReader& log) {
  const StreamId on = stream(log.word());
  const std::string& name = text_in(log);
  const Site site = site_in(log);
  context_->streams()->make_room(on, site);
  detail::StreamOp op{
      .work = {.name = name, .site = site, .duration = Duration(log.word_up_to(INT64_MAX))}};
  if (const std::int64_t action = log.word(); action != 0)
    op.on_finish = [this, action] { note_due(action); };
  read_uses(log, op);
  const std::size_t count = count_in(log);
  op.work.flows.reserve(count);
  while (op.work.flows.size() < count) {
    using Kind = detail::DataFlow::Kind;
    const auto kind = static_cast<Kind>(log.word_up_to(static_cast<int>(Kind::copied_to_host)));
    op.work.flows.push_back({kind, range_in(log), range_in(log), log.word() != 0});
  }
  context_->streams()->enqueue(on, std::move(op));
}

void StreamService::use_on_host(LogReader& log) {
  detail::StreamOp op{.work = {.name = text_in(log), .site = site_in(log)}};
  read_uses(log, op);
  context_->emit(detail::HostUsedMemory{&op.work, op.work.site});
}

void StreamService::record(LogReader& log) {
  detail::StreamMark& event = client_.events[log.word()];
  const std::int64_t word = log.word();
  const bool is_timed = log.word() != 0;
  if (const std::int64_t number = word / devices_per_word; number >= first_event_stream) {
    event = client_.events[number];
  } else {
    event.record(*context_, stream(word), is_timed);
  }
}

const StreamClock& StreamService::clock_of(HostWait kind, std::int64_t target) {
  Streams& streams = context_->use_streams();
  if (kind == HostWait::event) {
    awaited_ = "for an event";
    return client_.events[target].clock;
  }
  if (kind == HostWait::device || kind == HostWait::free) {
    awaited_ = kind == HostWait::free ? "to free memory, for its GPU" : "for its GPU";
    return streams.record_device(static_cast<int>(target));
  }
  const StreamId id = stream(target);
  awaited_ = streams.name_of(id).empty() ? "" : "for " + streams.name_of(id);
  return streams.record(id);
}

void StreamService::block(LogReader& log) {
  const auto kind = static_cast<HostWait>(log.word_up_to(static_cast<int>(HostWait::free)));
  const StreamClock& clock = clock_of(kind, log.word());
  const Site site = site_in(log);
  if (kind < HostWait::values) {
    context_->streams()->synchronize(clock, awaited_, site);
  } else {
    context_->streams()->block_until(clock, awaited_, site);
  }
}

void StreamService::replay_entry(LogReader& log) {
  switch (static_cast<LogEntry>(log.word_up_to(static_cast<int>(LogEntry::made_up)))) {
    case LogEntry::text: client_.texts.emplace_back(log.text()); break;
    case LogEntry::called: {
      const std::string file = text_in(log);
      const int caller = detail::number_for_caller(site_in(log));
      client_.files[std::ssize(client_.texts)] = lasting_site(file, 0, caller);
      client_.texts.push_back(file);
      break;
    }
    case LogEntry::stream: {
      const std::int64_t word = log.word();
      stream(word, site_in(log));
      break;
    }
    case LogEntry::allocate: allocate(log); break;
    case LogEntry::undefined:
      context_->job().has_undefined_data = true;
      context_->remark(
          {context_->rank(),
           detail::MemoryUndefined{range_in(log), detail::MemoryUndefined::Cause::never_written,
                                   site_in(log)}});
      break;
    case LogEntry::record_stream: {
      std::vector<StreamId>& recorded = client_.allocations[log.word()].recorded;
      if (const StreamId id = stream(log.word()); std::ranges::count(recorded, id) == 0)
        recorded.push_back(id);
      break;
    }
    case LogEntry::free: free(log.word()); break;
    case LogEntry::kernel: launch(log); break;
    case LogEntry::host_use: use_on_host(log); break;
    case LogEntry::record: record(log); break;
    case LogEntry::wait: {
      const StreamId waiter = stream(log.word());
      context_->streams()->wait(waiter, client_.events[log.word()].clock);
      break;
    }
    case LogEntry::drop_event: client_.events.erase(log.word()); break;
    case LogEntry::block: block(log); break;
    case LogEntry::made_up:
      context_->remark({context_->rank(), detail::ValueMadeUp{text_in(log), site_in(log)}});
      break;
  }
}

void StreamService::replay(std::string_view log) {
  for (LogReader reader(log); !reader.is_at_end();) replay_entry(reader);
}

bool StreamService::serve(const Request& request, Message& reply) {
  if (request.op != "streams") return false;
  const std::string& question = request.text("question");
  const Site site = request.options.site;
  const auto asked_of = [&](HostWait kind) -> const StreamClock& {
    return clock_of(kind, request.number("target"));
  };
  std::int64_t answer = 0;
  if (question == "query_stream" || question == "query_event") {
    const StreamClock& clock =
        asked_of(question == "query_event" ? HostWait::event : HostWait::stream);
    answer = context_->streams()->query(clock, site) ? 1 : 0;
  } else if (question == "stall") {
    // A host that is this slow is one that a real job could have, and it is far from any timeout.
    const Duration longest = std::min<Duration>(std::chrono::milliseconds(20),
                                                request.options.timeout.value_or(no_timeout) / 100);
    const StreamClock& clock = asked_of(HostWait::values);
    answer = context_->streams()->block_until(clock, awaited_, site, context_->deadline_in(longest))
                 ? 1
                 : 0;
  } else if (question == "time") {
    answer = client_.events[request.number("target")].time().value_or(Duration(-1)).count();
  } else if (question == "end") {
    Streams& streams = context_->use_streams();
    streams.synchronize(streams.record_device({}), "at its end, for its GPU", site);
    context_->dispatcher().finish_program();
  } else if (question != "flush") {
    detail::reject(site, "there is no question {}", question);
  }
  reply.fields["answer"] = answer;
  return true;
}

}  // namespace ranksim::bridge
