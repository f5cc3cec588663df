#include "tilegrad/backends/gpu/drivers/nvrtc.hpp"

#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "tilegrad/backends/gpu/drivers/driver.hpp"
#include "tilegrad/backends/gpu/drivers/shared_library.hpp"
#include "tilegrad/framework/format.hpp"

namespace tilegrad::detail::gpu {
namespace {

struct Nvrtc {
    SharedLibrary library;
    Imported<int(int*, int*)> version{library, "nvrtcVersion"};
    Imported<const char*(int)> error_text{library, "nvrtcGetErrorString"};
    Imported<int(void**, const char*, const char*, int, const char* const*, const char* const*)> create{
        library, "nvrtcCreateProgram"};
    Imported<int(void**)> destroy{library, "nvrtcDestroyProgram"};
    Imported<int(void*, int, const char* const*)> compile{library, "nvrtcCompileProgram"};
    Imported<int(void*, std::size_t*)> log_size{library, "nvrtcGetProgramLogSize"};
    Imported<int(void*, char*)> log{library, "nvrtcGetProgramLog"};
    Imported<int(void*, std::size_t*)> cubin_size{library, "nvrtcGetCUBINSize"};
    Imported<int(void*, char*)> cubin{library, "nvrtcGetCUBIN"};

    void call(const auto& function, auto... arguments) const {
        if (const int status = function(arguments...); status != 0)
            throw DriverError(fmt::format("{} gave {}", function.name, error_text(status)));
    }

    std::string text_of(void* program, const auto& get_size, const auto& get) const {
        std::size_t size = 0;
        call(get_size, program, &size);
        std::string text(size, 0);
        call(get, program, text.data());
        return text;
    }

    std::string build(const std::string& source, std::span<const char* const> options) const {
        void* program = nullptr;
        call(create, &program, source.c_str(), "kernel.cl", 0, nullptr, nullptr);
        const std::shared_ptr<void> owner(program, [this](void* made) { destroy(&made); });
        if (compile(program, static_cast<int>(options.size()), options.data()) != 0) {
            const std::string messages = text_of(program, log_size, log);
            throw DriverError("its kernel does not compile:\n" + messages.substr(0, messages.find('\0')));
        }
        return text_of(program, cubin_size, cubin);
    }
};

/// Empty if the user has no home.
std::filesystem::path cache_folder() {
    if (const char* cache = std::getenv("XDG_CACHE_HOME"); cache != nullptr && *cache != 0)
        return std::filesystem::path(cache) / "tilegrad/kernels";
    const char* home = std::getenv("HOME");
    return home == nullptr ? "" : std::filesystem::path(home) / ".cache/tilegrad/kernels";
}

std::string hash_text(std::string_view bytes) {
    return fmt::format("{:016x}", std::hash<std::string_view>()(bytes));
}

/// A file has the hash of its cubin before it, since a damaged one could crash the driver.
std::string read_cached(const std::filesystem::path& file) {
    std::ostringstream content;
    content << std::ifstream(file, std::ios::binary).rdbuf();
    const std::string stored = std::move(content).str();
    std::string cubin = stored.substr(std::min<std::size_t>(stored.size(), 16));
    return stored.starts_with(hash_text(cubin)) ? cubin : "";
}

/// Where that fails, the next process only compiles again.
void write_cached(const std::filesystem::path& file, const std::string& cubin) {
    std::error_code ignored;
    std::filesystem::create_directories(file.parent_path(), ignored);
    const std::string partial = fmt::format("{}.{}", file.string(), getpid());
    std::ofstream(partial, std::ios::binary) << hash_text(cubin) << cubin;
    std::filesystem::rename(partial, file, ignored);
}

}  // namespace

std::string compile_cubin(const std::string& source, int capability, int cuda_version) {
    static const Nvrtc nvrtc{toolkit_library("nvrtc", cuda_version)};
    const std::string architecture = fmt::format("--gpu-architecture=sm_{}", capability);
    // As on the CPU, only a written fma is fused.
    const char* const options[] = {architecture.c_str(), "--fmad=false"};
    const std::filesystem::path folder = cache_folder();
    if (folder.empty()) return nvrtc.build(source, options);

    int major = 0;
    int minor = 0;
    nvrtc.call(nvrtc.version, &major, &minor);
    const std::filesystem::path file =
        folder / fmt::format("{}-{}-sm_{}-nvrtc{}.{}", hash_text(source), source.size(), capability, major, minor);
    std::string cubin = read_cached(file);
    if (cubin.empty()) {
        cubin = nvrtc.build(source, options);
        write_cached(file, cubin);
    }
    return cubin;
}

}  // namespace tilegrad::detail::gpu
