// Calls that look as if they meant something else.
#include "support/testing.hpp"
#include "tilegrad/ops/pool/pool.hpp"
#include "tilegrad/ops/reduction/statistics.hpp"
#include "tilegrad/ops/resize/resize.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;

TEST_CASE("an image without its batch axis is told to get one") {
    const Tensor image = zeros({3, 8, 8});
    const std::string cure = "unsqueeze(x, 0)";
    CHECK_FAILS(interpolate(image, {.size = {4, 4}}), "interpolate", "size (4, 4)", "(3, 8, 8)", cure);
    CHECK_FAILS(interpolate(image, {.scale_factor = {2, 2}}), "scale_factor", cure);
    CHECK_FAILS(interpolate(zeros({3, 8, 8, 8}), {.size = {4, 4, 4}}), "2 axes", cure);
    CHECK_FAILS(interpolate(image[0], {.size = {4, 4}}), "(8, 8)", cure);
    CHECK_FAILS(paddle::interpolate(image, {.size = {4, 4}}), cure);
    CHECK_FAILS(max_pool(image, {.kernel = {2, 2}}), "max_pool", "kernel (2, 2)", "(3, 8, 8)", cure);
    CHECK_FAILS(avg_pool(image, {.kernel = {2}, .stride = {2, 2}}), "stride", cure);
    CHECK_FAILS(lp_pool(image[0], 2, {.kernel = {2}}), cure);
    CHECK_FAILS(adaptive_avg_pool(image, {1, 1}), cure);
    CHECK_FAILS(max_unpool(image, zeros(image.shape(), DType::Int64), {.kernel = {2, 2}}), cure);

    // With one value, it is three signals of eight channels.
    CHECK(interpolate(image, {.size = {4}}).shape() == Shape{3, 8, 4});
    CHECK(max_pool(image, {.kernel = {2}}).shape() == Shape{3, 8, 4});
}

// The test package/norm_warning checks the compiler's warning.
TEST_CASE("a number in braces is still the p of a norm") {
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
    CHECK(has_values(norm(floats({3, -4, 1, 0}, {2, 2}), {1}), {8}));
#pragma GCC diagnostic pop
}
