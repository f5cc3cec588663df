// The results of `check_grad`.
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
    WrongInDType,    ///< The gradient is right in float64, but not in the inputs' own dtype.
    NotFinite,       ///< An input, output or gradient is NaN, or a gradient is infinite.
    NotRepeatable,   ///< Two runs on the same inputs give different results.
    NotLinear,       ///< The backward pass is not linear in the upstream gradient.
    ChangedInput,    ///< The function or its backward pass wrote to a tensor that it was given.
    BackwardFailed,  ///< The backward pass threw an exception.
    Unverified,      ///< There was nothing to compare, or no step size gave usable finite differences.
    /// A kernel accesses memory outside its declared boxes, or its results depend on how the work is split into
    /// blocks.
    WrongKernel,
};

/// The name of the enumerator.
std::string_view to_string(GradFault fault);

/// One reason why a check failed.
struct GradProblem {
    GradFault fault;   ///< The kind of problem.
    std::string text;  ///< A sentence that describes the problem.
};

/// What the wrong elements of a gradient have in common.
enum class GradPattern {
    ConstantFactor,  ///< They are the right values times one number.
    FlippedSign,     ///< The gradient is the right one times -1.
    WrongPlaces,     ///< They are the right values in another order.
    Zeros,           ///< They are zero.
    OnlyAtBorders,   ///< They lie at the ends of an axis.
};

/// One element of a gradient, with its computed and expected values.
struct GradElement {
    Ints index;           ///< The element's index in the input.
    int output = -1;      ///< The output that was differentiated, or -1 for a randomly weighted sum of all outputs.
    Ints output_index;    ///< The index of the differentiated element in that output.
    double backward = 0;  ///< The value that the backward pass computed.
    double expected = 0;  ///< The value that it should have computed.
    double tolerance = 0;          ///< The largest difference that passes.
    DType dtype = DType::Float64;  ///< The dtype that the backward pass ran in.
};

/// The result of `check_grad` for one input or parameter.
struct InputReport {
    std::string name;              ///< The input's name in the printed report.
    Shape shape;                   ///< The input's shape.
    DType dtype = DType::Float32;  ///< The input's dtype.
    int order = 1;                 ///< The order of the derivative that was checked.
    bool passed = true;            ///< Whether its gradient is right.
    bool full_jacobian = false;    ///< True if the full Jacobian was checked, and false if random projections were.
    /// The element with the worst error. Empty if the input has no elements, or if the check ended early.
    std::optional<GradElement> worst;

    /// What the wrong elements have in common. This field and the following ones are set only if the input failed.
    std::vector<GradPattern> patterns;
    double factor = 1;          ///< For `ConstantFactor`, the computed gradient divided by the expected one.
    std::int64_t measured = 0;  ///< The number of elements that were measured individually.
    std::int64_t wrong = 0;     ///< The number of measured elements that are wrong.
    /// A tensor in the input's shape that holds the size of the error for wrong elements, 0 for right ones, and NaN
    /// for those that were not measured.
    Tensor errors;

    /// Whether `pattern` is one of `patterns`.
    bool shows(GradPattern pattern) const;
};

/// The result of `check_grad`. Print it to see what is wrong and the likely cause.
class GradReport {
public:
    /// Whether there are no problems.
    bool passed() const { return problems.empty(); }
    /// Short for `passed()`.
    explicit operator bool() const { return passed(); }
    /// Whether one of the problems is `fault`.
    bool has(GradFault fault) const;
    /// Writes an SVG image that shows which elements of each failed input are wrong.
    void write_picture(const std::filesystem::path& path) const;

    std::vector<GradProblem> problems;  ///< Why the check failed.
    std::vector<InputReport> inputs;    ///< One report per checked input and then per parameter, for each order.
    DType precision = DType::Float64;   ///< The dtype in which the finite differences were computed.
    bool kink = false;                  ///< Whether the function has a kink, tie or jump at or near the inputs.
    std::string wrong_op;  ///< The name of the first op on the tape that fails when checked alone, or empty.
    std::vector<std::string> notes;  ///< Remarks that are not failures.
    std::string wrong_op_call;  ///< A description of the inputs of `wrong_op`, and of the layer that it ran in.
    /// The largest number of blocks that each kernel was split into, by kernel name. Kernels that ran on a single
    /// point are left out.
    std::map<std::string, std::int64_t> blocks;
};

/// Formats the report: a line or two if the check passed, and otherwise the worst element of each wrong input and
/// the likely causes.
std::string to_string(const GradReport& report);
/// Writes `to_string(report)`.
std::ostream& operator<<(std::ostream& out, const GradReport& report);

}  // namespace tilegrad
