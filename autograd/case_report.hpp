#pragma once

#include <cstdint>
#include <iosfwd>
#include <map>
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
    /// For each kernel that ran on more than one point, by name, the most blocks that it was cut into.
    std::map<std::string, std::int64_t> blocks;

    /// Whether there are cases, and all passed.
    bool passed() const;
    /// Short for `passed()`.
    explicit operator bool() const { return passed(); }
};

/// Two lines if the check passed. Otherwise the verdict, and what was found in the cases that failed.
std::string to_string(const CaseReport& report);
/// Writes `to_string(report)`.
std::ostream& operator<<(std::ostream& out, const CaseReport& report);

}  // namespace tilegrad
