// Linear algebra, Fourier transforms and distributions. PyTorch's answers are in tests/parity.
#include <cmath>
#include <numbers>

#include "support/testing.hpp"
#include "tilegrad/tilegrad.hpp"

namespace tilegrad::testing {
namespace {

using namespace distributions;

TEST_CASE("large triangles are factorized and solved in halves") {
    manual_seed(1);
    const Tensor root = (randn({2, 150, 150}, DType::Float64) / 30 + 2 * eye(150)).tril();
    const Tensor x = randn({2, 150, 40}, DType::Float64);
    CHECK(close(linalg::cholesky(root.matmul(root.transpose())), root, 1e-12));
    CHECK(close(linalg::solve_triangular(root, root.matmul(x), {}), x, 1e-12));
    CHECK(close(linalg::solve_triangular(root.transpose(), root.transpose().matmul(x), {.upper = true}), x, 1e-12));

    // The first term is the logarithm of the determinant, whose gradient is the inverse.
    const Tensor a = root.matmul(root.transpose()).set_requires_grad();
    Tape tape;
    const Tensor factor = linalg::cholesky(a);
    const Tensor loss = 2 * factor.diagonal(0, 1, 2).log().sum() + (factor.matmul(factor.transpose()) * root).sum();
    CHECK(close(tape.gradient(loss, {a})[0], linalg::inv(a) + (root + root.transpose()) / 2, 1e-10));
}

TEST_CASE("a full svd has square factors, and a gradient through the extra vectors") {
    manual_seed(2);
    const Tensor a = randn({2, 5, 2}, DType::Float64);
    const auto [u, s, vh] = linalg::svd(a);
    CHECK(close(u.matmul(u.transpose()), eye(5, DType::Float64).expand({2, 5, 5}), 1e-12));
    CHECK(close((u[{Ellipsis, Slice(0, 2)}] * s.unsqueeze(1)).matmul(vh), a, 1e-12));
    const auto null_space = [](const Tensors& x) {
        const Tensor rows = linalg::svd(x[0].transpose()).vh[{Slice(), Slice(2)}];
        return rows.transpose().matmul(rows);
    };
    CHECK(check_grad(null_space, {a}));
}

TEST_CASE("equal eigenvalues and empty matrices") {
    const Tensor a = eye(3).set_requires_grad();
    Tape tape;
    CHECK(close(tape.gradient(linalg::eigh(a).eigenvalues.sum() + linalg::svd(a).s.sum(), {a})[0], 2 * eye(3)));
    CHECK(has_values(linalg::slogdet(zeros({0, 0})).sign, {1}));
    CHECK(has_values(linalg::slogdet(ones({2, 2})).sign, {0}));
    CHECK(linalg::inv(zeros({0, 2, 2})).shape() == Shape{0, 2, 2});
    CHECK(linalg::cholesky(zeros({0, 40, 40})).shape() == Shape{0, 40, 40});
}

TEST_CASE("bad matrices are named") {
    const Tensor pair = stack(eye(2), ones({2, 2}));
    CHECK_FAILS(linalg::inv(pair), "inv", "matrix 1", "singular");
    CHECK_FAILS(linalg::solve(pair, ones({2})), "solve", "singular");
    CHECK_FAILS(linalg::solve(eye(2), ones({3, 1})), "solve", "(2, 2)", "(3, 1)");
    CHECK_FAILS(linalg::solve_triangular(zeros({2, 2}), eye(2), {}), "solve_triangular", "singular");
    CHECK_FAILS(linalg::cholesky(pair), "cholesky", "matrix 1", "positive definite");
    CHECK_FAILS(linalg::eigh(ones({2, 2}).tril()), "eigh", "not symmetric");
    CHECK_FAILS(linalg::svd(pair / 0), "svd", "NaN");
    CHECK_FAILS(linalg::slogdet(ones({2, 3})), "slogdet", "(2, 3)");
    CHECK_FAILS(linalg::qr(ones({2})), "qr", "(2)");
}

TEST_CASE("rfft is the sum that defines it, and istft undoes stft") {
    manual_seed(3);
    for (const std::int64_t n : {1, 2, 97, 400, 1024}) {
        const Tensor x = randn({130, n}, DType::Float64);
        const Tensor angles =
            outer(arange(n), arange(n / 2 + 1)).remainder(n).to(DType::Float64) * (-2 * std::numbers::pi / n);
        CHECK(close(fft::rfft(x), stack(x.matmul(angles.cos()), x.matmul(angles.sin()), -1), 1e-10));
        CHECK(close(fft::irfft(fft::rfft(x), n), x, 1e-12));
    }
    const Tensor sound = randn({2, 3, 5000});
    const fft::StftOptions options{.hop_length = 160, .window = fft::hann_window(400), .length = 5000};
    CHECK(close(fft::istft(fft::stft(sound, 512, options), 512, options), sound, 1e-5));
}

TEST_CASE("bad signals are named") {
    CHECK_FAILS(fft::irfft(ones({4, 3})), "irfft", "(4, 3)", "last axis of 2");
    CHECK_FAILS(fft::rfft(ones({3, 0})), "rfft", "0 points");
    CHECK_FAILS(fft::rfft2(ones({3, 3}), {3}), "rfft2", "two");
    CHECK_FAILS(fft::stft(ones({100}), 512), "stft", "(100)", "512");
    CHECK_FAILS(fft::stft(ones({100}), 8, {.window = ones({9})}), "stft", "win_length 9");
    CHECK_FAILS(fft::istft(ones({5, 3, 2}), 8, {.window = fft::hann_window(8), .center = false}), "istft",
                "leave a sample out");
}

TEST_CASE("samples have the moments of their distribution") {
    manual_seed(4);
    const Shape many{40'000};
    const Tensor normal = Normal(floats({1, -2}, {2}), 0.5).sample(many);
    CHECK(has_values(concat(normal.mean(0), normal.std(0)), {1, -2, 0.5, 0.5}, 0.01));
    const Tensor classes = Categorical({.probs = floats({1, 0, 3, 2, 2, 0}, {2, 3})}).sample(many);
    CHECK(has_values(classes.one_hot(3).mean(0), {0.25, 0, 0.75, 0.5, 0.5, 0}, 0.01));
    CHECK(has_values(Bernoulli({.logits = floats({std::log(3.0F), INFINITY}, {2})}).sample(many).mean(0), {0.75, 1},
                     0.01));
}

TEST_CASE("the samples of a Beta have its moments, and their gradients those of its mean") {
    manual_seed(5);
    const Tensor a = floats({0.05F, 0.7F, 3, 90, 400}, {5}).set_requires_grad();
    const Tensor b = floats({0.1F, 2, 1, 120, 30}, {5}).set_requires_grad();
    Tape tape;
    const Tensor draws = Beta(a, b).rsample({8000});
    const Tensors slopes = tape.gradient(draws.mean(0).sum(), {a, b});
    const Tensor total = (a + b).square();
    const Tensor all_ones = ones({5});
    CHECK(close(draws.mean(0), a / (a + b), 0.015));
    CHECK(close(draws.var(0) / (a * b / total / (a + b + 1)), all_ones, 0.06));
    CHECK(close(slopes[0] / (b / total), all_ones, 0.08));
    CHECK(close(slopes[1] / (-a / total), all_ones, 0.08));
    CHECK(isfinite(Beta(a, b).log_prob(draws)).all().item<bool>());
}

TEST_CASE("a masked class has no share in an entropy or its gradient") {
    const Tensor logits = floats({0, -INFINITY, 0}, {3}).set_requires_grad();
    Tape tape;
    const Categorical choice({.logits = logits});
    const Tensor total = choice.entropy() + kl_divergence(choice, choice);
    CHECK(has_values(total, {std::numbers::ln2}, 1e-6));
    CHECK(has_values(tape.gradient(total, {logits})[0], {0, 0, 0}, 1e-6));
}

TEST_CASE("bad parameters of distributions are named") {
    CHECK_FAILS(Normal(0, -1), "Normal", "scale");
    CHECK_FAILS(Categorical({.probs = floats({1, -1}, {2})}), "Categorical", ".logits");
    CHECK_FAILS(Categorical({.probs = zeros({2})}), "Categorical", "no class");
    CHECK_FAILS(Categorical({.logits = zeros({2})}).log_prob(full({}, 2)), "log_prob", "class");
    CHECK_FAILS(Bernoulli(Chances{}), "Bernoulli", "either");
    CHECK_FAILS(Bernoulli({.probs = ones({})}).log_prob(full({}, 0.5)), "Bernoulli", "neither");
    CHECK_FAILS(Beta(0, 1), "Beta", "concentration");
}

TEST_CASE("a NaN spoils the Fourier transform of its own signal only") {
    const Tensor signals = ones({3, 8});
    signals[{1, 2}] = std::nan("");
    const Tensor spectra = fft::rfft(signals);
    CHECK(isnan(spectra).any(2).any(1).to_vector<int>() == std::vector{0, 1, 0});
    CHECK(isnan(fft::irfft(spectra)).any(1).to_vector<int>() == std::vector{0, 1, 0});
}

TEST_CASE("ill-conditioned and badly scaled matrices keep their digits") {
    const Tensor x = linspace(0, 5, 300, DType::Float64);
    const Tensor covariance = exp((x.unsqueeze(1) - x).square() / -2) + 1e-12 * eye(300, DType::Float64);
    const Tensor factor = linalg::cholesky(covariance);
    CHECK(close(factor.matmul(factor.t()), covariance, 1e-14));

    const Tensor a = from_vector<double>({2, 1, 1, 2}, {2, 2});
    for (const double scale : {1e-200, 1e200})
        CHECK(has_values(linalg::qr(a * scale).r / scale * std::sqrt(5), {-5, -4, 0, 3}, 1e-14));
    CHECK_FAILS(linalg::inv(arange(1.0, 10.0).reshape({3, 3})), "inv", "singular");
    CHECK(has_values(linalg::inv(from_vector<double>({1, 0x1p-80}, {2}).diag()), {1, 0, 0, 0x1p80}));
}

TEST_CASE("a Normal that was made before the tape gives its parameters gradients") {
    const Tensor loc = zeros({}).set_requires_grad();
    const Normal prior(loc, ones({2}));
    Tape tape;
    CHECK(has_values(tape.gradient(prior.log_prob(floats({1, 2}, {2})).sum(), {loc})[0], {3}));
}

}  // namespace
}  // namespace tilegrad::testing
