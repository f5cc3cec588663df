// Kernels with planted bugs must fail every check at any size, and pass once they are mended.
#undef NDEBUG  // So that View::at checks its index in every build. With it, `at` is what `raw` is here.

#include <fmt/format.h>

#include <algorithm>
#include <memory>

#include "support/testing.hpp"
#include "tilegrad/catch2.hpp"
#include "tilegrad/extend.hpp"
#include "tilegrad/tilegrad.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;

namespace {

using Index = std::int64_t;
using Parts = std::vector<std::string>;
/// Launches the kernel "planted" on a float64 matrix, with its bug or without, and gives a matrix of that shape.
using Planted = std::function<Tensor(const Tensor& x, bool wrong)>;

const DeviceOptions small_tiles{.tiles = 4, .tile_memory = 65536, .workers = 2, .isolated = true};

template <class Report>
Verdict fails_saying(const Report& report, const Parts& parts) {
    const std::string text = to_string(report);
    if (report.passed()) return {text};
    for (const std::string& part : parts) {
        if (text.find(part) == std::string::npos) return {fmt::format("no '{}' in {}", part, text)};
    }
    return {};
}

template <class Visit>
void for_each_point(const Block& block, const Visit& visit) {
    for (Index i = block.ranges[0].begin; i < block.ranges[0].end; ++i) {
        for (Index j = block.ranges[1].begin; j < block.ranges[1].end; ++j) visit(i, j);
    }
}

double& in(const Block& block, Index i, Index j) { return block.views[0].at<double>(i, j); }
double& out(const Block& block, Index i, Index j) { return block.views[1].at<double>(i, j); }
/// As `View::at`, but the checks cannot see the index.
double& raw(const View& view, Index i, Index j) {
    return view.data<double>()[(i - view.origin[0]) * view.strides[0] + (j - view.origin[1]) * view.strides[1]];
}

/// The box with `before` and `after` more positions along `axis`.
Box halo(int axis, Index before, Index after) {
    Box box = {Reach::along(0), Reach::along(1)};
    box[axis] = Reach::window(axis, 1, -before, before + 1 + after);
    return box;
}

Work work_on(const Tensor& x, const Tensor& y, const Box& input = {}) {
    return {.name = "planted", .space = {{x.size(0)}, {x.size(1)}}, .operands = {reads(x, input), writes(y)}};
}

Tensor apply(const Tensor& x, const Box& input, const Kernel& kernel) {
    Tensor y = empty(x.shape(), x.dtype());
    launch(work_on(x, y, input), kernel);
    return y;
}

enum class Reading { Checked, Raw, RawMaximum };

/// Combines each element with its two neighbours along `axis`. The bug is a halo that lacks the one on `side`.
Planted short_halo(int axis, int side, Reading reading) {
    return [=](const Tensor& x, bool wrong) {
        const Box box = halo(axis, wrong && side < 0 ? 0 : 1, wrong && side > 0 ? 0 : 1);
        return apply(x, box, [=, length = x.size(axis)](const Block& block) {
            for_each_point(block, [&](Index i, Index j) {
                double result = in(block, i, j);
                for (const Index step : {-1, 1}) {
                    Index at[] = {i, j};
                    at[axis] += step;
                    if (at[axis] < 0 || at[axis] >= length) continue;
                    const double value =
                        reading == Reading::Checked ? in(block, at[0], at[1]) : raw(block.views[0], at[0], at[1]);
                    result = reading == Reading::RawMaximum ? std::max(result, value) : result + value;
                }
                out(block, i, j) = result;
            });
        });
    };
}

/// Each element minus the one before it along `axis`. The bug takes the start of a block for that of the tensor.
Planted seam(int axis, double share) {
    return [=](const Tensor& x, bool wrong) {
        return apply(x, halo(axis, 1, 0), [=](const Block& block) {
            for_each_point(block, [&](Index i, Index j) {
                const bool is_first = (axis == 0 ? i : j) == (wrong ? block.ranges[axis].begin : 0);
                const double before = is_first ? 0 : in(block, i - (1 - axis), j - axis);
                out(block, i, j) = in(block, i, j) - share * before;
            });
        });
    };
}

Tensor position_in_block(const Tensor& x, bool wrong) {
    return apply(x, {}, [=](const Block& block) {
        for_each_point(block, [&](Index i, Index j) {
            out(block, i, j) = in(block, i, j) * static_cast<double>(j - (wrong ? block.ranges[1].begin : 0));
        });
    });
}

Tensor read_past_the_tensor(const Tensor& x, bool wrong) {
    return apply(x, halo(0, 0, 1), [=, rows = x.size(0)](const Block& block) {
        for_each_point(block, [&](Index i, Index j) {
            out(block, i, j) = in(block, i, j) + (wrong || i + 1 < rows ? 0 * raw(block.views[0], i + 1, j) : 0);
        });
    });
}

/// Adds each element to its own place and to the next along `axis`. The bug lets that axis be cut.
Planted scatter(int axis) {
    return [=](const Tensor& x, bool wrong) {
        Tensor y = zeros_like(x);
        Work work = work_on(x, y);
        work.operands[1] = updates(y, halo(axis, 0, 1));
        if (!wrong) work.space[axis] = Axis::whole(x.size(axis));
        launch(work, [=, length = x.size(axis)](const Block& block) {
            for_each_point(block, [&](Index i, Index j) {
                out(block, i, j) += in(block, i, j);
                if ((axis == 0 ? i : j) + 1 < length) out(block, i + 1 - axis, j + axis) += in(block, i, j);
            });
        });
        return y;
    };
}

void copy_block(const Block& block) {
    for_each_point(block, [&](Index i, Index j) { out(block, i, j) = in(block, i, j); });
}

Tensor output_with_halo(const Tensor& x, bool wrong) {
    Tensor y = empty(x.shape(), x.dtype());
    Work work = work_on(x, y);
    work.operands[1] = writes(y, halo(1, wrong ? 1 : 0, 0));
    launch(work, copy_block);
    return y;
}

Tensor short_space(const Tensor& x, bool wrong) {
    Tensor y = empty(x.shape(), x.dtype());
    Work work = work_on(x, y);
    work.space[1].length -= wrong ? 1 : 0;
    launch(work, copy_block);
    return y;
}

/// The rectifier. The bug counts on an output that starts as zeros.
Tensor skipped_zeros(const Tensor& x, bool wrong) {
    Tensor y = zeros_like(x);
    Work work = work_on(x, y);
    if (!wrong) work.operands[1] = updates(y);
    launch(work, [](const Block& block) {
        for_each_point(block, [&](Index i, Index j) {
            if (in(block, i, j) > 0) out(block, i, j) = in(block, i, j);
        });
    });
    return y;
}

/// Copies four columns at a time. Without its tail, it stops early or runs on.
Planted in_fours(Index rounding) {
    return [=](const Tensor& x, bool wrong) {
        return apply(x, {}, [=](const Block& block) {
            const Range columns = block.ranges[1];
            const Index end = wrong ? columns.begin + (columns.size() + rounding) / 4 * 4 : columns.end;
            for (Index i = block.ranges[0].begin; i < block.ranges[0].end; ++i) {
                for (Index j = columns.begin; j < end; ++j)
                    raw(block.views[1], i, j) = in(block, i, std::min(j, columns.end - 1));
            }
        });
    };
}

enum class SumBug { NotDeclared, Overwrites, NeverStarts };

/// Adds the sum of each row to that row.
Planted row_sums(SumBug bug) {
    return [=](const Tensor& x, bool wrong) {
        const Tensor y = empty({x.size(0), 1}, x.dtype());
        const auto has = [=](SumBug other) { return wrong && bug == other; };
        Work work = work_on(x, y);
        work.space[1].summed = !has(SumBug::NotDeclared);
        work.operands[1] = sums(y, {Reach::along(0), Reach::all()});
        launch(work, [=](const Block& block) {
            const bool starts = has(SumBug::Overwrites) || (block.first && !has(SumBug::NeverStarts));
            for_each_point(block, [&](Index i, Index j) {
                out(block, i, 0) = in(block, i, j) + (starts && j == block.ranges[1].begin ? 0 : out(block, i, 0));
            });
        });
        return x + y;
    };
}

/// Copies each row by way of the scratch, which is either too short or not cleared.
Planted through_scratch(bool too_short) {
    return [=](const Tensor& x, bool wrong) {
        Tensor y = empty(x.shape(), x.dtype());
        Work work = work_on(x, y);
        work.scratch = [=](const Shape& block) { return block[1] * (wrong && too_short ? 4 : sizeof(double)); };
        launch(work, [=](const Block& block) {
            for_each_point(block, [&](Index i, Index j) {
                double& kept = reinterpret_cast<double*>(block.scratch)[j - block.ranges[1].begin];
                if (!wrong || too_short) kept = 0;
                kept += in(block, i, j);
                out(block, i, j) = std::exchange(kept, 0);
            });
        });
        return y;
    };
}

Tensor scribble_on_input(const Tensor& x, bool wrong) {
    return apply(x, {}, [=](const Block& block) {
        for_each_point(block, [&](Index i, Index j) {
            out(block, i, j) = wrong ? in(block, i, j) *= 2 : in(block, i, j) * 2;
        });
    });
}

/// The bug takes the distance between the output's rows from the tensor or from the box, not from the view.
Planted assumed_stride(bool of_box) {
    return [=](const Tensor& x, bool wrong) {
        return apply(x, {}, [=, width = x.size(1)](const Block& block) {
            const View& y = block.views[1];
            const Index stride = !wrong ? y.strides[0] : (of_box ? y.shape[1] : width);
            for_each_point(block, [&](Index i, Index j) {
                y.data<double>()[(i - y.origin[0]) * stride + j - y.origin[1]] = in(block, i, j);
            });
        });
    };
}

/// Negates every other column. The bug lets a block start at an odd one.
Tensor undeclared_unit(const Tensor& x, bool wrong) {
    Tensor y = empty(x.shape(), x.dtype());
    Work work = work_on(x, y);
    work.space[1].unit = wrong ? 1 : 2;
    launch(work, [](const Block& block) {
        for_each_point(block, [&](Index i, Index j) {
            out(block, i, j) = (j - block.ranges[1].begin) % 2 == 0 ? in(block, i, j) : -in(block, i, j);
        });
    });
    return y;
}

/// Adds the next column to each. The bug does so in place, where the next block may have come first.
Tensor input_as_output(const Tensor& x, bool wrong) {
    const Tensor source = x.clone();
    Tensor y = wrong ? source : empty(x.shape(), x.dtype());
    launch(work_on(source, y, halo(1, 0, 1)), [width = x.size(1)](const Block& block) {
        for_each_point(block, [&](Index i, Index j) {
            out(block, i, j) = in(block, i, j) + (j + 1 < width ? in(block, i, j + 1) : 0);
        });
    });
    return y;
}

/// Scales each element by its number. The bug counts them as they come.
Tensor shared_counter(const Tensor& x, bool wrong) {
    return apply(x, {}, [=, width = x.size(1), count = std::make_shared<Index>()](const Block& block) {
        for_each_point(block, [&](Index i, Index j) {
            out(block, i, j) = in(block, i, j) * static_cast<double>(wrong ? (*count)++ : i * width + j);
        });
    });
}

struct Bug {
    std::string name;
    Planted kernel;
    Parts message;
};

std::vector<Bug> bugs() {
    const Parts differs = {"operand 1", "when the space is cut"};
    std::vector<Bug> all = {
        {"a position that counts from the block", position_in_block, differs},
        {"a unit that is not declared", undeclared_unit, differs},
        {"an input that is the output", input_as_output, {"operand 1", "an input is also an output"}},
        {"a read past the tensor, times zero", read_past_the_tensor, {"read outside its box of operand 0"}},
        {"an output with a halo", output_with_halo, {"overlap in operand 1"}},
        {"a space that is too short", short_space, {"operand 1", "left unwritten"}},
        {"zeros that are skipped", skipped_zeros, {"operand 1", "unwritten"}},
        {"no tail", in_fours(0), {"operand 1", "unwritten"}},
        {"a tail that runs on", in_fours(3), {"wrote outside its box", "operand 1"}},
        {"a sum that is not declared", row_sums(SumBug::NotDeclared), {"axis 1", "operand 1"}},
        {"a sum whose stages overwrite", row_sums(SumBug::Overwrites), differs},
        {"a sum that never starts", row_sums(SumBug::NeverStarts), {"operand 1", "read it before writing it"}},
        {"too little scratch", through_scratch(true), {"wrote outside", "scratch"}},
        {"scratch that is not cleared", through_scratch(false), {"read its scratch before writing it"}},
        {"a write to the input", scribble_on_input, {"wrote to operand 0"}},
        {"the tensor's stride", assumed_stride(false), {"wrote outside its box", "operand 1"}},
        {"the box's stride", assumed_stride(true), {"operand 1", "strides from the views"}},
        {"state between blocks", shared_counter, {"operand 1", "without state"}},
    };
    for (const int axis : {0, 1}) {
        const std::string along = " along axis " + std::to_string(axis);
        all.push_back({"a seam" + along, seam(axis, 1), differs});
        all.push_back({"a seam of 0.01%" + along, seam(axis, 1e-4), differs});
        all.push_back(
            {"updates that overlap" + along, scatter(axis), {along, "overlap in operand 1", "Axis::summed"}});
        for (const int side : {-1, 1}) {
            const std::string name = (side < 0 ? "no halo before" : "no halo after") + along;
            const Parts unseen = {"read outside its box of operand 0"};
            all.push_back({name, short_halo(axis, side, Reading::Checked), {"of operand 0", "outside its box ["}});
            all.push_back({name + ", by pointer", short_halo(axis, side, Reading::Raw), unseen});
            all.push_back({name + ", in a maximum", short_halo(axis, side, Reading::RawMaximum), unseen});
        }
    }
    return all;
}

/// The op "host", which runs `kernel` in its forward pass or in its rule. Only a check of values can fault the
/// rest.
Function hosting(const Planted& kernel, bool wrong, bool in_rule = false) {
    return custom_op(
        "host", [=](const Tensors& x) { return in_rule ? x[0] * 1 : kernel(x[0], wrong); },
        [=](const Tensor& dy, const Tensors&, const Tensor&) { return Tensors{in_rule ? kernel(dy, wrong) : dy}; });
}

/// The test of `op`, against the values of `right`.
OpTest test_of(const Function& op, const Function& right, const Tensor& x) {
    return {
        .op = [=](const NamedTensors& given, const OpAttrs&) { return NamedTensors{{"Out", op({given.at("X")})}}; },
        .inputs = {{"X", x}},
        .outputs = {{"Out", right({x})}},
        .dtypes = {}};
}

Tensor matrix(const Shape& shape) {
    const SeedScope seed(1);
    return randn(shape, DType::Float64);
}

struct Holder : nn::Module {
    explicit Holder(Function function) : op(std::move(function)) {}
    Tensor forward(Tensor x) override { return op({tanh(x)}); }

    Function op;
};

struct Model : nn::Module {
    explicit Model(const Function& op) : blur(add("blur", Holder(op))) {}
    Tensor forward(Tensor x) override { return sum(blur(exp(x))); }

    Holder& blur;
};

}  // namespace

TEST_CASE("every planted bug fails every check at 20 elements, which names the kernel and the op") {
    const Tensor x = matrix({4, 5});
    for (auto [name, kernel, message] : bugs()) {
        message.insert(message.end(), {"planted: ", "first op at fault: host on float64 (4, 5)"});
        for (const bool in_rule : {false, true}) {
            CAPTURE(name, in_rule);
            const Function op = hosting(kernel, true, in_rule);
            CHECK(fails_saying(check_on_device(op, {x}, Device(small_tiles)), message));
            CHECK(fails_saying(check_on_device(op, {x}, Device()), message));
            const GradReport report = check_grad(op, {x});
            CHECK(fails_saying(report, message));
            CHECK_THAT(report, FailsWith(GradFault::WrongKernel));
            const OpTest test = test_of(op, hosting(kernel, false, in_rule), x);
            CHECK(fails_saying(test.check_grad(), message));
            const GradTestOptions given{.user_defined_grads = {{"X", x}},
                                        .user_defined_grad_outputs = {{"Out", x}}};
            CHECK(fails_saying(test.check_grad({}, {}, given), message));
            if (!in_rule) CHECK(fails_saying(test.check_output(), message));
        }
    }
}

TEST_CASE("every planted bug fails at a size that the planner cuts") {
    const Tensor x = matrix({130, 257});
    for (const auto& [name, kernel, message] : bugs()) {
        CAPTURE(name);
        CHECK(fails_saying(check_on_device(hosting(kernel, true), {x}, Device(small_tiles)), message));
    }
}

TEST_CASE("the same kernels pass once they are mended") {
    const Tensor x = matrix(GENERATE(Shape{4, 5}, Shape{1, 20}, Shape{37, 64}));
    for (const Bug& bug : bugs()) {
        CAPTURE(bug.name, x.shape());
        const Function op = hosting(bug.kernel, false);
        const CaseReport report = check_on_device(op, {x}, Device(small_tiles));
        CHECK_THAT(report, Passes());
        if (x.size(0) > 1) CHECK(report.blocks.at("planted") >= 4);
        CHECK_THAT(test_of(op, op, x).check_output(), Passes());
    }
}

TEST_CASE("a short halo fails at any size, with the index, the operand and the box") {
    const Planted kernel = short_halo(1, 1, Reading::Checked);
    const Function op = hosting(kernel, true);
    const Tensor x = matrix(GENERATE(Shape{1, 2}, Shape{4, 16}, Shape{1000, 1000}));
    const std::string operand = "float64 " + to_string(x.shape()) + "), outside its box [0:";
    CHECK(fails_saying(check_on_device(op, {x}, Device(ipu_mk2)),
                       {"planted: the kernel asked for [0, ", "of operand 0 (input 0, " + operand}));
    CHECK(fails_saying(test_of(op, hosting(kernel, false), x).check_output(), {"of operand 0 (X, " + operand}));
}

TEST_CASE("a mask that is not written to its end fails") {
    const auto positive = [](const Tensors& x) {
        Tensor mask = empty(x[0].shape(), DType::Bool);
        launch({.name = "positive", .space = {{19}}, .operands = {reads(x[0]), writes(mask)}},
               [](const Block& block) {
                   for (Index i = block.ranges[0].begin; i < block.ranges[0].end; ++i)
                       block.views[1].at<bool>(i) = block.views[0].at<float>(i) > 0;
               });
        return mask;
    };
    CHECK_THAT(check_on_device(positive, {randn({19})}, Device()), Passes());
    CHECK(fails_saying(check_on_device(positive, {randn({20})}, Device()), {"positive: 1 of the 20", "unwritten"}));
}

TEST_CASE("rounding that depends on the cut passes, even where the terms cancel") {
    // Each row's sum, which runs backwards in the last row of a block.
    const auto row_totals = [](const Tensors& x) {
        Tensor y = empty({x[0].size(0), 1}, DType::Float64);
        launch({.name = "row_totals",
                .space = {{x[0].size(0)}, Axis::whole(x[0].size(1))},
                .operands = {reads(x[0]), writes(y)}},
               [last = x[0].size(1) - 1](const Block& block) {
                   for_each_point(block, [&](Index i, Index j) {
                       const double term = in(block, i, i + 1 == block.ranges[0].end ? last - j : j);
                       out(block, i, 0) = term + (j == 0 ? 0 : out(block, i, 0));
                   });
               });
        return y;
    };
    const Tensor x = matrix({8, 50});
    CHECK_THAT(check_on_device(row_totals, {x - mean(x, {1}, true)}, Device()), Passes());
}

TEST_CASE("a failing check names the op, its input and the layer") {
    const bool in_rule = GENERATE(false, true);
    const Parts message = {"first op at fault: host on float64 (4, 5) [in blur: "};
    const Tensor x = matrix({4, 5});
    Model model(hosting(seam(1, 1), true, in_rule));
    CHECK(fails_saying(check_on_device([&](const Tensors& given) { return model(given[0]); }, {x}, Device()),
                       message));
    CHECK(fails_saying(check_grad(model, x), message));

    Model wrong_rule(hosting(seam(1, 1), false, in_rule));
    CHECK(fails_saying(check_grad(wrong_rule, x), message));

    Model wrong_when_isolated(hosting(
        [](const Tensor& y, bool) { return y * (current_device().options().isolated ? 2 : 1); }, true, in_rule));
    CHECK(fails_saying(
        check_on_device([&](const Tensors& given) { return wrong_when_isolated(given[0]); }, {x}, Device(ipu_mk2)),
        message));
}

TEST_CASE("a model passes in a line or two") {
    manual_seed(0);
    nn::Sequential model(nn::Conv2d(2, 4, 3), nn::BatchNorm2d(4), nn::ReLU(), nn::Dropout(0.25), nn::Flatten(),
                         nn::Linear(36, 3));
    const Tensor x = randn({3, 2, 5, 5});
    const auto forward = [&](const Tensors& given) { return model(given[0]); };
    const auto check_brief = [](const auto& report) {
        CHECK_THAT(report, Passes());
        const std::string text = to_string(report);
        CAPTURE(text);
        CHECK(std::ranges::count(text, '\n') <= 2);
        CHECK(text.find("kernels cut into blocks") != std::string::npos);
    };
    check_brief(check_grad(model, x));
    check_brief(check_on_device(forward, {x}, Device(ipu_mk2),
                                {.parameters = model.named_parameters(), .buffers = model.named_buffers()}));
    const Function squash = [](const Tensors& given) { return tanh(given[0]); };
    check_brief(test_of(squash, squash, x).check_output());
    check_brief(test_of(squash, squash, x).check_grad());
}
