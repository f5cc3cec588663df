// Running a kernel of your own. A `Work` describes the iteration space and which part of each tensor a block of
// that space accesses. `launch` splits the space into blocks and calls the kernel for each. This doubles a float32
// vector `x`:
//
//     const Tensor y = empty_like(x);
//     launch({.name = "twice", .space = {{x.numel()}}, .operands = {reads(x), writes(y)}}, [](const Block& block) {
//         for (auto i = block.ranges[0].begin; i < block.ranges[0].end; ++i) {
//             block.views[1].at<float>(i) = 2 * block.views[0].at<float>(i);
//         }
//     });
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
    std::int64_t length = 1;  ///< The number of points (loop iterations) along the axis.
    std::int64_t grain = 1;   ///< Blocks start at multiples of this, unless isolated tiles need smaller blocks.
    std::int64_t unit = 1;    ///< Blocks always start at multiples of this.
    bool summed = false;  ///< Marks a reduction axis: blocks along it add to the same outputs. See `Block::first`.

    /// An axis that is never split between blocks.
    static constexpr Axis whole(std::int64_t length) { return {.length = length, .grain = length, .unit = length}; }
};

/// Says which indices along one axis of an operand a block accesses, given the block's range along one axis of the
/// iteration space. The result is clipped to the tensor's bounds.
class Reach {
public:
    /// An interface for an access pattern that `linear` cannot express. See `by_table`.
    class Table {
    public:
        /// The range of indices that the points in `piece` access.
        virtual Range reach(Range piece) const = 0;

    protected:
        ~Table() = default;
    };

    /// Every block accesses the whole axis.
    static constexpr Reach all() { return {}; }
    /// Point i along `axis` of the iteration space accesses index i.
    static constexpr Reach along(int axis) { return window(axis, 1, 0, 1); }
    /// Point i accesses `extent` indices, starting at `i * stride + offset`, as in a convolution or a stencil.
    static constexpr Reach window(int axis, std::int64_t stride, std::int64_t offset, std::int64_t extent) {
        return linear(axis, stride, offset, offset + extent - 1, 1);
    }
    /// The transpose of `window`, for its backward kernel: point i accesses every window that contains i.
    static constexpr Reach covering(int axis, std::int64_t stride, std::int64_t offset, std::int64_t extent) {
        return linear(axis, 1, stride - offset - extent, -offset, stride);
    }
    /// Point i accesses the indices floor((i * scale + low) / divisor) to floor((i * scale + high) / divisor),
    /// inclusive.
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
    /// Looks the indices up in `table`. The kernel must keep the table alive, for example by capturing its owner.
    static constexpr Reach by_table(int axis, const Table& table) {
        Reach reach = along(axis);
        reach.table_ = &table;
        return reach;
    }

    /// The axis of the iteration space that this reach depends on, or -1 for `all()`.
    constexpr int axis() const { return axis_; }
    /// The indices that the points in `piece` access, on an operand axis of the given `length`.
    Range operator()(Range piece, std::int64_t length) const;

private:
    int axis_ = -1;
    std::int64_t scale_ = 1;
    std::int64_t low_ = 0;
    std::int64_t high_ = 0;
    std::int64_t divisor_ = 1;
    const Table* table_ = nullptr;
};

/// The region of an operand that a block accesses, as one `Reach` per axis of the operand. An empty box means that
/// axis k of the operand follows axis k of the iteration space, as in an elementwise op.
using Box = SmallVector<Reach>;

/// A tensor that a kernel accesses. Make one with `reads`, `writes`, `updates` or `sums`. An undefined tensor is
/// allowed, and gives a null view.
struct Operand {
    /// What a block does with its box: see `reads`, `writes`, `updates` and `sums`.
    enum class Access { Read, Write, Update, Sum };

    const Tensor* tensor = nullptr;  ///< The tensor, which must live until `launch` returns.
    Access access = Access::Read;    ///< How a block accesses the tensor.
    Box box;                         ///< Which part of the tensor a block accesses.
};

/// Declares an input.
inline Operand reads(const Tensor& x, Box box = {}) { return {&x, Operand::Access::Read, std::move(box)}; }
/// Declares an output. Each block must write every element of its box. The boxes of two blocks must not overlap,
/// unless the blocks differ only along a summed axis.
inline Operand writes(const Tensor& y, Box box = {}) { return {&y, Operand::Access::Write, std::move(box)}; }
/// Declares an output that is modified in place. Unlike with `writes`, a block sees the old values and may leave
/// some unchanged.
inline Operand updates(const Tensor& y, Box box = {}) { return {&y, Operand::Access::Update, std::move(box)}; }
/// Declares an output that is a plain sum over the summed axes. Unlike with `writes`, blocks along those axes may
/// run in parallel into partial sums, which are then added in a fixed order. `y` must be float32, float64 or int64.
inline Operand sums(const Tensor& y, Box box = {}) { return {&y, Operand::Access::Sum, std::move(box)}; }

/// The source code of a GPU kernel, in the subset of C that CUDA and OpenCL share. docs/gpu.md lists what it may
/// use.
struct GpuKernel {
    /// The statements that each thread runs. If empty, the work runs on the CPU instead.
    std::string_view body;
    /// The operands' names in `body`, in order. Each NAME also defines `NAME_shape` and `NAME_strides`.
    std::vector<std::string_view> operands;
    /// Named scalar arguments, which `body` sees with the element type `T`. Changing a value does not recompile the
    /// kernel.
    std::vector<std::pair<std::string_view, double>> numbers;
    /// The number of work groups (CUDA blocks). The default gives one thread per point of the iteration space.
    std::int64_t groups = -1;
    int group_size = 256;  ///< The number of threads in a group, from 1 to 256.
};

/// The description of a kernel that `launch` needs to split it into blocks.
struct Work {
    std::string_view name;  ///< The kernel's name in error messages and profiles.
    /// The iteration space. It is split starting with the first axis, so list the axis that is outermost in memory
    /// first.
    SmallVector<Axis> space;
    std::vector<Operand> operands;  ///< The tensors that the kernel accesses, in the order of `Block::views`.
    double cost = 1;                ///< The estimated time per point, where copying one float costs 1.
    /// Returns the bytes of `Block::scratch` that a block of the given shape needs. Optional.
    std::function<std::size_t(const Shape& block)> scratch;
    GpuKernel gpu;  ///< The code that a GPU runs instead of the C++ kernel. Optional.
};

/// A function that computes one block. A `Program` may keep it and run it again on other memory, so capture by
/// value, and never capture a tensor.
using Kernel = std::function<void(const Block&)>;

/// Splits `work` into blocks, runs `kernel` for each on the current device's tiles, and waits for them.
///
/// If there is only one block, it runs on the calling thread. If the only axes of length 0 are summed ones, the
/// kernel still runs, so that it can write zeros. An exception from the kernel propagates to the caller.
void launch(const Work& work, const Kernel& kernel);

}  // namespace tilegrad
