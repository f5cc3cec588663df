// The GPU's kernels, run by OpenCL, against the CPU's.
#include <fstream>
#include <regex>

#include "gpu/cases.hpp"
#include "gpu/stand_in.hpp"
#include "support/testing.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;

namespace {

void check_cases(const Device& device, const GpuCases& cases) {
    REQUIRE_FALSE(cases.empty());
    for (const GpuCase& own : cases) {
        INFO(own.name);
        CHECK(Verdict{fault_on(device, own)});
    }
}

void check_registry(DType dtype, Layout layout) {
    constexpr std::int64_t elements = 6000;
    const GpuCases cases = registry_cases(dtype, layout, elements);
    const auto spans_groups = [](const GpuCase& own) {
        const Tensors inputs = own.sample().inputs;
        return !inputs.empty() && inputs[0].numel() > elements / 2;
    };
    CHECK(std::ranges::count_if(cases, spans_groups) > std::ssize(cases) * 8 / 10);
    check_cases(Device::named("opencl"), cases);
}

}  // namespace

TEST_CASE("every kernel agrees with the CPU, with and without a library of products", "[kernels]") {
    check_cases(Device::named("opencl"), kernel_cases(false));
    StandIn& stand_in = StandIn::make();
    check_cases(stand_in.device, kernel_cases(false));
    CHECK(stand_in.driver.library_calls > 0);

    int kernels = 0;
    const std::regex header(R"(KERNEL\((\w+)\) \{)");
    for (const auto& file : std::filesystem::directory_iterator(TILEGRAD_TESTS_FOLDER "/../backends/gpu/kernels")) {
        std::ifstream text(file.path());
        std::smatch name;
        for (std::string line; std::getline(text, line);) {
            if (!std::regex_match(line, name, header)) continue;
            ++kernels;
            INFO("no case reaches " << line);
            CHECK(stand_in.driver.compiled.contains("tilegrad_" + name.str(1)));
        }
    }
    CHECK(kernels > 40);
}

TEST_CASE("the library is told how well a product's operands are aligned", "[kernels]") {
    const StandIn& stand_in = StandIn::make();
    const DeviceScope scope(stand_in.device);
    const auto alignments_for = [&](const Tensor& a) {
        matmul(a, ones({80, 12}));
        const detail::gpu::Gemm& gemm = stand_in.driver.last_product;
        return std::vector{gemm.a.alignment, gemm.b.alignment, gemm.c.alignment};
    };
    CHECK(alignments_for(ones({8, 80})) == std::vector<std::int64_t>{16, 16, 16});
    CHECK(alignments_for(slice(ones({8, 82}), 1, 0, 80)) == std::vector<std::int64_t>{8, 16, 16});
    CHECK(alignments_for(slice(ones({8, 84}), 1, 1, 81)) == std::vector<std::int64_t>{4, 16, 16});
}

TEST_CASE("models train as on the CPU, and captured steps have the bits of eager ones", "[training]") {
    check_cases(Device::named("opencl"), training_cases());
}

TEST_CASE("the registry agrees with the CPU in float32", "[float32]") {
    check_registry(DType::Float32, GENERATE(Layout::ChannelsFirst, Layout::ChannelsLast));
}

TEST_CASE("the registry agrees with the CPU in float64", "[float64]") {
    check_registry(DType::Float64, Layout::ChannelsFirst);
}

TEST_CASE("the registry agrees with the CPU in float16", "[float16]") {
    check_registry(DType::Float16, Layout::ChannelsLast);
}

TEST_CASE("the registry agrees with the CPU in bfloat16", "[bfloat16]") {
    check_registry(DType::BFloat16, Layout::ChannelsFirst);
}
