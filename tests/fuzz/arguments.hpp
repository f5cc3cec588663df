// A `choose` for each type that an op takes.
#pragma once

#include <array>

#include "fuzz/choices.hpp"
#include "tilegrad/tilegrad.hpp"

namespace tilegrad::fuzzing {

/// The arguments of one call.
class Arguments {
public:
    explicit Arguments(Choices& choices) : choices_(choices) {}

    /// The floating tensors among them, which require gradients.
    const Tensors& leaves() const { return leaves_; }

    void choose(bool& value) { value = choices_.one_in(2); }
    void choose(int& value) { value = static_cast<int>(choices_.integer()); }
    void choose(std::int64_t& value) { value = choices_.integer(); }
    void choose(double& value) { value = choices_.real(); }
    void choose(DType& value) { value = choices_.dtype(); }
    void choose(Ints& values) { values = choices_.integers(); }
    void choose(Reals& values) { values = choices_.reals(); }
    void choose(Number& value) { value = choices_.one_in(2) ? Number(choices_.real()) : choices_.integer(); }

    void choose(Tensor& x) {
        if (choices_.one_in(has_tensor_ ? 4 : 64)) return;
        has_tensor_ = true;
        x = choices_.tensor().detach();
        if (is_floating(x.dtype()) && !choices_.one_in(8)) leaves_.push_back(x.set_requires_grad());
    }
    void choose(Tensors& parts) {
        parts.resize(choices_.below(4));
        for (Tensor& x : parts) choose(x);
    }
    template <class T>
    void choose(std::optional<T>& value) {
        if (!choices_.one_in(4)) value = make<T>();
    }

    void choose(AspectRatio& value) { up_to(AspectRatio::NotSmaller, value); }
    void choose(AutoPad& value) { up_to(AutoPad::SameLower, value); }
    void choose(BlockOrder& value) { up_to(BlockOrder::CRD, value); }
    void choose(Coordinates& value) { up_to(Coordinates::TfCropAndResize, value); }
    void choose(IndexNumbering& value) { up_to(IndexNumbering::OnnxColumnMajor, value); }
    void choose(Interpolation& value) { up_to(Interpolation::Area, value); }
    void choose(Layout& value) { up_to(Layout::ChannelsLast, value); }
    void choose(PadMode& value) { up_to(PadMode::Circular, value); }
    void choose(Reduction& value) { up_to(Reduction::Sum, value); }
    void choose(Rounding& value) { up_to(Rounding::Ceil, value); }
    void choose(GridPadding& value) { up_to(GridPadding::Reflection, value); }
    void choose(QuantileInterpolation& value) { up_to(QuantileInterpolation::Midpoint, value); }
    void choose(ScatterReduce& value) { up_to(ScatterReduce::Amin, value); }
    void choose(fft::Norm& value) { up_to(fft::Norm::Forward, value); }
    /// The one text that an op takes is Paddle's data format.
    void choose(std::string& format) {
        format = choices_.among(std::array{"NCHW", "NHWC", "NCW", "NWC", "NCDHW", "NDHWC", "nhwc", "N"});
    }

    void choose(AttentionOptions& o) { some_of(o.mask, o.dropout, o.is_causal, o.scale); }
    void choose(BatchNormOptions& o) { some_of(o.training, o.momentum, o.eps); }
    void choose(BinaryCrossEntropyOptions& o) { some_of(o.weight, o.reduction, o.pos_weight); }
    void choose(ConvOptions& o) { some_of(o.stride, o.padding, o.dilation, o.groups, o.auto_pad); }
    void choose(ConvTransposeOptions& o) {
        some_of(o.stride, o.padding, o.output_padding, o.dilation, o.groups, o.auto_pad);
    }
    void choose(CrossEntropyOptions& o) { some_of(o.weight, o.ignore_index, o.reduction, o.label_smoothing); }
    void choose(VarianceOptions& o) { some_of(o.correction, o.keep_axes); }
    void choose(CtcOptions& o) { some_of(o.blank, o.reduction, o.zero_infinity); }
    void choose(GridSampleOptions& o) { some_of(o.mode, o.padding_mode, o.align_corners); }
    void choose(RoiAlignOptions& o) { some_of(o.spatial_scale, o.sampling_ratio, o.aligned); }
    void choose(RotaryOptions& o) { some_of(o.base, o.interleaved); }
    void choose(linalg::TriangularOptions& o) { some_of(o.upper, o.left, o.unitriangular); }
    void choose(fft::StftOptions& o) {
        some_of(o.hop_length, o.win_length, o.window, o.center, o.pad_mode, o.normalized, o.length);
    }
    void choose(UnfoldOptions& o) {
        choose(o.kernel);
        some_of(o.stride, o.padding, o.dilation);
    }
    void choose(PoolOptions& o) {
        if (!choices_.one_in(16)) choose(o.kernel);
        some_of(o.stride, o.padding, o.dilation, o.auto_pad, o.ceil_mode, o.count_include_pad, o.divisor_override);
    }
    void choose(ResizeOptions& o) {
        choose(o.mode);
        mostly_one_of(o.sizes, o.scales);
        some_of(o.axes, o.coordinates, o.rounding, o.antialias, o.cubic_a, o.exclude_outside, o.aspect_ratio);
        if (o.coordinates == Coordinates::TfCropAndResize || choices_.one_in(16)) choose(o.roi);
        if (!o.roi.empty()) some_of(o.extrapolation_value);
    }
    void choose(InterpolateOptions& o) {
        choose(o.mode);
        mostly_one_of(o.size, o.scale_factor);
        some_of(o.align_corners, o.recompute_scale_factor, o.antialias);
    }
    void choose(paddle::InterpolateOptions& o) {
        choose(o.mode);
        mostly_one_of(o.size, o.scale_factor);
        some_of(o.align_corners, o.align_mode, o.data_format, o.out_size, o.size_tensor, o.version,
                o.recompute_scale_factor, o.antialias);
    }

    template <class T>
    T make() {
        using Start = std::conditional_t<std::is_same_v<T, Number>, int, T>;
        T value = Start{};
        choose(value);
        return value;
    }

private:
    template <class Enum>
    void up_to(Enum last, Enum& value) {
        value = static_cast<Enum>(choices_.below(static_cast<std::size_t>(last) + 1));
    }
    /// Most fields keep their defaults, since each further one is another chance of an early refusal.
    template <class... Fields>
    void some_of(Fields&... fields) {
        ((choices_.one_in(4) ? choose(fields) : void()), ...);
    }
    void mostly_one_of(Ints& sizes, Reals& scales) {
        const std::size_t choice = choices_.below(32);
        if (choice < 16) choose(sizes);
        if (choice >= 15 && choice < 31) choose(scales);
    }

    Choices& choices_;
    Tensors leaves_;
    bool has_tensor_ = false;
};

}  // namespace tilegrad::fuzzing
