#include "tilegrad/backends/gpu/drivers/shared_library.hpp"

#include <dlfcn.h>

#include "tilegrad/backends/gpu/drivers/driver.hpp"
#include "tilegrad/framework/format.hpp"

namespace tilegrad::detail::gpu {

SharedLibrary::SharedLibrary(std::initializer_list<const char*> names, const char* cure) {
    std::string first_reason;
    for (const char* name : names) {
        handle_ = dlopen(name, RTLD_NOW | RTLD_LOCAL);
        if (handle_ != nullptr) return;
        if (first_reason.empty()) first_reason = dlerror();
    }
    throw DriverError(fmt::format("{}; {}", first_reason, cure));
}

void* SharedLibrary::symbol(const char* name) const {
    // Debuggers such as Oclgrind preload their own functions.
    void* found = dlsym(RTLD_DEFAULT, name);
    if (found == nullptr) found = dlsym(handle_, name);
    if (found == nullptr) throw DriverError(fmt::format("{}; the library is too old", dlerror()));
    return found;
}

}  // namespace tilegrad::detail::gpu
