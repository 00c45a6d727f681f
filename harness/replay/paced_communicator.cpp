#include "harness/replay/paced_communicator.hpp"

#include <algorithm>

#include "core/engine/data_news.hpp"

namespace ranksim::harness {
namespace {

using namespace detail;
using namespace std::chrono_literals;

/// A real timer fires late, and a call may even finish past its deadline.
Duration deadline_for(const step::Issue& real, Duration nominal) {
  if (!real.finished) return never;
  const bool has_timed_out = real.error && real.error->kind == ErrorKind::timeout;
  return std::max(nominal, *real.finished + (has_timed_out ? -1ns : 1ns));
}

}  // namespace

PacedCommunicator::PacedCommunicator(Platform& platform, std::unique_ptr<Communicator> inner)
    : platform_(&platform),
      timer_(platform.make_timer(Callback::to<&PacedCommunicator::advance>(this))),
      inner_(std::move(inner)) {}

void PacedCommunicator::Entry::note_start() {
  has_started = true;
  owner->timer_->set(owner->platform_->now());
}

void PacedCommunicator::Entry::note_finish() {
  has_finished = true;
  owner->timer_->set(owner->platform_->now());
}

void PacedCommunicator::start(Operation& operation) {
  operation.deadline = deadline_for(*next_, operation.deadline);
  // The checks have seen by now whether its tensors were real.
  for (Call& call : operation.calls) call.meta |= !call.has_stand_ins;
  Entry& entry = queue_.emplace_back(Entry{this, &operation, next_, operation});
  entry.hollow.on_start = Callback::to<&Entry::note_start>(&entry);
  entry.hollow.on_finish = Callback::to<&Entry::note_finish>(&entry);
  entry.hollow.on_success = {};
  for (Call& call : entry.hollow.calls) {
    call.meta = true;
    for (Buffer& buffer : call.inputs) buffer.data = nullptr;
    for (Buffer& buffer : call.outputs) buffer.data = nullptr;
  }
  inner_->start(entry.hollow);
  timer_->set(platform_->now());
}

void PacedCommunicator::note_release(const Operation& operation) {
  Entry& entry = *std::ranges::find(queue_, &operation, &Entry::operation);
  entry.hollow.is_held = false;
  if (!entry.has_finished) inner_->note_release(entry.hollow);
}

std::unique_ptr<Communicator> PacedCommunicator::make_child(const GroupLayout& layout) {
  return std::make_unique<PacedCommunicator>(*platform_, inner_->make_child(layout));
}

void PacedCommunicator::advance() {
  while (!queue_.empty()) {
    Entry& entry = queue_.front();
    Operation& operation = *entry.operation;
    if (entry.has_started && !std::exchange(entry.is_start_told, true)) {
      operation.on_start();
      tell_of_start(operation);
    }
    if (!settle(entry)) return;
    operation.failure = std::move(entry.hollow.failure);
    has_failed_a_call_ |= operation.failure.has_value();
    queue_.pop_front();
    if (!operation.failure) tell_of_success(operation);
    operation.on_finish();
  }
}

bool PacedCommunicator::settle(Entry& entry) {
  const step::Issue& real = *entry.real;
  if (!real.finished) return false;
  if (platform_->now() < *real.finished) {
    timer_->set(*real.finished);
    return false;
  }
  std::optional<Failure>& failure = entry.hollow.failure;
  if (real.error && (!failure || failure->kind != real.error->kind)) {
    inner_->abort();
    failure = real.error;
  }
  return entry.has_finished;
}

}  // namespace ranksim::harness
