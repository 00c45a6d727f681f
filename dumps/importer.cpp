#include "dumps/importer.hpp"

#include <ranksim/run.hpp>
#include <ranksim/scenario.hpp>

#include "dumps/evidence.hpp"
#include "dumps/scenario_writer.hpp"

namespace ranksim::dumps {

Report run_draft(const std::string& text) {
  const Scenario scenario = parse_scenario(text, "the imported scenario");
  return run(scenario.options, scenario.program);
}

Import import_folder(const std::string& path, std::optional<int> ranks, DraftRunner* runner) {
  const DumpFolder folder = DumpFolder::read(path);
  const Job job = Job::of(folder, ranks);
  const Survey survey = Survey::of(job);
  const Stops stops = Stops::of(job, survey);
  const Outcome outcome = Outcome::of(job, survey, stops, [&](const Reading& reading) {
    const Report report = runner(write_scenario(job, survey, stops, reading));
    return report.passed() ? std::nullopt : std::optional(report.findings.front());
  });

  std::vector<std::string> notes = folder.notes;
  for (std::string& note : notes_on(job, survey, stops, outcome)) notes.push_back(std::move(note));
  return {write_heading(notes, conclusion_of(outcome)) +
              write_scenario(job, survey, stops, outcome.reading),
          notes, folder.files};
}

}  // namespace ranksim::dumps
