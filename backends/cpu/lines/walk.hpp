// How a kernel walks the lines of its block. It works on buffers of vectors, which hold either
//
//     one line, along the lanes:    [a0 a1 a2 a3] [a4 a5 a6 --]
//     or a line in each lane:       [a0 b0 c0 d0] [a1 b1 c1 d1] ...
//
// and is written once for both: `sum` and `max` give every lane the result for its own line.
#pragma once

#include <span>

#include "tilegrad/backends/cpu/lines/kernels.hpp"
#include "tilegrad/backends/cpu/simd/elementary.hpp"

namespace tilegrad::detail::simd {
inline namespace TILEGRAD_SIMD_LEVEL {

template <class T>
class LineWalk {
public:
    using V = Vec<T>;
    using Buffer = std::span<V>;

    LineWalk(const Block& block, bool across)
        : block_(block),
          across_(across),
          length_(block.ranges[1].size()),
          steps_(across ? length_ : (length_ + lanes<T> - 1) / lanes<T>),
          lane_axis_(block.ranges[2].size() > 1 ? 2 : 0) {}

    /// Moves to the first line or lines, then to the next. False at the end.
    bool next() {
        first_ += count_;
        const std::int64_t end = block_.ranges[lane_axis_].size();
        if (first_ == end) {
            first_ = 0;
            if (++row_ == block_.ranges[2 - lane_axis_].size()) return false;
        }
        count_ = across_ ? (end - first_ < lanes<T> ? end - first_ : lanes<T>) : 1;
        return true;
    }

    /// The positions in a line.
    std::int64_t length() const { return length_; }
    /// The lines now in the buffers.
    std::int64_t count() const { return count_; }
    /// The first element of `operand`, or null for an undefined tensor.
    const T* data(int operand) const { return block_.views[operand].data<T>(); }
    Buffer buffer(int slot) const { return {reinterpret_cast<V*>(block_.scratch) + slot * steps_, size()}; }

    /// The positions that the lanes of a buffer's vector `step` stand for.
    V positions(std::size_t step) const {
        const auto number = static_cast<T>(static_cast<int>(step));
        return across_ ? splat(number) : lane_numbers<T>() + number * lanes<T>;
    }
    /// Puts `value` in the lanes past the end of the line.
    void pad(Buffer line, T value) const {
        line.back() = positions(size() - 1) < static_cast<T>(length_) ? line.back() : splat(value);
    }

    V sum(V partial) const { return across_ ? partial : splat(sum_lanes(partial)); }
    V max(V partial) const {
        return across_ ? partial : splat(reduce_lanes(partial, [](V a, V b) { return a > b ? a : b; }));
    }

    /// Copies the current lines of `operand` to the buffer `slot`, padded with `padding`.
    [[gnu::noinline, gnu::flatten]] Buffer read(int operand, int slot, T padding = 0) const {
        const Buffer line = buffer(slot);
        const T* source = start<T>(operand);
        const std::int64_t step = block_.views[operand].strides[1];
        const std::int64_t next_line = lane_stride(operand);
        if (!across_) {
            for (std::int64_t i = 0; i < steps_; ++i)
                line[i] = load_some(source + i * lanes<T>, length_ - i * lanes<T>);
            pad(line, padding);
        } else if (next_line == 1 || count_ == 1) {
            for (std::int64_t i = 0; i < steps_; ++i) line[i] = load_some(source + i * step, count_);
        } else if (step == 1) {
            read_sideways(source, next_line, line);
        } else {
            for (std::int64_t i = 0; i < steps_; ++i) line[i] = gather(source + i * step, next_line);
        }
        return line;
    }

    /// Copies a buffer to the current lines of `operand`.
    [[gnu::noinline, gnu::flatten]] void write(int operand, Buffer line) const {
        T* target = start<T>(operand);
        const std::int64_t step = block_.views[operand].strides[1];
        const std::int64_t next_line = lane_stride(operand);
        if (!across_) {
            for (std::int64_t i = 0; i < steps_; ++i)
                store_some(target + i * lanes<T>, line[i], length_ - i * lanes<T>);
        } else if (next_line == 1 || count_ == 1) {
            for (std::int64_t i = 0; i < steps_; ++i) store_some(target + i * step, line[i], count_);
        } else if (step == 1) {
            write_sideways(target, next_line, line);
        } else {
            for (std::int64_t i = 0; i < steps_; ++i) scatter(target + i * step, next_line, line[i]);
        }
    }

    /// Fills the buffer `slot` from an operand that all lines share, or with `fallback` if there is none.
    Buffer read_shared(int operand, int slot, T fallback) const {
        const Buffer line = buffer(slot);
        const T* source = data(operand);
        for (std::int64_t i = 0; i < steps_; ++i) {
            if (source == nullptr) {
                line[i] = splat(fallback);
            } else {
                line[i] = across_ ? splat(source[i]) : load_some(source + i * lanes<T>, length_ - i * lanes<T>);
            }
        }
        pad(line, 0);
        return line;
    }

    /// The first element of the first current line of `operand`.
    template <class Element>
    Element* start(int operand) const {
        return block_.views[operand].data<Element>() + first_ * lane_stride(operand) +
               row_ * stride(operand, 2 - lane_axis_);
    }
    /// The distance from there to the next line.
    std::int64_t lane_stride(int operand) const { return stride(operand, lane_axis_); }

    /// Gives each lane the value of its line, from a vector whose first `count()` lanes hold them.
    V spread(V values) const { return across_ ? values : splat(values[0]); }
    /// Reads an operand that has one value per line.
    V read_each(int operand) const {
        const std::int64_t next_line = lane_stride(operand);
        if (next_line == 0) return splat(*start<T>(operand));
        return spread(next_line == 1 ? load_some(start<T>(operand), count_) : gather(start<T>(operand), next_line));
    }
    /// Writes an operand that has one value per line.
    void write_each(int operand, V values) const {
        if (lane_stride(operand) == 1) return store_some(start<T>(operand), values, count_);
        scatter(start<T>(operand), lane_stride(operand), values);
    }

private:
    std::size_t size() const { return static_cast<std::size_t>(steps_); }
    std::int64_t stride(int operand, int axis) const {
        const View& view = block_.views[operand];
        return view.shape[axis] == 1 ? 0 : view.strides[axis];
    }

    V gather(const T* source, std::int64_t next_line) const {
        V values{};
        for (int lane = 0; lane < count_; ++lane) values[lane] = source[lane * next_line];
        return values;
    }
    void scatter(T* target, std::int64_t next_line, V values) const {
        for (int lane = 0; lane < count_; ++lane) target[lane * next_line] = values[lane];
    }

    /// Where the square that covers `position` starts. The last overlaps the one before, to need no masks.
    std::int64_t square_start(std::int64_t position) const {
        return position > 0 && position + lanes<T> > length_ ? length_ - lanes<T> : position;
    }
    void read_sideways(const T* source, std::int64_t next_line, Buffer line) const {
        for (std::int64_t position = 0; position < length_; position += lanes<T>) {
            const std::int64_t first = square_start(position);
            V square[lanes<T>];
#pragma GCC unroll 16
            for (int i = 0; i < lanes<T>; ++i) {
                square[i] = load_some(source + (i < count_ ? i : 0) * next_line + first, length_);
            }
            transpose(square);
#pragma GCC unroll 16
            for (int i = 0; i < lanes<T>; ++i) {
                if (i < length_) line[first + i] = square[i];
            }
        }
    }
    void write_sideways(T* target, std::int64_t next_line, Buffer line) const {
        for (std::int64_t position = 0; position < length_; position += lanes<T>) {
            const std::int64_t first = square_start(position);
            V square[lanes<T>];
#pragma GCC unroll 16
            for (int i = 0; i < lanes<T>; ++i) square[i] = line[i < length_ ? first + i : 0];
            transpose(square);
#pragma GCC unroll 16
            for (int i = 0; i < lanes<T>; ++i) {
                if (i < count_) store_some(target + i * next_line + first, square[i], length_);
            }
        }
    }

    const Block& block_;
    bool across_;
    std::int64_t length_;
    std::int64_t steps_;
    int lane_axis_;           ///< The axis along which the current lines follow each other: outer or inner.
    std::int64_t row_ = 0;    ///< Where they are on the other of the two.
    std::int64_t first_ = 0;  ///< Where they start on `lane_axis_`.
    std::int64_t count_ = 0;
};

}  // namespace TILEGRAD_SIMD_LEVEL
}  // namespace tilegrad::detail::simd
