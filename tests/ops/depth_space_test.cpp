#include "tilegrad/ops/depth_space/depth_space.hpp"

#include "support/arrays.hpp"
#include "support/testing.hpp"
#include "tilegrad/autograd/tape.hpp"
#include "tilegrad/ops/shape/views.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;

namespace {

/// For each element of the wide tensor, in row-major order, the element of the deep one that it holds.
struct NaiveMap {
    Shape deep;
    Shape wide;
    xt::xarray<std::int64_t> origins;

    /// ONNX's definition: split the channels, and move each axis of the block behind its spatial axis.
    NaiveMap(const Shape& shape, std::int64_t block, BlockOrder order) : deep(shape), wide(shape) {
        const std::size_t spatial = shape.size() - 2;
        const std::size_t channels = order == BlockOrder::DCR ? 1 + spatial : 1;
        std::vector<std::int64_t> split(2 + spatial, block);
        std::vector<std::size_t> axes{0, channels};
        for (std::size_t i = 0; i < spatial; ++i) {
            wide[2 + i] *= block;
            wide[1] /= block;
            split.push_back(deep[2 + i]);
            axes.insert(axes.end(), {2 + spatial + i, (order == BlockOrder::DCR ? 1 : 2) + i});
        }
        split[0] = deep[0];
        split[channels] = wide[1];
        xt::xarray<std::int64_t> positions = xt::arange(detail::element_count("test", deep));
        if (positions.size() > 0) origins = xt::transpose(positions.reshape(split), axes);
    }

    Tensor to_wide(const Tensor& x) const {
        const auto values = x.to_vector<double>();
        std::vector<double> moved(values.size());
        for (std::size_t i = 0; i < moved.size(); ++i) moved[i] = values[origins.flat(i)];
        return from_vector(moved, wide).to(x.dtype());
    }
    Tensor to_deep(const Tensor& x) const {
        const auto values = x.to_vector<double>();
        std::vector<double> moved(values.size());
        for (std::size_t i = 0; i < moved.size(); ++i) moved[origins.flat(i)] = values[i];
        return from_vector(moved, deep).to(x.dtype());
    }
};

/// Both directions, and their gradients for a random upstream one.
void check_both_ways(const Shape& shape, std::int64_t block, BlockOrder order, Layout layout) {
    INFO(shape << ", block " << block << ", order " << static_cast<int>(order) << ", " << to_string(layout));
    const NaiveMap map(shape, block, order);
    Tensor deep = randn(map.deep).to(layout).set_requires_grad();
    Tensor wide = randn(map.wide).to(layout).set_requires_grad();
    Tape tape({.keep = true});
    const Tensor widened = depth_to_space(deep, block, order);
    const Tensor deepened = space_to_depth(wide, block, order);
    CHECK(same_bits(widened, map.to_wide(deep)));
    CHECK(same_bits(deepened, map.to_deep(wide)));
    CHECK(widened.is_contiguous(deep.layout()));
    CHECK(deepened.is_contiguous(wide.layout()));
    CHECK(same_bits(tape.gradient(widened, {deep}, wide.detach())[0], map.to_deep(wide)));
    CHECK(same_bits(tape.gradient(deepened, {wide}, deep.detach().contiguous())[0], map.to_wide(deep)));
}

}  // namespace

TEST_CASE("the two channel orders differ") {
    const Tensor x = reshape(arange(8), {1, 2, 2, 2});
    CHECK(has_values(pixel_unshuffle(x, 2), {0, 1, 2, 3, 4, 5, 6, 7}));
    CHECK(has_values(space_to_depth(x, 2), {0, 4, 1, 5, 2, 6, 3, 7}));
}

TEST_CASE("PopART's depth and space cases, with a random upstream gradient") {
    manual_seed(1);
    for (const BlockOrder order : {BlockOrder::DCR, BlockOrder::CRD}) {
        check_both_ways({1, 8, 2, 3}, 2, order, Layout::ChannelsFirst);
    }
    const Tensor x = rand({1, 8, 2, 3});
    CHECK(same_bits(depth_to_space(x, 2), NaiveMap(x.shape(), 2, BlockOrder::DCR).to_wide(x)));
    CHECK(same_bits(space_to_depth(depth_to_space(x, 2), 2), x));
    CHECK(same_bits(pixel_shuffle(x, 2), NaiveMap(x.shape(), 2, BlockOrder::CRD).to_wide(x)));
    const Tensor nine = rand({1, 9, 4, 4});
    CHECK(same_bits(pixel_shuffle(nine, 3), NaiveMap(nine.shape(), 3, BlockOrder::CRD).to_wide(nine)));
    CHECK(same_bits(pixel_shuffle(nine, 3), depth_to_space(nine, 3, BlockOrder::CRD)));
}

TEST_CASE("any block size, rank, width and number of channels") {
    const BlockOrder order = GENERATE(BlockOrder::DCR, BlockOrder::CRD);
    const Layout layout = GENERATE(Layout::ChannelsFirst, Layout::ChannelsLast);
    for (const std::int64_t block : {1, 2, 3, 4, 5, 8}) {
        for (const std::int64_t length : {1, 3, 5, 21}) {
            check_both_ways({2, length * block, 24 - length}, block, order, layout);
            check_both_ways({2, length * block * block, 2, 22 - length}, block, order, layout);
            if (block < 4)
                check_both_ways({1, length * block * block * block, 2, 3, 22 - length}, block, order, layout);
        }
    }
}

TEST_CASE("any dtype, and strided views") {
    const DType dtype =
        GENERATE(DType::Bool, DType::UInt8, DType::Int32, DType::Int64, DType::Float16, DType::Float64);
    for (const std::int64_t block : {2, 3}) {
        const NaiveMap map({1, 67 * block * block, 2, 69}, block, BlockOrder::CRD);
        const Tensor x = randint(0, dtype == DType::Bool ? 2 : 250, map.deep).to(dtype);
        const Tensor y = map.to_wide(x);
        for (const Layout layout : {Layout::ChannelsFirst, Layout::ChannelsLast}) {
            CHECK(same_bits(pixel_shuffle(x.to(layout), block), y));
            CHECK(same_bits(pixel_unshuffle(y.to(layout), block), x));
        }
        CHECK(same_bits(pixel_shuffle(strided_copy(x), block), y));
        CHECK(same_bits(pixel_unshuffle(strided_copy(y), block), x));
    }
    CHECK(has_values(depth_to_space(broadcast_to(floats({1, 2}, {1, 2, 1}), {1, 2, 3}), 2), {1, 2, 1, 2, 1, 2}));
}

TEST_CASE("small tiles cut rows, channels and even the block") {
    const DeviceScope scope{Device({.tiles = 7, .tile_memory = 64 << 10, .isolated = true})};
    const Layout layout = GENERATE(Layout::ChannelsFirst, Layout::ChannelsLast);
    check_both_ways({1, 8, 2, 4001}, 2, BlockOrder::CRD, layout);
    check_both_ways({1, 9 * 2500, 1, 2}, 3, BlockOrder::DCR, layout);
    check_both_ways({1, 2 * 100 * 100, 1, 2}, 100, BlockOrder::CRD, layout);
}

TEST_CASE("empty batches give empty results and gradients") {
    for (const Shape& shape : {Shape{0, 4, 3, 3}, Shape{1, 0, 3, 3}}) {
        check_both_ways(shape, 2, BlockOrder::DCR, Layout::ChannelsFirst);
    }
}

TEST_CASE("bad blocks and shapes name the op and the values") {
    const Tensor x = zeros({1, 6, 4, 5});
    CHECK_FAILS(depth_to_space(x, 2), "depth_to_space", "6 channels", "multiple of 4");
    CHECK_FAILS(pixel_unshuffle(x, 2), "pixel_unshuffle", "length 5", "block size 2");
    CHECK_FAILS(space_to_depth(x, 0), "space_to_depth", "got 0");
    CHECK_FAILS(pixel_shuffle(x, -2), "pixel_shuffle", "got -2");
    CHECK_FAILS(pixel_shuffle(zeros({4, 4}), 2), "pixel_shuffle", "(4, 4)");
    CHECK_FAILS(pixel_shuffle(zeros({1, 4, 0, 2}), 2), "pixel_shuffle", "empty");
    CHECK_FAILS(pixel_shuffle(Tensor(), 2), "pixel_shuffle", "undefined");
    CHECK_FAILS(depth_to_space(x, std::int64_t{1} << 32), "depth_to_space", "4294967296", "overflow");
}
