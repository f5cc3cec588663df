#pragma once

#include "tilegrad/onnx/export/lengths.hpp"

namespace tilegrad::detail::onnx {

/// Whether the nodes are alike but for the value of a Constant.
bool have_one_form(const Node& a, const Node& b);

/// The error for a number that changes between the traces by no formula that they can confirm.
struct NoFormula : Error {
    using Error::Error;
};

/// One graph for all sizes, from graphs whose nodes have one form. It computes the constants that differ from the
/// lengths of its values. Axes of its inputs and outputs that differ get `Port::any_length`.
Graph merge(std::string_view file, const std::vector<const TracedGraph*>& graphs, Evidence evidence);

}  // namespace tilegrad::detail::onnx
