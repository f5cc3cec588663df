#include "tilegrad/backends/cpu/resample/lane_table.hpp"

#include <algorithm>
#include <cstring>
#include <ranges>

#include "tilegrad/backends/cpu/simd/dispatch.hpp"
#include "tilegrad/framework/primitives/tap_table.hpp"
#include "tilegrad/framework/process_lock.hpp"
#include "tilegrad/framework/shape.hpp"

namespace tilegrad::detail {
namespace {

/// The taps that one lane has yet to get.
struct Lane {
    std::int64_t next;
    std::int64_t end;
    std::int64_t channel;
};

/// The most steps that still take less time than transposing would, by a count of instructions.
std::int64_t affordable_steps(const TapTable& table, std::int64_t width, std::int64_t lanes) {
    const std::int64_t transposing = 9 * table.inputs() + 14 * table.outputs() + 3 * table.tap_count();
    return transposing * width / (3 * lanes);
}

}  // namespace

LaneTable::LaneTable(const TapTable& table, std::int64_t width, std::int64_t element_bytes)
    : width_(width), element_bytes_(element_bytes) {
    if (element_bytes == 4 ? add_steps<float, std::int32_t>(table) : add_steps<double, std::int64_t>(table)) return;
    steps_ = {};
    vectors_ = {};
}

template <class Real, class Integer>
bool LaneTable::add_steps(const TapTable& table) {
    const std::int64_t vector_bytes = kernels<ResizeKernels>().vector_bytes;
    const std::int64_t count = vector_bytes / element_bytes_;
    const Range inputs = table.reach({0, table.outputs()});
    const std::int64_t source_length = inputs.size() * width_;
    const std::int64_t length = table.outputs() * width_;
    const std::int64_t limit = std::min(affordable_steps(table, width_, count),
                                        static_cast<std::int64_t>(max_lane_table_bytes) / (4 * vector_bytes));
    if (source_length < count || length < count || length / count > limit) return false;

    const TapRows taps = table.rows();
    const auto next_input = [&](const Lane& lane) {
        return lane.next < lane.end ? (taps.indices[lane.next] - inputs.begin) * width_ + lane.channel
                                    : source_length;
    };
    std::vector<Lane> lanes(count);
    for (std::int64_t first = 0; first < length; first += count) {
        for (std::int64_t i = 0; i < count; ++i) {
            const std::int64_t element = std::min(first, length - count) + i;
            lanes[i] = {taps.starts[element / width_], taps.starts[element / width_ + 1], element % width_};
        }
        std::int64_t lowest = std::ranges::min(lanes | std::views::transform(next_input));
        for (bool is_first = true; is_first || lowest < source_length; is_first = false) {
            if (std::ssize(steps_) == limit) return false;
            const std::int64_t window = std::min(lowest, source_length - count);
            const std::size_t place = steps_.size() * 3 * vector_bytes;
            vectors_.resize(ceil_div(place + 3 * vector_bytes, sizeof(CacheLine)));
            const auto put = [&](int vector, std::int64_t lane, auto value) {
                auto* bytes = reinterpret_cast<std::byte*>(vectors_.data());
                std::memcpy(bytes + place + vector * vector_bytes + lane * sizeof value, &value, sizeof value);
            };
            bool has_idle_lanes = false;
            for (std::int64_t i = 0; i < count; ++i) {
                Lane& lane = lanes[i];
                const bool takes = next_input(lane) < window + count;
                // Adding -0 changes no sum. The one +0 makes an output without taps +0, as on the other paths.
                const Real idle_weight = is_first && lane.next == lane.end ? 0.0 : -0.0;
                put(0, i, static_cast<Integer>(takes ? next_input(lane) - window : 0));
                put(1, i, takes ? static_cast<Real>(table.weight(lane.next)) : idle_weight);
                put(2, i, static_cast<Integer>(takes ? -1 : 0));
                has_idle_lanes = has_idle_lanes || !takes;
                lane.next += takes ? 1 : 0;
            }
            steps_.push_back({static_cast<std::int32_t>(window * element_bytes_), has_idle_lanes});
            lowest = std::ranges::min(lanes | std::views::transform(next_input));
        }
        starts_.push_back(static_cast<std::int32_t>(steps_.size()));
    }
    line_bytes_ = length * element_bytes_;
    return true;
}

LaneSteps LaneTable::steps() const {
    return {starts_.data(), steps_.data(), reinterpret_cast<const std::byte*>(vectors_.data()), line_bytes_};
}

std::shared_ptr<const LaneTable> lane_table_of(const TapTable& table, std::int64_t width,
                                               std::int64_t element_bytes) {
    const ResizeKernels& level = kernels<ResizeKernels>();
    if (width * element_bytes >= level.vector_bytes ||
        level.lane_kernel(table.arithmetic(), element_bytes) == nullptr) {
        return nullptr;
    }
    const ProcessLock<LaneTable> lock;
    std::shared_ptr<const LaneTable>& kept = table.lane_table;
    if (!kept || !kept->is_for(width, element_bytes)) {
        kept = std::make_shared<const LaneTable>(table, width, element_bytes);
    }
    return kept->is_worthwhile() ? kept : nullptr;
}

}  // namespace tilegrad::detail
