// Where in a model a call comes from, for reports and for the passes of a program.
#pragma once

#include <string>
#include <utility>

namespace tilegrad::detail {

struct CallSite {
    const std::string* layer = nullptr;  ///< Its path in the model. It is known only while calls are recorded.
    bool is_backward = false;            ///< A backward rule is running.
};

inline constinit thread_local CallSite call_site;

/// Sets this thread's `call_site` while it lives.
class CallSiteScope {
public:
    explicit CallSiteScope(CallSite site) : earlier_(std::exchange(call_site, site)) {}
    CallSiteScope(const CallSiteScope&) = delete;
    CallSiteScope& operator=(const CallSiteScope&) = delete;
    ~CallSiteScope() { call_site = earlier_; }

private:
    CallSite earlier_;
};

/// The site of the layer `name` inside the present one. Its path is never freed.
CallSite site_of_child(const std::string& name);

}  // namespace tilegrad::detail
