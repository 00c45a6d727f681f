#pragma once

/// The mean of the numbers of the calling rank's world.
[[gnu::visibility("default")]] float average_rank();
