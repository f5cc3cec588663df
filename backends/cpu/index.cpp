// Index calls.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "tilegrad/backends/cpu/primitives.hpp"
#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/host_copy.hpp"
#include "tilegrad/framework/primitives/faults.hpp"
#include "tilegrad/framework/tensor_internals.hpp"

namespace tilegrad::detail {
namespace {

using IndexKind = primitive::Index::Kind;

template <std::size_t Bytes>
struct Take {
    using Element = std::array<std::byte, Bytes>;
    static void move(const Element* in_table, Element* picks, std::int64_t count) {
        std::memcpy(picks, in_table, count * Bytes);
    }
};

template <std::size_t Bytes>
struct Put {
    using Element = std::array<std::byte, Bytes>;
    static void move(Element* in_table, const Element* picks, std::int64_t count) {
        std::memcpy(in_table, picks, count * Bytes);
    }
};

template <class T>
struct Add {
    using Element = T;
    static void move(T* in_table, const T* picks, std::int64_t count) {
        for (std::int64_t i = 0; i < count; ++i) in_table[i] += picks[i];
    }
};

template <class T, bool Largest>
struct KeepExtreme {
    using Element = T;
    static void move(T* in_table, const T* picks, std::int64_t count) {
        for (std::int64_t i = 0; i < count; ++i) {
            const T kept = Largest ? std::max(in_table[i], picks[i]) : std::min(in_table[i], picks[i]);
            in_table[i] = std::isnan(picks[i]) ? picks[i] : kept;
        }
    }
};

/// Moves each pick whose position lies in the block's part of the table. The space is (outer, length, count,
/// inner).
template <class Action>
void move_picks(const Block& block, std::string_view op, std::int64_t length, bool skips_none) {
    using Element = typename Action::Element;
    const View& table = block.views[0];
    const View& index = block.views[1];
    const Range part = block.ranges[1];
    const std::int64_t first = block.ranges[3].begin;
    const std::int64_t width = block.ranges[3].size();
    const std::int64_t table_step = table.strides[1];
    const std::int64_t index_step = index.strides[2];
    const auto in_part = [=](std::int64_t position) {
        if (position >= part.begin && position < part.end) return true;
        if (position < (skips_none ? -1 : 0) || position >= length) fail_on_index(op, position, length);
        return false;
    };
    const std::int64_t count = block.ranges[2].size();
    const std::int64_t position_step = index.strides[1];
    const std::int64_t pick_step = block.views[2].strides[1];
    for (std::int64_t outer = block.ranges[0].begin; outer < block.ranges[0].end; ++outer) {
        Element* rows = &table.at<Element>(outer, part.begin, first);
        const std::int64_t* first_position = &index.at<std::int64_t>(outer, block.ranges[2].begin, first);
        Element* first_pick = &block.views[2].at<Element>(outer, block.ranges[2].begin, first);
        for (std::int64_t pick = 0; pick < count; ++pick) {
            const std::int64_t* positions = first_position + pick * position_step;
            Element* picks = first_pick + pick * pick_step;
            if (width == 1) {
                if (in_part(*positions)) Action::move(rows + (*positions - part.begin) * table_step, picks, 1);
                continue;
            }
            if (index_step == 0) {
                if (in_part(*positions)) Action::move(rows + (*positions - part.begin) * table_step, picks, width);
                continue;
            }
            for (std::int64_t i = 0; i < width; ++i) {
                const std::int64_t position = positions[i * index_step];
                if (in_part(position)) Action::move(rows + (position - part.begin) * table_step + i, picks + i, 1);
            }
        }
    }
}

using Mover = void (*)(const Block&, std::string_view, std::int64_t, bool);

template <template <std::size_t> class Action>
Mover copier(DType dtype) {
    switch (size_of(dtype)) {
        case 1: return move_picks<Action<1>>;
        case 2: return move_picks<Action<2>>;
        case 4: return move_picks<Action<4>>;
        default: return move_picks<Action<8>>;
    }
}

Mover adder(DType dtype) {
    if (dtype == DType::Int64) return move_picks<Add<std::uint64_t>>;
    return dtype == DType::Float32 ? move_picks<Add<float>> : move_picks<Add<double>>;
}

template <bool Largest>
Mover extreme_keeper(DType dtype) {
    if (dtype == DType::Int64) return move_picks<KeepExtreme<std::int64_t, Largest>>;
    return dtype == DType::Float32 ? move_picks<KeepExtreme<float, Largest>>
                                   : move_picks<KeepExtreme<double, Largest>>;
}

Mover mover_for(IndexKind kind, DType dtype) {
    if (kind == IndexKind::Max) return extreme_keeper<true>(dtype);
    if (kind == IndexKind::Min) return extreme_keeper<false>(dtype);
    if (kind == IndexKind::Add) return adder(dtype);
    return kind == IndexKind::Take ? copier<Take>(dtype) : copier<Put>(dtype);
}

}  // namespace

void run_on_tiles(const Call& call, const primitive::Index& index) {
    const std::string_view op = call.name;
    const bool takes = index.kind == IndexKind::Take;
    const Tensor& table = takes ? call.input() : call.output();
    const Tensor& picks = takes ? call.output() : call.input();
    const std::optional<int> background = index.background;
    if (picks.numel() == 0) return background ? fill(op, *background, call.output()) : void();
    const std::int64_t length = table.size(1);
    require(length > 0, op, "the indexed axis is empty, so no index is valid");
    Axis table_axis = Axis::whole(length);
    Axis pick_axis = takes ? Axis{picks.size(1)} : Axis::whole(picks.size(1));
    const std::int64_t inner_grain = std::min<std::int64_t>(picks.size(2), 64);
    if (const DeviceOptions& device = current_device().options(); device.isolated) {
        // An index may point anywhere, so every part of the table has to meet every part of the picks. The
        // fewest meetings come from parts of equal size: a quarter of the tile, at 8 bytes an element.
        const auto rows =
            std::max<std::int64_t>(static_cast<std::int64_t>(device.tile_memory) / (32 * inner_grain), 1);
        table_axis = {.length = length, .grain = rows, .summed = takes};
        pick_axis = {.length = picks.size(1), .grain = rows, .summed = !takes};
    }
    const Box table_box{Reach::along(0), Reach::along(1), Reach::along(3)};
    const Box pick_box{Reach::along(0), Reach::along(2), Reach::along(3)};
    const Tensor positions = broadcast_view(op, call.input(1), picks.shape());
    launch({.name = op,
            .space = {{picks.size(0)}, table_axis, pick_axis, {picks.size(2), inner_grain}},
            .operands = {(takes ? reads : (background ? writes : updates))(table, table_box),
                         reads(positions, pick_box), takes ? writes(picks, pick_box) : reads(picks, pick_box)},
            .cost = (call.input(1).size(2) == 1 && picks.size(2) > 1 ? 1 : 6) / static_cast<double>(length)},
           [mover = mover_for(index.kind, table.dtype()), op, length, takes, background](const Block& block) {
               const View& output = block.views[takes ? 2 : 0];
               if (background && block.first)
                   fill_box({output.shape, output.shape + 3}, *background,
                            {output.bytes, output.dtype, output.strides});
               mover(block, op, length, background.has_value());
           });
}

}  // namespace tilegrad::detail
