#include "tilegrad/framework/device/cpu_quota.hpp"

#include <algorithm>
#include <climits>
#include <cstdint>
#include <fstream>
#include <string>
#include <vector>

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
    return static_cast<int>(std::min<std::int64_t>((quota - 1) / period + 1, INT_MAX));
}

bool lists_cpu(const std::string& controllers) {
    return ("," + controllers + ",").find(",cpu,") != std::string::npos;
}

/// Version 1 mounts the CPU controller in a folder that names it and its companions, in any order or alone.
std::vector<std::filesystem::path> version_1_mounts(const std::filesystem::path& root) {
    std::vector<std::filesystem::path> mounts;
    std::error_code absent;
    for (const auto& entry : std::filesystem::directory_iterator(root, absent)) {
        if (lists_cpu(entry.path().filename().string())) mounts.push_back(entry.path());
    }
    return mounts;
}

}  // namespace

std::optional<int> cpu_quota(const std::filesystem::path& membership, const std::filesystem::path& root) {
    std::optional<int> tightest;
    std::ifstream lines(membership);
    std::string number;
    std::string controllers;
    std::string path;
    while (std::getline(lines, number, ':') && std::getline(lines, controllers, ':') && std::getline(lines, path)) {
        if (!controllers.empty() && !lists_cpu(controllers)) continue;
        for (const auto& mount : controllers.empty() ? std::vector{root} : version_1_mounts(root)) {
            // Any group above ours may hold the limit, and a container sees its own as the root.
            for (auto group = std::filesystem::path(path).relative_path();; group = group.parent_path()) {
                if (const auto quota = quota_of(mount / group))
                    tightest = std::min(*quota, tightest.value_or(*quota));
                if (group.empty()) break;
            }
        }
    }
    return tightest;
}

}  // namespace tilegrad::detail
