// The main function of programs that time one job, which is named on the command line.
#pragma once

#include <algorithm>
#include <chrono>
#include <fstream>
#include <functional>
#include <iostream>
#include <map>
#include <nlohmann/json.hpp>
#include <span>
#include <string>

#include "tilegrad/tilegrad.hpp"

namespace benchmarks {
namespace tg = tilegrad;

struct Job {
    std::function<void()> run;
    /// The inputs and the results, for a peer to check.
    std::function<tg::NamedTensors()> answers;
    /// If set, it is also timed in turns with `run`, which shows differences that are smaller than the machine's
    /// drift.
    std::function<void()> baseline;
    /// More to report, after the runs.
    std::function<std::map<std::string, double>()> figures;
};

/// A field of /proc/self/status, in bytes.
inline std::int64_t process_bytes(const std::string& field) {
    std::ifstream status("/proc/self/status");
    for (std::string line; std::getline(status, line);) {
        if (line.starts_with(field + ":")) return 1024 * std::stoll(line.substr(field.size() + 1));
    }
    throw std::runtime_error("/proc/self/status has no " + field);
}

using Clock = std::chrono::steady_clock;

inline double seconds_since(Clock::time_point start) {
    return std::chrono::duration<double>(Clock::now() - start).count();
}

inline double seconds_for(const std::function<void()>& run) {
    const auto start = Clock::now();
    run();
    return seconds_since(start);
}

/// As `seconds_per_call` in tools/bench/peer_timing.py.
inline double seconds_per_call(const std::function<void()>& run, double seconds) {
    double total = 0;
    for (int call = 0; call < 2 || (call < 3 && total < 0.5); ++call) total += seconds_for(run);
    const auto start = Clock::now();
    int calls = 0;
    for (; calls == 0 || seconds_since(start) < seconds; ++calls) run();
    return seconds_since(start) / calls;
}

inline std::map<std::string, double> timed(const Job& job, double seconds, std::int64_t idle_bytes) {
    std::map<std::string, double> figures{{"first", seconds_for(job.run)}};
    figures["seconds"] = seconds_per_call(job.run, seconds);
    figures["memory"] = static_cast<double>(process_bytes("VmHWM") - idle_bytes);
    if (job.figures) figures.merge(job.figures());
    if (!job.baseline) return figures;
    double& own = figures["paired"] = std::numeric_limits<double>::infinity();
    double& other = figures["baseline"] = own;
    for (int turn = 0; turn < 12; ++turn) {
        other = std::min(other, seconds_for(job.baseline));
        own = std::min(own, seconds_for(job.run));
    }
    return figures;
}

/// `PROGRAM JOB time SECONDS` prints the time of a call and the growth of the process as JSON.
/// `PROGRAM JOB save FILE` saves the answers.
inline int run_job(std::span<char*> arguments, const std::function<Job(const std::string&)>& make) try {
    const std::string command = arguments.size() == 4 ? arguments[2] : "";
    if (command != "time" && command != "save")
        throw std::invalid_argument("expected JOB time SECONDS or JOB save FILE");
    const std::int64_t idle = process_bytes("VmRSS");
    tg::manual_seed(0);
    const Job job = make(arguments[1]);
    if (command == "save") {
        tg::save_safetensors(arguments[3], job.answers());
    } else {
        std::cout << nlohmann::json(timed(job, std::stod(arguments[3]), idle)) << '\n';
    }
    return 0;
} catch (const std::exception& error) {
    std::cerr << arguments[0] << ": " << error.what() << '\n';
    return 1;
}

}  // namespace benchmarks
