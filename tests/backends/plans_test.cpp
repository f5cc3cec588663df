// Large work on many cores.
#include "support/calls.hpp"
#include "support/testing.hpp"
#include "tilegrad/tilegrad.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;
namespace primitive = detail::primitive;

namespace {

/// Each call of kind `What` for the result and the first input's gradient has work for 128 workers, but for what
/// equal pieces leave over. One worker gives the same bits.
template <class What>
void check_feeds_workers(std::size_t calls, const Function& function, const std::vector<Shape>& shapes) {
    Tensors inputs;
    for (const Shape& shape : shapes) inputs.push_back(rand(shape).to(Layout::ChannelsLast).set_requires_grad());
    const auto results_on = [&](int workers) {
        const DeviceScope scope(Device({.tile_memory = 1 << 19, .workers = workers}));
        Tape tape;
        const Tensor y = function(inputs);
        Tensors results = tape.gradient(y, {inputs[0]}, y.detach());
        results.push_back(y);
        return results;
    };
    Tensors shared;
    const auto seen = submitted<What>([&] { shared = results_on(128); });
    CHECK(seen.size() == calls);
    for (const Watcher::Seen& call : seen) CHECK(call.most_tiles >= 120);
    const Tensors alone = results_on(1);
    for (std::size_t i = 0; i < alone.size(); ++i) CHECK(same_bits(shared[i], alone[i]));
}

}  // namespace

TEST_CASE("large work is planned for 128 workers, with the bits that one gives") {
    check_feeds_workers<primitive::Matmul>(2, [](const Tensors& x) { return matmul(x[0], x[1]); },
                                           {{768, 768}, {768, 768}});
    check_feeds_workers<primitive::Attention>(
        2, [](const Tensors& x) { return scaled_dot_product_attention(x[0], x[0], x[0]); }, {{8, 16, 256, 16}});
    check_feeds_workers<primitive::Conv>(2, [](const Tensors& x) { return conv(x[0], x[1]); },
                                         {{128, 48, 22, 22}, {48, 48, 3, 3}});
}
