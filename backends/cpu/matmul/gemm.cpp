#include "tilegrad/backends/cpu/matmul/gemm.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "tilegrad/backends/cpu/matmul/gemm_kernels.hpp"
#include "tilegrad/backends/cpu/matmul/strong_zeros.hpp"
#include "tilegrad/backends/cpu/simd/dispatch.hpp"

namespace tilegrad::detail {
namespace {

/// A panel of B this deep stays in the level 1 cache while all rows pass by.
constexpr std::int64_t panel_depth = 256;
/// The rows of A that are made contiguous at once: whole strips, and whole cache lines if they lie side by side.
constexpr std::int64_t block_rows = 8 * product_rows;
/// The bounds of a packed block of B, which the scratch must hold.
constexpr std::int64_t max_block_depth = 384;
constexpr std::int64_t max_block_columns = 1024;
/// The kernel fetches up to this far past the end of a panel.
constexpr std::int64_t prefetched_rows = 8;

const GemmKernels::ForDType& gemm_kernels(DType dtype) {
    const auto& table = kernels<GemmKernels>();
    return dtype == DType::Float32 ? table.float32 : table.float64;
}

std::int64_t element_bytes(DType dtype) { return static_cast<std::int64_t>(size_of(dtype)); }

/// Equal pieces of `depth`, in whole vectors. Wide panels come with large caches, and repay deeper blocks.
std::int64_t block_depth(std::int64_t depth, DType dtype) {
    const std::int64_t most = product_kernel(dtype).panel >= 64 ? max_block_depth : 256;
    return depth <= most ? std::max<std::int64_t>(depth, 1) : round_up(ceil_div(depth, ceil_div(depth, most)), 16);
}

/// One line more keeps the panels out of each other's cache sets while they are written.
std::int64_t panel_step(std::int64_t depth, DType dtype) {
    return depth * product_kernel(dtype).panel + 64 / element_bytes(dtype);
}

bool has_any(StrongZeros zeros) { return zeros.first || zeros.second; }

void multiply_panels(const Matrices& m, StrongZeros zeros, std::byte* scratch) {
    const DType dtype = m.c.dtype;
    const ProductKernel& kernel = product_kernel(dtype);
    const std::int64_t size = element_bytes(dtype);
    const bool is_compact = m.b.row_step * size <= 512;
    const bool packs = m.columns > 1 && (m.b.column_step != 1 || (!is_compact && m.rows > 2 * product_rows));
    // Memory is fetched quickly only along a few rows at a time.
    const std::int64_t step = packs || is_compact ? panel_depth : 16;
    const std::int64_t width = packs ? kernel.panel : m.columns;
    for (std::int64_t k = 0; k == 0 || k < m.depth; k += step) {
        for (std::int64_t column = 0; column < m.columns; column += width) {
            Plane b = m.b.from(k, column);
            const std::int64_t depth = std::min(step, m.depth - k);
            const std::int64_t columns = std::min(width, m.columns - column);
            if (packs) {
                const Plane panel{scratch, dtype, width, 1};
                copy_plane(depth, columns, std::exchange(b, panel), panel);
            }
            const Product product{.rows = m.rows,
                                  .columns = columns,
                                  .depth = depth,
                                  .a = m.a.from(0, k).data,
                                  .a_row_step = m.a.row_step,
                                  .a_depth_step = m.a.column_step,
                                  .b = b.data,
                                  .b_depth_step = b.row_step,
                                  .c = m.c.data + column * size,
                                  .c_row_step = m.c.row_step,
                                  .bias = m.bias == nullptr ? nullptr : m.bias + column * size,
                                  .accumulates = m.accumulates || k > 0};
            has_any(zeros) ? run_with_strong_zeros(product, dtype, zeros) : kernel.run(product);
        }
    }
}

/// For few rows. `m.c` and `bias` may lie in any way.
void multiply_by_dots(const Matrices& m, const Plane& bias, std::byte* scratch) {
    const DType dtype = m.c.dtype;
    copy_plane(m.rows, m.depth, m.a, {scratch, dtype, m.depth, 1});
    std::int64_t zero = 0;
    if (!m.accumulates)
        copy_plane(m.rows, m.columns, bias.data ? bias : Plane{reinterpret_cast<std::byte*>(&zero), dtype, 0, 0},
                   m.c);
    gemm_kernels(dtype).add_dot_products({m.depth, scratch, m.rows, m.b.data, m.b.dtype, m.columns, m.b.column_step,
                                          m.c.data, m.c.row_step, m.c.column_step});
}

/// Writes `b` to `target` as (panel, depth, column), with zeros after the last column.
void pack_block(const Plane& b, std::int64_t depth, std::int64_t columns, std::byte* target, DType dtype) {
    const std::int64_t panel = product_kernel(dtype).panel;
    const std::int64_t step = panel_step(depth, dtype);
    const std::int64_t lanes = product_kernel(dtype).lanes;
    const std::int64_t fast_depth = b.column_step == 1 ? depth : b.row_step == 1 ? depth / lanes * lanes : 0;
    gemm_kernels(dtype).pack_panels(
        {b.data, b.dtype, b.row_step, b.column_step, fast_depth, columns / panel, target, step});
    for (std::int64_t column = 0; column < columns; column += panel) {
        const Plane to{target + column / panel * step * element_bytes(dtype), dtype, panel, 1};
        const std::int64_t width = std::min(panel, columns - column);
        const std::int64_t done = width == panel ? fast_depth : 0;
        if (width < panel) std::memset(to.data, 0, depth * panel * element_bytes(dtype));
        if (done < depth) copy_plane(depth - done, width, b.from(done, column), to.from(done, 0));
    }
}

/// The memory of `rows` rows of `a`.
Upcoming runs_of(const Plane& a, std::int64_t rows, std::int64_t depth) {
    const std::int64_t size = element_bytes(a.dtype);
    if (a.column_step == 1) return {a.data, rows, depth * size, a.row_step * size};
    return a.row_step == 1 ? Upcoming{a.data, depth, rows * size, a.column_step * size} : Upcoming{};
}

/// One of `count` equal shares of `all`.
Upcoming share_of(Upcoming all, std::int64_t share, std::int64_t count) {
    const std::int64_t each = ceil_div(all.runs, count);
    if (share * each >= all.runs) return {};
    return {all.run + share * each * all.step_bytes, std::min(each, all.runs - share * each), all.run_bytes,
            all.step_bytes};
}

/// `product` from `column` on, which starts a panel.
Product from_column(Product product, std::int64_t column, DType dtype) {
    const std::int64_t size = element_bytes(dtype);
    product.columns -= column;
    product.b =
        static_cast<const std::byte*>(product.b) + column / product.b_depth_step * product.b_panel_step * size;
    product.c = static_cast<std::byte*>(product.c) + column * size;
    if (product.bias != nullptr) product.bias = static_cast<const std::byte*>(product.bias) + column * size;
    return product;
}

/// Up to `product_rows` rows times a packed block.
void multiply_strip(const Product& strip, DType dtype, StrongZeros zeros, const Upcoming& upcoming) {
    const std::int64_t panel = strip.b_depth_step;
    if (has_any(zeros)) {
        for (std::int64_t column = 0; column < strip.columns; column += panel) {
            Product part = from_column(strip, column, dtype);
            part.columns = std::min(part.columns, panel);
            run_with_strong_zeros(part, dtype, zeros);
        }
        return;
    }
    Product whole_tiles = strip;
    whole_tiles.columns = strip.rows == product_rows ? strip.columns / panel * panel : 0;
    gemm_kernels(dtype).multiply_strip(whole_tiles, upcoming);
    if (whole_tiles.columns < strip.columns)
        product_kernel(dtype).run(from_column(strip, whole_tiles.columns, dtype));
}

/// All rows of `a` times the packed block that `product` has.
void multiply_rows(Product product, Plane a, DType dtype, StrongZeros zeros, const Epilogue* epilogue,
                   std::byte* scratch) {
    const std::int64_t all_rows = product.rows;
    const std::int64_t depth = product.depth;
    const std::int64_t size = element_bytes(dtype);
    auto* const c = static_cast<std::byte*>(product.c);
    for (std::int64_t first = 0; first < all_rows; first += block_rows) {
        const std::int64_t rows = std::min(block_rows, all_rows - first);
        const std::int64_t later = std::min(block_rows, all_rows - first - rows);
        const Upcoming next = later > 0 ? runs_of(a.from(first + rows, 0), later, depth) : Upcoming{};
        Plane block = a.from(first, 0);
        std::int64_t interleaved = 0;
        if (a.dtype == dtype && a.row_step == 1 && a.column_step != 1) {
            interleaved = rows / product_rows * product_rows;
            gemm_kernels(dtype).interleave_rows(block.data, a.column_step, rows / product_rows, depth, scratch);
        } else if (a.dtype != dtype || a.column_step != 1) {
            const Plane contiguous{scratch, dtype, depth, 1};
            copy_plane(rows, depth, std::exchange(block, contiguous), contiguous);
        }
        for (std::int64_t row = 0; row < rows; row += product_rows) {
            const Plane strip = row < interleaved ? Plane{scratch + row * depth * size, dtype, 1, product_rows}
                                                  : block.from(row, 0);
            product.rows = std::min(product_rows, rows - row);
            product.a = strip.data;
            product.a_row_step = strip.row_step;
            product.a_depth_step = strip.column_step;
            product.c = c + (first + row) * product.c_row_step * size;
            multiply_strip(product, dtype, zeros, share_of(next, row / product_rows, block_rows / product_rows));
        }
        if (epilogue != nullptr)
            epilogue->run(Plane{c, dtype, product.c_row_step, 1}.from(first, 0), rows, product.columns);
    }
}

}  // namespace

Gemm::Gemm(const Matrices& whole, StrongZeros zeros, std::size_t cache_bytes)
    : dtype_(whole.c.dtype), zeros_(zeros), cache_bytes_(static_cast<std::int64_t>(cache_bytes)) {
    if (dtype_ == DType::Int64 || whole.depth == 0) return;
    // Dot products sum in another order than the product with strong zeros, and end with a sum over lanes.
    const auto suits_dots = [&](std::int64_t few, std::int64_t depth_step) {
        return few <= 8 && depth_step == 1 && whole.depth >= std::max<std::int64_t>(64, 32 * few) &&
               !has_any(zeros);
    };
    const bool is_large = whole.rows >= 4 * product_rows && whole.columns >= 64 &&
                          whole.rows * whole.columns * whole.depth >= 1 << 20;
    // If both steps of `b` are 1, an isolated tile's copy of it is row-major.
    if (suits_dots(whole.rows, whole.b.row_step) && (whole.b.column_step != 1 || whole.columns == 1)) {
        method_ = Method::FewRows;
    } else if (suits_dots(whole.columns, whole.a.column_step)) {
        method_ = Method::FewColumns;
    } else if (whole.a.dtype != dtype_ || whole.b.dtype != dtype_ || (is_large && cache_bytes > 0)) {
        method_ = Method::Packed;
    }
}

std::int64_t Gemm::block_columns(std::int64_t depth) const {
    const std::int64_t panel = product_kernel(dtype_).panel;
    const std::int64_t fitting = cache_bytes_ / (block_depth(depth, dtype_) * element_bytes(dtype_));
    return std::clamp<std::int64_t>(fitting, panel, max_block_columns) / panel * panel;
}

std::size_t Gemm::scratch_bytes(std::int64_t rows, std::int64_t columns, std::int64_t depth) const {
    const std::int64_t panel = product_kernel(dtype_).panel;
    const std::int64_t size = element_bytes(dtype_);
    switch (method_) {
        case Method::Panels: return std::min(depth, panel_depth) * panel * size;
        case Method::FewRows: return rows * depth * size;
        case Method::FewColumns: return columns * depth * size;
        case Method::Packed: break;
    }
    // A shorter part may be cut into deeper or wider blocks, within these bounds.
    const std::int64_t deepest = std::min(depth, max_block_depth);
    const std::int64_t in_block =
        std::min(round_up(columns, panel) * deepest * size, std::max(cache_bytes_, panel * deepest * size));
    const std::int64_t gaps = 64 * ceil_div(std::min(columns, max_block_columns), panel);
    return round_up(std::min(rows, block_rows) * deepest * size, 64) + in_block + gaps +
           prefetched_rows * panel * size;
}

void Gemm::operator()(const Matrices& part, std::byte* scratch) const {
    // Strong zeros matter only beside infinity or NaN. Those show in the result too, which may be less to search.
    const std::int64_t in_operands =
        part.depth * ((zeros_.first ? part.columns : 0) + (zeros_.second ? part.rows : 0));
    const bool searches_result = !part.accumulates && part.rows * part.columns < in_operands;
    if (part.epilogue != nullptr && (method_ != Method::Packed || searches_result)) {
        Matrices alone = part;
        alone.epilogue = nullptr;
        (*this)(alone, scratch);
        return part.epilogue->run(part.c, part.rows, part.columns);
    }
    if (in_operands == 0) return multiply(part, {}, scratch);
    if (searches_result) {
        multiply(part, {}, scratch);
        if (std::isfinite(magnitude_sum(part.c, part.rows, part.columns))) return;
    } else if (std::isfinite((zeros_.first ? magnitude_sum(part.b, part.depth, part.columns) : 0) +
                             (zeros_.second ? magnitude_sum(part.a, part.rows, part.depth) : 0))) {
        return multiply(part, {}, scratch);
    }
    multiply(part, zeros_, scratch);
}

void Gemm::multiply(const Matrices& m, StrongZeros zeros, std::byte* scratch) const {
    const Plane bias{const_cast<std::byte*>(m.bias), dtype_, 0, 1};
    switch (method_) {
        case Method::Panels: return multiply_panels(m, zeros, scratch);
        case Method::Packed: return multiply_packed(m, zeros, scratch);
        case Method::FewRows: return multiply_by_dots(m, bias, scratch);
        case Method::FewColumns:
            return multiply_by_dots(
                {m.columns, m.rows, m.depth, m.b.turned(), m.a.turned(), m.c.turned(), nullptr, m.accumulates},
                bias.turned(), scratch);
    }
}

void Gemm::multiply_packed(const Matrices& m, StrongZeros zeros, std::byte* scratch) const {
    const std::int64_t panel = product_kernel(dtype_).panel;
    const std::int64_t size = element_bytes(dtype_);
    const std::int64_t step = block_depth(m.depth, dtype_);
    const std::int64_t width = round_up(ceil_div(m.columns, ceil_div(m.columns, block_columns(m.depth))), panel);
    std::byte* const packed = scratch + round_up(std::min(m.rows, block_rows) * step * size, 64);
    for (std::int64_t column = 0; column < m.columns; column += width) {
        for (std::int64_t k = 0; k < m.depth; k += step) {
            const std::int64_t depth = std::min(step, m.depth - k);
            const std::int64_t columns = std::min(width, m.columns - column);
            pack_block(m.b.from(k, column), depth, columns, packed, dtype_);
            multiply_rows({.rows = m.rows,
                           .columns = columns,
                           .depth = depth,
                           .b = packed,
                           .b_depth_step = panel,
                           .b_panel_step = panel_step(depth, dtype_),
                           .c = m.c.data + column * size,
                           .c_row_step = m.c.row_step,
                           .bias = m.bias == nullptr ? nullptr : m.bias + column * size,
                           .accumulates = m.accumulates || k > 0},
                          m.a.from(0, k), dtype_, zeros, k + step >= m.depth ? m.epilogue : nullptr, scratch);
        }
    }
}

}  // namespace tilegrad::detail
