// Draws training steps, and holds each compiled one against the same function run eagerly.
#include <random>

#include "support/testing.hpp"
#include "support/warnings.hpp"
#include "tilegrad/tilegrad.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;

namespace {

/// One drawn function with its state. Two of the same seed are twins.
class DrawnStep {
public:
    explicit DrawnStep(unsigned seed) : seed_(seed) {
        std::mt19937 sizes(seed);
        images_ = 1 + sizes() % 3;
        side_ = std::array{2, 5, 12}[sizes() % 3];
        columns_ = std::array{3, 32, 64, 136}[sizes() % 4];
        manual_seed(seed);
        for (int i = 0; i < 2; ++i) {
            matrices_.push_back((randn({columns_, columns_}) / columns_).set_requires_grad(i == 0));
            filters_.push_back((randn({columns_, columns_, 3, 3}) / (3 * columns_)).set_requires_grad(i == 0));
            vectors_.push_back(randn({columns_}).set_requires_grad(i == 0));
        }
        running_ = {zeros({columns_}), ones({columns_})};
        carried_ = randn({rows(), columns_});
        optimizer_ = optim::Adam({matrices_[0], filters_[0], vectors_[0]}, {.lr = 0.01});
    }

    std::int64_t rows() const { return images_ * side_ * side_; }
    Tensor input() const { return randn({rows(), columns_}); }
    void change_frozen_weights() const {
        for (const Tensor& weight : {matrices_[1], filters_[1], vectors_[1]}) weight.copy_from(weight * 0.75);
    }

    Tensors operator()(const Tensor& x) {
        random_.seed(seed_);
        Tape tape;
        values_ = {x, x * vectors_[0], carried_.clone()};
        for (unsigned count = 4 + draw(24); count > 0; --count) values_.push_back(drawn_op());
        const Tensor loss = mean(square(values_.back().to(DType::Float32) + any())) + sum(values_[1]) * 1e-3;
        Tensors results{loss.detach(), any().detach(), sum(any(), {0}).detach()};
        const Tensor next = tanh(any().detach());
        values_.clear();
        if (draw(5) > 0) {
            tape.backward(loss);
            if (draw(4) == 0) optim::clip_grad_norm({matrices_[0], vectors_[0]}, 0.1);
            optimizer_->step();
            if (draw(3) > 0) optimizer_->zero_grad();
        }
        if (draw(2) == 0) carried_.copy_from(next);
        return results;
    }

    Tensors state() const {
        Tensors all{matrices_[0], filters_[0], vectors_[0], running_[0], running_[1], carried_};
        for (const auto& [name, x] : optimizer_->state_dict()) all.push_back(x);
        for (const Tensor& weight : {matrices_[0], filters_[0], vectors_[0]}) {
            if (weight.grad().defined()) all.push_back(weight.grad());
        }
        return all;
    }

private:
    unsigned draw(std::size_t count) { return random_() % count; }
    /// Mostly a recent value, as in a model.
    Tensor any() {
        const std::size_t back = draw(3) > 0 ? draw(2) : draw(values_.size());
        return values_[values_.size() - 1 - back].to(DType::Float32);
    }
    Tensor as_images(const Tensor& x) const {
        return permute(reshape(x, {images_, side_, side_, columns_}), {0, 3, 1, 2});
    }
    Tensor as_rows(const Tensor& x) const { return reshape(permute(x, {0, 2, 3, 1}), {rows(), columns_}); }

    Tensor drawn_op() {
        const Tensor a = any();
        const Tensor b = any();
        const Tensor& matrix = matrices_[draw(2)];
        const Tensor& filter = filters_[draw(2)];
        const Tensor& vector = vectors_[draw(2)];
        const std::int64_t half = columns_ / 2;
        switch (draw(26)) {
            case 0: return relu(a + b);
            case 1: return gelu(a);
            case 2: return silu(a) * tanh(b);
            case 3: return sigmoid(a) - sigmoid(a) * sigmoid(b);
            case 4: return a * 0.0 + a * -0.0 + 0.5 * a;
            case 5: return a * vector + exp(vector);
            case 6: return a - mean(b, {1}, true);
            case 7: return a / (1 + mean(abs(b)));
            case 8: return where(a > b, a, b * 0.5);
            case 9: return a.to(DType::BFloat16) * b.to(DType::BFloat16);
            case 10: return tanh(a.to(DType::Float64)) + b;
            case 11: return linear(gelu(linear(a, matrix, vector)), matrices_[0]) + a;
            case 12: return relu(matmul(a, transpose(matrix * 2, 0, 1)) + b);
            case 13: return as_rows(relu(conv(as_images(a), filter, vector, {.padding = {1}}))) + b;
            case 14:
                return as_rows(relu(
                    batch_norm(as_images(a), running_[0], running_[1], vector, vectors_[0], {.training = true})));
            case 15: return layer_norm(a, {columns_}, vector) + b;
            case 16: return softmax(a * b, draw(2));
            case 17: return dropout(a, 0.25) + b;
            case 18: return concat({slice(a, 1, half, columns_) * 2, tanh(slice(b, 1, 0, half))}, 1);
            case 19: return transpose(transpose(a, 0, 1).contiguous() + 1, 0, 1) * b;
            case 20: return a + index_select(b, 0, randint(0, rows(), {rows()}));
            case 21: return nn::recompute([](const Tensors& x) { return tanh(exp(-abs(x[0])) * x[1]); }, {a, b});
            case 22: return a + mse_loss(a * 2, b);
            case 23: return as_rows(avg_pool(as_images(a), {.kernel = {3}, .stride = {1}, .padding = {1}})) * 2;
            default: break;
        }
        Tensor written = a * 1.5;
        if (draw(2) == 0) written[0] = b[-1];
        written += b;
        return written;
    }

    unsigned seed_;
    std::mt19937 random_;
    std::int64_t images_;
    std::int64_t side_;
    std::int64_t columns_;
    // The first of each is trained, and the second is frozen.
    Tensors matrices_;
    Tensors filters_;
    Tensors vectors_;
    Tensors running_;
    Tensor carried_;
    std::optional<optim::Optimizer> optimizer_;
    Tensors values_;
};

/// The results of four steps, and the state after them.
Tensors history_of(const DrawnStep& drawn, const std::function<Tensors(const Tensor&)>& step) {
    Tensors history;
    for (int i = 0; i < 4; ++i) {
        if (i == 2) drawn.change_frozen_weights();
        for (const Tensor& y : step(drawn.input())) history.push_back(y);
    }
    for (const Tensor& x : drawn.state()) history.push_back(x);
    return history;
}

constexpr std::array all_passes{&ProgramPasses::drop_dead,     &ProgramPasses::merge_repeated,
                                &ProgramPasses::hoist,         &ProgramPasses::recompute,
                                &ProgramPasses::update_early,  &ProgramPasses::fuse,
                                &ProgramPasses::write_in_place};

ProgramPasses passes_in(unsigned mask) {
    ProgramPasses passes;
    for (std::size_t i = 0; i < all_passes.size(); ++i) passes.*all_passes[i] = ((mask >> i) & 1U) != 0;
    return passes;
}

struct Trial {
    unsigned seed;
    Tensors expected;

    explicit Trial(unsigned own_seed) : seed(own_seed) {
        DrawnStep eager(seed);
        expected = history_of(eager, std::ref(eager));
    }

    /// The listing and the memory of the program.
    std::pair<std::string, ProgramMemory> check(const ProgramOptions& options) const {
        DrawnStep drawn(seed);
        auto step = compile(std::ref(drawn), {options});
        const Tensors actual = history_of(drawn, std::ref(step));
        REQUIRE(actual.size() == expected.size());
        for (std::size_t i = 0; i < actual.size(); ++i) {
            const Verdict verdict = same_bits(actual[i], expected[i]);
            if (!verdict) FAIL("seed " << seed << ", tensor " << i << ": " << verdict << '\n' << step.program());
        }
        return {step.program().listing(), step.program().memory()};
    }
};

unsigned seeds(unsigned usual) {
    const char* asked = std::getenv("TILEGRAD_SEEDS");
    return asked != nullptr ? std::stoul(asked) : usual;
}

}  // namespace

TEST_CASE("drawn steps have the bits of eager code, with each pass on and off") {
    constexpr unsigned all = (1U << all_passes.size()) - 1;
    std::string listings;
    for (unsigned seed = 0; seed < seeds(42); ++seed) {
        // Small tiles make even small results worth recomputing, and cut sums into stages.
        const DeviceScope scope(Device({.tile_memory = std::array<std::size_t, 3>{0, 512, 8192}[seed % 3]}));
        const Trial trial(seed);
        const unsigned one = 1U << (seed % all_passes.size());
        for (const unsigned mask : {one, all & ~one, (seed * 37) & all}) {
            CAPTURE(mask);
            trial.check({.passes = passes_in(mask)});
        }
        listings += trial.check({}).first;
    }
    for (const char* sign :
         {"hoisted", "recomputed", "linear+gelu", "conv+relu", "batch_norm+relu", "+sum", "gelu+gelu"}) {
        CAPTURE(sign);
        CHECK(listings.find(sign) != std::string::npos);
    }
}

TEST_CASE("drawn steps have the same bits under a limit of memory, or are refused") {
    const Warnings says_the_cost;
    int fitted = 0;
    for (unsigned seed = 1000; seed < 1000 + seeds(24); ++seed) {
        const DeviceScope scope(seed % 4 == 0 ? Device({.tiles = 8, .tile_memory = 64 << 10, .isolated = true})
                                              : Device());
        const Trial trial(seed);
        const ProgramMemory usual = trial.check({}).second;
        const std::size_t limit = usual.total_bytes() - usual.arena_bytes / 8;
        try {
            const ProgramMemory memory = trial.check({.memory = limit}).second;
            CHECK(memory.total_bytes() <= limit);
            ++fitted;
        } catch (const Error& error) {
            CHECK_THAT(error.what(), Catch::Matchers::StartsWith("Program: it needs"));
        }
    }
    CHECK(fitted >= 6);
}
