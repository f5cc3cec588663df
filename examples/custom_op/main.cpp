// Runs the checks of each step of docs/custom-ops.md. Two of them fail on purpose.
#include <iostream>

#include "common/flags.hpp"
#include "smooth.hpp"

using namespace examples;

namespace {

constexpr double side = 0.25;
using Pass = tg::Tensor (*)(const tg::Tensor&, double);

tg::Function with_rule(Pass forward, Pass backward) {
    return tg::custom_op(
        "smooth", [=](const tg::Tensors& x) { return forward(x[0], side); },
        [=](const tg::Tensor& dy, const tg::Tensors&, const tg::Tensor&) {
            return tg::Tensors{backward(dy, side)};
        });
}

template <class Report>
void expect(bool should_pass, std::string_view title, const Report& report) {
    std::cout << "== " << title << '\n' << report << '\n';
    if (report.passed() != should_pass)
        throw tg::Error("custom_op: this check's result differs from the one in docs/custom-ops.md");
}

/// No gradient check can tell whether the forward values are the ones that were meant.
void expect_values(const tg::Tensor& y, const tg::Tensor& expected) {
    if (!tg::all(tg::abs(y - expected) < 1e-6).item<bool>())
        throw tg::Error("custom_op: the forward values are wrong");
}

/// The forward kernel, without the halo that it needs.
tg::Tensor smooth_without_halo(const tg::Tensor& x, double weight) {
    tg::Tensor y = tg::empty(x.shape(), x.dtype());
    tg::launch({.name = "smooth", .space = {{x.size(0)}, {x.size(1)}}, .operands = {tg::reads(x), tg::writes(y)}},
               smooth_kernel(x, weight));
    return y;
}

void check_on_gpu(const tg::Device& gpu, const tg::Tensor& image) {
    const tg::Function op = with_rule(smooth_forward, smooth_backward);
    expect(true, "6. The GPU kernels against the CPU's", tg::check_on_device(op, {image}, gpu));
    expect(true, "6. The same for a transposed view", tg::check_on_device(op, {tg::transpose(image, 0, 1)}, gpu));

    const tg::DeviceScope scope(gpu);
    expect(true, "6. The gradient check, on the GPU", tg::check_grad(op, {image}));
    // Without their GPU text, the kernels would pass those checks too, by running on the host.
    const tg::Profiler profiler;
    smooth_backward(smooth_forward(tg::randn({8, 24}), side), side);
    if (profiler.transfers().downloads != 0) throw tg::Error("custom_op: a kernel ran on the host");
}

void walk_through(const std::filesystem::path& picture, const std::string& gpu) {
    tg::manual_seed(0);
    const tg::Tensor image = tg::randn({8, 24});

    expect_values(smooth_composed(tg::from_vector<float>({0, 4, 0, 0, 8}, {1, 5}), side),
                  tg::from_vector<float>({2, 2, 1, 2, 4}, {1, 5}));
    const auto composed = [](const tg::Tensors& x) { return smooth_composed(x[0], side); };
    expect(true, "1, 2. The op, composed of existing ops", tg::check_grad(composed, {image}));

    const tg::GradReport hasty = tg::check_grad(with_rule(smooth_composed, smooth_composed), {image});
    expect(false, "3. A wrong rule, which smooths the upstream gradient", hasty);
    std::filesystem::create_directories(std::filesystem::absolute(picture).parent_path());
    hasty.write_picture(picture);
    std::cout << "The errors are drawn in " << picture.string() << ".\n\n";
    expect(true, "3. The right rule",
           tg::check_grad(with_rule(smooth_composed, smooth_grad_composed), {image}, {.order = 2}));

    const tg::Device tiles({.tiles = 4, .tile_memory = 65536, .isolated = true});
    expect_values(smooth_forward(image, side), smooth_composed(image, side));
    expect(true, "4. The forward kernel, on tiles that see only copies of their boxes",
           tg::check_on_device(with_rule(smooth_forward, smooth_grad_composed), {image}, tiles));
    expect(false, "4. The same kernel without its halo",
           tg::check_on_device(with_rule(smooth_without_halo, smooth_grad_composed), {image}, tiles));

    expect(true, "5. The backward kernel", tg::check_grad(with_rule(smooth_forward, smooth_backward), {image}));

    if (gpu.empty()) std::cout << "== 6. Skipped: name a device with --gpu\n\n";
    if (!gpu.empty()) check_on_gpu(tg::Device::named(gpu), image);

    tg::register_op({"smooth", Smooth::samples});
    for (const auto& [function, inputs] : Smooth::samples()) {
        expect(true, "7. A sample of the finished op", tg::check_grad(function, inputs, {.order = 2}));
    }

    expect_values(smooth_with_xtensor(image, side), smooth(image));
    const auto in_xtensor = [](const tg::Tensors& x) { return smooth_with_xtensor(x[0].detach(), side); };
    expect(true, "The forward kernel in xtensor", tg::check_on_device(in_xtensor, {image}, tiles));
}

}  // namespace

int main(int argc, char** argv) {
    std::filesystem::path picture = "out/smooth_errors.svg";
    std::string gpu;
    return Flags("Runs the checks of each step in docs/custom-ops.md.")
        .add("--picture", picture, "The SVG file for the picture of the gradient errors in step 3")
        .add("--gpu", gpu, "The device for the GPU kernels: gpu, cuda or opencl")
        .run(argc, argv, [&] { walk_through(picture, gpu); });
}
