// A user's op on a GPU: as a formula, and as the text of a kernel.
#include "support/testing.hpp"
#include "tilegrad/catch2.hpp"
#include "tilegrad/extend.hpp"
#include "tilegrad/tilegrad.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;

namespace {

constexpr auto bent = [](const auto& x, const auto& gate, const auto& slope) {
    return where(x > 0, x, slope * expm1(x)) * sigmoid(gate);
};

std::int64_t kernels_of(const std::function<void()>& work) {
    const Profiler profiler;
    work();
    std::int64_t kernels = 0;
    for (const OpProfile& op : profiler.ops()) kernels += op.kernels;
    return kernels;
}

constexpr std::string_view right_text = R"(
    const Index i = THREAD_INDEX;
    if (i < count) STORE(y, i, factor * LOAD(x, (count - 1 - i) * x_strides[0]));)";

/// A vector backwards, times a factor.
Tensor mirrored(const Tensor& x, double factor, std::string_view text = right_text) {
    const Tensor y = empty(x.shape(), x.dtype());
    const std::int64_t last = x.numel() - 1;
    launch({.name = "mirror",
            .space = {{x.numel()}},
            .operands = {reads(x, {Reach::all()}), writes(y)},
            .gpu = {.body = text, .operands = {"x", "y"}, .numbers = {{"factor", factor}}}},
           [=](const Block& block) {
               const auto run = [&]<class T>(T scale) {
                   for (std::int64_t i = block.ranges[0].begin; i < block.ranges[0].end; ++i)
                       block.views[1].at<T>(i) = scale * block.views[0].at<T>(last - i);
               };
               block.views[0].dtype == DType::Float64 ? run(factor) : run(static_cast<float>(factor));
           });
    return y;
}

Function mirror_op(std::string_view forward_text, std::string_view backward_text) {
    return custom_op(
        "mirror", [=](const Tensors& x) { return mirrored(x[0], 3, forward_text); },
        [=](const Tensor& dy, const Tensors&, const Tensor&) { return Tensors{mirrored(dy, 3, backward_text)}; });
}

void run_text(const Tensor& x, const GpuKernel& kernel) {
    const DeviceScope scope(Device::named("opencl"));
    launch({.name = "mine", .operands = {updates(x)}, .gpu = kernel}, {});
    current_device().wait();
}

}  // namespace

TEST_CASE("a formula is one kernel on a GPU, and a chain of ops on the CPU or under a tape") {
    const Tensor x = randn({30, 40}).set_requires_grad();
    const Tensor gate = randn({40});
    const Tensor expected = elu(x, 0.5) * sigmoid(gate);
    Tensor y;
    const auto run = [&] { y = elementwise("bent", bent, x, gate, 0.5); };
    CHECK(kernels_of(run) > 1);
    CHECK(close(y, expected));
    const DeviceScope scope(Device::named("opencl"));
    CHECK(kernels_of(run) == 1);
    CHECK(close(y, expected));
    CHECK_THAT(check_grad([](const Tensors& in) { return elementwise("bent", bent, in[0], in[1], 0.5); },
                          {randn({3, 4}), randn({4})}),
               Passes());
    CHECK_FAILS(elementwise("bent", bent, arange(3), gate, 1), "bent", "int64");
    CHECK_FAILS(elementwise("bent", bent, x, ones({3}), 1), "bent", "(30, 40)", "(3)");
}

TEST_CASE("a formula means the same as one kernel and as ops") {
    const DeviceScope scope(Device::named(GENERATE("cpu", "opencl")));
    const Tensor x = floats({1e30F}, {1});
    CHECK(has_values(
        elementwise("half", [](const auto& v, auto a, auto b) { return v * (a / b); }, x, 1, 2), {5e29}, 1e-6));
    CHECK(has_values(elementwise("tiny", [](const auto& v) { return v * 1e-50; }, x) * 1e20, {1}, 1e-6));
    const Tensor first = elementwise("first", [](auto v, const auto& /*other*/) { return v; }, x, ones({3}));
    CHECK(has_values(first.fill(2), {2, 2, 2}));
    CHECK(has_values(x, {1e30}, 1e-6));
}

TEST_CASE("both checkers pass a kernel's text that is right, and find one that is wrong") {
    constexpr std::string_view wrong_text =
        "if (THREAD_INDEX < count) STORE(y, THREAD_INDEX, factor * LOAD(x, THREAD_INDEX));";
    constexpr std::string_view lazy_text = "if (THREAD_INDEX == 0) STORE(y, 0, factor * LOAD(x, count - 1));";
    const Device gpu = Device::named("opencl");
    const Tensor x = randn({700});
    CHECK_THAT(check_on_device(mirror_op(right_text, right_text), {x}, gpu), Passes());
    const CaseReport report = check_on_device(mirror_op(right_text, wrong_text), {x}, gpu);
    CHECK_FALSE(report.passed());
    for (const char* part : {"opencl:0", "first op at fault: mirror"})
        CHECK(to_string(report).find(part) != std::string::npos);
    CHECK(to_string(check_on_device(mirror_op(lazy_text, right_text), {x}, gpu)).find("unwritten") !=
          std::string::npos);

    const DeviceScope scope(gpu);
    CHECK_THAT(check_grad(mirror_op(right_text, right_text), {randn({9})}), Passes());
    CHECK_FALSE(check_grad(mirror_op(right_text, wrong_text), {randn({9})}).passed());
}

TEST_CASE("a kernel's text may choose its groups, and share memory within them") {
    const DeviceScope scope(Device::named("opencl"));
    const Tensor x = reshape(arange(12), {3, 4}).to(DType::Float16);
    const Tensor y = empty({3});
    const GpuKernel row_sums{.body = R"(
        SHARED T row[4];
        row[THREAD] = LOAD(x, GROUP * x_shape[1] + THREAD);
        BARRIER();
        if (THREAD == 0) STORE(y, GROUP, row[0] + row[1] + row[2] + row[3]);)",
                             .operands = {"x", "y"},
                             .groups = 3,
                             .group_size = 4};
    const Work work{.name = "row_sums", .operands = {reads(x), writes(y)}, .gpu = row_sums};
    launch(work, {});
    CHECK(has_values(y, {6, 22, 38}));
    const DeviceScope on_host{Device()};
    CHECK_FAILS(launch(work, {}), "row_sums", "its kernel for the CPU is empty");
}

TEST_CASE("a kernel's text that cannot run is an error that names the op") {
    const Tensor x = ones({4});
    CHECK_FAILS(run_text(x, {"\nx[0] = missing;", {"x"}}), "mine", "does not compile", ":2:", "missing");
    CHECK_FAILS(run_text(x, {";", {"x", "y"}}), "mine", "names 2 operands, and the work has 1");
    CHECK_FAILS(run_text(x, {.body = ";", .operands = {"x"}, .group_size = 512}), "mine", "512 threads",
                "1 to 256");
    CHECK(has_values(x, {1, 1, 1, 1}));
}

// These two show that Oclgrind watches our launches. They run only under it.

TEST_CASE("a kernel without its barrier", "[.][race]") {
    run_text(ones({4}),
             {"SHARED T row[4]; row[THREAD] = x[THREAD]; x[THREAD] = row[3 - THREAD];", {"x"}, {}, 1, 4});
}

TEST_CASE("a kernel that writes past its operand", "[.][overrun]") {
    run_text(ones({4}), {"x[1000 + THREAD] = 0;", {"x"}});
}
