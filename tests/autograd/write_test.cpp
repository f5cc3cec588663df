// Writes under a tape. The expected values follow by hand from w = [1, 2].
#include <cstring>

#include "support/warnings.hpp"
#include "tilegrad/tilegrad.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;

namespace {

Tensor leaf() { return floats({1, 2}, {2}).set_requires_grad(); }

/// The gradient of the sum of `function(w)`.
Tensor gradient_of(const std::function<Tensor(const Tensor& w)>& function) {
    const Tensor w = leaf();
    Tape tape;
    tape.backward(sum(function(w)));
    return w.grad();
}

}  // namespace

TEST_CASE("a write reaches every view of the data, made before or after it") {
    const Tensor w = leaf();
    Tape tape({.keep = true});
    const Tensor out = zeros({1, 2});
    const Tensor before = transpose(out);
    out[0].copy_from(w * w);
    CHECK(has_values(tape.gradient(sum(out) + sum(w), {w})[0], {3, 5}));
    CHECK(has_values(tape.gradient(sum(before), {w})[0], {2, 4}));
    CHECK(has_values(tape.gradient(sum(select(out, 1, 1)), {w})[0], {0, 4}));
}

TEST_CASE("compound assignment to a view changes its base") {
    const Tensor w = leaf();
    Tape tape;
    const Tensor out = zeros({2, 2});
    Tensor row = out[0];
    row += w * w;
    out[1] += w;
    out[1] *= w * 3;
    CHECK(has_values(out, {1, 4, 3, 12}));
    tape.backward(sum(out));
    CHECK(has_values(w.grad(), {8, 16}));
}

TEST_CASE("what is overwritten gets no gradient") {
    CHECK(has_values(gradient_of([](const Tensor& w) {
                         Tensor y = w * 3;
                         y[0].fill(0);
                         return y;
                     }),
                     {0, 3}));
}

TEST_CASE("a write broadcasts and converts its source") {
    CHECK(has_values(gradient_of([](const Tensor& w) { return zeros({3, 2}, DType::Float64).copy_from(w * w); }),
                     {6, 12}));
    const Tensor w = leaf();
    const Tape tape;
    CHECK_FALSE(is_tracked(zeros({2}, DType::Int64).copy_from(w)));
}

TEST_CASE("a recurrence can read the rows that it has written, while rules keep the others") {
    // The rows are w, w^2, w^3 and w^4.
    const auto powers = [](const Tensor& w) {
        Tensor rows = empty({4, 2});
        rows[0].copy_from(w);
        for (int i = 1; i < 4; ++i) rows[i].copy_from(rows[i - 1] * w);
        return rows;
    };
    CHECK(has_values(gradient_of(powers), {10, 49}));
    CHECK(has_values(hessian([&](const Tensors& x) { return sum(powers(x[0])); }, {leaf()})[0][0], {20, 0, 0, 62}));
}

TEST_CASE("overwriting what a rule has saved is an error") {
    CHECK_FAILS(gradient_of([](const Tensor& w) { return exp(w).fill(1); }), "exp", "saved", "clone()");
    CHECK_FAILS(gradient_of([](const Tensor& w) {
                    const Tensor h = w * 1;
                    Tensor y = h * h;
                    h[0].fill(0);
                    return y;
                }),
                "saved");
}

TEST_CASE("a write that no tape records is an error for a result") {
    CHECK_FAILS(gradient_of([](const Tensor& w) {
                    Tensor y = w * 3;
                    y.detach()[0].fill(0);
                    return y;
                }),
                "overwritten", "no tape records");
}

TEST_CASE("a tracked value that is written into a leaf gets a warning") {
    const Tensor w = leaf();
    const Tensor other = leaf();
    const Tape tape;
    CHECK_WARNS(other.copy_from(w * 2), "copy_from", "into a leaf", "NoGrad");
    CHECK_WARNS(other[0].copy_from(w[1]), "into a leaf");
    CHECK_FAILS(other[0] += w[1], "+=", "a view of a leaf");
    other.copy_from(w.detach());
    CHECK(has_values(other, {1, 2}));
}

TEST_CASE("a buffer that a step has written is a constant for the next step's tape") {
    const Tensor w = leaf();
    const Tensor state = ones({2});
    for (int step = 0; step < 2; ++step) {
        w.set_grad({});
        Tape tape;
        const Tensor y = state.clone() * w;
        state.copy_from(y);
        tape.backward(sum(state));
    }
    CHECK(has_values(w.grad(), {1, 2}));
    CHECK(has_values(state, {1, 4}));
}

TEST_CASE("compound assignment warns where another handle would see it without a tape") {
    Tensor product;
    const auto with_skip = [&] {
        const Tensor w = leaf();
        const Tape tape;
        Tensor h = w * 1;
        const Tensor skip = h;
        h += 1;
        product = h * skip;
    };
    CHECK_WARNS(with_skip(), "+=", "another handle", "a = a + b");
    CHECK(has_values(product, {2, 6}));

    const Tensor weight = leaf();
    const Tape tape;
    Tensor h = slice(weight, 0, 0, 2);
    CHECK_WARNS(h += ones({2}), "+=", "a weight", "inference");
    CHECK(has_values(h, {2, 3}));
    CHECK(has_values(weight, {1, 2}));
}

TEST_CASE("a residual sum does not warn of the handles that the tape holds") {
    CHECK(has_values(gradient_of([](const Tensor& w) {
                         Tensor x = w * 1;
                         x += x * x;
                         x += reshape(x, {1, 2})[0] * w;
                         return x;
                     }),
                     {8, 21}));
}

TEST_CASE("only the handles that outlast the statement count") {
    const auto residual = [](bool keeps_skip) {
        return gradient_of([=](const Tensor& w) {
            Tensor h = w * 1;
            const Tensor skip = keeps_skip ? h : Tensor();
            h += sum(concat({h, w}));
            return h * 1;
        });
    };
    CHECK(has_values(residual(false), {5, 5}));
    CHECK_WARNS(residual(true), "+=", "another handle");
}

TEST_CASE("a write whose ops are freed warns only when a pass reaches it") {
    const Tensor w = leaf();
    const Tensor losses = zeros({2});
    Tape tape;
    const Tensor loss = sum(w * w);
    tape.backward(loss);
    losses[0].copy_from(loss);
    CHECK(has_values(mean(losses), {2.5}));
    CHECK_WARNS(tape.backward(sum(losses * w)), "backward", "an earlier pass has freed", "detach()");
    losses.copy_from(w);
    CHECK(has_values(tape.gradient(sum(losses * w), {w})[0], {2, 4}));
}

TEST_CASE("a loss that takes a gradient from its own tape gets a warning, which detach() silences") {
    const auto penalised = [](bool detaches) {
        const Tensor w = full({}, 2).set_requires_grad();
        Tape tape({.keep = true});
        const Tensor loss = w * w;
        Tensor g = tape.gradient(loss, {w})[0];
        if (detaches) g = g.detach();
        tape.backward(loss + 2 * g * g);
        return w.grad();
    };
    CHECK_WARNS(penalised(false), "backward", "second Tape", "detach()");
    CHECK(has_values(penalised(true), {4}));
}

TEST_CASE("an inner tape warns where its gradient stops at the outer one's results") {
    const Tensor w = full({}, 2).set_requires_grad();
    const Tape outer;
    const Tensor h = w * w;
    Tape inner;
    CHECK_WARNS(inner.backward(h * w), "backward", "outer tape", "detach()");
    CHECK_WARNS(inner.gradient(h * w, {w}), "gradient", "outer tape");
    CHECK(has_values(inner.gradient(h * w, {h})[0], {2}));
    CHECK(has_values(inner.gradient(h.detach() * w, {w})[0], {4}));
}

TEST_CASE("copy_from between overlapping buffers is as memmove") {
    const std::int64_t shift = GENERATE(1, 7, 40'000);
    const bool goes_up = GENERATE(true, false);
    constexpr std::int64_t count = 100'000;
    std::vector<float> values = arange(count + shift).to_vector<float>();
    std::vector<float> expected = values;
    const std::int64_t to = goes_up ? shift : 0;
    std::memmove(expected.data() + to, expected.data() + shift - to, count * sizeof(float));
    from_buffer(values.data() + to, {count}).copy_from(from_buffer(values.data() + shift - to, {count}));
    const bool are_equal = values == expected;
    CHECK(are_equal);
}
