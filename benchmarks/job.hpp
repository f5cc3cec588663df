// The main function of programs that time one job, which is named on the command line.
#pragma once

#include <chrono>
#include <fstream>
#include <functional>
#include <iostream>
#include <span>
#include <string>

#include "tilegrad/tilegrad.hpp"

namespace benchmarks {
namespace tg = tilegrad;

struct Job {
    std::function<void()> run;
    /// The inputs and the results, for a peer to check.
    std::function<tg::NamedTensors()> answers;
};

/// A field of /proc/self/status, in bytes.
inline std::int64_t process_bytes(const std::string& field) {
    std::ifstream status("/proc/self/status");
    for (std::string line; std::getline(status, line);) {
        if (line.starts_with(field + ":")) return 1024 * std::stoll(line.substr(field.size() + 1));
    }
    throw std::runtime_error("/proc/self/status has no " + field);
}

/// As `seconds_per_call` in tools/bench/peer_timing.py.
inline double seconds_per_call(const std::function<void()>& run, double seconds) {
    using Clock = std::chrono::steady_clock;
    const auto since = [](Clock::time_point start) {
        return std::chrono::duration<double>(Clock::now() - start).count();
    };
    auto start = Clock::now();
    for (int call = 0; call < 2 || (call < 3 && since(start) < 0.5); ++call) run();
    start = Clock::now();
    int calls = 0;
    for (; calls == 0 || since(start) < seconds; ++calls) run();
    return since(start) / calls;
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
        const double seconds = seconds_per_call(job.run, std::stod(arguments[3]));
        std::cout << R"({"seconds": )" << seconds << R"(, "memory": )" << process_bytes("VmHWM") - idle << "}\n";
    }
    return 0;
} catch (const std::exception& error) {
    std::cerr << arguments[0] << ": " << error.what() << '\n';
    return 1;
}

}  // namespace benchmarks
