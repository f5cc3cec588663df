// What `check_grad` found.
#pragma once

#include <cstdint>
#include <filesystem>
#include <iosfwd>
#include <optional>
#include <string>
#include <vector>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// Why a check failed.
enum class GradFault {
    WrongValue,      ///< The backward pass disagrees with the finite differences.
    WrongInDType,    ///< It is right in float64, but not in the dtype given.
    NotFinite,       ///< A NaN anywhere, or an infinite gradient.
    NotRepeatable,   ///< Two runs on the same numbers differ.
    NotLinear,       ///< The backward pass is not linear in the upstream gradient.
    ChangedInput,    ///< The function or its backward pass wrote to a tensor that it was given.
    BackwardFailed,  ///< The backward pass threw.
    Unverified,      ///< There was nothing to compare, or no step gave usable differences.
};

/// The name of the enumerator.
std::string_view to_string(GradFault fault);

/// A fault, and a sentence on it.
struct GradProblem {
    GradFault fault;
    std::string text;
};

/// What the wrong elements of a gradient have in common.
enum class GradPattern { ConstantFactor, FlippedSign, WrongPlaces, Zeros, OnlyAtBorders };

/// One element of a gradient, as the backward pass gave it and as it should be.
struct GradElement {
    Ints index;         ///< In the input.
    int output = -1;    ///< The output that it is the derivative of, or -1: of a random weighting of them all.
    Ints output_index;  ///< In that output.
    double backward = 0;
    double expected = 0;
    double tolerance = 0;
    DType dtype = DType::Float64;  ///< What the backward pass ran in.
};

/// The verdict on one input or parameter.
struct InputReport {
    std::string name;
    Shape shape;
    DType dtype = DType::Float32;
    int order = 1;  ///< Of the derivative.
    bool passed = true;
    bool full_jacobian = false;        ///< Otherwise random projections.
    std::optional<GradElement> worst;  ///< None if it has no elements, or the check ended early.

    // The rest is filled in only if the input failed.
    std::vector<GradPattern> patterns;
    double factor = 1;          ///< For `ConstantFactor`: backward over expected.
    std::int64_t measured = 0;  ///< The elements that were looked at one by one.
    std::int64_t wrong = 0;     ///< Those of them that are wrong.
    Tensor
        errors;  ///< In the input's shape: the size of the error where wrong, 0 where right, NaN if not measured.

    /// Whether `pattern` is one of `patterns`.
    bool shows(GradPattern pattern) const;
};

/// The verdict of `check_grad`.
class GradReport {
public:
    /// Whether there are no problems.
    bool passed() const { return problems.empty(); }
    /// Short for `passed()`.
    explicit operator bool() const { return passed(); }
    /// Whether one of the problems is `fault`.
    bool has(GradFault fault) const;
    /// Draws where the errors of each failed input lie, as an SVG file.
    void write_picture(const std::filesystem::path& path) const;

    std::vector<GradProblem> problems;
    std::vector<InputReport> inputs;   ///< The checked inputs, then the parameters; once for each order.
    DType precision = DType::Float64;  ///< That of the finite differences.
    bool kink = false;                 ///< The function has a kink, tie or jump at or next to the inputs.
    std::string wrong_op;              ///< The first op on the tape that fails on its own, if there is one.
    std::vector<std::string> notes;    ///< What else a reader should know.
};

/// The verdict, the worst element of each input and the likely causes, in a few lines.
std::string to_string(const GradReport& report);
/// Writes `to_string(report)`.
std::ostream& operator<<(std::ostream& out, const GradReport& report);

}  // namespace tilegrad
