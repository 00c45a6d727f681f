#pragma once

namespace ranksim::bridge {

class Launcher;

/// The program of a rank's fiber: it makes the calls that the rank's process asks for, and ends as
/// that does.
void stand_in_for_process(const Launcher& launcher);

}  // namespace ranksim::bridge
