#include "tilegrad/program/profiler.hpp"

#include <algorithm>
#include <map>
#include <optional>

#include "tilegrad/autograd/op.hpp"
#include "tilegrad/framework/memory.hpp"
#include "tilegrad/framework/record/call_record.hpp"
#include "tilegrad/program/profiler/record.hpp"

namespace tilegrad {
namespace detail {

/// Gives every kernel to the outermost op or rule that is running.
class ProfileObserver final : public OpObserver, public CallRecorder {
public:
    ProfileObserver(ProfileRecord& profile, ProfilerOptions options)
        : CallRecorder(Mode::Watch), record_(profile), options_(options) {
        record_.device = current_device().options();
        sample_memory(0);
    }

    void count_transfers() const {
        const Transfers& now = thread_transfers;
        record_.transfers = {now.uploads - earlier_.uploads, now.uploaded_bytes - earlier_.uploaded_bytes,
                             now.downloads - earlier_.downloads, now.downloaded_bytes - earlier_.downloaded_bytes};
    }

    void before(const OpCall& call) override {
        if (!is_outermost()) return;
        std::string shapes;
        for (const Tensor* x : call.inputs) {
            if (x->defined() && !record_.cut_short) shapes += (shapes.empty() ? "" : ", ") + to_string(x->shape());
        }
        open(call.name(), OpPhase::ForwardPass, std::move(shapes));
    }
    void after(const OpCall& /*call*/) override {
        if (is_outermost()) close(now());
    }
    void before_backward(std::string_view name) override {
        if (is_outermost()) open(name, OpPhase::BackwardPass, "");
        ++running_rules_;
    }
    void after_backward(std::string_view /*name*/) override {
        running_rules_ = std::max(running_rules_ - 1, 0);
        if (is_outermost()) close(now());
    }

    void record(RecordedCall& call) override {
        const bool on_its_own = is_outermost() || !open_;
        if (on_its_own) open_ = {{since_start(call.launches.front().begin)}, row_for(call.name, OpPhase::Other)};
        const Device& device = call.device ? *call.device : current_device();
        if (!has_launched_ || device.options().tiles > record_.device.tiles) record_.device = device.options();
        has_launched_ = true;
        ProfileRow* const layer = call.site.layer != nullptr ? &row_for_layer(call.site) : nullptr;
        if (layer != nullptr) ++layer->totals.calls;
        for (const RecordedLaunch& launch : call.launches) {
            const bool is_on_gpu = launch.executable->is_on_gpu();
            if (is_on_gpu) record_.gpu = device.is_gpu() ? device.name() : "a GPU";
            const int device_tiles = is_on_gpu ? 1 : device.options().tiles;
            KernelEvent event = add_kernel(call.name, launch, device_tiles, record_.rows[open_->row]);
            if (layer != nullptr) {
                add_kernel(call.name, launch, device_tiles, *layer);
                layer->totals.seconds += event.time.end - event.time.begin;
            }
            if (has_room()) record_.kernels.push_back(std::move(event));
            sample_memory(since_start(launch.end), launch.live_bytes);
        }
        if (on_its_own) close(since_start(call.launches.back().end));
    }

private:
    using Clock = std::chrono::steady_clock;

    double since_start(Clock::time_point time) const {
        return std::chrono::duration<double>(time - start_).count();
    }
    double now() const { return since_start(Clock::now()); }
    bool is_outermost() const { return forward_depth <= depth_ && running_rules_ == 0; }

    bool has_room() {
        record_.cut_short =
            record_.cut_short || record_.calls.size() + record_.kernels.size() >= options_.most_events;
        return !record_.cut_short;
    }

    std::size_t row_for(std::string_view name, OpPhase phase) {
        std::pair key(std::string(name), phase);
        if (const auto known = rows_.find(key); known != rows_.end()) return known->second;
        record_.rows.push_back({{key.first, phase}});
        return rows_[std::move(key)] = record_.rows.size() - 1;
    }

    ProfileRow& row_for_layer(const CallSite& site) {
        const OpPhase phase = site.is_backward ? OpPhase::BackwardPass : OpPhase::ForwardPass;
        return record_.layers.try_emplace({*site.layer, phase}, ProfileRow{{*site.layer, phase}}).first->second;
    }

    /// An op that threw is never closed, and is dropped here.
    void open(std::string_view name, OpPhase phase, std::string shapes) {
        const std::size_t row = row_for(name, phase);
        open_ = {{now()}, row, std::move(shapes)};
    }

    void close(double time) {
        if (!open_) return;
        open_->time.end = time;
        OpProfile& totals = record_.rows[open_->row].totals;
        ++totals.calls;
        totals.seconds += time - open_->time.begin;
        if (has_room()) record_.calls.push_back(std::move(*open_));
        open_.reset();
        sample_memory(time);
    }

    void sample_memory(double time, std::size_t bytes = memory_stats().live_bytes) {
        record_.peak_memory = std::max(record_.peak_memory, bytes);
        if (!record_.cut_short) record_.memory.push_back({time, bytes});
    }

    KernelEvent add_kernel(const std::string& name, const RecordedLaunch& launch, int device_tiles,
                           ProfileRow& row) const {
        const std::size_t tiles = launch.tiles.size();
        KernelEvent event{{since_start(launch.begin), since_start(launch.end)}, name, static_cast<int>(tiles)};
        row.loads.bytes_exchanged.reserve(tiles);  // The two lists must grow together or not at all.
        row.loads.peak_bytes.resize(std::max(tiles, row.loads.peak_bytes.size()));
        row.loads.bytes_exchanged.resize(row.loads.peak_bytes.size());
        std::size_t busiest = 0;
        for (std::size_t tile = 0; tile < tiles; ++tile) {
            const TileUse& use = launch.tiles[tile];
            const std::size_t bytes = use.bytes_in + use.bytes_out;
            busiest = std::max(busiest, bytes);
            event.bytes_exchanged += bytes;
            event.peak_tile_bytes = std::max(event.peak_tile_bytes, use.peak_bytes);
            row.loads.bytes_exchanged[tile] += bytes;
            row.loads.peak_bytes[tile] = std::max(row.loads.peak_bytes[tile], use.peak_bytes);

            event.workers.resize(std::max<std::size_t>(event.workers.size(), use.worker + 1));
            KernelEvent::Shift& shift = event.workers[use.worker];
            shift.time.begin =
                shift.tiles++ == 0 ? since_start(use.begin) : std::min(shift.time.begin, since_start(use.begin));
            shift.time.end = std::max(shift.time.end, since_start(use.end));
        }
        OpProfile& totals = row.totals;
        ++totals.kernels;
        totals.tiles = std::max(totals.tiles, event.tiles);
        totals.bytes_exchanged += event.bytes_exchanged;
        totals.peak_tile_bytes = std::max(totals.peak_tile_bytes, event.peak_tile_bytes);
        row.mean_bytes += static_cast<double>(event.bytes_exchanged) / device_tiles;
        row.most_bytes += static_cast<double>(busiest);
        row.idle_bytes += static_cast<double>(busiest) * (device_tiles - event.tiles);
        if (row.most_bytes > 0) {
            totals.balance = row.mean_bytes / row.most_bytes;
            totals.idle_tiles = row.idle_bytes / row.most_bytes;
        }
        if (launch.executable->is_on_gpu())
            totals.gpu_seconds += since_start(launch.tiles[0].end) - since_start(launch.tiles[0].begin);
        return event;
    }

    ProfileRecord& record_;
    ProfilerOptions options_;
    Clock::time_point start_ = Clock::now();
    Transfers earlier_ = thread_transfers;
    int depth_ = forward_depth;
    int running_rules_ = 0;
    bool has_launched_ = false;
    std::optional<CallEvent> open_;
    std::map<std::pair<std::string, OpPhase>, std::size_t> rows_;
};

}  // namespace detail

Profiler::Profiler(ProfilerOptions options)
    : record_(std::make_unique<detail::ProfileRecord>()),
      observer_(std::make_unique<detail::ProfileObserver>(*record_, options)) {}

Profiler::~Profiler() = default;

void Profiler::stop() {
    transfers();
    observer_.reset();
}

Transfers Profiler::transfers() const {
    if (observer_) observer_->count_transfers();
    return record_->transfers;
}

std::vector<OpProfile> Profiler::ops() const {
    std::vector<OpProfile> result;
    for (const detail::ProfileRow* row : record_->by_time()) result.push_back(row->totals);
    return result;
}

std::vector<OpProfile> Profiler::layers() const {
    std::vector<OpProfile> result;
    result.reserve(record_->layers.size());
    for (const auto& [key, row] : record_->layers) result.push_back(row.totals);
    std::ranges::stable_sort(result, std::greater(), &OpProfile::seconds);
    return result;
}

}  // namespace tilegrad
