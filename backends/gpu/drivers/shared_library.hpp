#pragma once

#include <string>
#include <vector>

namespace tilegrad::detail::gpu {

/// A library that is loaded at run time, and stays loaded.
class SharedLibrary {
public:
    /// The first of `names` that the loader finds. Throws a DriverError that ends in `cure` if there is none.
    SharedLibrary(const std::vector<std::string>& names, const std::string& cure);

    /// Throws a DriverError if the library has no such function.
    void* symbol(const char* name) const;

private:
    void* handle_ = nullptr;
};

/// The CUDA toolkit's libNAME, in the newest major version that a driver for `cuda_version` (13, say) can use.
SharedLibrary toolkit_library(const std::string& name, int cuda_version);

/// A function of a library, with its name for errors.
template <class Signature>
struct Imported;

template <class Result, class... Arguments>
struct Imported<Result(Arguments...)> {
    Imported(const SharedLibrary& library, const char* symbol)
        : name(symbol), function(reinterpret_cast<Result (*)(Arguments...)>(library.symbol(symbol))) {}

    Result operator()(Arguments... arguments) const { return function(arguments...); }

    const char* name;
    Result (*function)(Arguments...);
};

}  // namespace tilegrad::detail::gpu
