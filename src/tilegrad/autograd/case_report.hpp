#pragma once

#include <iosfwd>
#include <string>
#include <vector>

namespace tilegrad {

/// One of the comparisons that a check is made of.
struct CaseResult {
    std::string name;    ///< What was compared, and under which conditions.
    bool passed = true;  ///< Whether the two agreed.
    std::string text;    ///< What was found.
};

/// The verdict of `OpTest` or `check_on_device`.
struct CaseReport {
    std::string title;              ///< The check that was made.
    std::vector<CaseResult> cases;  ///< In the order in which they ran.

    /// Whether there are cases, and all passed.
    bool passed() const;
    /// Short for `passed()`.
    explicit operator bool() const { return passed(); }
};

/// The verdict, and a line or more for each case; if some failed, for those alone.
std::string to_string(const CaseReport& report);
/// Writes `to_string(report)`.
std::ostream& operator<<(std::ostream& out, const CaseReport& report);

}  // namespace tilegrad
