// How a kernel states its work, and the one point where it is run.
#pragma once

#include <functional>
#include <string_view>
#include <utility>
#include <vector>

#include "tilegrad/framework/device/block.hpp"
#include "tilegrad/framework/device/device.hpp"
#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// One axis of an iteration space.
struct Axis {
    std::int64_t length = 1;  ///< The number of points.
    std::int64_t grain = 1;   ///< Pieces are multiples of this, unless isolated tiles need smaller ones.
    std::int64_t unit = 1;    ///< Pieces are always multiples of this.
    bool summed = false;      ///< Blocks along it add to the same outputs, in stages: see `Block::first`.

    /// An axis that is never cut.
    static constexpr Axis whole(std::int64_t length) { return {.length = length, .grain = length, .unit = length}; }
};

/// Which positions of one axis of an operand a block touches. The planner clips them to the tensor.
class Reach {
public:
    /// Answers for a reach that follows no formula.
    class Table {
    public:
        /// The positions that the points in `piece` touch.
        virtual Range reach(Range piece) const = 0;

    protected:
        ~Table() = default;
    };

    /// Every position, in every block.
    static constexpr Reach all() { return {}; }
    /// Point i of the space's `axis` touches position i.
    static constexpr Reach along(int axis) { return window(axis, 1, 0, 1); }
    /// Point i touches `extent` positions from `i * stride + offset`.
    static constexpr Reach window(int axis, std::int64_t stride, std::int64_t offset, std::int64_t extent) {
        return linear(axis, stride, offset, offset + extent - 1, 1);
    }
    /// The transpose of `window`: point i touches the windows that hold i.
    static constexpr Reach covering(int axis, std::int64_t stride, std::int64_t offset, std::int64_t extent) {
        return linear(axis, 1, stride - offset - extent, -offset, stride);
    }
    /// Point i touches floor((i * scale + low) / divisor) to floor((i * scale + high) / divisor), inclusive.
    static constexpr Reach linear(int axis, std::int64_t scale, std::int64_t low, std::int64_t high,
                                  std::int64_t divisor) {
        Reach reach;
        reach.axis_ = axis;
        reach.scale_ = scale;
        reach.low_ = low;
        reach.high_ = high;
        reach.divisor_ = divisor;
        return reach;
    }
    /// Asks `table`, which the kernel must keep alive.
    static constexpr Reach by_table(int axis, const Table& table) {
        Reach reach = along(axis);
        reach.table_ = &table;
        return reach;
    }

    /// The axis of the space that this follows, or -1.
    constexpr int axis() const { return axis_; }
    /// What `piece` of that axis touches of an operand's axis with `length` positions.
    Range operator()(Range piece, std::int64_t length) const;

private:
    int axis_ = -1;
    std::int64_t scale_ = 1;
    std::int64_t low_ = 0;
    std::int64_t high_ = 0;
    std::int64_t divisor_ = 1;
    const Table* table_ = nullptr;
};

/// One reach per axis of an operand. Empty: the operand's axes are the space's first ones.
using Box = SmallVector<Reach>;

/// A tensor that a kernel touches. An empty handle is allowed, and gives a null view.
struct Operand {
    /// What a block does with its box: see `reads`, `writes`, `updates` and `sums`.
    enum class Access { Read, Write, Update, Sum };

    const Tensor* tensor = nullptr;  ///< It must live until `launch` returns.
    Access access = Access::Read;    ///< What a block does with it.
    Box box;                         ///< Which part of it a block touches.
};

/// An input.
inline Operand reads(const Tensor& x, Box box = {}) { return {&x, Operand::Access::Read, std::move(box)}; }
/// An output. The block writes all of its box, and no other block does, but later stages of a summed axis.
inline Operand writes(const Tensor& y, Box box = {}) { return {&y, Operand::Access::Write, std::move(box)}; }
/// As `writes`, but the block sees the earlier values and may leave some as they are.
inline Operand updates(const Tensor& y, Box box = {}) { return {&y, Operand::Access::Update, std::move(box)}; }
/// As `writes`, for a plain sum: its stages may run side by side into partial sums, which are added in a fixed
/// order. `y` must be float32, float64 or int64.
inline Operand sums(const Tensor& y, Box box = {}) { return {&y, Operand::Access::Sum, std::move(box)}; }

/// The text of a kernel for a GPU, in the C that CUDA and OpenCL share. docs/gpu.md lists what it may use.
struct GpuKernel {
    /// The statements that each thread runs. Empty: the work runs on the host.
    std::string_view body;
    /// What the body calls the operands, in their order. It finds each one's `NAME_shape` and `NAME_strides` too.
    std::vector<std::string_view> operands;
    /// Numbers that the body reads by name, as `T`. A change compiles nothing again.
    std::vector<std::pair<std::string_view, double>> numbers;
    /// How many groups of threads run. Unset: enough for a thread at each point of the space.
    std::int64_t groups = -1;
    int group_size = 256;  ///< The threads in a group, from 1 to 256.
};

/// Everything that the planner knows of a kernel.
struct Work {
    std::string_view name;          ///< For errors and profiles.
    SmallVector<Axis> space;        ///< Cut from the first axis on, so list the outermost in memory first.
    std::vector<Operand> operands;  ///< In the order of `Block::views`.
    double cost = 1;                ///< The time for one point of the space, in copies of one float.
    std::function<std::size_t(const Shape& block)> scratch;  ///< The bytes for a block with these lengths.
    GpuKernel gpu;                                           ///< What a GPU runs in place of the kernel.
};

/// Computes one block. It may be kept and run again, so capture by value, and never capture a tensor.
using Kernel = std::function<void(const Block&)>;

/// Cuts `work` into blocks, runs them on the current device's tiles, and waits for them.
///
/// Work of one block runs on the calling thread. If only summed axes are empty, the kernel still runs, to
/// write the empty sum. An exception from the kernel reaches the caller.
void launch(const Work& work, const Kernel& kernel);

}  // namespace tilegrad
