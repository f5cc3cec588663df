// The CUDA driver. The names and numbers are those of cuda.h, whose handles are all the size of a pointer.
#include <algorithm>
#include <cstring>
#include <map>
#include <optional>

#include "tilegrad/backends/gpu/drivers/cublas.hpp"
#include "tilegrad/backends/gpu/drivers/nvrtc.hpp"
#include "tilegrad/backends/gpu/drivers/shared_library.hpp"
#include "tilegrad/framework/format.hpp"
#include "tilegrad/framework/shape.hpp"

namespace tilegrad::detail::gpu {
namespace {

constexpr int cuda_out_of_memory = 2;
constexpr int capability_major = 75;
constexpr int capability_minor = 76;
constexpr unsigned stream_non_blocking = 1;
constexpr int capture_relaxed = 2;

struct CudaApi {
    SharedLibrary library{{"libcuda.so.1"}, "it comes with NVIDIA's driver"};
    Imported<int(int, const char**)> error_text{library, "cuGetErrorString"};
    Imported<int(unsigned)> init{library, "cuInit"};
    Imported<int(int*)> version{library, "cuDriverGetVersion"};
    Imported<int(int*)> device_count{library, "cuDeviceGetCount"};
    Imported<int(int*, int)> device{library, "cuDeviceGet"};
    Imported<int(char*, int, int)> device_name{library, "cuDeviceGetName"};
    Imported<int(int*, int, int)> device_attribute{library, "cuDeviceGetAttribute"};
    Imported<int(void**, int)> retain_context{library, "cuDevicePrimaryCtxRetain"};
    Imported<int(void*)> set_context{library, "cuCtxSetCurrent"};
    Imported<int(void**, unsigned)> create_stream{library, "cuStreamCreate"};
    Imported<int(void*)> wait_for_stream{library, "cuStreamSynchronize"};
    Imported<int(void**, std::size_t)> allocate{library, "cuMemAlloc_v2"};
    Imported<int(void**, std::size_t)> allocate_pinned{library, "cuMemAllocHost_v2"};
    Imported<int(void*)> free{library, "cuMemFree_v2"};
    Imported<int(void*, const void*, std::size_t, void*)> upload{library, "cuMemcpyHtoDAsync_v2"};
    Imported<int(void*, void*, std::size_t, void*)> download{library, "cuMemcpyDtoHAsync_v2"};
    Imported<int(void**, const void*)> load_module{library, "cuModuleLoadData"};
    Imported<int(void**, void*, const char*)> find_function{library, "cuModuleGetFunction"};
    Imported<int(void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*, void**,
                 void**)>
        launch{library, "cuLaunchKernel"};
    Imported<int(void**, unsigned)> create_event{library, "cuEventCreate"};
    Imported<int(void*, void*)> record_event{library, "cuEventRecord"};
    Imported<int(void*)> wait_for_event{library, "cuEventSynchronize"};
    Imported<int(float*, void*, void*)> elapsed{library, "cuEventElapsedTime"};
    Imported<int(void*, int)> begin_capture{library, "cuStreamBeginCapture_v2"};
    Imported<int(void*, void**)> end_capture{library, "cuStreamEndCapture"};
    Imported<int(void**, void*, unsigned long long)> instantiate{library, "cuGraphInstantiateWithFlags"};
    Imported<int(void*, void*)> launch_graph{library, "cuGraphLaunch"};
    Imported<int(void*)> destroy_graph{library, "cuGraphDestroy"};
    Imported<int(void*)> destroy_executable{library, "cuGraphExecDestroy"};

    void check(const char* function, int status) const {
        if (status == 0) return;
        const char* text = nullptr;
        error_text(status, &text);
        throw DriverError(fmt::format("{} gave error {}, '{}'", function, status, text != nullptr ? text : "?"));
    }
    void call(const auto& function, auto... arguments) const { check(function.name, function(arguments...)); }
};

/// It is never destroyed, so it gives nothing back.
class CudaDriver final : public Driver {
public:
    CudaDriver(const CudaApi& api, int device) : api_(api) {
        int major = 0;
        int minor = 0;
        api_.call(api_.device_attribute, &major, capability_major, device);
        api_.call(api_.device_attribute, &minor, capability_minor, device);
        capability_ = 10 * major + minor;
        api_.call(api_.version, &version_);
        version_ /= 1000;
        api_.call(api_.retain_context, &context_, device);
        call(api_.create_stream, &stream_, stream_non_blocking);
        for (void*& event : timers_) call(api_.create_event, &event, 0U);
        for (Stage& stage : stages_) {
            call(api_.allocate_pinned, &stage.bytes, stage_bytes);
            call(api_.create_event, &stage.is_read, 0U);
        }
    }

    bool has_float64() const override { return true; }

    Memory allocate(std::size_t bytes) override {
        enter();
        Memory memory = nullptr;
        const int status = api_.allocate(&memory, bytes);
        if (status == cuda_out_of_memory) return nullptr;
        api_.check(api_.allocate.name, status);
        return memory;
    }

    void free(Memory memory) noexcept override {
        api_.set_context(context_);
        api_.wait_for_stream(stream_);
        api_.free(memory);
    }

    // A copy from pageable memory would wait for the queue.
    void upload(Memory target, const void* source, std::size_t bytes) override {
        for (std::size_t done = 0; done < bytes;) {
            if (staged_ == stage_bytes) {
                call(api_.record_event, stages_[0].is_read, stream_);
                std::swap(stages_[0], stages_[1]);
                call(api_.wait_for_event, stages_[0].is_read);
                staged_ = 0;
            }
            const std::size_t count = std::min(bytes - done, stage_bytes - staged_);
            void* stage = static_cast<char*>(stages_[0].bytes) + staged_;
            std::memcpy(stage, static_cast<const char*>(source) + done, count);
            call(api_.upload, static_cast<char*>(target) + done, stage, count, stream_);
            staged_ += round_up(static_cast<std::int64_t>(count), 256);
            done += count;
        }
    }

    void download(void* target, Memory source, std::size_t bytes) override {
        call(api_.download, target, source, bytes, stream_);
        wait();
    }

    void wait() override { call(api_.wait_for_stream, stream_); }

    void* compile(const std::string& source, const std::string& name) override {
        void* module = nullptr;
        void* function = nullptr;
        call(api_.load_module, &module, compile_cubin(source, capability_, version_).data());
        call(api_.find_function, &function, module, name.c_str());
        return function;
    }

    void launch(void* kernel, std::int64_t groups, int group_size, std::span<const Address> addresses,
                std::span<const std::int64_t> values) override {
        SmallVector<std::int64_t, 96> slots;
        for (const auto& [memory, offset] : addresses)
            slots.push_back(reinterpret_cast<std::intptr_t>(memory) + offset);
        for (const std::int64_t value : values) slots.push_back(value);
        void* parameters[] = {slots.data()};
        call(api_.launch, kernel, static_cast<unsigned>(groups), 1U, 1U, static_cast<unsigned>(group_size), 1U, 1U,
             0U, stream_, parameters, nullptr);
    }

    double time(const std::function<void()>& work) override {
        call(api_.record_event, timers_[0], stream_);
        work();
        call(api_.record_event, timers_[1], stream_);
        call(api_.wait_for_event, timers_[1]);
        float milliseconds = 0;
        call(api_.elapsed, &milliseconds, timers_[0], timers_[1]);
        return milliseconds / 1e3;
    }

    bool has_library() const override { return true; }

    const LibraryCall* library_product(const Gemm& gemm) override {
        auto known = products_.find(gemm);
        if (known == products_.end()) {
            enter();
            if (workspace_ == nullptr) call(api_.allocate, &workspace_, Cublas::workspace_bytes);
            if (!cublas_) cublas_.emplace(version_, stream_, workspace_);
            LibraryCall product = cublas_->prepare(gemm);
            if (product) {
                product = [this, product](std::span<const Address> operands) {
                    enter();
                    product(operands);
                };
            }
            known = products_.emplace(gemm, std::move(product)).first;
        }
        return known->second ? &known->second : nullptr;
    }

    std::function<void()> capture(const std::function<void()>& work) override {
        void* graph = nullptr;
        call(api_.begin_capture, stream_, capture_relaxed);
        try {
            work();
        } catch (...) {
            if (api_.end_capture(stream_, &graph) == 0) api_.destroy_graph(graph);
            throw;
        }
        call(api_.end_capture, stream_, &graph);
        const std::shared_ptr<void> owner(graph, api_.destroy_graph.function);
        void* executable = nullptr;
        call(api_.instantiate, &executable, graph, 0ULL);
        return [this, kept = std::shared_ptr<void>(executable, api_.destroy_executable.function)] {
            call(api_.launch_graph, kept.get(), stream_);
        };
    }

private:
    static constexpr std::size_t stage_bytes = std::size_t{32} << 20U;

    /// Pinned memory that uploads pass through. The first is being filled.
    struct Stage {
        void* bytes = nullptr;
        void* is_read = nullptr;  ///< An event.
    };

    /// A context is current on one thread, and the program may use CUDA itself.
    void enter() const { api_.call(api_.set_context, context_); }
    template <class Function, class... Arguments>
    void call(const Function& function, Arguments... arguments) const {
        enter();
        api_.call(function, arguments...);
    }

    const CudaApi& api_;
    int capability_ = 0;
    int version_ = 0;
    void* context_ = nullptr;
    void* stream_ = nullptr;
    std::array<void*, 2> timers_{};
    std::array<Stage, 2> stages_;
    std::size_t staged_ = 0;
    Memory workspace_ = nullptr;
    std::optional<Cublas> cublas_;
    std::map<Gemm, LibraryCall> products_;
};

}  // namespace

std::vector<FoundDevice> find_cuda_devices() {
    static const CudaApi api;
    api.call(api.init, 0U);
    int count = 0;
    api.call(api.device_count, &count);
    std::vector<FoundDevice> found;
    for (int ordinal = 0; ordinal < count; ++ordinal) {
        int device = 0;
        char model[256] = {};
        api.call(api.device, &device, ordinal);
        api.call(api.device_name, model, int{sizeof model} - 1, device);
        found.push_back({model, true, [device] { return std::make_unique<CudaDriver>(api, device); }});
    }
    return found;
}

}  // namespace tilegrad::detail::gpu
