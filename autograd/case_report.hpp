#pragma once

#include <cstdint>
#include <iosfwd>
#include <map>
#include <string>
#include <vector>

namespace tilegrad {

/// The result of one comparison within a check.
struct CaseResult {
    std::string name;    ///< What was compared, and under which conditions.
    bool passed = true;  ///< Whether the values agreed.
    std::string text;    ///< A description of the result.
};

/// The result of an `OpTest` check or of `check_on_device`.
struct CaseReport {
    std::string title;              ///< The name of the check.
    std::vector<CaseResult> cases;  ///< The comparisons, in the order in which they ran.
    /// The largest number of blocks that each kernel was split into, by kernel name. Kernels that ran on a single
    /// point are left out.
    std::map<std::string, std::int64_t> blocks;

    /// Whether there is at least one case, and all cases passed.
    bool passed() const;
    /// Short for `passed()`.
    explicit operator bool() const { return passed(); }
};

/// Formats the report: two lines if the check passed, and otherwise the details of each failed case.
std::string to_string(const CaseReport& report);
/// Writes `to_string(report)`.
std::ostream& operator<<(std::ostream& out, const CaseReport& report);

}  // namespace tilegrad
