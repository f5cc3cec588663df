#include "tilegrad/backends/cpu/conv/winograd_transforms.hpp"

#include "tilegrad/backends/cpu/simd/vec.hpp"

namespace tilegrad::detail {
namespace {

using namespace simd;
using V = Vec<float>;

// Polynomials are taken at 0, ±a, ±b and infinity. These points round about four times less than ±1 and ±2 do.
constexpr float a = 0.625F;
constexpr float b = 1.5F;
constexpr float aa = a * a;
constexpr float bb = b * b;
constexpr float weight_0 = 1 / (aa * bb);
constexpr float weight_a = 1 / (2 * aa * (aa - bb));
constexpr float weight_b = 1 / (2 * bb * (bb - aa));

V scaled_sum(float factor, V x, V y) { return fma(splat(factor), x, y); }

/// even + point * odd, and even - point * odd.
void at_both_signs(float point, V even, V odd, V* pair) {
    pair[0] = scaled_sum(point, odd, even);
    pair[1] = scaled_sum(-point, odd, even);
}

// Each of these is the transform along one axis.

struct FromInputs {
    static constexpr int side = 6;
    static void apply(const V (&d)[6], V (&m)[6]) {
        m[0] = scaled_sum(aa * bb, d[0], scaled_sum(-aa - bb, d[2], d[4]));
        at_both_signs(a, scaled_sum(-bb, d[2], d[4]), scaled_sum(-bb, d[1], d[3]), m + 1);
        at_both_signs(b, scaled_sum(-aa, d[2], d[4]), scaled_sum(-aa, d[1], d[3]), m + 3);
        m[5] = scaled_sum(aa * bb, d[1], scaled_sum(-aa - bb, d[3], d[5]));
    }
};

struct FromTaps {
    static constexpr int side = 3;
    static void apply(const V (&g)[3], V (&m)[6]) {
        m[0] = weight_0 * g[0];
        at_both_signs(a * weight_a, weight_a * scaled_sum(aa, g[2], g[0]), g[1], m + 1);
        at_both_signs(b * weight_b, weight_b * scaled_sum(bb, g[2], g[0]), g[1], m + 3);
        m[5] = g[2];
    }
};

struct FromOutputs {
    static constexpr int side = 4;
    static void apply(const V (&y)[4], V (&m)[6]) {
        m[0] = y[0];
        at_both_signs(a, scaled_sum(aa, y[2], y[0]), scaled_sum(aa, y[3], y[1]), m + 1);
        at_both_signs(b, scaled_sum(bb, y[2], y[0]), scaled_sum(bb, y[3], y[1]), m + 3);
        m[5] = y[3];
    }
};

struct ToOutputs {
    static constexpr int side = 4;
    static void apply(const V (&m)[6], V (&y)[4]) {
        const V even_a = m[1] + m[2];
        const V even_b = m[3] + m[4];
        const V odd_a = m[1] - m[2];
        const V odd_b = m[3] - m[4];
        y[0] = m[0] + even_a + even_b;
        y[1] = scaled_sum(a, odd_a, b * odd_b);
        y[2] = scaled_sum(aa, even_a, bb * even_b);
        y[3] = scaled_sum(aa * a, odd_a, scaled_sum(bb * b, odd_b, m[5]));
    }
};

struct ToTaps {
    static constexpr int side = 3;
    static void apply(const V (&m)[6], V (&g)[3]) {
        const V even_a = weight_a * (m[1] + m[2]);
        const V even_b = weight_b * (m[3] + m[4]);
        g[0] = scaled_sum(weight_0, m[0], even_a + even_b);
        g[1] = scaled_sum(a * weight_a, m[1] - m[2], b * weight_b * (m[3] - m[4]));
        g[2] = scaled_sum(aa, even_a, scaled_sum(bb, even_b, m[5]));
    }
};

/// `Transform` along both axes of a square, from `read(row, column)` to `write(row, column, value)`.
template <class Transform, int From, int To, class Read, class Write>
void transform_square(const Read& read, const Write& write) {
    V halfway[From][To];
    for (int row = 0; row < From; ++row) {
        V line[From];
#pragma GCC unroll 6
        for (int column = 0; column < From; ++column) line[column] = read(row, column);
        Transform::apply(line, halfway[row]);
    }
    for (int column = 0; column < To; ++column) {
        V line[From];
        V result[To];
#pragma GCC unroll 6
        for (int row = 0; row < From; ++row) line[row] = halfway[row][column];
        Transform::apply(line, result);
#pragma GCC unroll 6
        for (int row = 0; row < To; ++row) write(row, column, result[row]);
    }
}

/// One vector of channels of a grid. `Clipped`: some cells do not exist. `Ragged`: neither do some lanes.
template <bool Clipped, bool Ragged>
struct Cells {
    PixelGrid grid;
    std::int64_t channel;
    std::int64_t count;

    bool has(int row, int column) const {
        return !Clipped || (row >= grid.rows.begin && row < grid.rows.end && column >= grid.columns.begin &&
                            column < grid.columns.end);
    }
    float* at(int row, int column) const {
        return grid.data + (grid.corner + row * grid.row_step + column * grid.column_step + channel);
    }
    V get(const float* source) const { return Ragged ? load_first(source, count) : load(source); }
    void put(float* target, V value) const { Ragged ? store_first(target, value, count) : store(target, value); }
};

template <class Visit>
void for_each_vector(const PixelGrid& grid, int side, std::int64_t channels, const Visit& visit) {
    const bool whole =
        grid.rows.begin <= 0 && grid.columns.begin <= 0 && grid.rows.end >= side && grid.columns.end >= side;
    std::int64_t c = 0;
    for (; whole && c + lanes<float> <= channels; c += lanes<float>) visit(Cells<false, false>{grid, c, 0});
    for (; c + lanes<float> <= channels; c += lanes<float>) visit(Cells<true, false>{grid, c, 0});
    if (c < channels) visit(Cells<true, true>{grid, c, channels - c});
}

template <class Transform>
[[gnu::flatten]] void forth(const PixelGrid& grid, const Spectrum& spectrum, std::int64_t channels) {
    for_each_vector(grid, Transform::side, channels, [spectrum](const auto& cells) {
        transform_square<Transform, Transform::side, 6>(
            [&](int row, int column) { return cells.has(row, column) ? cells.get(cells.at(row, column)) : V{}; },
            [&](int row, int column, V value) {
                store(spectrum.data + (6 * column + row) * spectrum.step + cells.channel, value);
            });
    });
}

template <int Column>
[[gnu::flatten]] void sixth(const PixelGrid& first, std::int64_t count, std::int64_t step, const Spectrum& spectrum,
                            std::int64_t channels) {
    const PixelGrid grid = first;
    const std::int64_t point_step = spectrum.step;
    float* points = spectrum.data;
    for (std::int64_t i = 0; i < count; ++i) {
        for (std::int64_t c = 0; c < channels; c += lanes<float>, points += lanes<float>) {
            V halfway[3];
            V result[6];
#pragma GCC unroll 3
            for (int row = 0; row < 3; ++row) {
                const float* taps = grid.data + (grid.corner + i * step + row * grid.row_step + c);
                FromTaps::apply({load(taps), load(taps + grid.column_step), load(taps + 2 * grid.column_step)},
                                result);
                halfway[row] = result[Column];
            }
            FromTaps::apply(halfway, result);
#pragma GCC unroll 6
            for (int row = 0; row < 6; ++row) store(points + row * point_step, result[row]);
        }
    }
}

template <class Transform>
[[gnu::flatten]] void back(const Spectrum& spectrum, const PixelGrid& grid, std::int64_t channels,
                           const float* bias, bool accumulates) {
    for_each_vector(grid, Transform::side, channels, [=](const auto& cells) {
        const V start = bias == nullptr ? V{} : cells.get(bias + cells.channel);
        transform_square<Transform, 6, Transform::side>(
            [&](int column, int row) {
                return cells.get(spectrum.data + (6 * column + row) * spectrum.step + cells.channel);
            },
            [&](int column, int row, V value) {
                if (!cells.has(row, column)) return;
                float* pixel = cells.at(row, column);
                cells.put(pixel, value + (accumulates ? cells.get(pixel) : start));
            });
    });
}

}  // namespace

TILEGRAD_KERNELS(WinogradTransforms) {
    return {forth<FromInputs>, forth<FromTaps>, forth<FromOutputs>,
            back<ToOutputs>,   back<ToTaps>,    {sixth<0>, sixth<1>, sixth<2>, sixth<3>, sixth<4>, sixth<5>},
            lanes<float>};
}

}  // namespace tilegrad::detail
