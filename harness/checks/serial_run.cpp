#include "harness/checks/serial_run.hpp"

#include <unordered_map>

#include "harness/diagnosis/digraph.hpp"

namespace ranksim::harness {

[[gnu::noinline]] SerialRun::Meeting& SerialRun::meeting_of(const CallKey& key,
                                                            detail::CallKind kind, int parties) {
  auto entry = meetings_.find(key);
  if (entry == meetings_.end()) {
    entry = meetings_.emplace(key, Meeting{key, kind, parties}).first;
    auto& open = open_by_group_[key.group];
    entry->second.place_in_group = open.insert(open.end(), &entry->second);
  }
  return entry->second;
}

void SerialRun::issue(const CallKey& key, detail::CallKind kind, int parties, Part part) {
  if (recent_ == nullptr || recent_->key != key) recent_ = &meeting_of(key, kind, parties);
  part.meeting = recent_;
  Queue& queue = queues_[static_cast<std::size_t>(part.rank)];
  part.meeting->parts.push_back(queue.insert(queue.end(), part));
  ++backlog_;
  if (queue.front().batch == part.batch) begin(queue.back());
  if (!ready_.empty()) finish_those_ready();
}

void SerialRun::begin(Part& part) {
  part.has_begun = true;
  if (++part.meeting->begun == part.meeting->parties) ready_.push_back(part.meeting);
}

void SerialRun::finish_those_ready() {
  while (!ready_.empty()) {
    const Meeting& meeting = *ready_.back();
    ready_.pop_back();
    for (const Queue::iterator& part : meeting.parts) {
      Queue& queue = queues_[static_cast<std::size_t>(part->rank)];
      queue.erase(part);
      for (Part& next : queue) {
        if (next.has_begun || next.batch != queue.front().batch) break;
        begin(next);
      }
    }
    backlog_ -= meeting.parts.size();
    const CallKey key = meeting.key;
    auto& open = open_by_group_.at(key.group);
    open.erase(meeting.place_in_group);
    if (open.empty()) open_by_group_.erase(key.group);
    recent_ = nullptr;
    meetings_.erase(key);
  }
}

void SerialRun::drop(GroupId group) {
  if (!has_calls_on(group)) return;
  for (Meeting* const meeting : open_by_group_.at(group)) {
    meeting->parties = -1;  // So that it cannot become ready a second time.
    ready_.push_back(meeting);
  }
  finish_those_ready();
}

// A rank waits for the meetings that it has begun, and a meeting for the ranks that have not.
std::vector<const SerialRun::Meeting*> SerialRun::find_cycle() const {
  std::vector<const Meeting*> begun;
  std::unordered_map<const Meeting*, std::size_t> vertices;
  for (const Queue& queue : queues_) {
    for (auto part = queue.begin(); part != queue.end() && part->has_begun; ++part) {
      if (vertices.try_emplace(part->meeting, queues_.size() + begun.size()).second)
        begun.push_back(part->meeting);
    }
  }
  if (begun.empty()) return {};

  Digraph graph(queues_.size() + begun.size());
  for (const Meeting* const meeting : begun) {
    const std::size_t vertex = vertices.at(meeting);
    for (const Queue::iterator& part : meeting->parts) {
      const auto rank = static_cast<std::size_t>(part->rank);
      part->has_begun ? graph.connect(rank, vertex) : graph.connect(vertex, rank);
    }
  }
  std::vector<const Meeting*> cycle;
  for (const std::size_t vertex : graph.short_cycle()) {
    if (vertex >= queues_.size()) cycle.push_back(begun[vertex - queues_.size()]);
  }
  return cycle;
}

}  // namespace ranksim::harness
