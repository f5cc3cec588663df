// The op's attributes state an ONNX Resize with the same pixels, or say that there is none.
#include <map>

#include "ops/resize/reference.hpp"
#include "tilegrad/autograd/op.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;
using enum Interpolation;

namespace {

using Call = std::function<Tensor(const Tensor&)>;

/// The attributes of the op that a call runs.
class Form : detail::OpObserver {
public:
    Form(const Call& call, const Tensor& x) { call(x); }

    bool has(const std::string& name) const { return values_.contains(name); }

    template <class T>
    T get(const std::string& name, const T& fallback = {}) const {
        return has(name) ? std::get<T>(values_.at(name)) : fallback;
    }

    /// The enumerator, of the first `count`, that an attribute names.
    template <class Enum>
    Enum named(const std::string& name, int count) const {
        for (int i = 0; i < count; ++i) {
            if (to_string(static_cast<Enum>(i)) == get<std::string>(name)) return static_cast<Enum>(i);
        }
        REQUIRE_FALSE(has(name));
        return {};
    }

    ResizeOptions options() const {
        return {get<Ints>("sizes"),
                get<Reals>("scales"),
                get<Ints>("axes"),
                named<Interpolation>("mode", 4),
                named<Coordinates>("coordinate_transformation_mode", 7),
                named<Rounding>("nearest_mode", 4),
                get<std::int64_t>("antialias") == 1,
                get<double>("cubic_coeff_a", -0.75),
                get<std::int64_t>("exclude_outside") == 1,
                get<Reals>("roi"),
                get<double>("extrapolation_value"),
                named<AspectRatio>("keep_aspect_ratio_policy", 3)};
    }

private:
    void after(const detail::OpCall& call) override {
        if (!values_.empty() || call.name() != "resize") return;
        for (const Attribute& attribute : call.attributes()) values_[attribute.name] = attribute.value;
    }

    std::map<std::string, decltype(Attribute::value)> values_;
};

Call by_torch(const InterpolateOptions& options) {
    return [=](const Tensor& x) { return interpolate(x, options); };
}
Call by_paddle(const paddle::InterpolateOptions& options) {
    return [=](const Tensor& x) { return paddle::interpolate(x, options); };
}
Call by_onnx(const ResizeOptions& options) {
    return [=](const Tensor& x) { return resize(x, options); };
}

}  // namespace

TEST_CASE("the ONNX form gives the call's pixels") {
    const Tensor x = randn({2, 3, 10, 13});
    const std::vector<Call> calls = {
        by_torch({.scale_factor = {2, 3}}),
        by_torch({.size = {7, 20}, .mode = NearestExact}),
        by_torch({.scale_factor = {0.7}, .mode = Linear}),
        by_torch({.scale_factor = {1.05, 1.7}, .mode = Linear}),
        by_torch({.scale_factor = {0.65}, .mode = Linear, .align_corners = true}),
        by_torch({.scale_factor = {1.5}, .mode = Cubic, .recompute_scale_factor = true}),
        by_torch({.size = {4, 1}, .mode = Linear}),
        by_torch({.size = {4, 20}, .mode = Cubic, .antialias = true}),
        by_paddle({.size = {1, 20}, .mode = Linear}),
        by_paddle({.size = {5, 7}, .mode = Linear, .align_mode = 1, .data_format = "NHWC"}),
        by_paddle({.size = {19, 25}, .align_corners = true}),
        by_onnx({.scales = {1, 1, 0.65, 1.5}, .mode = Linear, .coordinates = Coordinates::AlignCorners}),
        by_onnx({.sizes = {7}, .axes = {2, 3}, .mode = Cubic, .aspect_ratio = AspectRatio::NotSmaller}),
        by_onnx({.scales = {0.5},
                 .axes = {2},
                 .coordinates = Coordinates::TfHalfPixelForNn,
                 .rounding = Rounding::Floor}),
        by_onnx({.sizes = {6},
                 .axes = {3},
                 .mode = Linear,
                 .coordinates = Coordinates::TfCropAndResize,
                 .roi = {0.3, 1.2},
                 .extrapolation_value = 5}),
    };
    for (const Call& call : calls) {
        INFO("call " << &call - calls.data());
        const Form form(call, x);
        REQUIRE_FALSE(form.has("no_onnx_form"));
        const ResizeOptions options = form.options();
        CHECK(close(resize(x, options), call(x), 2e-5));
        CHECK(options.coordinates != Coordinates::TfHalfPixelForNn);
        CHECK((options.coordinates != Coordinates::AlignCorners || options.scales.empty()));
        for (const double scale : options.scales) CHECK(scale == static_cast<float>(scale));
    }
}

TEST_CASE("a scale stays a scale, so that the form holds for other sizes") {
    const Form form(by_torch({.scale_factor = {2}, .mode = Linear}), zeros({1, 1, 4, 4}));
    CHECK(form.get<Reals>("scales") == Reals{2, 2});
    CHECK(form.get<Ints>("axes") == Ints{2, 3});
    CHECK(form.get<std::string>("coordinate_transformation_mode") == "half_pixel");
}

TEST_CASE("a call without an ONNX form says why") {
    const auto reason = [](const Call& call, DType dtype = DType::Float32) {
        return Form(call, zeros({1, 1, 9, 9}, dtype)).get<std::string>("no_onnx_form");
    };
    CHECK(reason(by_torch({.size = {4}, .mode = Area})).ends_with("area"));
    CHECK(reason(by_torch({.size = {4}, .mode = Lanczos, .antialias = true})).ends_with("lanczos"));
    CHECK(reason(by_torch({.size = {4}, .mode = Linear}), DType::UInt8).find("uint8") != std::string::npos);
    CHECK(reason(by_torch({.size = {4}, .mode = Linear, .align_corners = true, .antialias = true}))
              .starts_with("no coordinate mode"));
}

TEST_CASE("picks that float32 rounding moves come as indices") {
    const Tensor x = reshape(arange(44), {1, 1, 44});
    int without_form = 0;
    for (std::int64_t size = 1; size < 200; ++size) {
        const Call call = by_torch({.size = {size}});
        const Form form(call, x);
        if (form.has("no_onnx_form")) {
            ++without_form;
            CHECK(form.get<Ints>("gather_indices") == Ints(call(x).to_vector<std::int64_t>()));
        } else {
            CHECK(same_bits(resize(x, form.options()), call(x)));
        }
    }
    CHECK(without_form > 0);
    CHECK(Form(by_torch({.size = {22}}), zeros({1, 1, 26})).has("gather_indices"));
}
