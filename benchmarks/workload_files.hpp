#pragma once

#include <cstdlib>
#include <fstream>

#include "workloads.hpp"

namespace benchmarks {

inline Json read_workloads(const std::string& path) {
    std::ifstream file(path);
    if (!file) throw std::runtime_error("cannot open " + path);
    return Json::parse(file);
}

/// The entries of workloads.json, or of the file that TILEGRAD_WORKLOADS names, and then the awkward ones.
inline Json read_workloads() {
    const char* const chosen = std::getenv("TILEGRAD_WORKLOADS");
    Json entries = read_workloads(chosen != nullptr ? chosen : TILEGRAD_BENCHMARKS_FOLDER "/workloads.json");
    const Json awkward = read_workloads(TILEGRAD_BENCHMARKS_FOLDER "/workloads_awkward.json");
    entries.insert(entries.end(), awkward.begin(), awkward.end());
    return entries;
}

}  // namespace benchmarks
