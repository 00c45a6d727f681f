#include "python/bridge/sites.hpp"

#include <algorithm>
#include <set>

#include "core/support/text.hpp"

namespace ranksim::python {
namespace {

bool is_below_any(std::string_view file, const std::vector<std::string>& folders) {
  return std::ranges::any_of(folders, [&](const auto& each) { return file.starts_with(each); });
}

}  // namespace

Site lasting_site(const std::string& file, int line) {
  static std::set<std::string> files;
  return {files.insert(file).first->c_str(), line};
}

Site site_in_dump(std::string_view dump, const Folders& folders) {
  constexpr std::string_view opening = "\n  File \"";
  constexpr std::string_view middle = "\", line ";
  Site second_best;
  for (std::size_t at = dump.find(opening); at != std::string_view::npos;
       at = dump.find(opening, at + 1)) {
    const std::string_view frame = detail::first_line(dump.substr(at + opening.size()));
    const std::size_t end = frame.rfind(middle);
    if (end == std::string_view::npos) continue;
    std::string_view file = frame.substr(0, end);
    const std::string_view rest = frame.substr(end + middle.size());
    const int line = detail::parse_whole<int>(rest.substr(0, rest.find(' '))).value_or(0);

    // Installed packages are often inside Python's own folder, and PyTorch is among them.
    const bool is_installed = is_below_any(file, folders.installed);
    const auto hides = [&](const std::string& folder) {
      return file.starts_with(folder) && (!is_installed || is_below_any(folder, folders.installed));
    };
    if (std::ranges::any_of(folders.hidden, hides)) continue;
    if (!is_installed && file.starts_with(folders.base)) file.remove_prefix(folders.base.size());
    const Site site = lasting_site(std::string(file), line);
    if (!is_installed && !file.starts_with('<')) return site;
    if (second_best.line == 0) second_best = site;
  }
  return second_best;
}

}  // namespace ranksim::python
