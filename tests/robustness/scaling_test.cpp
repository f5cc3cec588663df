// Ten times the job takes about ten times the work. The tests count bytes, since times differ from run to run.
#include <algorithm>
#include <future>
#include <optional>

#include "robustness/watched_heap.hpp"
#include "support/testing.hpp"
#include "tilegrad/tilegrad.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;

namespace {

/// The bytes that `job(5000)` allocates, over those of `job(500)`. Each has a new thread, whose caches are empty.
double growth_of(const std::function<void(int count)>& job) {
    const auto bytes_for = [&](int count) {
        const std::int64_t before = allocated_bytes();
        std::async(std::launch::async, job, count).get();
        return static_cast<double>(allocated_bytes() - before);
    };
    const double small = bytes_for(500);
    return bytes_for(5000) / small;
}

/// Linear growth gives 10, or up to 20 where a list doubles its room. Quadratic growth gives up to 100.
constexpr double most_growth = 20;

/// Runs each of its layers through a temporary one that shares the weights.
struct Borrower : nn::ModuleList<nn::Linear> {
    using ModuleList::ModuleList;

    Tensor forward(Tensor x) override {
        for (const nn::Linear& layer : *this) {
            nn::Linear temporary(2, 2);
            temporary.weight = layer.weight;
            temporary.bias = layer.bias;
            x = temporary(std::move(x));
        }
        return x;
    }
};

}  // namespace

TEST_CASE("a step does not pay for the earlier ones that an outer or a kept tape holds") {
    const bool has_outer = GENERATE(false, true);
    const bool has_hooks = GENERATE(false, true);
    CAPTURE(has_outer, has_hooks);
    const auto steps = [&](int count) {
        const Tensor w = full({2}, 3).set_requires_grad();
        Tape around({.keep = !has_outer});
        for (int i = 0; i < count; ++i) {
            std::optional<Tape> inner;
            Tape& tape = has_outer ? inner.emplace() : around;
            const Tensor y = w * w;
            if (has_hooks) on_gradient(y, [](const Tensor& gradient) { return gradient * 2; });
            if (has_hooks && has_outer) on_gradient(w, [](const Tensor& gradient) { return gradient; });
            tape.backward(sum(y));
            tape.gradient(sum(y), {w});
        }
        const double total = (has_hooks ? 12 : 6) * count;
        CHECK(has_values(w.grad(), {total, total}));
    };
    CHECK(growth_of(steps) < most_growth);
}

TEST_CASE("a step does not pay for earlier ops that no pass has reached") {
    const auto steps = [](int count) {
        const Tensor w = full({2}, 3).set_requires_grad();
        Tape tape;
        for (int i = 0; i < count; ++i) {
            sum(w);
            tape.backward(sum(w * w));
        }
        CHECK(tape.size() == static_cast<std::size_t>(count));
        CHECK(has_values(w.grad(), {6.0 * count, 6.0 * count}));
    };
    CHECK(growth_of(steps) < most_growth);
}

TEST_CASE("the hooks of older leaves run once in each pass, in the order given") {
    const Tensor a = ones({1}).set_requires_grad();
    const Tensor b = ones({1}).set_requires_grad();
    std::string calls;
    Tape tape({.keep = true});
    for (const char name : {'b', 'a', 'B'})
        on_gradient(name == 'a' ? a : b,
                    [&calls, name](const Tensor& /*gradient*/) { return calls += name, Tensor(); });
    tape.backward(a * b);
    tape.backward(a * b * a);
    tape.backward(a * a);
    CHECK(calls == "bBabBaa");
}

TEST_CASE("a saved row may be followed by writes to the other rows, but not to itself") {
    const std::int64_t axis = GENERATE(0, 1);
    // The rows that are written after row 3 has been saved. Evenly spaced ones are checked together.
    using Rows = std::vector<std::int64_t>;
    const Rows rows = GENERATE(Rows{4, 5, 6}, Rows{2, 1, 0}, Rows{0, 2, 4, 6}, Rows{6, 6, 6}, Rows{1, 2, 3, 4},
                               Rows{3, 4, 5}, Rows{5, 4, 3}, Rows{6, 3, 0, 1, 2}, Rows{3, 0, 1, 2, 6, 5, 4});
    CAPTURE(axis, rows);
    const Tensor w = full({7}, 3).set_requires_grad();
    Tape tape;
    const Tensor y = zeros({7, 7});
    select(y, axis, 3).copy_from(w);
    const Tensor loss = sum(select(y, axis, 3) * w);
    for (const std::int64_t row : rows) select(y, axis, row).fill(1);
    if (std::ranges::count(rows, 3) > 0) {
        CHECK_FAILS(tape.backward(loss), "has been written since");
    } else {
        CHECK(has_values(tape.gradient(loss, {w})[0], std::vector<double>(7, 6)));
    }
}

TEST_CASE("updating a row does not pay for the other rows that rules have saved") {
    const auto recurrence = [](int count) {
        const Tensor w = ones({2}).set_requires_grad();
        Tape tape;
        const Tensor y = ones({count + 1, 2});
        for (int i = 0; i < count; ++i) y[i + 1] *= y[i] * w;
        // The last row is w to the power of `count`.
        CHECK(has_values(tape.gradient(sum(y[count]), {w})[0], std::vector<double>(2, count)));
    };
    CHECK(growth_of(recurrence) < most_growth);
}

TEST_CASE("a recorded pass through writes to rows keeps no copy of the tensor for each row") {
    const auto live_bytes_for = [](std::int64_t count) {
        const std::size_t before = memory_stats().live_bytes;
        const Tensor w = full({64}, 3).set_requires_grad();
        Tape outer;
        Tape inner;
        const Tensor y = zeros({count, 64});
        for (std::int64_t i = 0; i < count; ++i) y[i] = w * 2;
        const Tensor slope = inner.gradient(sum(y * y), {w})[0];
        const std::size_t bytes = memory_stats().live_bytes - before;
        CHECK(close(outer.gradient(sum(slope), {w})[0], full({64}, 8 * count)));
        return static_cast<double>(bytes);
    };
    CHECK(live_bytes_for(200) < most_growth * live_bytes_for(20));
}

TEST_CASE("adding a group does not pay for the earlier ones") {
    const auto add_groups = [](int count) {
        const Tensor first = ones({2}).set_requires_grad();
        optim::SGD optimizer({first});
        for (int i = 0; i < count; ++i) optimizer.add_group({ones({2}).set_requires_grad()}, {});
        // A group that is refused leaves none of its parameters behind.
        const Tensor last = ones({2}).set_requires_grad();
        CHECK_FAILS(optimizer.add_group({last, first}, {}), "was given before");
        optimizer.add_group({last}, {});
    };
    CHECK(growth_of(add_groups) < most_growth);
}

TEST_CASE("a LoRA target does not pay for the other targets") {
    const auto adapt = [](int count) {
        nn::Sequential model;
        nn::LoraOptions options{.rank = 1};
        for (int i = 0; i < count; ++i) {
            // A long name, so that a copy of it is allocated.
            options.targets.push_back("query_projection_" + std::to_string(i));
            model.push_back(options.targets.back(), nn::Linear(2, 2));
        }
        CHECK(std::ssize(nn::Lora(model, options).parameters()) == 2 * count);
    };
    CHECK(growth_of(adapt) < most_growth);
}

TEST_CASE("replacing a layer does not pay for its earlier replacements") {
    const auto replace = [](int count) {
        nn::Sequential model;
        nn::Linear& layer = model.push_back(nn::Linear(2, 2));
        for (int i = 0; i < count; ++i) layer = nn::Linear(2, 2);
    };
    CHECK(growth_of(replace) < most_growth);
}

TEST_CASE("a layer that shares a model's weights does not pay for the model's other layers") {
    const auto forward = [](int count) {
        Borrower model(count, 2, 2);
        const Tape tape;
        CHECK(tape.recorded(model(ones({2}))));
    };
    CHECK(growth_of(forward) < most_growth);
}
