// Random programs of views, writes and ops, against the same programs written without writes.
#include <random>

#include "support/testing.hpp"
#include "tilegrad/tilegrad.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;

namespace {

using View = std::function<Tensor(const Tensor&)>;

/// The handles of a program, with real views and writes.
struct WithWrites {
    Tensors handles;

    void add(Tensor x) { handles.push_back(std::move(x)); }
    void add_view(std::size_t of, const View& view) { add(view(handles[of])); }
    const Tensor& read(std::size_t handle) const { return handles[handle]; }
    void copy(std::size_t to, const Tensor& value) const { handles[to].copy_from(value); }
    void fill(std::size_t to, double value) const { handles[to].fill(value); }
    void assign(std::size_t to, char sign, const Tensor& value) {
        Tensor& a = handles[to];
        sign == '+' ? a += value : sign == '-' ? a -= value : sign == '*' ? a *= value : a /= value;
    }
};

/// The same as positions in vectors that never change. A write makes a new vector, with `scatter`.
struct WithoutWrites {
    Tensors vectors;
    std::vector<std::pair<std::size_t, Tensor>> handles;

    void add(const Tensor& x) {
        handles.emplace_back(vectors.size(), reshape(arange(x.numel()), x.shape()));
        vectors.push_back(reshape(x, {-1}));
    }
    void add_view(std::size_t of, const View& view) {
        const auto [vector, positions] = handles[of];
        handles.emplace_back(vector, view(positions));
    }
    Tensor read(std::size_t handle) const {
        return index_select(vectors[handles[handle].first], 0, handles[handle].second);
    }
    void copy(std::size_t to, const Tensor& value) {
        const auto& [vector, positions] = handles[to];
        vectors[vector] = scatter(vectors[vector], 0, reshape(positions, {-1}),
                                  reshape(broadcast_to(value, positions.shape()), {-1}));
    }
    void fill(std::size_t to, double value) { copy(to, full({}, value, DType::Float64)); }
    void assign(std::size_t to, char sign, const Tensor& value) {
        const Tensor a = read(to);
        copy(to, sign == '+' ? a + value : sign == '-' ? a - value : sign == '*' ? a * value : a / value);
    }
};

/// Draws a program from a seed while it runs it.
template <class Machine>
class RandomProgram {
public:
    explicit RandomProgram(unsigned seed) : random_(seed) {}

    /// All the handles at the end, in one vector.
    Tensor run(const Tensors& inputs) {
        for (const Tensor& x : inputs) add(x.clone());
        add(zeros(inputs[0].shape(), DType::Float64));
        for (int steps = 4 + below(12); steps > 0; --steps) {
            const int kind = below(10);
            kind < 4 ? view() : kind < 8 ? write() : op();
        }
        Tensors parts;
        for (std::size_t i = 0; i < repeats_.size(); ++i) parts.push_back(reshape(machine_.read(i), {-1}));
        return concat(parts);
    }

    int writes = 0;

private:
    int below(std::int64_t count) { return static_cast<int>(random_() % count); }
    std::size_t any_handle() { return below(std::ssize(repeats_)); }
    void add(Tensor x) {
        is_row_major_.push_back(true);
        repeats_.push_back(false);
        machine_.add(x.is_contiguous() ? std::move(x) : x.contiguous());
    }

    void view() {
        const std::size_t of = any_handle();
        const Shape shape = machine_.read(of).shape();
        const int kind = shape.empty() ? 4 : below(6);
        const int axis = shape.empty() ? 0 : below(std::ssize(shape));
        const int at = shape.empty() ? 0 : below(shape[axis]);
        const int other = below(3);
        Shape repeated = shape;
        repeated.insert(repeated.begin(), 2);
        const bool reshapes = kind == 3 && is_row_major_[of];
        const bool repeats = kind == 5 && shape.size() < 4;
        machine_.add_view(of, [&](const Tensor& x) {
            if (kind == 0) return select(x, axis, at);
            if (kind == 1) return slice(x, axis, at, at + 2 + other, 1 + other % 2);
            if (kind == 2) return transpose(x, axis, other % x.rank());
            if (reshapes) return reshape(x, x.numel() % 2 == 0 ? Shape{-1, 2} : Shape{-1});
            return repeats ? broadcast_to(x, repeated) : x.rank() < 4 ? unsqueeze(x, 0) : x[0];
        });
        is_row_major_.push_back(reshapes);
        repeats_.push_back(repeats || repeats_[of]);
    }

    /// Values for `shape`: a handle itself if it fits, so that sources overlap their targets.
    Tensor source_for(const Shape& shape) {
        Tensor x = machine_.read(any_handle());
        const bool fits = x.shape().size() <= shape.size() &&
                          std::equal(x.shape().begin(), x.shape().end(), shape.end() - x.rank());
        if (fits) return x;
        std::vector<std::int64_t> positions(zeros(shape).numel());
        for (std::int64_t& position : positions) position = below(x.numel());
        return index_select(reshape(x, {-1}), 0, from_vector(positions, shape));
    }

    void write() {
        const std::size_t to = any_handle();
        if (repeats_[to]) return;
        ++writes;
        const int kind = below(8);
        if (kind == 0) return machine_.fill(to, 0.25 * below(9));
        Tensor value = source_for(Shape(machine_.read(to).shape()));
        if (kind < 4) return machine_.copy(to, value);
        // Products save their operands, which later writes must leave alone. Sums get a view of the data.
        value = kind < 6 ? unsqueeze(value, 0)[0] : 2 + sin(value.clone());
        machine_.assign(to, "+-*/"[kind - 4], value);
    }

    void op() {
        const Tensor a = machine_.read(any_handle());
        const Tensor b = source_for(a.shape());
        add(below(2) == 0 ? a * 0.5 + b : sin(a.clone()) * b.clone());
    }

    std::mt19937 random_;
    Machine machine_;
    std::vector<bool> repeats_;
    std::vector<bool> is_row_major_;
};

/// The result, then the gradients of each order in turn.
template <class Machine>
Tensors derivatives(unsigned seed, const Tensors& values, int order) {
    Tensors inputs;
    for (const Tensor& x : values) inputs.push_back(x.detach().set_requires_grad());
    std::vector<std::unique_ptr<Tape>> tapes(order);
    for (auto& tape : tapes) tape = std::make_unique<Tape>();
    Tensors results{RandomProgram<Machine>(seed).run(inputs)};
    for (; !tapes.empty(); tapes.pop_back()) {
        // With the inputs in it, the loss depends on them even if the program has overwritten all.
        const Tensor y = concat({results.back(), flatten(inputs[0]), flatten(inputs[1])});
        const Tensors gradients =
            tapes.back()->gradient(sum(sin(y + linspace(0, 3, y.numel(), y.dtype()))), inputs);
        results.push_back(concat({flatten(gradients[0]), flatten(gradients[1])}));
    }
    return results;
}

Tensors inputs_for(unsigned seed) {
    manual_seed(seed);
    return {randn({3, 4}, DType::Float64), randn(seed % 2 == 0 ? Shape{4} : Shape{2, 3, 3}, DType::Float64)};
}

}  // namespace

TEST_CASE("programs with writes have the values and derivatives of the same programs without") {
    int writes = 0;
    for (unsigned seed = 0; seed < 600; ++seed) {
        const int order = seed % 10 == 0 ? 3 : seed % 3 == 0 ? 2 : 1;
        CAPTURE(seed, order);
        const Tensors inputs = inputs_for(seed);
        const Tensors expected = derivatives<WithoutWrites>(seed, inputs, order);
        const Tensors actual = derivatives<WithWrites>(seed, inputs, order);
        for (int i = 0; i <= order; ++i) REQUIRE(close(actual[i], expected[i], 1e-9));
        RandomProgram<WithWrites> untaped(seed);
        REQUIRE(same_bits(untaped.run(inputs), actual[0]));
        writes += untaped.writes;
    }
    CHECK(writes > 1500);
}

TEST_CASE("programs with writes replay with their derivatives") {
    for (unsigned seed = 0; seed < 150; ++seed) {
        const int order = seed % 3 == 0 ? 2 : 1;
        CAPTURE(seed, order);
        const Tensors inputs = inputs_for(seed);
        Program program({{"a", {inputs[0].shape(), DType::Float64}}, {"b", {inputs[1].shape(), DType::Float64}}},
                        [&](const NamedTensors& in) -> NamedTensors {
                            return {{"y", concat(derivatives<WithWrites>(seed, {in.at("a"), in.at("b")}, order))}};
                        });
        program.run({{"a", inputs[0] * 2}, {"b", inputs[1] + 1}});
        REQUIRE(same_bits(program.run({{"a", inputs[0]}, {"b", inputs[1]}}).at("y"),
                          concat(derivatives<WithWrites>(seed, inputs, order))));
    }
}
