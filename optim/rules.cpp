// Each optimizer's options, checked and turned into an UpdateRule.
#include <cmath>

#include "tilegrad/framework/fail.hpp"
#include "tilegrad/optim/group.hpp"
#include "tilegrad/optim/optimizer.hpp"

namespace tilegrad::optim {
namespace {

using detail::Pace;
using detail::UpdateConstants;
using detail::UpdateRule;
using Method = detail::primitive::Update::Method;
using NamedValues = std::initializer_list<std::pair<std::string_view, double>>;

void require_not_negative(std::string_view optimizer, NamedValues options) {
    for (const auto& [option, value] : options) {
        detail::require(std::isfinite(value) && value >= 0, optimizer,
                        "{} is {}, expected a finite value of 0 or more", option, value);
    }
}

void require_decay_rates(std::string_view optimizer, NamedValues options) {
    for (const auto& [option, value] : options) {
        detail::require(value >= 0 && value < 1, optimizer, "{} is {}, expected a value in [0, 1)", option, value);
    }
}

UpdateRule adam_rule(std::string_view name, const AdamOptions& options, bool decoupled) {
    require_not_negative(name, {{"lr", options.lr}, {"eps", options.eps}, {"weight_decay", options.weight_decay}});
    require_decay_rates(name, {{"betas[0]", options.betas[0]}, {"betas[1]", options.betas[1]}});
    UpdateRule rule{.name = name,
                    .pace = {options.lr, options.betas[0]},
                    .method = options.amsgrad ? Method::AmsGrad : Method::Adam,
                    .state_names = {"exp_avg", "exp_avg_sq"},
                    .has_momentum = true};
    if (options.amsgrad) rule.state_names.emplace_back("max_exp_avg_sq");
    rule.constants = [options, decoupled](Pace pace, std::int64_t step) {
        const auto filled = [step](double beta) { return 1 - std::pow(beta, static_cast<double>(step)); };
        return UpdateConstants{.step_size = pace.lr / filled(pace.momentum),
                               .weight_decay = decoupled ? 0 : options.weight_decay,
                               .shrink = decoupled ? 1 - pace.lr * options.weight_decay : 1,
                               .gradient_weight = 1 - pace.momentum,
                               .square_rate = 1 - options.betas[1],
                               .root_scale = 1 / std::sqrt(filled(options.betas[1])),
                               .eps = options.eps};
    };
    return rule;
}

}  // namespace

void SGD::add_group(const Tensors& parameters, const SGDOptions& options) {
    require_not_negative("SGD", {{"lr", options.lr},
                                 {"momentum", options.momentum},
                                 {"dampening", options.dampening},
                                 {"weight_decay", options.weight_decay}});
    detail::require(!options.nesterov || (options.momentum > 0 && options.dampening == 0), "SGD",
                    "nesterov needs a momentum above 0 and no dampening, got momentum {} and dampening {}",
                    options.momentum, options.dampening);
    UpdateRule rule{.name = "SGD", .pace = {options.lr, options.momentum}, .method = Method::Sgd};
    if (options.momentum > 0) {
        rule.method = options.nesterov ? Method::Nesterov : Method::Momentum;
        rule.state_names = {"momentum_buffer"};
        rule.has_momentum = true;
    }
    rule.constants = [options](Pace pace, std::int64_t step) {
        // The velocity starts as the first gradient, undampened.
        return UpdateConstants{.step_size = pace.lr,
                               .weight_decay = options.weight_decay,
                               .momentum = pace.momentum,
                               .gradient_weight = step == 1 ? 1 : 1 - options.dampening};
    };
    add(parameters, std::move(rule));
}

void Adam::add_group(const Tensors& parameters, const AdamOptions& options) {
    add(parameters, adam_rule("Adam", options, false));
}

void AdamW::add_group(const Tensors& parameters, const AdamWOptions& options) {
    const AdamOptions same{options.lr, options.betas, options.eps, options.weight_decay, options.amsgrad};
    add(parameters, adam_rule("AdamW", same, true));
}

void RMSprop::add_group(const Tensors& parameters, const RMSpropOptions& options) {
    require_not_negative("RMSprop", {{"lr", options.lr},
                                     {"eps", options.eps},
                                     {"weight_decay", options.weight_decay},
                                     {"momentum", options.momentum}});
    require_decay_rates("RMSprop", {{"alpha", options.alpha}});
    const bool has_momentum = options.momentum > 0;
    UpdateRule rule{.name = "RMSprop",
                    .pace = {options.lr, options.momentum},
                    .method = options.centered
                                  ? (has_momentum ? Method::CenteredRmsPropMomentum : Method::CenteredRmsProp)
                                  : (has_momentum ? Method::RmsPropMomentum : Method::RmsProp),
                    .state_names = {"square_avg"},
                    .has_momentum = has_momentum};
    if (options.centered) rule.state_names.emplace_back("grad_avg");
    if (has_momentum) rule.state_names.emplace_back("momentum_buffer");
    rule.constants = [options](Pace pace, std::int64_t /*step*/) {
        return UpdateConstants{.step_size = pace.lr,
                               .weight_decay = options.weight_decay,
                               .momentum = pace.momentum,
                               .square_rate = 1 - options.alpha,
                               .eps = options.eps};
    };
    add(parameters, std::move(rule));
}

}  // namespace tilegrad::optim
