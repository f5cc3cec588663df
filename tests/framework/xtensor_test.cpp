#include "tilegrad/xtensor.hpp"

#include "support/testing.hpp"
#include "tilegrad/autograd/tape.hpp"
#include "tilegrad/framework/device/launch.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/reduction/reduce.hpp"
#include "tilegrad/ops/shape/views.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;

TEST_CASE("an xtensor view reads and writes a strided tensor in place") {
    const Tensor x = reshape(arange(12, DType::Float32), {3, 4});
    const Tensor corners = transpose(slice(slice(x, 0, 0, 3, 2), 1, 0, 4, 3));
    CHECK(&as_xtensor<float>(corners)(0, 0) == x.data<float>());
    CHECK(has_values(to_tensor(as_xtensor<float>(corners) * 2.0F), {0, 16, 6, 22}));
    auto view = as_mutable_xtensor<float>(corners);
    view = xt::xarray<float>{-1, -2};
    CHECK(has_values(x, {-1, 1, 2, -1, 4, 5, 6, 7, -2, 9, 10, -2}));
    CHECK_FAILS(as_xtensor<double>(x), "float32", "float64");
}

TEST_CASE("an xtensor view broadcasts, and outlives its handle") {
    const auto column = as_xtensor<float>(floats({10, 20}, {2, 1}));
    const auto row = as_xtensor<float>(floats({1, 2, 3}, {3}));
    CHECK(has_values(to_tensor(column + row), {11, 12, 13, 21, 22, 23}));
    CHECK(has_values(to_tensor(as_xtensor<float>(ones({})) + 1.0F), {2}));
}

TEST_CASE("an xtensor container becomes a tensor without a copy") {
    xt::xarray<double> array{{1, 2}, {3, 4}};
    const double* data = array.data();
    as_tensor(array)[0].fill(0);
    CHECK(array(0, 1) == 0);
    const Tensor adopted = as_tensor(std::move(array));
    CHECK(adopted.data<double>() == data);
    CHECK(has_values(adopted, {0, 0, 3, 4}));
}

TEST_CASE("a tape notices a write through a mutable view, whenever the view was made") {
    const Tensor x = floats({1, 2}, {2}).set_requires_grad();
    Tape tape;
    SECTION("after the op") {
        const Tensor loss = sum(x * x);
        as_mutable_xtensor<float>(x)(0) = 5;
        CHECK_FAILS(tape.backward(loss), "multiply", "written");
    }
    SECTION("before the op") {
        auto view = as_mutable_xtensor<float>(x);
        const Tensor loss = sum(x * x);
        view(0) = 5;
        CHECK_FAILS(tape.backward(loss), "multiply", "written");
    }
    SECTION("but a view that writes nothing is no error") {
        const auto view = as_mutable_xtensor<float>(x);
        tape.backward(sum(x * x));
        CHECK(has_values(x.grad(), {2, 4}));
    }
}

TEST_CASE("a kernel sees its boxes as xtensor views, in tensors with gaps and on isolated tiles") {
    const DeviceScope scope(Device({.tile_memory = 4096, .isolated = GENERATE(false, true)}));
    const Tensor x = strided_copy(randn({40, 70}));
    const Tensor y = empty(x.shape());
    const Work work{.name = "double", .space = {{40}, {70}}, .operands = {reads(x), writes(y)}};
    launch(work, [](const Block& block) {
        auto target = as_mutable_xtensor<float>(block.views[1]);
        xt::noalias(target) = 2 * as_xtensor<float>(block.views[0]);
    });
    CHECK(same_bits(y, to_tensor(2 * as_xtensor<float>(x))));
    CHECK_FAILS(launch(work, [](const Block& block) { as_xtensor<double>(block.views[0]); }), "as_xtensor",
                "float32", "float64");
}
