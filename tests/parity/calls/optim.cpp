#include "parity/calls.hpp"
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/optim/clip.hpp"
#include "tilegrad/optim/schedule.hpp"

namespace tilegrad::parity {
namespace {

template <class Options>
Options adam_options(const Json& o) {
    const Options given;
    return {option(o, "lr", given.lr), option(o, "betas", given.betas), option(o, "eps", given.eps),
            option(o, "weight_decay", given.weight_decay), option(o, "amsgrad", given.amsgrad)};
}

/// An option that is missing keeps our default, so that the defaults are compared too.
optim::Optimizer optimizer_for(const Tensors& parameters, const Json& o) {
    if (o["name"] == "Adam") return optim::Adam(parameters, adam_options<optim::AdamOptions>(o));
    if (o["name"] == "AdamW") return optim::AdamW(parameters, adam_options<optim::AdamWOptions>(o));
    if (o["name"] == "SGD") {
        const optim::SGDOptions given;
        return optim::SGD(parameters,
                          {option(o, "lr", given.lr), option(o, "momentum", given.momentum),
                           option(o, "dampening", given.dampening), option(o, "weight_decay", given.weight_decay),
                           option(o, "nesterov", given.nesterov)});
    }
    const optim::RMSpropOptions given;
    return optim::RMSprop(parameters,
                          {option(o, "lr", given.lr), option(o, "alpha", given.alpha), option(o, "eps", given.eps),
                           option(o, "weight_decay", given.weight_decay), option(o, "momentum", given.momentum),
                           option(o, "centered", given.centered)});
}

optim::Curve curve_for(const Json& o) {
    if (o["name"] == "StepLR") return optim::step_decay(o["step_size"], o["gamma"]);
    if (o["name"] == "MultiStepLR") return optim::milestone_decay(o["milestones"].get<Ints>(), o["gamma"]);
    if (o["name"] == "CosineAnnealingLR") return optim::cosine(o["T_max"], o["eta_min"]);
    if (o["name"] == "LinearLR") return optim::warm_up(o["total_iters"], curve_for(o["then"]), o["start_factor"]);
    if (o["name"] == "OneCycleLR") {
        const optim::OneCycleOptions given;
        return optim::one_cycle(o["total_steps"], {.pct_start = option(o, "pct_start", given.pct_start),
                                                   .cycle_momentum = o["cycle_momentum"],
                                                   .div_factor = option(o, "div_factor", given.div_factor)});
    }
    return optim::constant();
}

/// Takes two parameters, then the gradients of each for every step. Gives the last parameters and the rates.
Tensors steps(const Tensors& x, const Json& o) {
    const Tensors parameters{x[0].detach().clone().set_requires_grad(), x[1].detach().clone().set_requires_grad()};
    optim::Optimizer optimizer = optimizer_for(parameters, o["optimizer"]);
    optim::Schedule schedule(optimizer, curve_for(o["schedule"]));
    std::vector<double> rates;
    for (std::int64_t step = 0; step < x[2].size(0); ++step) {
        parameters[0].set_grad(x[2].detach()[step]);
        if (step >= o["second_joins_at"]) parameters[1].set_grad(x[3].detach()[step]);
        if (o.contains("max_norm")) optim::clip_grad_norm(parameters, o["max_norm"], o["norm_type"]);
        if (o.contains("clip_value")) optim::clip_grad_value(parameters, o["clip_value"]);
        rates.push_back(optimizer.lr() / o["lr_unit"].get<double>());
        optimizer.step();
        optimizer.zero_grad();
        schedule.step();
    }
    return {parameters[0].detach(), parameters[1].detach(), from_vector(rates, {std::ssize(rates)})};
}

const Calls optimizers = {{"optim.steps", steps}};

}  // namespace
}  // namespace tilegrad::parity
