#include "tilegrad/ops/pool/positions.hpp"

#include <algorithm>
#include <cstring>

#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/tensor_internals.hpp"
#include "tilegrad/ops/pool/geometry.hpp"

namespace tilegrad::detail {
namespace {

/// Every stage exchanges its sources once per piece of targets, so those pieces must not be short.
constexpr std::int64_t staged_targets = 1024;

/// A `by_positions` view with its numbers at hand, so that stores cannot make a loop reload them.
template <class T>
class Elements {
public:
    explicit Elements(const View& view)
        : data_(view.data<T>()),
          plane_stride_(view.strides[0]),
          position_stride_(view.strides[1]),
          offset_(view.origin[0] * plane_stride_ + view.origin[1] * position_stride_ + view.origin[2]),
          positions_{view.origin[1], view.origin[1] + view.shape[1]} {}

    T& operator()(std::int64_t plane, std::int64_t position, std::int64_t channel) const {
        return data_[plane * plane_stride_ + position * position_stride_ + channel - offset_];
    }
    bool holds(std::int64_t position) const { return position >= positions_.begin && position < positions_.end; }

private:
    T* data_;
    std::int64_t plane_stride_;
    std::int64_t position_stride_;
    std::int64_t offset_;
    Range positions_;
};

template <class T>
void fill(const View& view, T value) {
    for (std::int64_t plane = 0; plane < view.shape[0]; ++plane) {
        T* const start = view.data<T>() + plane * view.strides[0];
        if (view.strides[1] == view.shape[2]) {
            std::fill_n(start, view.shape[1] * view.shape[2], value);
            continue;
        }
        for (std::int64_t i = 0; i < view.shape[1]; ++i)
            std::fill_n(start + i * view.strides[1], view.shape[2], value);
    }
}

/// Fills the block's targets with `background`, then calls `put(target, plane, source, channel)` for each source
/// whose position lies among them.
template <class T, class Put>
void place_block(const Block& block, T background, const Put& put) {
    const Elements<const std::int64_t> positions(block.views[0]);
    const Elements<T> targets(block.views[1]);
    if (block.first) fill(block.views[1], background);
    for_each_element(block.views[0], [&](std::int64_t plane, std::int64_t source, std::int64_t channel) {
        const std::int64_t position = positions(plane, source, channel);
        if (targets.holds(position)) put(targets(plane, position, channel), plane, source, channel);
    });
}

Tensor launch_placement(std::string_view op, const Tensor& values, const Tensor& positions, const Shape& shape,
                        Layout layout, const Kernel& kernel) {
    Tensor result = new_tensor(op, shape, values.defined() ? values.dtype() : DType::Int64, layout);
    const Tensor where = by_positions(positions, layout);
    const Tensor from = by_positions(values, layout);
    const Tensor to = by_positions(result, layout);
    launch({.name = op,
            .space = staged_space(to.shape(), where.size(1), true),
            .operands = {reads(where, source_box()), writes(to, target_box()), reads(from, source_box())},
            .cost = 1 / static_cast<double>(where.size(1)) + 4 / static_cast<double>(to.size(1))},
           kernel);
    return result;
}

/// Converts between positions in a plane and indices.
class Numbering {
public:
    Numbering(const Shape& shape, Layout layout, IndexNumbering numbering)
        : lengths_(shape.begin() + 2, shape.end()),
          channels_(layout == Layout::ChannelsLast ? shape[1] : 1),
          numbering_(numbering) {
        for (const std::int64_t length : lengths_) plane_size_ *= length;
    }

    /// The indices of one plane.
    Range indices(std::int64_t plane, std::int64_t channel) const {
        const std::int64_t first =
            numbering_ == IndexNumbering::PyTorch ? 0 : (plane * channels_ + channel) * plane_size_;
        return {first, first + plane_size_};
    }
    std::int64_t from_row_major(std::int64_t position) const { return reversed(position, lengths_.rbegin()); }
    std::int64_t to_row_major(std::int64_t position) const { return reversed(position, lengths_.begin()); }

private:
    /// `position` with its digits in the opposite order. `length` starts at the base of the last digit.
    template <class Iterator>
    std::int64_t reversed(std::int64_t position, Iterator length) const {
        if (numbering_ != IndexNumbering::OnnxColumnMajor) return position;
        std::int64_t result = 0;
        for (std::size_t digit = 0; digit < lengths_.size(); ++digit, ++length) {
            result = result * *length + position % *length;
            position /= *length;
        }
        return result;
    }

    Shape lengths_;
    std::int64_t channels_;
    std::int64_t plane_size_ = 1;
    IndexNumbering numbering_;
};

/// `convert(number, plane, channel)` for each of `numbers`.
template <class Convert>
Tensor renumber(std::string_view op, const Tensor& numbers, Layout layout, const Convert& convert) {
    Tensor result = new_tensor(op, numbers.shape(), DType::Int64, layout);
    const Tensor from = by_positions(numbers, layout);
    const Tensor to = by_positions(result, layout);
    const Shape& shape = to.shape();
    launch({.name = op,
            .space = {{shape[0]}, {shape[1]}, {shape[2], 64}},
            .operands = {reads(from), writes(to)},
            .cost = 4},
           [convert](const Block& block) {
               const Elements<const std::int64_t> source(block.views[0]);
               const Elements<std::int64_t> target(block.views[1]);
               for_each_element(
                   block.views[0], [&](std::int64_t plane, std::int64_t position, std::int64_t channel) {
                       target(plane, position, channel) = convert(source(plane, position, channel), plane, channel);
                   });
           });
    return result;
}

}  // namespace

SmallVector<Axis> staged_space(const Shape& targets, std::int64_t sources, bool keep_targets_whole) {
    return {{targets[0]},
            {targets[2], 64},
            {.length = targets[1], .grain = keep_targets_whole ? targets[1] : 1, .unit = staged_targets},
            {.length = sources, .grain = sources, .summed = true}};
}

Box target_box() { return {Reach::along(0), Reach::along(2), Reach::along(1)}; }
Box source_box() { return {Reach::along(0), Reach::along(3), Reach::along(1)}; }

Tensor place(std::string_view op, const Tensor& values, const Tensor& positions, const Shape& shape, Layout layout,
             Collision collision) {
    return launch_placement(op, values, positions, shape, layout, [collision](const Block& block) {
        visit_dtype(block.views[1].dtype, [&]<class T> {
            const Elements<const T> sources(block.views[2]);
            place_block(block, T{}, [&](T& target, auto... source) {
                if constexpr (std::is_floating_point_v<T>) {
                    target = collision == Collision::Add ? target + sources(source...) : sources(source...);
                } else {
                    target = sources(source...);
                }
            });
        });
    });
}

Tensor invert_positions(std::string_view op, const Tensor& positions, const Shape& shape, Layout layout) {
    return launch_placement(op, {}, positions, shape, layout, [](const Block& block) {
        place_block<std::int64_t>(
            block, -1, [](auto& target, auto /*plane*/, auto source, auto /*channel*/) { target = source; });
    });
}

Tensor take(std::string_view op, const Tensor& x, const Tensor& positions, Layout layout) {
    Tensor result = new_tensor(op, positions.shape(), x.dtype(), layout);
    const Tensor where = by_positions(positions, layout);
    const Tensor from = by_positions(x, layout);
    const Tensor to = by_positions(result, layout);
    const auto take_block = []<class T>(const Block& block) {
        const Elements<const std::int64_t> places(block.views[0]);
        const Elements<T> targets(block.views[1]);
        const Elements<const T> sources(block.views[2]);
        if (block.first) fill(block.views[1], T{});
        for_each_element(block.views[0], [&](std::int64_t plane, std::int64_t target, std::int64_t channel) {
            const std::int64_t position = places(plane, target, channel);
            if (sources.holds(position)) targets(plane, target, channel) = sources(plane, position, channel);
        });
    };
    launch({.name = op,
            .space = staged_space(to.shape(), from.size(1), false),
            .operands = {reads(where, target_box()), writes(to, target_box()), reads(from, source_box())},
            .cost = 4 / static_cast<double>(from.size(1))},
           [take_block](const Block& block) {
               visit_pooling_dtype(block.views[1].dtype,
                                   [&]<class T> { take_block.template operator()<T>(block); });
           });
    return result;
}

Tensor to_indices(std::string_view op, const Tensor& positions, const Shape& shape, Layout layout,
                  IndexNumbering numbering) {
    if (numbering == IndexNumbering::PyTorch) return positions;
    return renumber(op, positions, layout,
                    [rule = Numbering(shape, layout, numbering)](std::int64_t position, auto plane, auto channel) {
                        return position < 0 ? -1
                                            : rule.indices(plane, channel).begin + rule.from_row_major(position);
                    });
}

Tensor to_positions(std::string_view op, const Tensor& indices, const Shape& shape, Layout layout,
                    IndexNumbering numbering) {
    return renumber(
        op, indices, layout,
        [op, shape, rule = Numbering(shape, layout, numbering)](std::int64_t index, auto plane, auto channel) {
            const Range valid = rule.indices(plane, channel);
            require(index >= valid.begin && index < valid.end, op,
                    "index {} is outside its plane, which holds {} to {} in an output of shape {}; give the "
                    "size of the tensor that was pooled, and the numbering that made the indices",
                    index, valid.begin, valid.end - 1, shape);
            return rule.to_row_major(index - valid.begin);
        });
}

}  // namespace tilegrad::detail
