#include "harness/replay/paced_communicator.hpp"

#include <algorithm>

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
  Entry& entry =
      queue_.emplace_back(Entry{this, &operation, next_, operation.on_start, operation.on_finish});
  operation.on_start = Callback::to<&Entry::note_start>(&entry);
  operation.on_finish = Callback::to<&Entry::note_finish>(&entry);
  operation.deadline = deadline_for(*next_, operation.deadline);
  // The checks have seen by now whether its tensors were real.
  for (Call& call : operation.calls) call.meta = true;
  inner_->start(operation);
  timer_->set(platform_->now());
}

std::unique_ptr<Communicator> PacedCommunicator::make_child(const GroupLayout& layout) {
  return std::make_unique<PacedCommunicator>(*platform_, inner_->make_child(layout));
}

void PacedCommunicator::advance() {
  while (!queue_.empty()) {
    Entry& entry = queue_.front();
    if (entry.has_started && entry.on_start) (*std::exchange(entry.on_start, std::nullopt))();
    if (!settle(entry)) return;
    has_failed_a_call_ |= entry.operation->failure.has_value();
    const Callback on_finish = entry.on_finish;
    queue_.pop_front();
    on_finish();
  }
}

bool PacedCommunicator::settle(Entry& entry) {
  const step::Issue& real = *entry.real;
  if (!real.finished) return false;
  if (platform_->now() < *real.finished) {
    timer_->set(*real.finished);
    return false;
  }
  std::optional<Failure>& failure = entry.operation->failure;
  if (real.error && (!failure || failure->kind != real.error->kind)) {
    inner_->abort();
    failure = real.error;
  }
  return entry.has_finished;
}

}  // namespace ranksim::harness
