#include "harness/replay/trap.hpp"

#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>

#include "core/context/rank_context.hpp"
#include "core/support/process.hpp"
#include "core/support/reject.hpp"
#include "core/support/text.hpp"
#include "harness/report/report.hpp"
#include "harness/state/event_text.hpp"

namespace ranksim::harness {

using namespace detail;

CulpritFinder::CulpritFinder(const Finding& finding) : arose_(finding.event) {
  if (const FindingSite* const site = main_site_of(finding)) site_ = *site;
  if (site_.file.empty() || site_.rank == no_rank)
    site_ = {finding.culprits.empty() ? 0 : finding.culprits.front()};
}

void CulpritFinder::watch(const Event& event, std::uint64_t number, const JobState&) {
  const RankContext* const running = RankContext::current();
  if (running == nullptr || running->rank() != site_.rank || event.rank != site_.rank) return;
  const Site site = site_in(event);
  if (site.line == 0) return;
  const bool is_late = number > arose_;
  if (!is_late) anywhere_ = number;
  if (site.line != site_.line || site.file != site_.file) return;
  // A blocking call is best seen as it is issued, with its arguments, and not as it waits or fails.
  const bool follows_its_call =
      was_just_issued_ && (event.as<WaitBegan>() != nullptr || event.as<DataTaken>() != nullptr ||
                           event.as<FailureRaised>() != nullptr);
  if (follows_its_call) return;
  was_just_issued_ = event.as<CallIssued>() != nullptr;
  if (!is_late || at_line_ == 0) at_line_ = number;
}

std::uint64_t CulpritFinder::event() const {
  if (at_line_ != 0) return at_line_;
  return anywhere_ != 0 ? anywhere_ : arose_;
}

void Trap::watch(const Event& event, std::uint64_t number, const JobState& job) {
  if (number != event_) return;
  const FindingSite site = describe(event, job);
  std::string text = fmt::format("ranksim: trapping at event {}: ", number);
  if (site.line != 0) text += fmt::format("{}:{}: ", site.file, site.line);
  if (site.rank != no_rank) text += fmt::format("rank {} ", site.rank);
  text += site.note;
  if (RankContext::current() == nullptr) {
    text += "\nranksim: that is on the emulator's stack, between the ranks' turns";
  } else if (!report_->findings.empty() && report_->findings[0].kind == "exception") {
    text += "\nranksim: `catch throw` and `continue` lead on to the exception";
  }
  std::fflush(nullptr);
  fmt::print(stderr, "{}\n", printable(text));
  std::raise(SIGTRAP);
}

void enter_debugger() {
  if (is_traced()) return;
  std::vector<std::string> words{"gdb", "-q", "-ex", "set print inferior-events off", "-ex", "run"};
  if (isatty(STDIN_FILENO) == 0) {
    // gdb's own text stays off the report's stream, and a run that has trapped is a failure.
    for (const char* const setting :
         {"set logging file /dev/stderr", "set logging redirect on", "set logging enabled on"})
      words.insert(words.end(), {"-iex", setting});
    words.insert(words.end(), {"-ex", "thread apply all backtrace", "-ex",
                               "quit $_isvoid($_exitcode) ? 1 : $_exitcode", "-batch"});
  }
  words.insert(words.end(), {"--args", std::filesystem::read_symlink("/proc/self/exe")});
  std::ifstream command_line("/proc/self/cmdline");
  std::string word;
  std::getline(command_line, word, '\0');
  while (std::getline(command_line, word, '\0')) words.push_back(word);

  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& each : words) arguments.push_back(each.data());
  arguments.push_back(nullptr);
  std::fflush(nullptr);
  execvp("gdb", arguments.data());
  reject({}, "--break: cannot start gdb: {}; install it, or run this under another debugger",
         std::generic_category().message(errno));
}

}  // namespace ranksim::harness
