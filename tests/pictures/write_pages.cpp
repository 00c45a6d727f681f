// Writes the pages that page_test.py opens. Usage: write_pages FOLDER

#include <fstream>
#include <iostream>

#include "tests/pictures/subjects.hpp"

int main(int count, char** arguments) {
  using namespace ranksim;
  using namespace ranksim::tests;
  if (count != 2) {
    std::cerr << "expected a folder\n";
    return 2;
  }
  const auto write = [&](const std::string& name, const Drawing& drawing) {
    std::ofstream file(std::string(arguments[1]) + "/" + name + ".html");
    file.exceptions(std::ios::failbit | std::ios::badbit);
    file << drawing.page << std::flush;
  };
  const Fault crash = Fault::crash(3).during_call(4);
  write("crash", draw(training({.ranks = 8, .faults = {crash}}, 6)));
  write("restart", draw(training({.ranks = 8, .restarts = 1, .faults = {crash}}, 6)));
  write("hang", draw(training({.ranks = 1024, .faults = {Fault::hang(700).before_call(4)}}, 6)));
  write("ring", draw(ring_of_sends(1024)));
  write("cycle", draw(crossed_groups()));
  write("passing", draw(medley()));
  write("tcp", draw(training({.ranks = 2, .backend = Backend::tcp}, 3)));
  write("empty", draw({{.ranks = 1, .cluster = {.start_skew = {}}}, [](Rank&) {}}));

  Subject capped = training({.ranks = 4}, 200);
  capped.spans_max = 400;
  write("capped", draw(capped));
  const std::string text(hostile_text);
  write("hostile", draw(hostile(), text, {{text, text}}));
}
