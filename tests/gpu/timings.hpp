#pragma once

#include <string>

namespace tilegrad::testing {

/// Times the benchmark's jobs that have `only` in their names on the current device, and prints a line of JSON for
/// each, or its profile.
void print_timings(const std::string& only, bool uses_tf32, bool profiles);

}  // namespace tilegrad::testing
