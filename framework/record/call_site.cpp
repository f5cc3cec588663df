#include "tilegrad/framework/record/call_site.hpp"

#include <unordered_set>

#include "tilegrad/framework/process_lock.hpp"

namespace tilegrad::detail {

CallSite site_of_child(const std::string& name) {
    if (name.empty()) return call_site;
    static auto* const paths = new std::unordered_set<std::string>;
    std::string path = call_site.layer == nullptr ? name : *call_site.layer + '.' + name;
    const ProcessLock<CallSite> lock;
    return {&*paths->insert(std::move(path)).first, call_site.is_backward};
}

}  // namespace tilegrad::detail
