#include "tilegrad/framework/warning.hpp"

#include <cstdio>
#include <cstdlib>
#include <unordered_set>

#include "tilegrad/framework/process_lock.hpp"
#include "tilegrad/framework/warn.hpp"

namespace tilegrad {
namespace {

/// Files count as places, so there can be any number. Past this many, the list starts again.
constexpr std::size_t most_remembered_places = 65536;

struct Warnings {
    WarningHandler handler;
    std::unordered_set<std::size_t> places;  ///< Hashes of those that have warned.
};
using Lock = detail::ProcessLock<Warnings>;

/// Never destroyed, since destructors that run at exit may still warn.
Warnings& warnings() {
    static auto* const state = new Warnings;
    return *state;
}

bool is_strict() {
    const char* setting = std::getenv("TILEGRAD_STRICT");
    const std::string_view value = setting != nullptr ? setting : "";
    detail::require(value.empty() || value == "0" || value == "1", "TILEGRAD_STRICT", "it is '{}'; expected 0 or 1",
                    value);
    return value == "1";
}

}  // namespace

WarningHandler set_warning_handler(WarningHandler handler) {
    const Lock lock;
    warnings().places.clear();
    return std::exchange(warnings().handler, std::move(handler));
}

bool detail::should_warn(const void* caller, std::string_view subject, fmt::string_view format) {
    if (is_strict()) return true;
    const std::hash<std::string_view> hash;
    const std::size_t place =
        (hash(subject) * 31 + hash({format.data(), format.size()})) * 31 + std::hash<const void*>()(caller);
    const Lock lock;
    if (warnings().places.size() == most_remembered_places) warnings().places.clear();
    return warnings().places.insert(place).second;
}

void detail::report_warning(const std::string& message) {
    if (is_strict()) throw Error(message + " (a warning, which TILEGRAD_STRICT=1 makes an error)");
    // A copy, so that the handler runs without the lock and may itself use the library.
    const WarningHandler handler = [] {
        const Lock lock;
        return warnings().handler;
    }();
    if (handler) return handler(message);
    std::fprintf(stderr, "tilegrad warning: %s\n", message.c_str());
}

}  // namespace tilegrad
