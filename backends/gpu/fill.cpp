// Fill calls.
#include <algorithm>
#include <bit>
#include <cmath>

#include "tilegrad/backends/gpu/layouts.hpp"
#include "tilegrad/backends/gpu/primitives.hpp"
#include "tilegrad/framework/host_copy.hpp"

namespace tilegrad::detail::gpu {
namespace {

using primitive::Fill;

/// Runs `launch` with a thread for each position of the output.
void generate(Launch& launch, const Call& call) {
    const Tensor& y = call.output();
    launch.reads("key", call.inputs.empty() ? Tensor() : call.input())
        .writes("y", y)
        .index("y_step", y.strides()[0])
        .run_for(y.numel());
}

void write_values(const Task& task, const Call& call, Fill::Constant constant) {
    std::int64_t bits = 0;
    const std::int64_t stride = 1;
    fill_box({1}, constant.value, {reinterpret_cast<std::byte*>(&bits), call.output().dtype(), &stride});
    const Tensor y = as_bits(call.output());
    run_elementwise(Launch(task, "fill", "constant", y.dtype()).integer("bits", bits), task.op,
                    {{"y", &y, Operand::Access::Write}});
}

void write_values(const Task& task, const Call& call, Fill::Positions /*positions*/) {
    Launch launch(task, "fill", "positions", DType::Int64);
    generate(launch, call);
}

void write_values(const Task& task, const Call& call, Fill::Linspace ends) {
    generate(Launch(task, "fill", "linspace", DType::Float64).number("first", ends.first).number("last", ends.last),
             call);
}

void write_values(const Task& task, const Call& call, Fill::Uniform uniform) {
    generate(Launch(task, "fill", "uniform", fills_in_float64({uniform}) ? DType::Float64 : DType::Float32)
                 .index("bits", uniform.bits)
                 .number("unit", std::ldexp(1, -uniform.bits)),
             call);
}

void write_values(const Task& task, const Call& call, Fill::Normal /*normal*/) {
    Launch launch(task, "fill", "normal", DType::Float64);
    generate(launch, call);
}

void write_values(const Task& task, const Call& call, Fill::Integers range) {
    generate(Launch(task, "fill", "integers", DType::Int64).integer("low", range.low).integer("high", range.high),
             call);
}

void write_values(const Task& task, const Call& call, Fill::Permutation /*permutation*/) {
    const auto bits = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(call.output().numel())));
    generate(Launch(task, "fill", "permutation", DType::Int64).index("half_bits", std::max(2, (bits + 1) / 2)),
             call);
}

}  // namespace

bool fills_in_float64(const Fill& fill) {
    if (const auto* uniform = std::get_if<Fill::Uniform>(&fill.values)) return uniform->bits > 24;
    return std::holds_alternative<Fill::Linspace>(fill.values) || std::holds_alternative<Fill::Normal>(fill.values);
}

void run_on_gpu(const Task& task, const Call& call, const Fill& fill) {
    std::visit([&](const auto& values) { write_values(task, call, values); }, fill.values);
}

}  // namespace tilegrad::detail::gpu
