#include "emulator/scheduler/steering.hpp"

#include <bit>

#include "core/model/call.hpp"
#include "core/store/protocol.hpp"

// From its lowest bit, a steered seed has the two flags, the number of delays, the delays and the
// salt. A number takes four bits for each octal digit, of which one says that more follow.
namespace ranksim::emulator {
namespace {

constexpr int steering_bits = std::countr_zero(Steering::first_seed);
constexpr int salt_bits_min = 6;

class SeedWriter {
 public:
  void put(std::uint64_t value, int width) {
    if (used_ < steering_bits) bits_ |= value << used_;
    used_ += width;
  }
  void put_number(std::uint64_t number) {
    for (; number >= 8; number /= 8) put(8 + (number % 8), 4);
    put(number, 4);
  }
  std::optional<std::uint64_t> finish(std::uint64_t salt) const {
    if (used_ + salt_bits_min > steering_bits) return std::nullopt;
    return Steering::first_seed + ((bits_ | (salt << used_)) % Steering::first_seed);
  }

 private:
  std::uint64_t bits_ = 0;
  int used_ = 0;
};

class SeedReader {
 public:
  explicit SeedReader(std::uint64_t seed) : bits_(seed - Steering::first_seed) {}

  std::uint64_t take(int width) {
    const std::uint64_t value = bits_ % (std::uint64_t{1} << width);
    bits_ >>= width;
    return value;
  }
  std::uint64_t take_number() {
    std::uint64_t number = 0;
    for (std::uint64_t weight = 1;; weight *= 8) {
      const std::uint64_t digit = take(4);
      number += digit % 8 * weight;
      if (digit < 8) return number;
    }
  }

 private:
  std::uint64_t bits_;
};

}  // namespace

bool is_move(const detail::Event& event) {
  using Reason = detail::WaitBegan::Reason;
  if (const auto* issued = event.as<detail::CallIssued>()) return issued->call->ordinal != 0;
  if (const auto* query = event.as<detail::StoreQueried>())
    return query->key.starts_with(detail::store::client_prefix);
  const auto* wait = event.as<detail::WaitBegan>();
  return wait != nullptr && wait->reason != Reason::call && wait->reason != Reason::store;
}

Steering Steering::of(std::uint64_t seed) {
  if (!is_in(seed)) return {.is_loose = true};
  SeedReader reader(seed);
  Steering steering;
  steering.reuses_ports = reader.take(1) != 0;
  steering.is_loose = reader.take(1) != 0;
  steering.delays.resize(reader.take(2));
  for (Delay& delay : steering.delays)
    delay = {reader.take_number(), reader.take_number(), reader.take(1) != 0};
  return steering;
}

std::optional<std::uint64_t> Steering::to_seed(std::uint64_t salt) const {
  if (delays.size() > delays_max) return std::nullopt;
  SeedWriter writer;
  writer.put(reuses_ports ? 1 : 0, 1);
  writer.put(is_loose ? 1 : 0, 1);
  writer.put(delays.size(), 2);
  for (const Delay& delay : delays) {
    writer.put_number(delay.rank);
    writer.put_number(delay.moves);
    writer.put(delay.is_of_query ? 1 : 0, 1);
  }
  return writer.finish(salt);
}

}  // namespace ranksim::emulator
