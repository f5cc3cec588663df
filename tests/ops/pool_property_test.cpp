// Random poolings against the naive reference, and on small tiles against the host.
#include <random>

#include "ops/pool_reference.hpp"
#include "support/testing.hpp"
#include "tilegrad/autograd/tape.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;

namespace {

/// One call: adaptive if it has a `size`.
struct Call {
    Shape shape;
    PoolOptions options;
    Ints size;

    NaiveWindows windows() const {
        return size.empty() ? naive_sliding(shape, options) : naive_adaptive(shape, size);
    }
    Tensor pool(Reduce reduce, const Tensor& x) const {
        if (reduce == Reduce::Norm) return lp_pool(x, 3, for_maxima());
        if (reduce == Reduce::Mean) return size.empty() ? avg_pool(x, options) : adaptive_avg_pool(x, size);
        return size.empty() ? max_pool(x, for_maxima()) : adaptive_max_pool(x, size);
    }
    Tensor indices(const Tensor& x) const {
        return (size.empty() ? max_pool_with_indices(x, for_maxima()) : adaptive_max_pool_with_indices(x, size))
            .indices;
    }
    PoolOptions for_maxima() const {
        return {options.kernel,   options.stride,   options.padding,
                options.dilation, options.auto_pad, options.ceil_mode};
    }
    std::string text() const {
        return "shape " + to_string(shape) + " size " + to_string(size) + " kernel " + to_string(options.kernel) +
               " stride " + to_string(options.stride) + " padding " + to_string(options.padding) + " dilation " +
               to_string(options.dilation) + " " + std::string(to_string(options.auto_pad)) +
               (options.ceil_mode ? " ceil" : "") + (options.count_include_pad ? " with padding" : "");
    }
};

class Generator {
public:
    std::int64_t between(std::int64_t low, std::int64_t high) {
        return low + static_cast<std::int64_t>(engine_() % (high - low + 1));
    }
    std::int64_t among(const Ints& values) { return values[between(0, std::ssize(values) - 1)]; }
    bool one_in(int count) { return between(1, count) == 1; }

    Call call() {
        const std::int64_t rank = between(1, 3);
        Call call{{between(1, 2), among({1, 2, 3, 4, 5, 8, 21, 33, 70})}};
        const std::int64_t longest = call.shape[1] > 8 ? 9 : 75;
        for (std::int64_t axis = 1; axis <= rank; ++axis)
            call.shape.push_back(between(1, axis == rank ? longest : 6));
        if (one_in(5)) {
            for (std::int64_t axis = 0; axis < rank; ++axis) call.size.push_back(between(1, one_in(3) ? 12 : 3));
            return call;
        }
        PoolOptions& options = call.options;
        if (one_in(6)) return {call.shape, {.kernel = {2}}};
        const bool padded = one_in(2);
        for (std::int64_t axis = 0; axis < rank; ++axis) {
            options.kernel.push_back(among({1, 2, 2, 3, 3, 4, 5, 7}));
            options.stride.push_back(among({1, 1, 2, 2, 3, 4}));
            options.dilation.push_back(among({1, 1, 1, 2, 3}));
        }
        for (std::int64_t side = 0; padded && side < 2 * rank; ++side) {
            options.padding.push_back(between(0, options.kernel[side % rank] - 1));
        }
        if (!padded) options.auto_pad = static_cast<AutoPad>(between(0, 3));
        options.ceil_mode = one_in(3);
        options.count_include_pad = one_in(2);
        if (!options.count_include_pad && one_in(8)) options.divisor_override = between(1, 5);
        return call;
    }

    /// Few distinct values, so that maxima tie, and now and then infinities and NaNs.
    Tensor awkward_values(const Shape& shape) {
        std::vector<double> values = randint(-2, 3, shape).to_vector<double>();
        const std::int64_t kind = between(0, 2);
        for (double& value : values) {
            if (kind == 1 && !one_in(4)) value = -INFINITY;
            if (kind == 2 && one_in(9)) value = one_in(2) ? NAN : INFINITY;
        }
        return from_vector(values, shape);
    }

private:
    std::mt19937_64 engine_{7};
};

/// The result and the gradient.
Tensors differentiate(const Call& call, Reduce reduce, const Tensor& input, const Tensor& dy) {
    Tensor x = input.detach().set_requires_grad();
    Tape tape;
    const Tensor y = call.pool(reduce, x);
    return {y, tape.gradient(y, {x}, dy)[0]};
}

void check_against_reference(const Call& call, Reduce reduce, const Tensor& x) {
    INFO(call.text() << ", reduction " << static_cast<int>(reduce) << ", " << x.dtype() << ", "
                     << to_string(x.layout()));
    const NaiveWindows windows = call.windows();
    const Tensor dy = randn(windows.shape, x.dtype());
    const NaiveResult expected = naive_pool(reduce, windows, x, dy, 3);
    const double tolerance = x.dtype() == DType::Float32 ? 1e-5 : 1e-12;
    const Tensors actual = differentiate(call, reduce, x, dy);
    REQUIRE(close(actual[0], expected.y, reduce == Reduce::Max ? 0 : tolerance));
    REQUIRE(close(actual[1], expected.dx, tolerance));
    REQUIRE(actual[0].is_contiguous(x.layout()));
    if (reduce != Reduce::Max) return;
    REQUIRE(close(call.pool(reduce, x), expected.y, 0));
    REQUIRE(same_bits(call.indices(x), expected.indices));
}

void check_on_tiles(const Call& call, Reduce reduce, const Tensor& x, const std::vector<DeviceOptions>& devices) {
    INFO(call.text() << ", reduction " << static_cast<int>(reduce) << ", " << x.dtype() << ", "
                     << to_string(x.layout()));
    const Tensor dy = randn(call.pool(reduce, x).shape(), x.dtype());
    const Tensors expected = differentiate(call, reduce, x, dy);
    const Tensor indices = reduce == Reduce::Max ? call.indices(x) : Tensor();
    for (const DeviceOptions& device : devices) {
        const DeviceScope scope{Device(device)};
        const Tensors actual = differentiate(call, reduce, x, dy);
        REQUIRE(same_bits(actual[0], expected[0]));
        REQUIRE(same_bits(actual[1], expected[1]));
        if (indices.defined()) REQUIRE(same_bits(call.indices(x), indices));
    }
}

const std::vector<DeviceOptions> small_tiles = {
    {.tiles = 7, .tile_memory = 64 << 10, .workers = 1, .isolated = true},
    {.tiles = 3, .tile_memory = 64 << 10, .workers = 2}};

}  // namespace

TEST_CASE("random poolings match the naive reference") {
    manual_seed(1);
    Generator generator;
    for (int checked = 0; checked < 700;) {
        const Call call = generator.call();
        const NaiveWindows windows = call.windows();
        if (windows.windows.empty() || (!windows.all_hold_data() && call.options.auto_pad == AutoPad::NotSet)) {
            INFO(call.text());
            CHECK_FAILS(call.pool(Reduce::Mean, zeros(call.shape)), "avg_pool", "window");
            continue;
        }
        const DType dtype = generator.one_in(4) ? DType::Float64 : DType::Float32;
        const Layout layout = generator.one_in(2) ? Layout::ChannelsLast : Layout::ChannelsFirst;
        const Tensor x = randn(call.shape, dtype).to(layout);
        check_against_reference(call, Reduce::Mean, x);
        check_against_reference(call, Reduce::Max, generator.awkward_values(call.shape).to(dtype).to(layout));
        if (call.size.empty() && generator.one_in(4)) check_against_reference(call, Reduce::Norm, strided_copy(x));
        check_on_tiles(call, checked % 2 == 0 ? Reduce::Mean : Reduce::Max, x, {small_tiles[0]});
        ++checked;
    }
}

TEST_CASE("small tiles cut every axis, and keep the bits") {
    const Call call = GENERATE(values<Call>({
        {{1, 1, 40001}, {.kernel = {2}}},
        {{1, 2, 20001}, {.kernel = {5}, .stride = {3}, .padding = {2, 1}, .dilation = {2}}},
        {{1, 2, 3, 9001}, {.kernel = {3}, .stride = {2}, .padding = {1}}},
        {{1, 3, 5, 3001}, {.kernel = {3}, .stride = {1}, .padding = {1}}},
        {{1, 9, 61, 83}, {.kernel = {5}, .stride = {1}, .padding = {2}, .count_include_pad = true}},
        {{1, 3000, 4, 5}, {.kernel = {3}, .stride = {2}, .padding = {1}}},
        {{1, 700, 6, 6}, {.kernel = {5}, .stride = {1}, .padding = {2}}},
        {{1, 2, 21, 33, 41}, {.kernel = {3, 2, 3}, .stride = {2}, .ceil_mode = true}},
        {{1, 3, 101, 403}, {.kernel = {2}}},
        {{1, 2100, 5, 7}, {.kernel = {2, 3}, .ceil_mode = true}},
        {{1, 10, 9, 27, 31}, {.kernel = {2}}},
        {{1, 3, 131, 157}, {}, {50, 67}},
        {{1, 2, 7, 900}, {}, {9, 2000}},
    }));
    manual_seed(2);
    for (const Layout layout : {Layout::ChannelsFirst, Layout::ChannelsLast}) {
        const Tensor x = randn(call.shape).to(layout);
        for (const Reduce reduce : {Reduce::Mean, Reduce::Max}) {
            check_against_reference(call, reduce, x);
            check_on_tiles(call, reduce, x, small_tiles);
        }
    }
}

TEST_CASE("windows that no tile holds are folded in stages") {
    const Call call = GENERATE(values<Call>({
        {{1, 2, 150, 201}, {}, {1}},
        {{1, 2, 190, 330}, {}, {1, 2}},
        {{1, 2, 1, 2}, {}, {150, 190}},
        {{1, 2, 20010}, {.kernel = {20000}, .stride = {3}, .padding = {4}}},
        {{1, 2, 30000}, {.kernel = {2}, .stride = {5}, .dilation = {25000}}},
        {{2, 3, 20, 21}, {.kernel = {17}, .stride = {2}, .padding = {3}}},
        {{1, 2, 30, 31, 32}, {.kernel = {3}, .stride = {1}, .dilation = {13}}},
    }));
    manual_seed(3);
    Generator generator;
    for (const Layout layout : {Layout::ChannelsFirst, Layout::ChannelsLast}) {
        const Tensor x = randn(call.shape, DType::Float64).to(layout);
        check_against_reference(call, Reduce::Max, generator.awkward_values(call.shape).to(layout));
        for (const Reduce reduce : {Reduce::Mean, Reduce::Max}) {
            check_against_reference(call, reduce, x);
            check_on_tiles(call, reduce, x, {small_tiles[0]});
        }
    }
}

TEST_CASE("max_unpool keeps its bits when a plane is larger than a tile") {
    manual_seed(4);
    const PoolOptions options{.kernel = {3}, .stride = {2}};
    const Tensor x = randn({1, 2, 151, 171}).to(GENERATE(Layout::ChannelsFirst, Layout::ChannelsLast));
    const Tensor dy = randn(x.shape());
    const auto unpool = [&] {
        auto [values, indices] = max_pool_with_indices(x, options, IndexNumbering::OnnxColumnMajor);
        values.set_requires_grad();
        Tape tape;
        const Tensor y = max_unpool(values, indices, options, {}, IndexNumbering::OnnxColumnMajor);
        return Tensors{y, tape.gradient(y, {values}, dy)[0]};
    };
    const Tensors expected = unpool();
    const DeviceScope scope{Device(small_tiles[0])};
    const Tensors actual = unpool();
    CHECK(same_bits(actual[0], expected[0]));
    CHECK(same_bits(actual[1], expected[1]));
}
