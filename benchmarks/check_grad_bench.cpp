// The time of check_grad with its defaults. tools/bench/gradcheck.py holds it against PyTorch's gradcheck.
#include <benchmark/benchmark.h>

#include <tilegrad/tilegrad.hpp>

namespace tg = tilegrad;

namespace {

tg::Tensor upsample(const tg::Tensors& x) {
    return tg::interpolate(x[0], {.scale_factor = {2, 3}, .mode = tg::Interpolation::Linear});
}
tg::Tensor pool(const tg::Tensors& x) { return tg::max_pool(x[0], {.kernel = {2}}); }
tg::Tensor squash(const tg::Tensors& x) { return tg::tanh(x[0]); }

/// The square, with a gradient that is 0.1% off in one element.
tg::Tensor nearly_square(const tg::Tensors& inputs) {
    const auto rule = [](const tg::Tensor& dy, const tg::Tensors& x, const tg::Tensor&) {
        const tg::Tensor dx = dy * x[0] * 2;
        dx[654'321].copy_from(dx[654'321] * 1.001);
        return tg::Tensors{dx};
    };
    return tg::custom_op("nearly_square", [](const tg::Tensors& x) { return x[0] * x[0]; }, rule)(inputs);
}

void check(benchmark::State& state, const tg::Function& function, const tg::Shape& shape, bool is_right) {
    tg::manual_seed(0);
    const tg::Tensor x = tg::randn(shape);
    for ([[maybe_unused]] auto round : state) {
        if (tg::check_grad(function, {x}).passed() != is_right) state.SkipWithError("the verdict is wrong");
    }
}

BENCHMARK_CAPTURE(check, resize, upsample, {2, 10, 10, 10}, true)->UseRealTime();
BENCHMARK_CAPTURE(check, tanh_of_a_million, squash, {1'000'000}, true)->UseRealTime();
BENCHMARK_CAPTURE(check, max_pool_of_a_million, pool, {4, 25, 100, 100}, true)->UseRealTime();
BENCHMARK_CAPTURE(check, one_wrong_in_a_million, nearly_square, {1'000'000}, false)->UseRealTime();

}  // namespace

BENCHMARK_MAIN();
