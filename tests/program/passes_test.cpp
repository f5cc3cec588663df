// Each pass alone: it does its work, and the results stay those of the function.
#include <random>

#include "support/testing.hpp"
#include "tilegrad/extend.hpp"
#include "tilegrad/program/graph/lifetimes.hpp"
#include "tilegrad/tilegrad.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;

namespace {

using OfOne = std::function<Tensor(const Tensor&)>;

ProgramOptions only(bool ProgramPasses::* pass) {
    ProgramOptions options{.passes = {false, false, false, false, false, false, false}};
    if (pass != nullptr) options.passes.*pass = true;
    return options;
}

Program program_of(const OfOne& function, const Tensor& x, const ProgramOptions& options) {
    return {{{"x", {x.shape(), x.dtype(), x.layout()}}},
            [&](const NamedTensors& in) { return NamedTensors{{"y", function(in.at("x"))}}; },
            options};
}

Tensor result_of(Program& program, const Tensor& x) { return program.run({{"x", x}}).at("y"); }

/// The program, once a run of it has given the function's bits.
Program checked(const OfOne& function, const Tensor& x, const ProgramOptions& options) {
    Program program = program_of(function, x, options);
    CHECK(same_bits(result_of(program, x), function(x)));
    return program;
}

std::size_t count_of(const std::string& part, const Program& program) {
    const std::string text = program.listing();
    std::size_t count = 0;
    for (std::size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
    return count;
}

std::int64_t kernels_run(Program& program, const Tensor& x) {
    const Profiler profiler;
    result_of(program, x);
    std::int64_t kernels = 0;
    for (const OpProfile& op : profiler.ops()) kernels += op.kernels;
    return kernels;
}

/// The gradient of the sum of `function`.
OfOne gradient_of(const OfOne& function) {
    return [function](const Tensor& x) {
        const Tensor leaf = x.detach().set_requires_grad();
        Tape tape;
        tape.backward(sum(function(leaf)));
        return leaf.grad();
    };
}

}  // namespace

TEST_CASE("dead kernels are dropped, but not their errors or their random draws") {
    const Tensor x = randn({5});
    const OfOne function = [](const Tensor& input) {
        exp(sin(input));
        return input + 1;
    };
    CHECK(checked(function, x, only(nullptr)).kernel_count() == 3);
    CHECK(checked(function, x, only(&ProgramPasses::drop_dead)).kernel_count() == 1);

    const OfOne draws = [](const Tensor& input) {
        randn({3});
        return input + randn({5});
    };
    Program program = program_of(draws, x, {});
    manual_seed(1);
    const Tensor expected = draws(x);
    manual_seed(1);
    CHECK(same_bits(result_of(program, x), expected));

    const OfOne picks = [&](const Tensor& index) {
        index_select(x, 0, index);
        return index + 1;
    };
    Program picking = program_of(picks, arange(2), {});
    CHECK_FAILS(result_of(picking, arange(2) + 7), "an index is 7");
}

TEST_CASE("repeated work is done once, unless an input or a constant differs") {
    const ProgramOptions options = only(&ProgramPasses::merge_repeated);
    const Tensor x = randn({40, 40});
    const OfOne twice = [](const Tensor& input) { return exp(matmul(input, input)) + exp(matmul(input, input)); };
    CHECK(checked(twice, x, options).kernel_count() == 3);
    const OfOne signed_zeros = [](const Tensor& input) { return 1 / (input * 0.0) - 1 / (input * -0.0); };
    CHECK(checked(signed_zeros, x, options).kernel_count() == 5);
    const OfOne around_a_write = [](const Tensor& input) {
        const Tensor own = input.clone();
        const Tensor before = sin(own);
        own[0] = 3;
        return before - sin(own);
    };
    CHECK(count_of("sin(", checked(around_a_write, x, options)) == 2);
    const OfOne recomputed = gradient_of([](const Tensor& input) {
        return nn::recompute([](const Tensors& own) { return sin(cos(own[0])); }, {input});
    });
    CHECK(count_of("= cos(in0)", checked(recomputed, x, options)) == 2);
}

TEST_CASE("work on unwritten weights is hoisted, and done again after any write to them") {
    const Tensor weight = randn({8, 8});
    const Tensor x = randn({4, 8});
    const OfOne function = [&](const Tensor& input) { return matmul(input, tanh(weight * 2)); };
    Program program = checked(function, x, only(&ProgramPasses::hoist));
    CHECK(program.kernel_count() == 1);
    CHECK(program.memory().kept_bytes == 8 * 8 * sizeof(float));
    CHECK(kernels_run(program, x) == 1);

    Program other = program_of([&](const Tensor& input) { return weight.copy_from(weight + 1), input; }, x, {});
    const std::function<void()> changes[] = {
        [&] { weight[1].fill(2); },
        [&] { result_of(other, x); },
        [&] {
            launch({.name = "mine", .space = {Axis::whole(8), Axis::whole(8)}, .operands = {writes(weight)}},
                   [](const Block& block) { std::fill_n(block.views[0].data<float>(), 64, 0.5F); });
        },
    };
    for (const auto& change : changes) {
        change();
        CHECK(same_bits(result_of(program, x), function(x)));
        CHECK(kernels_run(program, x) == 1);
    }
    // A pointer can be kept, so from here on each run does all the work.
    auto* const data = weight.mutable_data<float>();
    result_of(program, x);
    data[3] = -7;
    CHECK(same_bits(result_of(program, x), function(x)));
    CHECK(kernels_run(program, x) == 3);
}

TEST_CASE("a caller's buffer, and a weight that the program writes, are not hoisted") {
    std::vector<float> values{1, 2};
    const Tensor borrowed = from_buffer(values.data(), {2});
    const Tensor written = ones({2});
    const OfOne function = [&](const Tensor& input) {
        const Tensor y = input + exp(borrowed) + exp(written);
        written.copy_from(input);
        return y;
    };
    CHECK(count_of("hoisted", program_of(function, ones({2}), {})) == 0);
}

TEST_CASE("a hoisted gradient leaves the work on inputs to every run") {
    const DeviceScope scope(Device({.tile_memory = 1024}));
    const Tensor weight = randn({1 << 15});
    const Tensor leaf = randn({1 << 15}).set_requires_grad();
    const OfOne function = [&](const Tensor& input) {
        const Tensor y = input * weight;
        Tape tape;
        return sum(y + tape.gradient(sum(leaf * abs(weight)), {leaf})[0]);
    };
    Program program = checked(function, randn({1 << 15}), {});
    CHECK(count_of("backward, hoisted", program) > 0);
    const Tensor other = randn({1 << 15});
    CHECK(same_bits(result_of(program, other), function(other)));
}

TEST_CASE("cheap results are recomputed, and products are not") {
    const DeviceScope scope(Device({.tile_memory = 4096}));
    const Tensor weight = (randn({64, 64}) / 8).set_requires_grad();
    const OfOne function = gradient_of([&](const Tensor& input) {
        Tensor y = input;
        for (int layer = 0; layer < 12; ++layer) y = gelu(matmul(y, weight));
        return y;
    });
    const Tensor x = randn({256, 64});
    const Program program = checked(function, x, only(&ProgramPasses::recompute));
    CHECK(count_of("recomputed", program) == 11);
    CHECK(count_of("= gelu(", program) == 12 + 11 + 12);
    CHECK(3 * program.arena_bytes() < 2 * checked(function, x, only(nullptr)).arena_bytes());
}

TEST_CASE("early updates keep few gradients at once, and come after a bad label's error") {
    const auto trained = [](const ProgramOptions& options) {
        manual_seed(2);
        nn::Sequential model;
        for (int layer = 0; layer < 8; ++layer) model.push_back(nn::Linear(128, 128));
        optim::AdamW optimizer(model.parameters());
        const Tensor x = randn({2, 128});
        const OfOne step = [&](const Tensor& labels) {
            Tape tape;
            const Tensor loss = cross_entropy(model(x), labels);
            tape.backward(loss);
            optimizer.step();
            optimizer.zero_grad();
            return loss;
        };
        Program program = program_of(step, arange(2), options);
        result_of(program, arange(2));
        CHECK_FAILS(result_of(program, arange(2) + 500), "a label is 500");
        return std::pair(result_of(program, arange(2)), program.arena_bytes());
    };
    const auto [loss, arena] = trained(only(&ProgramPasses::update_early));
    const auto [plain_loss, plain_arena] = trained(only(nullptr));
    CHECK(same_bits(loss, plain_loss));
    CHECK(4 * arena < plain_arena);
}

TEST_CASE("maps fuse with each other, whatever their dtypes and broadcasts") {
    const Tensor row = randn({100});
    const Tensor column = randn({700, 1});
    const OfOne function = [&](const Tensor& input) {
        const Tensor narrow = (input * row + column).to(DType::BFloat16) * 3;
        return where(narrow > 0, tanh(narrow.to(DType::Float64)), input.to(DType::Int64).to(DType::Float64));
    };
    const Program program = checked(function, randn({700, 100}), {});
    CHECK(program.kernel_count() == 1);
}

TEST_CASE("maps fuse into a reduction, and their results never reach memory") {
    const Tensor x = randn({2048, 1024});
    for (const Ints& axes : {Ints{0, 1}, Ints{0}, Ints{1}}) {
        const Program program = checked([&](const Tensor& input) { return sum(exp(input) * input, axes); }, x,
                                        only(&ProgramPasses::fuse));
        CHECK(count_of("exp+multiply+sum", program) == 1);
        CHECK(program.arena_bytes() < x.numel() * sizeof(float) / 4);
    }
}

TEST_CASE("activations, residuals and their gradients run inside products and convolutions") {
    const ProgramOptions options = only(&ProgramPasses::fuse);
    // The long sums are cut into blocks of depth, of which only the last may run the maps.
    const std::int64_t depth = GENERATE(64, 1500);
    const Tensor weight = randn({96, depth}) / 16;
    const Tensor bias = randn({96});
    const Tensor residual = randn({300, 96});
    const OfOne dense = [&](const Tensor& input) { return relu(linear(input, weight, bias) + residual); };
    CHECK(count_of("linear+add+relu", checked(dense, randn({300, depth}), options)) == 1);

    const std::int64_t side = GENERATE(1, 3, 5);
    const Tensor filter = randn({64, 64, side, side}) / 16;
    const OfOne block = [&](const Tensor& input) {
        return conv(relu(conv(input, filter, {}, {.padding = {side / 2}}) + input), filter);
    };
    const Program program = checked(gradient_of(block), randn({2, 64, 24, 24}).to(Layout::ChannelsLast), options);
    CHECK(count_of("conv+add+relu", program) == 1);
    CHECK(count_of("conv_transpose+relu_backward", program) == 1);
}

TEST_CASE("a map is not fused into a kernel that still reads what it overwrites") {
    const Tensor weight = randn({256, 256}) / 16;
    const OfOne function = [&](const Tensor& input) {
        Tensor y = input.clone();
        y += matmul(weight, y);
        return y;
    };
    const Program program = checked(function, randn({256, 256}), {});
    CHECK(count_of("matmul+add(", program) == 1);
    CHECK(count_of("= copy_from(", program) == 1);
}

TEST_CASE("results overwrite the inputs that are not needed again") {
    const Tensor x = randn({512, 512});
    const OfOne function = [](const Tensor& input) {
        const Tensor first = exp(input);
        const Tensor second = softmax(first, 1);
        return sum(sin(second), {1});
    };
    const std::size_t one = x.numel() * sizeof(float);
    CHECK(checked(function, x, only(nullptr)).arena_bytes() >= 2 * one);
    CHECK(checked(function, x, only(&ProgramPasses::write_in_place)).arena_bytes() < 3 * one / 2);
    const OfOne transposes = [](const Tensor& input) {
        const Tensor own = exp(input);
        return sum(own + transpose(own, 0, 1), {1});
    };
    CHECK(checked(transposes, x, {}).arena_bytes() >= 2 * one);
}

TEST_CASE("an input that is a tensor which the program writes gives the function's result") {
    const auto history = [](bool compiles) {
        const Tensor state = floats({1, 2, 3}, {3});
        const OfOne function = [&](const Tensor& input) {
            const Tensor before = sin(input);
            state.copy_from(state * 2);
            return before + sin(input);
        };
        Program program = program_of(function, state, {});
        CHECK(count_of("sin", program) == 1);
        return compiles ? result_of(program, state) : function(state);
    };
    CHECK(same_bits(history(true), history(false)));
}

TEST_CASE("batch norms are folded only on request, and follow their statistics") {
    nn::Conv2d first(3, 8, 3);
    nn::BatchNorm2d norm(8);
    nn::Sequential model(nn::Conv2d(8, 8, 1, {.bias = false}), nn::BatchNorm2d(8), nn::ReLU());
    const OfOne function = [&](const Tensor& input) {
        // This result has another reader, so it must stay.
        const Tensor y = first(input);
        return model(norm(y) + y);
    };
    const Tensor x = randn({2, 3, 9, 9});
    CHECK(program_of(function, x, {.fold_batch_norms = true}).listing() == program_of(function, x, {}).listing());
    for (const auto& [name, tensor] : model.state_dict()) tensor.copy_from(rand(tensor.shape()) + 0.5);
    norm.eval();
    model.eval();
    CHECK(count_of("batch_norm", checked(function, x, {})) == 4);
    Program folded = program_of(function, x, {.fold_batch_norms = true});
    CHECK(count_of("batch_norm", folded) == 2);
    CHECK(count_of("conv+relu", folded) == 1);
    CHECK(close(result_of(folded, x), function(x), 1e-5));
    model.state_dict().at("1.running_mean").fill(-2);
    CHECK(close(result_of(folded, x), function(x), 1e-5));
}

TEST_CASE("a program is printed before and after its passes, with its layers") {
    nn::Sequential model(nn::Linear(64, 64), nn::ReLU());
    const Program program = checked([&](const Tensor& input) { return model(input); }, randn({2, 64}), {});
    CHECK_THAT(program.listing(ProgramStage::Traced),
               Catch::Matchers::Matches(R"(.*= linear\(in0, w\d, w\d\)  # 0\n.*= relu\(.*# 1\n)"));
    CHECK_THAT(program.listing(),
               Catch::Matchers::Matches(R"(.*out\d: float32 \(2, 64\) = linear\+relu\(in0, w\d, w\d\)  # 0\n)"));
}

TEST_CASE("buffers that live together never overlap, and the arena stays near their peak") {
    std::mt19937 random(5);
    const std::size_t count = GENERATE(50, 6000);
    std::vector<detail::Lifetime> buffers;
    std::vector<std::size_t> live(count + 200);
    for (std::size_t i = 0; i < count; ++i) {
        buffers.push_back({64 * (1 + random() % 1000), i, i + random() % 200});
        for (std::size_t step = i; step <= buffers.back().last; ++step) live[step] += buffers.back().bytes;
    }
    const std::size_t total = detail::assign_offsets(buffers);
    CHECK(total <= std::ranges::max(live) * 5 / 4);
    std::size_t overlaps = 0;
    for (std::size_t i = 0; i < count; ++i) {
        overlaps += buffers[i].offset + buffers[i].bytes > total ? 1 : 0;
        for (std::size_t j = i + 1; j <= buffers[i].last && j < count; ++j) {
            overlaps += buffers[i].offset < buffers[j].offset + buffers[j].bytes &&
                        buffers[j].offset < buffers[i].offset + buffers[i].bytes;
        }
    }
    CHECK(overlaps == 0);
}
