// What `check_grad` found.
#pragma once

#include <cstdint>
#include <filesystem>
#include <iosfwd>
#include <map>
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
    WrongKernel,     ///< A kernel leaves its boxes, or gives other values when its work is cut into blocks.
};

/// The name of the enumerator.
std::string_view to_string(GradFault fault);

/// A fault, and a sentence on it.
struct GradProblem {
    GradFault fault;   ///< The kind of problem.
    std::string text;  ///< What was found.
};

/// What the wrong elements of a gradient have in common.
enum class GradPattern {
    ConstantFactor,  ///< They are the right values times one number.
    FlippedSign,     ///< That number is -1.
    WrongPlaces,     ///< They are the right values in another order.
    Zeros,           ///< They are zero.
    OnlyAtBorders,   ///< They lie at the ends of an axis.
};

/// One element of a gradient, as the backward pass gave it and as it should be.
struct GradElement {
    Ints index;            ///< In the input.
    int output = -1;       ///< The output that it is the derivative of, or -1: of a random weighting of them all.
    Ints output_index;     ///< In that output.
    double backward = 0;   ///< What the backward pass gave.
    double expected = 0;   ///< What it should have given.
    double tolerance = 0;  ///< The largest difference that passes.
    DType dtype = DType::Float64;  ///< What the backward pass ran in.
};

/// The verdict on one input or parameter.
struct InputReport {
    std::string name;                  ///< As in the printed report.
    Shape shape;                       ///< The input's.
    DType dtype = DType::Float32;      ///< The input's.
    int order = 1;                     ///< Of the derivative.
    bool passed = true;                ///< Whether its gradient is right.
    bool full_jacobian = false;        ///< Otherwise random projections.
    std::optional<GradElement> worst;  ///< None if it has no elements, or the check ended early.

    std::vector<GradPattern> patterns;  ///< This and the rest are filled in only if the input failed.
    double factor = 1;                  ///< For `ConstantFactor`: backward over expected.
    std::int64_t measured = 0;          ///< The elements that were looked at one by one.
    std::int64_t wrong = 0;             ///< Those of them that are wrong.
    /// In the input's shape: the size of the error where wrong, 0 where right, NaN if not measured.
    Tensor errors;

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

    std::vector<GradProblem> problems;  ///< Why the check failed.
    std::vector<InputReport> inputs;    ///< The checked inputs, then the parameters; once for each order.
    DType precision = DType::Float64;   ///< That of the finite differences.
    bool kink = false;                  ///< The function has a kink, tie or jump at or next to the inputs.
    std::string wrong_op;               ///< The first op on the tape that fails on its own, if there is one.
    std::vector<std::string> notes;     ///< What else a reader should know.
    std::string wrong_op_call;          ///< The inputs of `wrong_op` there, and the layer that it ran in.
    /// For each kernel that ran on more than one point, by name, the most blocks that it was cut into.
    std::map<std::string, std::int64_t> blocks;
};

/// A line or two if the check passed. Otherwise the worst element of each wrong input, and the likely causes.
std::string to_string(const GradReport& report);
/// Writes `to_string(report)`.
std::ostream& operator<<(std::ostream& out, const GradReport& report);

}  // namespace tilegrad
