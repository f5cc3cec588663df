#include "tilegrad/optim/lbfgs.hpp"

#include <algorithm>
#include <cmath>

#include "tilegrad/autograd/tape.hpp"
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/ops/common/common.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/shape/concat.hpp"
#include "tilegrad/optim/group.hpp"
#include "tilegrad/optim/line_search.hpp"

namespace tilegrad::optim {
namespace {

constexpr std::string_view lbfgs_name = "LBFGS";

double dot_of(const Tensor& a, const Tensor& b) { return (a * b).sum().item<double>(); }
double largest_of(const Tensor& x) { return x.abs().max().item<double>(); }

/// The parameters as one vector, and the loss as a function of that.
class Objective {
public:
    Objective(Tensors parameters, DType dtype, const std::function<Tensor()>& closure)
        : parameters_(std::move(parameters)), dtype_(dtype), closure_(closure) {}

    Tensor position() const {
        return joined([](const Tensor& parameter) { return parameter.detach(); });
    }
    void move_to(const Tensor& position) const {
        for (std::int64_t begin = 0; const Tensor& parameter : parameters_) {
            const Tensor own = position.slice(0, begin, begin + parameter.numel());
            if (parameter.requires_grad()) parameter.detach().copy_from(own.reshape(parameter.shape()));
            begin += parameter.numel();
        }
    }

    /// At the present position.
    detail::Probe evaluate() {
        for (const Tensor& parameter : parameters_) parameter.set_grad({});
        const Tensor loss = closure_();
        detail::require(loss.defined() && loss.numel() == 1 && std::ranges::any_of(parameters_, has_gradient),
                        lbfgs_name,
                        "expected the closure to make a Tape, call tape.backward(loss), and return the loss");
        detail::require_readable(lbfgs_name, loss, "Take another optimizer");
        if (calls++ == 0) first_loss = loss.detach();
        return {.loss = loss.item<double>(), .gradient = joined([](const Tensor& parameter) {
                                                 return has_gradient(parameter) ? parameter.grad().detach()
                                                                                : zeros_like(parameter);
                                             })};
    }

    std::int64_t calls = 0;
    Tensor first_loss;

private:
    static bool has_gradient(const Tensor& x) { return x.requires_grad() && x.grad().defined(); }

    Tensor joined(Tensor (*part_of)(const Tensor&)) const {
        Tensors parts;
        for (const Tensor& parameter : parameters_) parts.push_back(part_of(parameter).flatten());
        return concat(parts).to(dtype_);
    }

    Tensors parameters_;
    DType dtype_;
    const std::function<Tensor()>& closure_;
};

}  // namespace

LBFGS::LBFGS(const Tensors& parameters, const LBFGSOptions& options) : options_(options) {
    detail::require(std::isfinite(options.lr) && options.lr >= 0, lbfgs_name,
                    "lr is {}, expected a finite value of 0 or more", options.lr);
    options_.max_eval = options.max_eval.value_or(std::min(options.max_iter, detail::max_elements) * 5 / 4);
    detail::require(options.max_iter > 0 && options.history_size > 0 && *options_.max_eval > 0, lbfgs_name,
                    "max_iter is {}, max_eval {} and history_size {}; expected 1 or more of each", options.max_iter,
                    *options_.max_eval, options.history_size);
    add(parameters, {.name = lbfgs_name, .pace = {options.lr}});
    std::int64_t count = 0;
    DType dtype = DType::Float32;
    for (const Tensor& parameter : parameters) {
        detail::require(size_of(parameter.dtype()) > 2, lbfgs_name,
                        "a parameter is {}, which is too coarse for it; expected float32 or float64",
                        parameter.dtype());
        count += parameter.numel();
        dtype = promote(dtype, parameter.dtype());
    }
    // The history is a ring of the moves, the changes in the gradient, and the reciprocals of their products.
    own_state_ = {{"moves", zeros({options.history_size, count}, dtype)},
                  {"changes", zeros({options.history_size, count}, dtype)},
                  {"ro", zeros({options.history_size}, DType::Float64)},
                  {"pairs", zeros({}, DType::Int64)},
                  {"last_move", zeros({count}, dtype)},
                  {"last_gradient", zeros({count}, dtype)}};
}

void LBFGS::update_all() {
    detail::fail(lbfgs_name, "it has to work out the loss again and again; call its own step(closure)");
}

Tensor LBFGS::direction_for(const Tensor& gradient) {
    const Tensor& moves = own_state_["moves"];
    const Tensor& changes = own_state_["changes"];
    const std::int64_t room = options_.history_size;
    auto pairs = std::clamp<std::int64_t>(own_state_["pairs"].item<std::int64_t>(), 0, detail::max_elements);
    const Tensor change = gradient - own_state_["last_gradient"];
    // A pair without curvature would spoil the estimate.
    if (const double curvature = dot_of(change, own_state_["last_move"]); curvature > 1e-10) {
        moves[pairs % room] = own_state_["last_move"];
        changes[pairs % room] = change;
        own_state_["ro"][pairs % room] = 1 / curvature;
        own_state_["pairs"].fill(++pairs);
    }
    own_state_["last_gradient"].copy_from(gradient);
    own_state_["last_move"].fill(0);

    Tensor direction = -gradient;
    if (pairs == 0) return direction;
    const auto ro = own_state_["ro"].to_vector<double>();
    std::vector<double> shares(room);
    const std::int64_t oldest = std::max<std::int64_t>(pairs - room, 0);
    for (std::int64_t i = pairs - 1; i >= oldest; --i) {
        shares[i % room] = ro[i % room] * dot_of(moves[i % room], direction);
        direction = direction - changes[i % room] * shares[i % room];
    }
    const std::int64_t newest = (pairs - 1) % room;
    direction = direction / (ro[newest] * dot_of(changes[newest], changes[newest]));
    for (std::int64_t i = oldest; i < pairs; ++i)
        direction =
            direction + moves[i % room] * (shares[i % room] - ro[i % room] * dot_of(changes[i % room], direction));
    return direction;
}

Tensor LBFGS::step(const std::function<Tensor()>& closure) {
    detail::require(closure != nullptr, lbfgs_name, "the closure is empty");
    const NoGrad untracked;
    const Tensor& iterations = group_at(0).steps;
    Objective objective(parameters(), own_state_["moves"].dtype(), closure);
    detail::Probe here = objective.evaluate();
    for (std::int64_t turn = 1; here.gradient.numel() > 0; ++turn) {
        const double steepest = largest_of(here.gradient);
        detail::require(std::isfinite(here.loss + steepest), lbfgs_name,
                        "the loss is {} and the gradient reaches {}; expected finite ones. If a step led there, "
                        "give LineSearch::StrongWolfe or a lower lr",
                        here.loss, steepest);
        if (steepest <= options_.tolerance_grad) break;
        const Tensor direction = direction_for(here.gradient);
        const bool is_first = iterations[0].item<std::int64_t>() == 0;
        iterations.copy_from(iterations + 1);
        here.distance = 0;
        here.slope = dot_of(here.gradient, direction);
        if (here.slope > -options_.tolerance_change) break;

        const Tensor origin = objective.position();
        const auto probe = [&](double distance) {
            objective.move_to(origin + direction * distance);
            detail::Probe there = objective.evaluate();
            there.distance = distance;
            there.slope = dot_of(there.gradient, direction);
            return there;
        };
        const double reach = largest_of(direction);
        detail::Probe next{.distance =
                               lr() * (is_first ? std::min(1.0, 1 / here.gradient.abs().sum().item<double>()) : 1)};
        if (options_.line_search_fn == LineSearch::StrongWolfe) {
            next = detail::strong_wolfe_search(probe, here, next.distance, 1e-9 / reach,
                                               *options_.max_eval - objective.calls);
        } else if (turn < options_.max_iter) {
            next = probe(next.distance);
        }
        own_state_["last_move"].copy_from(direction * next.distance);
        objective.move_to(origin + own_state_["last_move"]);
        if (turn == options_.max_iter || objective.calls >= *options_.max_eval ||
            reach * next.distance <= options_.tolerance_change ||
            std::abs(next.loss - here.loss) < options_.tolerance_change)
            break;
        here = std::move(next);
    }
    return objective.first_loss;
}

}  // namespace tilegrad::optim
