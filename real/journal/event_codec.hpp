#pragma once

#include "core/model/event.hpp"
#include "real/journal/archive.hpp"

namespace ranksim::real {

/// False for the events that point into a rank's memory, or that only the emulator can know.
bool travels(const detail::Event::Detail& detail);

/// For one that travels. A call loses its addresses, and its tensors all but their labels.
void encode(const detail::Event::Detail& detail, std::string& bytes);
/// A FaultFired comes without its fault.
detail::Event::Detail decode(Decoder& decoder);

}  // namespace ranksim::real
