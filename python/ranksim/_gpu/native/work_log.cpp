#include "work_log.hpp"

#include <ATen/core/dispatch/Dispatcher.h>
#include <pthread.h>

#include <array>
#include <atomic>
#include <climits>
#include <cstring>
#include <map>
#include <mutex>
#include <unordered_map>

#include "actions.hpp"
#include "devices.hpp"
#include "pinned_uses.hpp"

// Python's headers may not be installed. These functions are in every release from 3.9 on.
// NOLINTBEGIN(readability-identifier-naming): Python's names
extern "C" {
void PyErr_Clear();
int PyGILState_Ensure();
void PyGILState_Release(int state);
void* PyThreadState_Get();
void* PyThreadState_GetFrame(void* thread);
void* PyFrame_GetBack(void* frame);
void* PyFrame_GetCode(void* frame);
int PyFrame_GetLineNumber(void* frame);
int Py_IsInitialized();
void Py_IncRef(void* object);
void Py_DecRef(void* object);
}
// NOLINTEND(readability-identifier-naming)

namespace ranksim::gpu {
namespace {

struct WorkLog {
  std::mutex lock;
  std::unordered_map<std::string, std::int64_t> text_numbers;
  std::map<std::array<std::int64_t, 3>, std::int64_t> called_numbers;
  std::int64_t text_count = 0;
  /// Apart from the other entries, since they must reach the emulator even if those are dropped.
  std::vector<std::int64_t> texts;
  std::vector<std::int64_t> entries;
  std::vector<std::int64_t> taken;
};

// PyTorch frees memory while static objects are destroyed.
WorkLog& work_log = *new WorkLog;
std::atomic<bool> is_log_long;
/// The host has waited for its GPU, so the virtual time that it knows is behind.
std::atomic<bool> has_blocked;

/// Twice the number of a code object's file, plus 1 if it is not the user's. A negative one
/// is passed over.
std::int64_t (*classify_code)(void* code) = nullptr;

std::int64_t file_of(void* frame) {
  // Python's lock guards it. It keeps each code object, so that no other gets its address.
  static auto& known = *new std::unordered_map<void*, std::int64_t>;
  void* const code = PyFrame_GetCode(frame);
  auto found = known.find(code);
  if (found == known.end()) {
    Py_IncRef(code);
    found = known.emplace(code, classify_code(code)).first;
  }
  Py_DecRef(code);
  return found->second;
}

bool has_frame_of(Code kind, int depth) {
  if (classify_code == nullptr || Py_IsInitialized() == 0) return false;
  bool is_found = false;
  const int state = PyGILState_Ensure();
  for (void* frame = PyThreadState_GetFrame(PyThreadState_Get()); frame != nullptr;) {
    is_found = file_of(frame) == static_cast<std::int64_t>(kind);
    Py_DecRef(std::exchange(frame, is_found || --depth == 0 ? nullptr : PyFrame_GetBack(frame)));
  }
  PyGILState_Release(state);
  return is_found;
}

std::int64_t number_of_file_called_from(std::int64_t file, Site caller) {
  const std::scoped_lock held(work_log.lock);
  const auto [entry, is_new] =
      work_log.called_numbers.try_emplace({file, caller.file, caller.line}, work_log.text_count);
  if (is_new) {
    ++work_log.text_count;
    work_log.texts.insert(work_log.texts.end(), {static_cast<std::int64_t>(LogEntry::called), file,
                                                 caller.file, caller.line});
  }
  return entry->second;
}

}  // namespace

std::int64_t number_of_text(std::string_view text) {
  const std::scoped_lock held(work_log.lock);
  const auto [entry, is_new] =
      work_log.text_numbers.try_emplace(std::string(text), work_log.text_count);
  if (is_new) {
    ++work_log.text_count;
    std::vector<std::int64_t>& texts = work_log.texts;
    texts.insert(texts.end(), {static_cast<std::int64_t>(LogEntry::text), std::ssize(text)});
    const std::size_t start = texts.size();
    texts.resize(start + ((text.size() + 7) / 8));
    std::memcpy(texts.data() + start, text.data(), text.size());
  }
  return entry->second;
}

Site current_site(bool takes_a_librarys) {
  constexpr std::size_t stack_max = 8;
  constexpr auto forks_ranks = static_cast<std::int64_t>(Code::forks_ranks);
  static const Site nowhere{number_of_text(""), 0};
  if (classify_code == nullptr || Py_IsInitialized() == 0) return nowhere;
  Site second_best = nowhere;
  c10::SmallVector<Site, stack_max> stack;
  const int state = PyGILState_Ensure();
  for (void* frame = PyThreadState_GetFrame(PyThreadState_Get()); frame != nullptr;) {
    const std::int64_t file = file_of(frame);
    const auto here = [&] { return Site{file / 2, std::max(PyFrame_GetLineNumber(frame), 0)}; };
    if (file >= 0 && (file % 2 == 0 || (takes_a_librarys && stack.empty()))) {
      stack.push_back(here());
    } else if (file >= 0 && second_best.line == 0) {
      second_best = here();
    }
    const bool is_last = stack.size() == stack_max || (file == forks_ranks && !stack.empty());
    Py_DecRef(std::exchange(frame, is_last ? nullptr : PyFrame_GetBack(frame)));
  }
  PyGILState_Release(state);
  if (stack.empty()) return second_best;
  Site site = stack.pop_back_val();
  while (!stack.empty()) {
    const Site inner = stack.pop_back_val();
    site = {number_of_file_called_from(inner.file, site), inner.line};
  }
  return site;
}

bool is_running(Code kind) { return has_frame_of(kind, 1); }

bool is_within(Code kind) { return has_frame_of(kind, INT_MAX); }

void forget_pythons_error() {
  const int state = PyGILState_Ensure();
  PyErr_Clear();
  PyGILState_Release(state);
}

void log(LogEntry entry, std::span<const std::int64_t> words) {
  constexpr std::size_t words_max = std::size_t{1} << 14U;
  const std::scoped_lock held(work_log.lock);
  work_log.entries.push_back(static_cast<std::int64_t>(entry));
  work_log.entries.insert(work_log.entries.end(), words.begin(), words.end());
  if (work_log.entries.size() > words_max) is_log_long = true;
}

void flush_long_log() {
  if (!is_log_long || ask("flush_unasked") >= 0) return;
  // Nobody will read it. The emulator takes what it has not heard of for finished and defined.
  const std::scoped_lock held(work_log.lock);
  work_log.entries.clear();
  is_log_long = false;
}

void hasten_log() { is_log_long = true; }

// Through an op, since ctypes would swallow the exceptions.
std::int64_t ask(const char* question, std::int64_t target) {
  static const auto op = c10::Dispatcher::singleton().findSchemaOrThrow("ranksim::ask", "");
  c10::Stack stack{question, target};
  op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), &stack);
  return stack.front().toInt();
}

void block_host(HostWait kind, std::int64_t target) {
  const Site site = current_site();
  log(LogEntry::block, {static_cast<std::int64_t>(kind), target, site.file, site.line});
  has_blocked = true;
  if (kind == HostWait::stream || kind == HostWait::device) stop_watching_pinned(kind, target);
  if (has_actions()) ask("flush");
  flush_long_log();
}

void install_work_log() {
  const auto unlock = [] { work_log.lock.unlock(); };
  pthread_atfork([] { work_log.lock.lock(); }, unlock, unlock);
}

RANKSIM_FOR_PYTHON void ranksim_set_classifier(std::int64_t (*classify)(void*)) {
  classify_code = classify;
}
RANKSIM_FOR_PYTHON std::int64_t ranksim_number_of_text(const char* text) {
  return number_of_text(text);
}
RANKSIM_FOR_PYTHON bool ranksim_has_blocked() { return has_blocked; }

/// Returns its bytes, which stay at `*start` until the next call.
RANKSIM_FOR_PYTHON std::int64_t ranksim_take_log(const void** start) {
  const std::scoped_lock held(work_log.lock);
  std::vector<std::int64_t>& taken = work_log.taken;
  // Each of hundreds of ranks would otherwise keep room for its longest log, twice.
  taken = std::exchange(work_log.entries, {});
  taken.insert(taken.begin(), work_log.texts.begin(), work_log.texts.end());
  work_log.texts.clear();
  is_log_long = has_blocked = false;
  *start = taken.data();
  return static_cast<std::int64_t>(taken.size() * sizeof(std::int64_t));
}

}  // namespace ranksim::gpu
