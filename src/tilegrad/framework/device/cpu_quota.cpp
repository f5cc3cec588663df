#include "tilegrad/framework/device/cpu_quota.hpp"

#include <algorithm>
#include <fstream>
#include <string>

#include "tilegrad/framework/shape.hpp"

namespace tilegrad::detail {
namespace {

std::optional<int> quota_of(const std::filesystem::path& group) {
    // Without a limit, version 2 says "max", which reads as 0, and version 1 says -1.
    std::int64_t quota = 0;
    std::int64_t period = 0;
    if (std::ifstream limit(group / "cpu.max"); limit) {
        limit >> quota >> period;
    } else {
        std::ifstream(group / "cpu.cfs_quota_us") >> quota;
        std::ifstream(group / "cpu.cfs_period_us") >> period;
    }
    if (quota <= 0 || period <= 0) return std::nullopt;
    return static_cast<int>(ceil_div(quota, period));
}

}  // namespace

std::optional<int> cpu_quota(const std::filesystem::path& membership, const std::filesystem::path& root) {
    std::optional<int> tightest;
    std::ifstream lines(membership);
    std::string number;
    std::string controllers;
    std::string path;
    while (std::getline(lines, number, ':') && std::getline(lines, controllers, ':') && std::getline(lines, path)) {
        if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
        // Any group above ours may hold the limit, and a container sees its own as the root.
        for (auto group = std::filesystem::path(path).relative_path();; group = group.parent_path()) {
            if (const auto quota = quota_of(root / controllers / group)) {
                tightest = std::min(*quota, tightest.value_or(*quota));
            }
            if (group.empty()) break;
        }
    }
    return tightest;
}

}  // namespace tilegrad::detail
