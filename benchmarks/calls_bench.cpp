// One call of an op, forward and backward. The job is JSON, as tools/bench/calls.py writes it.
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>

#include "job.hpp"

namespace tg = tilegrad;
using Json = nlohmann::json;

namespace {

/// The tensors and the options of a call.
struct Arguments {
    const tg::Tensors& x;
    const Json& options;

    std::int64_t operator[](const char* name) const { return options.at(name); }
    std::int64_t axis() const { return options.at("axis"); }
    tg::Ints for_each_side(const char* name) const { return tg::Ints(x[0].rank() - 2, (*this)[name]); }
};
using Op = tg::Tensor (*)(const Arguments&);

/// tools/bench/peer_calls.py has the same table.
Op op_named(const std::string& name) {
    using A = const Arguments&;
    const std::map<std::string, Op> ops{
        {"matmul", [](A a) { return tg::matmul(a.x[0], a.x[1]); }},
        {"linear", [](A a) { return tg::linear(a.x[0], a.x[1], a.x[2]); }},
        {"attention",
         [](A a) {
             return tg::scaled_dot_product_attention(a.x[0], a.x[1], a.x[2], {.is_causal = a["causal"] != 0});
         }},
        {"conv",
         [](A a) {
             return tg::conv(
                 a.x[0], a.x[1], a.x[2],
                 {a.for_each_side("stride"), a.for_each_side("padding"), a.for_each_side("dilation"), a["groups"]});
         }},
        {"conv_transpose",
         [](A a) {
             return tg::conv_transpose(a.x[0], a.x[1], a.x[2],
                                       {a.for_each_side("stride"), a.for_each_side("padding")});
         }},
        {"batch_norm", [](A a) { return tg::batch_norm(a.x[0], {}, {}, a.x[1], a.x[2], {.training = true}); }},
        {"group_norm", [](A a) { return tg::group_norm(a.x[0], a["groups"], a.x[1], a.x[2]); }},
        {"layer_norm", [](A a) { return tg::layer_norm(a.x[0], a.x[1].shape(), a.x[1], a.x[2]); }},
        {"softmax", [](A a) { return tg::softmax(a.x[0], a.axis()); }},
        {"logsumexp", [](A a) { return tg::logsumexp(a.x[0], {a.axis()}); }},
        {"cross_entropy", [](A a) { return tg::cross_entropy(a.x[0], a.x[1]); }},
        {"sum", [](A a) { return tg::sum(a.x[0], {a.axis()}); }},
        {"max", [](A a) { return tg::max(a.x[0], a.axis()).values; }},
        {"var", [](A a) { return tg::var(a.x[0], {a.axis()}); }},
        {"cumsum", [](A a) { return tg::cumsum(a.x[0], a.axis()); }},
        {"sort", [](A a) { return tg::sort(a.x[0], a.axis()).values; }},
        {"topk", [](A a) { return tg::topk(a.x[0], a["k"], a.axis()).values; }},
        {"flip", [](A a) { return tg::flip(a.x[0], {a.axis()}); }},
        {"concat", [](A a) { return tg::concat(a.x, a.axis()); }},
        {"index_select", [](A a) { return tg::index_select(a.x[0], a.axis(), a.x[1]); }},
        {"gather", [](A a) { return tg::gather(a.x[0], a.axis(), a.x[1]); }},
        {"embedding", [](A a) { return tg::embedding(a.x[1], a.x[0]); }},
        {"grid_sample", [](A a) { return tg::grid_sample(a.x[0], a.x[1]); }},
        {"roi_align",
         [](A a) { return tg::roi_align(a.x[0], a.x[1], {a["size"]}, {1.0 / 16, a["samples"], true}); }},
        {"LSTM",
         [](A a) {
             const tg::Tensors state(2, tg::zeros({a.x[0].size(1), a.x[2].size(1)}));
             return recurrent_layer(tg::detail::CellKind::Lstm, a.x[0], {a.x[1], a.x[2], a.x[3], a.x[4]}, state)[0];
         }},
        {"ctc_loss",
         [](A a) {
             const auto all = [&](std::int64_t length) {
                 return tg::full({a.x[1].size(0)}, length, tg::DType::Int64);
             };
             return tg::ctc_loss(a.x[0].log_softmax(2), a.x[1] + 1, all(a.x[0].size(0)), all(a.x[1].size(1)));
         }},
        {"scatter_reduce",
         [](A a) {
             const tg::Tensor index = a.x[2].unsqueeze(1).expand(a.x[1].shape());
             return tg::scatter_reduce(a.x[0], 0, index, a.x[1], static_cast<tg::ScatterReduce>(a["reduction"]));
         }},
        {"cholesky", [](A a) { return tg::linalg::cholesky(a.x[0]); }},
        {"stft",
         [](A a) { return tg::fft::stft(a.x[0], a["n_fft"], {a["hop"], {}, tg::fft::hann_window(a["n_fft"])}); }},
        {"multiply", [](A a) { return a.x[0] * a.x[1]; }},
        {"gelu", [](A a) { return tg::gelu(a.x[0]); }},
        {"tanh", [](A a) { return tg::tanh(a.x[0]); }},
    };
    return ops.at(name);
}

/// Normal values, made into the kind that an op needs.
tg::Tensor as_kind(const tg::Tensor& x, const std::string& kind) {
    if (kind == "weights") return x / std::sqrt(x.size(-1));
    if (kind == "positive definite") return x.matmul(x.transpose()) / x.size(-1) + tg::eye(x.size(-1));
    if (kind == "flow")
        return x / 20 + tg::affine_grid(tg::eye(x.rank() - 1)[tg::Slice(0, -1)].expand({x.size(0), -1, -1}),
                                        x.movedim(-1, 1).shape());
    if (kind != "boxes") return x;
    const tg::Tensor corners = tg::rand({x.size(0), 2}) * 400;
    return concat(tg::zeros({x.size(0), 1}), corners, corners + tg::rand_like(corners) * 400, 1);
}

tg::Tensor input_for(const Json& input) {
    const auto lengths = input.at("shape").get<std::vector<std::int64_t>>();
    tg::Shape shape(lengths.begin(), lengths.end());
    if (input.contains("below")) return tg::randint(0, input.at("below"), shape);
    const std::string layout = input.value("layout", "");
    if (layout == "transposed") std::swap(shape[shape.size() - 2], shape.back());
    tg::Tensor x = as_kind(tg::randn(shape), input.value("kind", ""));
    if (input.value("kind", "") == "boxes") return x;
    x = x.contiguous();
    if (layout == "transposed") x = tg::transpose(x);
    if (layout == "channels-last") x = x.to(tg::Layout::ChannelsLast);
    return x.detach().set_requires_grad();
}

benchmarks::Job job_for(const std::string& text) {
    const Json call = Json::parse(text);
    tg::Tensors inputs;
    tg::Tensors leaves;
    for (const Json& input : call.at("inputs")) {
        inputs.push_back(input_for(input));
        if (inputs.back().requires_grad()) leaves.push_back(inputs.back());
    }
    const auto forward = [inputs, op = op_named(call.at("op")), options = call.at("options")] {
        return op({inputs, options});
    };
    const tg::Tensor dy = tg::zeros_like(forward());
    dy.copy_from(tg::randn(dy.shape()));
    const auto run = [=, goes_back = call.at("backward").get<bool>()]() -> tg::Tensors {
        if (!goes_back) return {forward()};
        tg::Tape tape;
        const tg::Tensor y = forward();
        tg::Tensors results = tape.gradient(y, leaves, dy);
        results.insert(results.begin(), y);
        return results;
    };
    return {run, [=] {
                tg::NamedTensors answers{{"dy", dy}};
                const tg::Tensors results = run();
                for (std::size_t i = 0; i < inputs.size(); ++i) answers["input." + std::to_string(i)] = inputs[i];
                for (std::size_t i = 0; i < results.size(); ++i)
                    answers["result." + std::to_string(i)] = results[i];
                return answers;
            }};
}

}  // namespace

int main(int argc, char** argv) { return benchmarks::run_job({argv, argv + argc}, job_for); }
