// The profile in the trace-event format: one track for ops and their kernels, one per worker, and a memory counter.
#include <cmath>
#include <nlohmann/json.hpp>

#include "tilegrad/autograd/markup.hpp"
#include "tilegrad/program/profiler/record.hpp"

namespace tilegrad {
namespace {

using nlohmann::json;

constexpr int ops_track = 1;
constexpr int first_worker_track = 2;

/// The format counts in microseconds.
double microseconds(double seconds) { return std::round(seconds * 1e9) / 1e3; }

json slice(const std::string& name, std::string_view category, int track, detail::Span time, json args) {
    return {{"name", name},
            {"cat", category},
            {"ph", "X"},
            {"pid", 1},
            {"tid", track},
            {"ts", microseconds(time.begin)},
            {"dur", microseconds(time.end - time.begin)},
            {"args", std::move(args)}};
}

json title(std::string_view kind, int track, const std::string& name) {
    return {{"name", kind}, {"ph", "M"}, {"pid", 1}, {"tid", track}, {"args", {{"name", name}}}};
}

}  // namespace

void Profiler::write_trace(const std::filesystem::path& path) const {
    json events =
        json::array({title("process_name", ops_track, "tilegrad"), title("thread_name", ops_track, "ops")});
    for (const detail::CallEvent& call : record_->calls) {
        const OpProfile& op = record_->rows[call.row].totals;
        // Such a call is nothing but its kernel, which follows below.
        if (op.phase == OpPhase::Other) continue;
        events.push_back(slice(op.phase == OpPhase::BackwardPass ? op.name + " backward" : op.name,
                               detail::phase_name(op.phase), ops_track, call.time,
                               call.shapes.empty() ? json::object() : json{{"inputs", call.shapes}}));
    }
    int workers = 0;
    for (const detail::KernelEvent& kernel : record_->kernels) {
        events.push_back(slice(kernel.name, "kernel", ops_track, kernel.time,
                               {{"tiles", kernel.tiles},
                                {"bytes_exchanged", kernel.bytes_exchanged},
                                {"peak_tile_bytes", kernel.peak_tile_bytes}}));
        for (int worker = 0; worker < std::ssize(kernel.workers); ++worker) {
            const auto& [time, tiles] = kernel.workers[worker];
            if (tiles > 0)
                events.push_back(
                    slice(kernel.name, "tiles", first_worker_track + worker, time, {{"tiles", tiles}}));
            workers = std::max(workers, worker + 1);
        }
    }
    for (int worker = 0; worker < workers; ++worker) {
        events.push_back(title("thread_name", first_worker_track + worker, "worker " + std::to_string(worker)));
    }
    for (const auto& [time, bytes] : record_->memory) {
        events.push_back({{"name", "memory"},
                          {"ph", "C"},
                          {"pid", 1},
                          {"ts", microseconds(time)},
                          {"args", {{"bytes", bytes}}}});
    }
    const json trace = {{"traceEvents", std::move(events)}, {"displayTimeUnit", "ms"}};
    detail::write_report("write_trace", path, trace.dump(-1, ' ', false, json::error_handler_t::replace));
}

}  // namespace tilegrad
