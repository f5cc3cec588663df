#include "tilegrad/ops/shape/unfold.hpp"

#include "tilegrad/autograd/registry.hpp"
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/ops/common/common.hpp"
#include "tilegrad/ops/common/window.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"

namespace tilegrad::detail {
namespace {

/// Where the windows over an input of some shape lie in its padded planes.
struct Patches {
    Ints padding;  ///< As `pad` takes it.
    Shape padded;
    std::int64_t taps = 1;
    std::int64_t count = 1;
    Window window;

    Patches(std::string_view op, const Shape& shape, const UnfoldOptions& options)
        : padded(shape),
          window(resolve_window(op, shape, {options.kernel, options.stride, options.padding, options.dilation})) {
        for (std::size_t i = 2; const WindowAxis& axis : window) {
            padding.insert(padding.begin(), axis.pad_end);
            padding.insert(padding.begin(), axis.pad_begin);
            padded[i++] += axis.pad_begin + axis.pad_end;
            taps = element_count(op, {taps, axis.kernel});
            count = element_count(op, {count, axis.output});
        }
    }

    /// (taps, count) positions in a row-major plane.
    Tensor positions() const {
        Tensor within = zeros({1}, DType::Int64);
        Tensor starts = within;
        for (std::size_t i = 2; const WindowAxis& axis : window) {
            within = (within.unsqueeze(1) * padded[i] + arange(axis.kernel) * axis.dilation).flatten();
            starts = (starts.unsqueeze(1) * padded[i++] + arange(axis.output) * axis.stride).flatten();
        }
        return within.unsqueeze(1) + starts;
    }
};

struct UnfoldSamples {
    static constexpr std::string_view name = "unfold";
    static Samples samples() {
        return {{[](const Tensors& x) { return unfold(x[0], {.kernel = {2, 3}, .padding = {1}, .stride = {2}}); },
                 {sample_values({2, 2, 3, 4})}},
                {[](const Tensors& x) { return unfold(x[0], 1, 3, 2); }, {sample_values({2, 7, 3})}}};
    }
};

struct FoldSamples {
    static constexpr std::string_view name = "fold";
    static Samples samples() {
        return {{[](const Tensors& x) { return fold(x[0], {2, 3}, {.kernel = {2}, .padding = {1, 0}}); },
                 {sample_values({2, 8, 6})}}};
    }
};

}  // namespace

TILEGRAD_REGISTER_OPS(unfold, UnfoldSamples, FoldSamples);

}  // namespace tilegrad::detail

namespace tilegrad {

Tensor unfold(const Tensor& x, const UnfoldOptions& options) {
    const detail::Patches patches("unfold", x.shape(), options);
    const Tensor planes = x.contiguous().pad(patches.padding).flatten(2);
    return planes.index_select(2, patches.positions()).flatten(1, 2);
}

Tensor unfold(const Tensor& x, std::int64_t axis, std::int64_t size, std::int64_t step) {
    const int along = detail::checked_axis("unfold", axis, x.rank());
    detail::require(
        size >= 0 && size <= x.size(along) && step > 0, "unfold",
        "got size {} and step {} for axis {} of shape {}; expected a size that fits, and a positive step", size,
        step, axis, x.shape());
    const Tensor starts = arange((x.size(along) - size) / step + 1) * step;
    return x.index_select(along, starts.unsqueeze(1) + arange(size)).movedim(along + 1, -1);
}

Tensor fold(const Tensor& columns, const Ints& size, const UnfoldOptions& options) {
    constexpr std::string_view op = "fold";
    Shape shape{1, 1};
    shape.insert(shape.end(), size.begin(), size.end());
    detail::element_count(op, shape);
    detail::Patches patches(op, shape, options);
    detail::require(columns.rank() == 3 && columns.size(1) % patches.taps == 0 && columns.size(2) == patches.count,
                    op, "the columns have shape {}; for size {}, expected (N, C * {}, {})", columns.shape(), size,
                    patches.taps, patches.count);
    const Tensor positions = patches.positions().flatten();
    const std::int64_t plane = detail::element_count(op, patches.padded);
    const std::int64_t batch = patches.padded[0] = columns.size(0);
    const std::int64_t channels = patches.padded[1] = columns.size(1) / patches.taps;
    const Tensor planes = zeros({batch, channels, plane}, columns.dtype())
                              .index_add(2, positions, columns.reshape({batch, channels, positions.numel()}));
    for (std::int64_t& amount : patches.padding) amount = -amount;
    return planes.reshape(patches.padded).pad(patches.padding);
}

}  // namespace tilegrad
