#include "tilegrad/backends/gpu/drivers/shared_library.hpp"

#include <dlfcn.h>

#include <algorithm>

#include "tilegrad/backends/gpu/drivers/driver.hpp"
#include "tilegrad/framework/format.hpp"

namespace tilegrad::detail::gpu {

SharedLibrary::SharedLibrary(const std::vector<std::string>& names, const std::string& cure) {
    std::string first_reason;
    for (const std::string& name : names) {
        handle_ = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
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

SharedLibrary toolkit_library(const std::string& name, int cuda_version) {
    const std::string usual_folder = "/usr/local/cuda/lib64/";
    std::vector<std::string> names;
    for (int version = std::clamp(cuda_version, 12, 13); version >= 12; --version) {
        names.push_back(fmt::format("lib{}.so.{}", name, version));
        names.push_back(usual_folder + names.back());
    }
    // NVRTC opens this by its bare name, which finds it outside the loader's path only if it is loaded already.
    if (name == "nvrtc") dlopen((usual_folder + "libnvrtc-builtins.so").c_str(), RTLD_LAZY);
    return {names, "install the CUDA toolkit, or put its libraries on LD_LIBRARY_PATH"};
}

}  // namespace tilegrad::detail::gpu
