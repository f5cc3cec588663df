#pragma once

#include <filesystem>
#include <optional>

namespace tilegrad::detail {

/// The CPUs that a container's limit is worth, rounded up, if there is one. `membership` lists the process's
/// control groups, of version 1 or 2, and `root` is where they are mounted.
std::optional<int> cpu_quota(const std::filesystem::path& membership, const std::filesystem::path& root);

}  // namespace tilegrad::detail
