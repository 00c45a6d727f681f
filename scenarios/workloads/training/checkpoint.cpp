#include "scenarios/workloads/training/checkpoint.hpp"

#include <algorithm>
#include <stdexcept>

namespace ranksim::scenarios {
namespace {

constexpr std::string_view checkpoint_key = "checkpoint";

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

/// FNV-1a.
std::int64_t checksum_of(std::span<const std::byte> bytes) {
  std::uint64_t hash = 0xCBF29CE484222325U;
  for (const std::byte byte : bytes)
    hash = (hash ^ static_cast<std::uint64_t>(byte)) * 0x100000001B3U;
  return static_cast<std::int64_t>(hash);
}

/// Rank 0's bytes. Sizes and dtypes are read from them, so none may have changed on the way.
std::vector<std::byte> broadcast_bytes(const ProcessGroup& group, std::span<const std::byte> own) {
  const auto require_intact = [](bool is_intact) {
    if (!is_intact) throw std::runtime_error("the checkpoint was damaged on its way from rank 0");
  };
  Rank& self = this_rank();
  const Tensor header = self.tensor<std::int64_t>({std::ssize(own), checksum_of(own)}, {2});
  group.broadcast(header, 0);
  const std::int64_t size = header.to_vector<std::int64_t>()[0];
  require_intact(size >= 0 && size <= checkpoint_bytes_max);

  const Tensor body = self.zeros({size}, DType::uint8).set_label("checkpoint");
  if (group.rank() == 0) body.copy_from_bytes(own);
  group.broadcast(body, 0);
  std::vector<std::byte> bytes = body.to_bytes();
  require_intact(checksum_of(bytes) == header.to_vector<std::int64_t>()[1]);
  return bytes;
}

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
  store.set(checkpoint_key,
            {reinterpret_cast<const char*>(stream.bytes.data()), stream.bytes.size()});
  store.ping();  // A set is not acknowledged.
}

Checkpoint load_checkpoint(const ProcessGroup& group) {
  Rank& self = this_rank();
  std::string saved;
  if (group.rank() == 0 && self.store().check({std::string(checkpoint_key)}))
    saved = self.store().get(checkpoint_key);
  MemoryStream stream;
  stream.bytes = broadcast_bytes(group, std::as_bytes(std::span(saved)));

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
