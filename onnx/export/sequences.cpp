// Recurrent layers, scans and Fourier transforms.
#include <limits>

#include "tilegrad/framework/creation.hpp"
#include "tilegrad/onnx/export/translation.hpp"
#include "tilegrad/ops/fft/transform.hpp"
#include "tilegrad/ops/sequence/recurrent.hpp"

namespace tilegrad::detail::onnx {
namespace {

/// The inputs are those of `run_direction` in nn/recurrent.cpp.
Outputs recurrent(Translation& t) {
    const auto kind = static_cast<CellKind>(t.integer("kind"));
    const std::int64_t width = t.output().size(2);
    // Our gates, in ONNX's order.
    const Ints gates =
        kind == CellKind::Lstm ? Ints{0, 3, 1, 2} : (kind == CellKind::Gru ? Ints{1, 0, 2} : Ints{0});
    const auto with_direction = [&](const std::string& x) { return t.add("Unsqueeze", {x, t.list({0})}); };
    const auto stacked = [&](std::initializer_list<std::size_t> weights) {
        Names parts;
        for (const std::size_t weight : weights) {
            for (const std::int64_t gate : gates)
                parts.push_back(t.slice(t.x(weight), 0, gate * width, (gate + 1) * width));
        }
        return with_direction(t.add("Concat", parts, {{"axis", std::int64_t{0}}}));
    };
    Names inputs = {t.x(), stacked({2}), stacked({3}), t.input(4).defined() ? stacked({4, 5}) : "",
                    t.x_as(1, DType::Int32)};
    for (std::size_t state = 6; state < t.input_count(); ++state) inputs.push_back(with_direction(t.x(state)));
    NodeAttributes attributes = {{"hidden_size", width}};
    if (kind == CellKind::Gru) attributes["linear_before_reset"] = std::int64_t{1};
    if (kind == CellKind::Relu) attributes["activations"] = Names{"Relu"};
    Names outputs = t.add_with_outputs(kind == CellKind::Lstm ? "LSTM" : (kind == CellKind::Gru ? "GRU" : "RNN"),
                                       inputs, attributes, t.input_count() - 5);
    for (std::size_t i = 0; i < outputs.size(); ++i)
        outputs[i] = t.add("Squeeze", {outputs[i], t.list({i == 0 ? 1 : 0})});
    return outputs;
}

/// Gives the next state, from the last one and then one slice of each input.
using ScanStep = std::string (*)(GraphWriter& body, const Names& x, DType dtype);

std::string scanned(Translation& t, double first_state, ScanStep step) {
    const std::int64_t axis = t.integer("axis");
    Shape state = t.input().shape();
    state.erase(state.begin() + axis);
    Names inputs = t.all_x();
    inputs.insert(inputs.begin(), t.add("Expand", {t.number(first_state), t.list(state)}));

    // Names must not repeat those of the outer graph.
    const std::string prefix = inputs[0] + "/body/";
    Graph body{.opset = t.opset(), .depth = 1};
    GraphWriter writer(body, prefix);
    Names slices;
    for (std::size_t i = 0; i < inputs.size(); ++i)
        body.inputs.push_back({slices.emplace_back(prefix + std::to_string(i)), t.dtype()});
    const std::string next = step(writer, slices, t.dtype());
    body.outputs = {{next, t.dtype()}, {writer.add("Identity", {next}), t.dtype()}};
    return t.add_with_outputs("Scan", inputs,
                              {{"body", std::make_shared<const Graph>(std::move(body))},
                               {"num_scan_inputs", std::ssize(inputs) - 1},
                               {"scan_input_axes", Ints(inputs.size() - 1, axis)},
                               {"scan_output_axes", Ints{axis}}},
                              2)[1];
}

Outputs running_product(Translation& t) {
    return scanned(t, 1, [](GraphWriter& body, const Names& x, DType) { return body.add("Mul", x); });
}

Outputs running_log_sum(Translation& t) {
    return scanned(t, -std::numeric_limits<double>::infinity(), [](GraphWriter& body, const Names& x, DType dtype) {
        return log_add_exp(body, x[0], x[1], dtype);
    });
}

Outputs linear_recurrence(Translation& t) {
    return scanned(t, 0, [](GraphWriter& body, const Names& x, DType) {
        return body.add("Add", {x[1], body.add("Mul", {x[0], x[2]})});
    });
}

Outputs transformed(Translation& t) {
    using enum RowTransform::Kind;
    if (t.real("pair_scale") != 1) t.refuse("its gradient is not exported");
    const auto kind = static_cast<RowTransform::Kind>(t.integer("kind"));
    const std::int64_t length = t.integer("length");
    const bool is_inverse = kind == ToReal || kind == Inverse;
    std::string x = t.reshape(t.x(), {-1, kind == ToReal ? t.input().size(-2) : length, kind == FromReal ? 1 : 2});
    if (kind == ToReal) {
        // Older runtimes cannot invert half a spectrum, so the conjugates fill the other half.
        const std::string mirrored = t.slice(x, 1, (length + 1) / 2 - 1, 0, -1);
        const std::string signs = t.constant(from_vector({1, -1}, {2}).to(t.dtype()));
        x = t.add("Concat", {x, t.add("Mul", {mirrored, signs})}, {{"axis", std::int64_t{1}}});
    }
    x = t.add("DFT", {x},
              {{"axis", std::int64_t{1}},
               {"inverse", std::int64_t{is_inverse}},
               {"onesided", std::int64_t{kind == FromReal}}});
    if (kind == ToReal) x = t.slice(x, 2, 0, 1);
    // ONNX's inverse divides by the length.
    const double scale = t.real("scale") * static_cast<double>(is_inverse ? length : 1);
    return t.reshape(t.add("Mul", {x, t.number(scale)}), t.output().shape());
}

/// Cuts a signal into the frames of an STFT, or adds such frames up.
Outputs framed(Translation& t) {
    const std::int64_t size = t.integer("size");
    const std::string starts =
        t.add("Range", {t.index(0), t.index(t.integer("length") - size + 1), t.index(t.integer("hop"))});
    const std::string places = t.add("Add", {t.add("Unsqueeze", {starts, t.list({1})}), t.constant(arange(size))});
    if (!t.flag("adds")) return t.add("Gather", {t.x(), places}, {{"axis", std::int64_t{-1}}});
    Shape flat = t.output().shape();
    flat.back() = t.input().size(-2) * size;
    return t.add("ScatterElements",
                 {t.add("Expand", {t.number(0), t.list(t.output().shape())}),
                  t.add("Expand", {t.reshape(places, {-1}), t.list(flat)}), t.reshape(t.x(), flat)},
                 {{"axis", std::int64_t{-1}}, {"reduction", "add"}});
}

using enum Works;

constexpr Translator sequence_table[] = {
    {"cumprod", OnNumbers, running_product},
    {"logcumsumexp", OnNumbers, running_log_sum},
    {"recurrence", OnNumbers, linear_recurrence},
    {"recurrent_layer", InOutputType, recurrent},
    {"rfft", OnNumbers, transformed},
    {"stft", OnNumbers, framed},
};

}  // namespace

std::span<const Translator> sequence_translators() { return sequence_table; }

}  // namespace tilegrad::detail::onnx
