// Writes a new op, shows the checker's report on a planted bug, and passes with the right rule.
#include <iostream>

#include "common/flags.hpp"
#include "smooth.hpp"

using namespace examples;

void walk_through(const std::filesystem::path& picture) {
    tg::manual_seed(0);
    const tg::Tensor image = tg::randn({8, 24});
    const auto right = [](const tg::Tensors& x) { return smooth(x[0]); };

    std::cout << "1. A tempting rule: the weights are symmetric, so smooth the upstream gradient.\n\n";
    const tg::Function wrong = tg::custom_op(
        "hasty_smooth", right,
        [](const tg::Tensor& dy, const tg::Tensors&, const tg::Tensor&) { return tg::Tensors{smooth(dy)}; });
    const auto planted = tg::check_grad([&](const tg::Tensors& x) { return tg::tanh(wrong({x[0] * 2})); }, {image});
    std::filesystem::create_directories(std::filesystem::absolute(picture).parent_path());
    planted.write_picture(picture);
    std::cout << planted << "\nThe errors are drawn in " << picture.string() << ".\n\n";

    std::cout << "2. Mirroring makes the weights lopsided at the ends, so the rule needs their transpose.\n\n";
    const auto mended = tg::check_grad(right, {image}, {.order = 2});
    std::cout << mended << '\n';

    std::cout << "3. Cut into blocks on isolated tiles, the kernel stays within the halo that it declared.\n\n";
    const tg::Device tiles({.tiles = 4, .tile_memory = 65536, .isolated = true});
    const auto on_tiles = tg::check_on_device(right, {image}, tiles);
    std::cout << on_tiles << '\n';

    tg::register_op({std::string(Smooth::name), Smooth::samples});
    std::cout << "4. It is now one of " << tg::registered_ops().size()
              << " registered ops, for tests that walk them all.\n";
    if (planted || !mended || !on_tiles) throw tg::Error("custom_op: a verdict is not the one described");
}

int main(int argc, char** argv) {
    std::filesystem::path picture = "out/smooth_errors.svg";
    return Flags("Checks a new op, first with a wrong rule and then with the right one.")
        .add("--picture", picture, "Where to draw the wrong rule's errors")
        .run(argc, argv, [&] { walk_through(picture); });
}
