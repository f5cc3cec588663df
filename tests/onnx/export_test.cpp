#include "onnx/export_cases.hpp"
#include "onnx/onnx_library.hpp"
#include "support/testing.hpp"
#include "support/warnings.hpp"
#include "tilegrad/onnx.hpp"
#include "tilegrad/onnx/graph.hpp"
#include "tilegrad/tilegrad.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;
namespace fs = std::filesystem;

namespace {

/// Exports a case, and holds the file against ONNX's checker and, loaded again, against the function.
void check_round_trip(const ExportCase& exported) {
    const TemporaryFolder folder;
    const fs::path path = folder / "model.onnx";
    INFO(exported.name);
    try {
        onnx::save(path, exported.function, exported.samples, exported.options);
    } catch (const Error& error) {
        INFO(error.what());
        CHECK(is_expected_refusal(exported, error.what()));
        CHECK_FALSE(fs::exists(path));
        return;
    }
    CHECK(Verdict{checker_complaint(path)});
    onnx::Model model = onnx::load(path);
    NamedTensors named;
    for (const std::string& name : model.input_names()) named.emplace(name, exported.others[named.size()]);
    const NamedTensors outputs = model.run(named);
    const Tensors expected = exported.function(exported.others);
    REQUIRE(outputs.size() == expected.size());
    for (std::size_t i = 0; i < expected.size(); ++i)
        CHECK(close(outputs.at(model.output_names()[i]), expected[i], 2e-5));
}

std::vector<detail::onnx::Node> exported_nodes(const Function& function, const Shape& shape) {
    const TemporaryFolder folder;
    onnx::save(folder / "model.onnx", function, {randn(shape)});
    std::vector<detail::onnx::Node> nodes = detail::onnx::read_model(folder / "model.onnx").nodes;
    std::erase_if(nodes, [](const auto& node) { return node.op == "Constant" || node.op == "Identity"; });
    return nodes;
}

struct Net : nn::Module {
    TILEGRAD_CHILD(conv, nn::Conv2d(1, 2, 3));
    TILEGRAD_CHILD(norm, nn::BatchNorm2d(2));
    TILEGRAD_CHILD(drop, nn::Dropout(0.5));
    Tensor& gain = add_parameter("gain", full({}, 2));
    Tensor& shift = add_buffer("shift", randn({2, 1, 1}));

    Tensor forward(Tensor x) override { return drop(norm(conv(x))) * gain + shift; }
};

}  // namespace

TEST_CASE("the examples' models export with a dynamic batch") {
    manual_seed(1);
    for (const ExportCase& exported : model_export_cases()) check_round_trip(exported);
}

TEST_CASE("the samples of every op with an ONNX form export") {
    manual_seed(2);
    for (const ExportCase& exported : registry_export_cases()) check_round_trip(exported);
}

TEST_CASE("the other ops are refused by name") {
    const TemporaryFolder folder;
    for (const RegisteredOp& op : registered_ops()) {
        if (!is_never_exported(op.name)) continue;
        const Sample sample = op.samples().front();
        CHECK_FAILS(onnx::save(folder / "model.onnx", sample.function, sample.inputs, {.dynamic_batch = false}),
                    op.name == "inv" ? "solve" : op.name, "ONNX has no such op");
    }
}

TEST_CASE("networks and functions export with dynamic lengths") {
    manual_seed(4);
    for (const ExportCase& exported : dynamic_export_cases()) check_round_trip(exported);
}

TEST_CASE("several outputs and dynamic axes get their names") {
    const TemporaryFolder folder;
    const fs::path path = folder / "model.onnx";
    const auto both = [](const Tensors& x) { return Tensors{x[0] * x[1], x[0].flatten(1), x[0]}; };
    const Tensors samples = {randn({1, 6, 4}), randn({6, 1})};
    onnx::save(path, both, samples,
               {.input_names = {"a", "b"},
                .output_names = {"product", "flat", "same"},
                .dynamic_axes = {{"a", -2, "steps"}, {"b", 0, "steps"}}});
    CHECK(ports_of(path) ==
          "a[batch,steps,4] b[steps,1] product[batch,steps,4] flat[batch,?] same[batch,steps,4] ");
    onnx::save(path, both, samples, {.output_name = "y", .dynamic_batch = false});
    CHECK(ports_of(path) == "input0[1,6,4] input1[6,1] y0[1,6,4] y1[1,24] y2[1,6,4] ");

    CHECK_FAILS(onnx::save(path, both, samples, {.output_names = {"one"}}), "1 output names", "3 outputs");
    CHECK_FAILS(onnx::save(path, both, samples, {.output_names = {"a", "b", "a"}}), "'a'");
    CHECK_FAILS(onnx::save(path, both, samples, {.dynamic_axes = {{"a", 1, "steps"}}}), "'a'", "input0, input1");
    CHECK_FAILS(onnx::save(path, both, samples, {.dynamic_axes = {{"input1", 2, "steps"}}}), "axis 2", "(6, 1)");
    CHECK_FAILS(onnx::save(path, both, samples, {.dynamic_axes = {{"input0", 1, "n"}, {"input0", 2, "n"}}}), "'n'",
                "6 and 4");
    CHECK_FAILS(onnx::save(path, both, samples, {.dynamic_axes = {{"input0", 1, "steps"}}}), "fails on", "steps");
}

TEST_CASE("recurrent layers and sampling become the nodes that ONNX has for them") {
    const auto has_node = [](const Function& function, const Shape& shape, const std::string& op) {
        return std::ranges::count(exported_nodes(function, shape), op, &detail::onnx::Node::op) == 1;
    };
    nn::LSTM lstm(3, 4, {.batch_first = true});
    nn::GRU gru(3, 4, {.batch_first = true});
    CHECK(has_node([&](const Tensors& x) { return lstm.forward(x[0]); }, {1, 5, 3}, "LSTM"));
    CHECK(has_node([&](const Tensors& x) { return gru.forward(x[0]); }, {1, 5, 3}, "GRU"));
    CHECK(has_node([](const Tensors& x) { return grid_sample(x[0], x[0]); }, {1, 3, 3, 2}, "GridSample"));
}

TEST_CASE("nearest resizing picks the same pixels at every dynamic length") {
    const TemporaryFolder folder;
    const InterpolateOptions options =
        GENERATE(InterpolateOptions{.size = {22}}, InterpolateOptions{.scale_factor = {0.7}},
                 InterpolateOptions{.size = {6}, .mode = Interpolation::NearestExact});
    const auto resized = [&](const Tensors& x) { return interpolate(x[0], options); };
    onnx::save(folder / "model.onnx", resized, {randn({1, 1, 9})}, {.dynamic_axes = {{"input", 2, "length"}}});
    onnx::Model model = onnx::load(folder / "model.onnx");
    for (std::int64_t length = 2; length < 200; ++length) {
        const Tensor x = randn({1, 1, length});
        CHECK(same_bits(model(x), resized({x})));
    }
}

TEST_CASE("rounded, clamped and look-alike lengths hold at every length") {
    using Unary = Tensor (*)(const Tensor& x, std::int64_t n);
    const auto [sample, function] = GENERATE(table<std::int64_t, Unary>(
        {{56, [](const Tensor& x, std::int64_t n) { return x.slice(1, 0, n / 14 * 14); }},
         {128, [](const Tensor& x, std::int64_t n) { return x.slice(1, 0, n / 60 * 60); }},
         {100, [](const Tensor& x, std::int64_t n) { return x.slice(1, 0, (n + 1) / 32); }},
         {14,
          [](const Tensor& x, std::int64_t n) { return x.pad({0, (7 - n % 7) % 7}).reshape({x.size(0), -1, 7}); }},
         {16, [](const Tensor& x, std::int64_t n) { return x.slice(1, 0, n / 2 * 2).pad({0, n % 2}); }},
         {100,
          [](const Tensor& x, std::int64_t) { return x.slice(1, 0, 128).sum({1}) / x.slice(1, 0, 128).size(1); }},
         {16,
          [](const Tensor& x, std::int64_t) { return diagonal(x.unsqueeze(2).expand({-1, -1, 128}), 0, 1, 2); }},
         // The two poolings have the same length in every trace.
         {450, [](const Tensor& x, std::int64_t) {
              const Tensor rounded_down =
                  avg_pool(x.unsqueeze(1).pad({150, 150}), {.kernel = {300}, .stride = {150}});
              const Tensor rounded_up = avg_pool(x.unsqueeze(1), {.kernel = {150}, .ceil_mode = true});
              return rounded_down.sum({2}) + var(rounded_up, {2}, {.correction = 0});
          }}}));
    const TemporaryFolder folder;
    const auto call = [one = function](const Tensors& x) { return one(x[0], x[0].size(1)); };
    onnx::save(folder / "model.onnx", call, {randn({1, sample})}, {.dynamic_axes = {{"input", 1, "length"}}});
    onnx::Model model = onnx::load(folder / "model.onnx");
    for (std::int64_t length = 3; length <= 160; ++length) {
        const Tensor x = randn({2, length});
        INFO("sample " << sample << ", length " << length);
        CHECK(close(model(x), call({x}), 2e-5));
    }
}

TEST_CASE("a graph that fails only on tiny lengths is written with a warning") {
    const TemporaryFolder folder;
    const auto rolled = [](const Tensors& x) { return roll(x[0], {2}, {1}); };
    CHECK_WARNS(
        onnx::save(folder / "model.onnx", rolled, {randn({1, 9})}, {.dynamic_axes = {{"input", 1, "length"}}}),
        "fails on a length of 1");
    CHECK(has_values(onnx::load(folder / "model.onnx")(floats({1, 2, 3}, {1, 3})), {2, 3, 1}));
}

TEST_CASE("what does not follow from a dynamic length is refused") {
    const TemporaryFolder folder;
    const auto save = [&](const std::function<Tensor(const Tensor&)>& function) {
        onnx::save(folder / "model.onnx", [&](const Tensors& x) { return function(x[0]); }, {randn({1, 20})},
                   {.dynamic_axes = {{"input", 1, "length"}}});
    };
    CHECK_FAILS(save([](const Tensor& x) { return x * std::log(x.size(1)); }), "unknown formula");
    CHECK_FAILS(save([](const Tensor& x) { return stack(unbind(x, 1)); }), "the ops for", "a length of");
    CHECK_FAILS(save([](const Tensor& x) { return adaptive_avg_pool(x.unsqueeze(1), {3}); }), "windows change");
    CHECK_FAILS(save([](const Tensor& x) {
                    return interpolate(x.unsqueeze(1), {.scale_factor = {0.7}, .mode = Interpolation::Linear});
                }),
                "would round");
    CHECK_FAILS(save([](const Tensor& x) { return var(x.slice(1, 0, 128), {1}); }), "slice to 128");
    CHECK_FAILS(
        save([](const Tensor& x) { return masked_select(x, x > 0).sum() / masked_select(x, x >= 0).size(0); }),
        "as many results");
    // Only the longest and the shortest runs reach these branches.
    CHECK_FAILS(save([](const Tensor& x) { return x.size(1) > 80 ? x * 2 : x; }), "a length of 100");
    CHECK_FAILS(save([](const Tensor& x) { return x.size(1) == 1 ? x * 2 : x; }), "a length of 1,");
    CHECK_FAILS(save([](const Tensor& x) { return mean(masked_select(x, x < 100)); }), "nonzero", "drops others");
    CHECK_FAILS(save([](const Tensor& x) { return bincount((x.flatten() > 0).to(DType::Int64)); }), "bincount",
                "depends on values");
    const auto reads_first = [](const Tensors& x) { return x[0] * x[0][0].item<std::int64_t>(); };
    CHECK_FAILS(onnx::save(folder / "model.onnx", reads_first, {arange(50) + 1}), "values into C++");
    CHECK(fs::is_empty(folder.path()));
}

TEST_CASE("random resizings, poolings and shuffles export") {
    manual_seed(3);
    for (const ExportCase& exported : random_export_cases(150)) check_round_trip(exported);
}

TEST_CASE("interpolate becomes one Resize") {
    const auto coordinates = [](const Function& function) {
        const auto nodes = exported_nodes(function, {1, 2, 5, 6});
        CHECK(nodes.back().op == "Resize");
        return std::get<std::string>(nodes.back().attributes.at("coordinate_transformation_mode"));
    };
    using enum Interpolation;
    CHECK(coordinates([](const Tensors& x) { return interpolate(x[0], {.scale_factor = {2}}); }) == "asymmetric");
    CHECK(coordinates([](const Tensors& x) {
              return interpolate(x[0], {.size = {7}, .mode = Cubic, .align_corners = true});
          }) == "align_corners");
    CHECK(coordinates([](const Tensors& x) {
              return paddle::interpolate(x[0], {.size = {9}, .mode = Linear, .align_mode = 1});
          }) == "asymmetric");
}

TEST_CASE("a module is exported in evaluation mode under its own names, and left as it was") {
    const TemporaryFolder folder;
    Net net;
    net.conv.eval();
    const Tensor x = randn({3, 1, 5, 5});
    onnx::save(folder / "net.onnx", net, {x}, {.input_names = {"image"}, .output_name = "scores"});
    CHECK((net.is_training() && net.norm.is_training() && !net.conv.is_training()));
    CHECK(has_values(net.state_dict().at("norm.running_mean"), {0, 0}));

    onnx::Model loaded = onnx::load(folder / "net.onnx");
    CHECK(loaded.named_parameters().size() == net.named_parameters().size());
    for (const auto& [name, value] : net.named_parameters())
        CHECK(same_bits(loaded.named_parameters().at(name), value));
    CHECK(loaded.named_buffers().contains("shift"));
    net.eval();
    CHECK(close(loaded.run({{"image", x}}).at("scores"), net(x)));

    onnx::save(folder / "again.onnx", loaded, {x});
    CHECK(close(onnx::load(folder / "again.onnx")(x), net(x)));
}

TEST_CASE("a custom op is exported as the ops of its forward, whatever its name") {
    const Function twice = custom_op(
        "relu", [](const Tensors& x) { return x[0] * 2; },
        [](const Tensor& dy, const Tensors&, const Tensor&) { return Tensors{dy * 2}; });
    const auto nodes = exported_nodes(twice, {2, 3});
    REQUIRE(nodes.size() == 1);
    CHECK(nodes[0].op == "Mul");
}

TEST_CASE("what has no exact form is refused, and nothing is written") {
    const TemporaryFolder folder;
    const bool dynamic = GENERATE(true, false);
    const auto save = [&](const std::function<Tensor(const Tensor&)>& function,
                          const onnx::ExportOptions& options = {}) {
        onnx::ExportOptions chosen = options;
        chosen.dynamic_batch = dynamic;
        onnx::save(
            folder / "model.onnx", [&](const Tensors& x) { return function(x[0]); }, {randn({2, 1, 6, 6})}, chosen);
    };
    const Function kernel = custom_op(
        "my_kernel", [](const Tensors& x) { return from_vector(x[0].to_vector<float>(), x[0].shape()); },
        [](const Tensor& dy, const Tensors&, const Tensor&) { return Tensors{dy}; });
    CHECK_FAILS(save([&](const Tensor& x) {
                    return interpolate(kernel({dropout(x)}),
                                       {.size = {3}, .mode = Interpolation::Lanczos, .antialias = true});
                }),
                "model.onnx", "lanczos", "my_kernel", "dropout");
    CHECK_FAILS(save([](const Tensor& x) { return x + randn({6}); }), "random");
    CHECK_FAILS(save([](const Tensor& x) { return x * sum(x).item<double>(); }), "values");
    CHECK_FAILS(save([](const Tensor& x) { return zeros_like(x).copy_from(x) * 2; }), "nothing was written");
    CHECK_FAILS(save([](const Tensor& x) {
                    const Tensor y = x * 2;
                    y[0].fill(0);
                    return y;
                }),
                "overwritten");
    CHECK_FAILS(save([](const Tensor& x) { return x; }, {.output_name = "input"}), "'input'");
    Net net;
    CHECK_FAILS(save([&](const Tensor& x) { return net(x); }), "eval()");
    CHECK(has_values(net.state_dict().at("norm.running_mean"), {0, 0}));
    if (dynamic)
        CHECK_FAILS(save([](const Tensor& x) { return reshape(x, {2, 36}); }), "batch of 3", "dynamic_batch");
    CHECK(fs::is_empty(folder.path()));
}

TEST_CASE("compound assignment to a reshaped result is exported") {
    const TemporaryFolder folder;
    const auto residual = [](const Tensors& x) {
        Tensor h = reshape(x[0] * 2, {-1, 2});
        h += h * h;
        return h;
    };
    onnx::save(folder / "model.onnx", residual, {randn({1, 4})});
    CHECK(has_values(onnx::load(folder / "model.onnx")(floats({1, 2, 3, 4}, {1, 4})), {6, 20, 42, 72}));
}
