// Normalize calls.
#include "tilegrad/backends/gpu/layouts.hpp"
#include "tilegrad/backends/gpu/primitives.hpp"
#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/tensor_internals.hpp"

namespace tilegrad::detail::gpu {
namespace {

/// The passes over a tensor, which they see as (sets, rows, channels, positions).
class ChannelPasses {
public:
    ChannelPasses(const Task& task, const ChannelNorm& norm, const Tensor& x)
        : task_(task), norm_(norm), dtype_(compute_dtype(x.dtype())), layout_(x.layout()) {
        const std::int64_t sets = norm.per_sample ? x.size(0) : 1;
        const std::int64_t positions = x.numel() / (x.size(0) * x.size(1));
        shape_ = layout_ == Layout::ChannelsLast ? Shape{sets, x.size(0) / sets * positions, x.size(1), 1}
                                                 : Shape{sets, x.size(0) / sets, x.size(1), positions};
        x_ = folded(x);
        coefficients_ = new_tensor(task.op, {5, sets, x.size(1)}, dtype_);
    }

    void forward(const Call& call) const {
        const Tensor sums = norm_.measures ? sum({}, {}) : Tensor();
        const auto of_running = norm_.measures ? Operand::Access::Update : Operand::Access::Read;
        Launch launch(task_, "normalize", "forward_coefficients", dtype_);
        launch.reads("x", x_).writes("statistics", call.output(1)).index("positions", shape_[3]);
        launch.number("eps", norm_.eps, DType::Float64).number("momentum", norm_.momentum, DType::Float64);
        add_parameter(launch, "bias", call.input(2));
        add_parameter(launch, "running_mean", call.input(3), of_running);
        add_parameter(launch, "running_var", call.input(4), of_running);
        find_coefficients(launch, sums, call.input(1));
        map({}, call.output());
    }

    void gradient(const Call& call) const {
        const Tensor dy = folded(call.input(3));
        const Tensor sums = sum(dy, call.input(2));
        Launch launch(task_, "normalize", "gradient_coefficients", dtype_);
        launch.reads("statistics", call.input(2)).index("measures", norm_.measures ? 1 : 0);
        launch.writes("weight_gradient", call.output(1)).writes("bias_gradient", call.output(2));
        find_coefficients(launch, sums, call.input(1));
        if (call.output().defined()) map(dy, call.output());
    }

private:
    std::int64_t channel_size() const { return shape_[1] * shape_[3]; }
    std::int64_t all_channels() const { return shape_[0] * shape_[2]; }

    Tensor folded(const Tensor& x) const {
        return strided_view(converted(x, dtype_, layout_), shape_, dense_strides(shape_));
    }

    static void add_parameter(Launch& launch, std::string_view name, const Tensor& values,
                              Operand::Access access = Operand::Access::Read) {
        launch.operand(name, values, access);
        if (values.defined()) launch.indices(name, values.strides(), "_step");
    }

    /// `dy` and `statistics` are undefined tensors going forward.
    Tensor sum(const Tensor& dy, const Tensor& statistics) const {
        const std::int64_t inner = shape_[3] == 1 ? shape_[2] : 1;
        const Lanes lanes(all_channels() / inner, channel_size(), inner, true);
        Tensor sums = new_tensor(task_.op, {2, lanes.parts(), all_channels()}, DType::Float64);
        lanes.run(Launch(task_, "normalize", "sum_channels", dtype_)
                      .reads("x", x_)
                      .reads("dy", dy)
                      .reads("statistics", statistics)
                      .writes("sums", sums)
                      .divisor("channels", shape_[2])
                      .divisor("positions", shape_[3]));
        return sums;
    }

    void find_coefficients(Launch& launch, const Tensor& sums, const Tensor& weight) const {
        add_parameter(launch, "weight", weight);
        launch.updates("sums", sums).writes("coefficients", coefficients_).divisor("channels", shape_[2]);
        launch.index("group_size", norm_.group_size).index("channel_size", channel_size());
        Lanes(all_channels() / norm_.group_size, sums.defined() ? sums.size(1) : 1, 1).run(launch);
    }

    void map(const Tensor& dy, const Tensor& output) const {
        const Tensor first_row = strided_view(coefficients_, {shape_[0], 1, shape_[2], 1}, {shape_[2], 0, 1, 0});
        const Tensor result = folded(output);
        run_elementwise(Launch(task_, "normalize", "map_channels", dtype_).index("all", all_channels()), task_.op,
                        {{"x", &x_, Operand::Access::Read},
                         {"dy", &dy, Operand::Access::Read},
                         {"coefficients", &first_row, Operand::Access::Read},
                         {"result", &result, Operand::Access::Write}});
    }

    const Task& task_;
    const ChannelNorm& norm_;
    DType dtype_;
    Layout layout_;
    Shape shape_;
    Tensor x_;
    Tensor coefficients_;
};

}  // namespace

void run_on_gpu(const Task& task, const Call& call, const primitive::Normalize& normalize) {
    const ChannelPasses passes(task, normalize.norm, call.input());
    normalize.pass == primitive::Normalize::Pass::Forward ? passes.forward(call) : passes.gradient(call);
}

}  // namespace tilegrad::detail::gpu
