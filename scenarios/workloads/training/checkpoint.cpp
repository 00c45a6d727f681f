#include "scenarios/workloads/training/checkpoint.hpp"

#include <algorithm>

namespace ranksim::scenarios {
namespace {

constexpr std::string_view key = "checkpoint";

/// Lets the framing functions write to memory, and read it back.
class MemoryStream final : public ByteStream {
 public:
  IoResult read_some(std::span<std::byte> target, Site) override {
    const std::size_t count = std::min(target.size(), bytes.size() - read_);
    std::ranges::copy(std::span(bytes).subspan(read_, count), target.begin());
    read_ += count;
    return {count > 0 ? IoStatus::ok : IoStatus::closed, count};
  }
  IoResult write_some(std::span<const std::byte> source, bool, Site) override {
    bytes.insert(bytes.end(), source.begin(), source.end());
    return {IoStatus::ok, source.size()};
  }
  std::string peer_name() const override { return "the checkpoint"; }
  bool is_at_end() const { return read_ == bytes.size(); }

  std::vector<std::byte> bytes;

 private:
  std::size_t read_ = 0;
};

}  // namespace

void save_checkpoint(const ProcessGroup& group, const Checkpoint& checkpoint) {
  if (group.rank() != 0) return;
  MemoryStream stream;
  for (const auto& [name, tensor] : checkpoint) {
    send_string(stream, name);
    send_value(stream, tensor.dtype());
    send_vector(stream, tensor.shape());
    send_vector(stream, tensor.to_bytes());
  }
  const Store& store = this_rank().store();
  store.set(key, {reinterpret_cast<const char*>(stream.bytes.data()), stream.bytes.size()});
  store.ping();  // A set is not acknowledged.
}

Checkpoint load_checkpoint(const ProcessGroup& group) {
  Rank& self = this_rank();
  std::string saved;
  if (group.rank() == 0 && self.store().check({std::string(key)})) saved = self.store().get(key);
  const Tensor size = self.full({1}, saved.size(), DType::int64);
  group.broadcast(size, 0);
  const Tensor bytes =
      self.zeros(size.to_vector<std::int64_t>(), DType::uint8).set_label("checkpoint");
  if (group.rank() == 0) bytes.copy_from_bytes(std::as_bytes(std::span(saved)));
  group.broadcast(bytes, 0);

  MemoryStream stream;
  stream.bytes = bytes.to_bytes();
  Checkpoint checkpoint;
  while (!stream.is_at_end()) {
    const std::string name = recv_string(stream);
    const auto dtype = recv_value<DType>(stream);
    const Tensor tensor = self.zeros(recv_vector<std::int64_t>(stream), dtype);
    checkpoint[name] = tensor.copy_from_bytes(recv_vector<std::byte>(stream));
  }
  return checkpoint;
}

}  // namespace ranksim::scenarios
