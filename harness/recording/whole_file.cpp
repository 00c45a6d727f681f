#include "harness/recording/whole_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cctype>
#include <filesystem>
#include <optional>

#include "core/support/reject.hpp"
#include "posix/descriptor.hpp"

namespace ranksim::harness {
namespace {

namespace fs = std::filesystem;
using posix::Descriptor;

[[noreturn]] void fail(const std::string& path, std::string_view verb, int error = errno) {
  detail::reject({}, "{}: cannot {} it: {}", path, verb, std::generic_category().message(error));
}

/// A pipe or a device must not be replaced by a file.
bool is_stream(const std::string& path) {
  std::error_code error;
  return fs::is_other(path, error);
}

/// Standard output or error, if the path leads to where that goes. A log must not be replaced
/// either.
std::optional<int> standard_stream_at(const std::string& path) {
  struct stat target{};
  if (stat(path.c_str(), &target) != 0) return std::nullopt;
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
    struct stat own{};
    if (fstat(stream, &own) == 0 && own.st_dev == target.st_dev && own.st_ino == target.st_ino)
      return stream;
  }
  return std::nullopt;
}

void write_to(const Descriptor& file, std::string_view text, const std::string& path) {
  if (!file || !posix::write_all(file.get(), text)) fail(path, "write");
}

bool is_empty_or_of_kind(const std::string& path, const OutputKind& kind) {
  std::string head(1024, '\0');
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file && errno == ENOENT) return true;
  const ssize_t count = file ? read(file.get(), head.data(), head.size()) : -1;
  if (count < 0) fail(path, "read");
  const std::size_t place = head.find(kind.mark);
  if (place == std::string::npos) return count == 0;
  return std::ranges::count(head.substr(0, place), '\n') == kind.line - 1;
}

/// A file beside its target, which is removed unless it has taken the target's place.
class TemporaryFile {
 public:
  explicit TemporaryFile(const std::string& path) : TemporaryFile(path, path) {}
  /// Errors name `path`.
  TemporaryFile(const fs::path& target, const std::string& path) : path_(path) {
    static std::atomic<int> count = 0;
    std::error_code error;
    target_ = fs::weakly_canonical(target, error);
    if (error) fail(path, "write", error.value());
    if (fs::is_directory(target_, error) || !target_.has_filename()) fail(path, "write", EISDIR);
    if (access(target_.c_str(), W_OK) != 0 && errno != ENOENT) fail(path, "write");
    do {
      own_ = target_.parent_path() / fmt::format(".ranksim-{}-{}", getpid(), ++count);
      file_ = Descriptor(open(own_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    } while (!file_ && errno == EEXIST);
    if (!file_) fail(path, "write");
  }
  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;
  ~TemporaryFile() { unlink(own_.c_str()); }

  void step_in(std::string_view text) const {
    write_to(file_, text, path_);
    if (struct stat old{}; stat(target_.c_str(), &old) == 0)
      fchmod(file_.get(), old.st_mode & 0777U);
    if (fsync(file_.get()) != 0 || rename(own_.c_str(), target_.c_str()) != 0) fail(path_, "write");
  }

 private:
  std::string path_;
  fs::path target_;
  fs::path own_;
  Descriptor file_;
};

}  // namespace

void write_whole_file(const std::string& path, std::string_view text) {
  if (const std::optional<int> stream = standard_stream_at(path)) {
    std::fflush(nullptr);
    write_to(Descriptor(fcntl(*stream, F_DUPFD_CLOEXEC, 0)), text, path);
  } else if (is_stream(path)) {
    write_to(Descriptor(open(path.c_str(), O_WRONLY | O_CLOEXEC)), text, path);
  } else {
    TemporaryFile(path).step_in(text);
  }
}

void require_writable(const std::string& path, const OutputKind& kind) {
  if (path.empty() || standard_stream_at(path)) return;
  if (!is_stream(path)) {
    const TemporaryFile trial(path);
    if (!is_empty_or_of_kind(path, kind)) {
      detail::reject({},
                     "{}: it is not {}, and would be written over; delete it, or give another path",
                     path, kind.name);
    }
  } else if (access(path.c_str(), W_OK) != 0) {
    fail(path, "write");
  }
}

void require_writable_folder(const std::string& folder) {
  if (folder.empty()) return;
  std::error_code error;
  fs::path nearest = fs::absolute(folder, error);
  while (nearest.has_relative_path() && !fs::exists(fs::symlink_status(nearest, error)))
    nearest = nearest.parent_path();
  const TemporaryFile trial(nearest / ".ranksim-trial", folder);
}

std::string read_whole_file(const std::string& path, std::size_t bytes_max) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) fail(path, "read");
  std::string text;
  std::array<char, 65536> block{};
  while (text.size() <= bytes_max) {
    const ssize_t count = read(file.get(), block.data(), block.size());
    if (count == 0) return text;
    if (count < 0 && errno != EINTR) fail(path, "read");
    if (count > 0) text.append(block.data(), static_cast<std::size_t>(count));
  }
  detail::reject({}, "{}: cannot read it: it is over the limit of {} MiB", path, bytes_max >> 20U);
}

std::string place_in(const std::string& folder, std::string_view stem, std::string_view ending) {
  constexpr std::size_t stem_max = 120;
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) fail(folder, "make", error.value());
  std::string name(stem.substr(0, stem_max));
  for (char& letter : name) {
    const bool is_inner_dot = letter == '.' && &letter != name.data();
    if (std::isalnum(static_cast<unsigned char>(letter)) == 0 && !is_inner_dot) letter = '_';
  }
  return fs::path(folder) / (name += ending);
}

}  // namespace ranksim::harness
