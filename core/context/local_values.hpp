#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace ranksim::detail {

struct RankLocalKey;

/// One rank's values of every RankLocal that it has used.
class LocalValues {
 public:
  void* get(const RankLocalKey& key);

  /// Runs the destructors, newest first. They may block.
  void destroy();
  /// Frees the values' own storage, and runs no destructor.
  void abandon();

 private:
  struct Entry {
    std::uint64_t id;
    void* value;
    std::size_t size;
    std::size_t alignment;
    void (*destroy)(void*);  // Null while the value is being constructed.
  };

  void free(std::uint64_t id);

  std::vector<Entry> entries_;
};

}  // namespace ranksim::detail
