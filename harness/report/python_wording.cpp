#include "harness/report/python_wording.hpp"

#include <algorithm>
#include <array>

namespace ranksim::harness {
namespace {

struct Rewording {
  std::string_view cpp_term;
  std::string_view help;
};

constexpr std::array<Rewording, 8> rewordings{{
    {"retry or regroup", "allow a longer timeout, or allow restarts"},
    {"regroup", "allow restarts, and resume from a checkpoint"},
    {"store()", "allow restarts, and resume from a checkpoint"},
    {"discard()", "compare checksums across ranks, and make the call again where they differ"},
    {"random()", "seed every generator, and keep files that a run reads back in RANKSIM_RUN_DIR"},
    {"attempt()", "put a round that all ranks agree on into the key"},
    {"subgroup or split",
     "have every rank make every group, in one order; or pass use_local_synchronization=True"},
    {"batch each rank's",
     "check the peers; then use batch_isend_irecv, or let one side receive first"},
}};

}  // namespace

void reword_for_python(Finding& finding) {
  const auto is_python = [](const FindingSite& site) { return site.file.ends_with(".py"); };
  if (std::ranges::none_of(finding.sites, is_python)) return;
  for (const auto& [cpp_term, help] : rewordings) {
    if (finding.help.find(cpp_term) != std::string::npos) finding.help = help;
  }
}

}  // namespace ranksim::harness
