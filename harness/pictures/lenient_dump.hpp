#pragma once

#include "harness/report/json_fwd.hpp"
