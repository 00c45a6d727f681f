#include "dumps/importer.hpp"

#include "dumps/evidence.hpp"
#include "dumps/scenario_writer.hpp"

namespace ranksim::dumps {

Import import_folder(const std::string& path, std::optional<int> ranks) {
  const DumpFolder folder = DumpFolder::read(path);
  const Job job = Job::of(folder, ranks);
  const Survey survey = Survey::of(job);
  const WaitGraph graph(job, survey);
  const Standoff standoff = Standoff::of(job, survey, graph);

  std::vector<std::string> notes = folder.notes;
  for (std::string& note : notes_on(job, survey, graph, standoff)) notes.push_back(std::move(note));
  return {write_scenario(job, survey, graph, standoff, notes), notes, folder.files};
}

}  // namespace ranksim::dumps
