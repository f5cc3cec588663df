#include "parity/cases.hpp"

#include <cmath>

#include "tilegrad/autograd/tape.hpp"
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/format.hpp"
#include "tilegrad/io/safetensors.hpp"

namespace tilegrad::parity {
namespace {

std::string describe(const Tensor& x) { return fmt::format("{} {}", to_string(x.dtype()), to_string(x.shape())); }

std::string difference(const std::string& what, const Tensor& ours, const Tensor& theirs, const Json& record) {
    if (ours.dtype() != theirs.dtype() || ours.shape() != theirs.shape()) {
        return fmt::format("{} is {}, the peer's {}", what, describe(ours), describe(theirs));
    }
    const double rtol = record.at("rtol");
    const double atol = record.at("atol");
    const std::vector<double> got = ours.to_vector<double>();
    const std::vector<double> wanted = theirs.to_vector<double>();
    for (std::size_t i = 0; i < got.size(); ++i) {
        const bool agree = std::isfinite(wanted[i])
                               ? std::abs(got[i] - wanted[i]) <= atol + rtol * std::abs(wanted[i])
                               : got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]));
        if (!agree) return fmt::format("element {} of {} is {}, the peer's {}", i, what, got[i], wanted[i]);
    }
    return {};
}

std::string first_difference(const Case& question, const Answer& ours) {
    if (question.record.at("refused")) return ours.error.empty() ? "we accept what the peer refuses" : "";
    if (!ours.error.empty()) return "we refuse: " + ours.error;
    if (ours.outputs.size() != question.outputs.size()) {
        return fmt::format("{} outputs, the peer has {}", ours.outputs.size(), question.outputs.size());
    }
    std::string found;
    for (std::size_t i = 0; i < question.outputs.size() && found.empty(); ++i) {
        found = difference(fmt::format("output {}", i), ours.outputs[i], question.outputs[i], question.record);
    }
    for (std::size_t i = 0; i < question.grads.size() && found.empty(); ++i) {
        if (!question.grads[i].defined()) continue;
        if (!ours.grads[i].defined()) return fmt::format("no gradient {}, as the first output does not fit dy", i);
        found = difference(fmt::format("gradient {}", i), ours.grads[i], question.grads[i], question.record);
    }
    return found;
}

void run(const Case& question, const Call& call, Answer& ours) {
    const Layout layout = question.record.at("channels_last") ? Layout::ChannelsLast : Layout::ChannelsFirst;
    Tensors inputs;
    for (std::size_t i = 0; i < question.inputs.size(); ++i) {
        inputs.push_back(question.inputs[i].to(layout).detach());
        if (question.grads[i].defined()) inputs.back().set_requires_grad();
    }
    Tape tape;
    ours.outputs = call(inputs, question.record.at("options")).tensors;
    if (!question.dy.defined() || ours.outputs.at(0).shape() != question.dy.shape()) return;
    tape.backward(ours.outputs[0], question.dy.to(layout));
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        if (inputs[i].requires_grad())
            ours.grads[i] = inputs[i].grad().defined() ? inputs[i].grad() : zeros_like(inputs[i]);
    }
}

}  // namespace

std::map<std::string, Call>& calls() {
    static std::map<std::string, Call> all;
    return all;
}

Calls::Calls(std::initializer_list<std::pair<const std::string, Call>> family) {
    for (const auto& call : family) {
        if (!calls().insert(call).second) throw std::logic_error("two parity calls are named " + call.first);
    }
}

std::vector<Case> read_cases(const std::filesystem::path& path) {
    NamedTensors tensors = load_safetensors(path);
    std::vector<Case> cases;
    for (const Json& record : Json::parse(load_safetensors_metadata(path).at("cases"))) {
        const std::size_t number = cases.size();
        const auto find = [&](const char* role, std::size_t i) {
            return tensors[fmt::format("{}.{}{}", number, role, i)];
        };
        Case& next = cases.emplace_back();
        next.record = record;
        next.dy = find("dy", 0);
        for (std::size_t i = 0; find("x", i).defined(); ++i) {
            next.inputs.push_back(find("x", i));
            next.grads.push_back(find("dx", i));
        }
        for (std::size_t i = 0; find("y", i).defined(); ++i) next.outputs.push_back(find("y", i));
    }
    return cases;
}

Answer answer(const Case& question) {
    const std::string op = question.record.at("op");
    const auto call = calls().find(op);
    if (call == calls().end()) throw std::invalid_argument("no file in tests/parity/calls has the call " + op);
    Answer ours{.grads = Tensors(question.inputs.size())};
    try {
        run(question, call->second, ours);
    } catch (const Error& error) {
        ours.error = error.what();
    }
    ours.difference = first_difference(question, ours);
    return ours;
}

}  // namespace tilegrad::parity
