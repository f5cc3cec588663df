// Small programs of views, writes and ops. tools/parity/suites/writes.py draws them, and describes the steps.
#include "parity/calls.hpp"
#include "tilegrad/tilegrad.hpp"

namespace tilegrad::parity {
namespace {

void run_step(Tensors& handles, const Json& step) {
    const std::string kind = step[0];
    Tensor& a = handles[step[1].get<std::size_t>()];
    const auto number = [&](int position) { return step[position].get<std::int64_t>(); };
    const auto b = [&]() -> const Tensor& { return handles[number(2)]; };
    if (kind == "select") return handles.push_back(select(a, number(2), number(3)));
    if (kind == "slice") return handles.push_back(slice(a, number(2), number(3), number(4), number(5)));
    if (kind == "transpose") return handles.push_back(transpose(a, number(2), number(3)));
    if (kind == "unsqueeze") return handles.push_back(unsqueeze(a, number(2)));
    if (kind == "zeros") return handles.push_back(zeros(a.shape(), a.dtype()));
    if (kind == "op") return handles.push_back(sin(a.clone()) * b().clone());
    if (kind == "fill") a.fill(number(2));
    if (kind == "copy") a.copy_from(b());
    if (kind == "+=") a += b();
    if (kind == "-=") a -= b();
    if (kind == "*=") a *= b().clone();
    if (kind == "/=") a /= 2 + sin(b().clone());
}

Outputs run_program(const Tensors& x, const Json& options) {
    Tensors handles;
    for (const Tensor& input : x) handles.push_back(input.clone());
    for (const Json& step : options["steps"]) run_step(handles, step);
    for (Tensor& handle : handles) handle = reshape(handle, {-1});
    return concat(handles);
}

const Calls writes({{"writes.program", run_program}});

}  // namespace
}  // namespace tilegrad::parity
