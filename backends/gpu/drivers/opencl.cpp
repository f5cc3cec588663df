// The OpenCL 1.2 driver. The names and numbers are those of CL/cl.h. Runtimes keep compiled kernels on disk
// themselves.
#include <algorithm>
#include <list>
#include <unordered_map>

#include "tilegrad/backends/gpu/drivers/driver.hpp"
#include "tilegrad/backends/gpu/drivers/shared_library.hpp"
#include "tilegrad/framework/format.hpp"
#include "tilegrad/framework/small_vector.hpp"

namespace tilegrad::detail::gpu {
namespace {

using Flags = std::uint64_t;
using std::size_t;

enum ClQuery : std::uint16_t {
    DeviceType = 0x1000,
    LargestBuffer = 0x1010,
    SingleFloats = 0x101B,
    GlobalMemory = 0x101F,
    DeviceName = 0x102B,
    DoubleFloats = 0x1032,
    BuildLog = 0x1183,
    CommandEnd = 0x1283,
};
constexpr Flags type_gpu = 4;
constexpr Flags type_all = 0xFFFFFFFF;
constexpr Flags rounds_division_correctly = 128;
constexpr Flags queue_with_profiling = 2;
constexpr Flags read_and_write = 1;

struct OpenClApi {
    using Transfer = Imported<int(void*, void*, unsigned, size_t, size_t, const void*, unsigned, void*, void*)>;
    using Query = Imported<int(void*, unsigned, size_t, void*, size_t*)>;

    SharedLibrary library{
        {"libOpenCL.so.1"},
        "install an OpenCL loader and runtime, such as Debian's ocl-icd-libopencl1 and pocl-opencl-icd"};
    Imported<int(unsigned, void**, unsigned*)> platforms{library, "clGetPlatformIDs"};
    Imported<int(void*, Flags, unsigned, void**, unsigned*)> devices{library, "clGetDeviceIDs"};
    Query device_info{library, "clGetDeviceInfo"};
    Imported<void*(void*, unsigned, void**, void*, void*, int*)> create_context{library, "clCreateContext"};
    Imported<void*(void*, void*, Flags, int*)> create_queue{library, "clCreateCommandQueue"};
    Imported<void*(void*, Flags, size_t, void*, int*)> create_buffer{library, "clCreateBuffer"};
    Imported<int(void*)> release_buffer{library, "clReleaseMemObject"};
    Transfer write{library, "clEnqueueWriteBuffer"};
    Transfer read{library, "clEnqueueReadBuffer"};
    Imported<int(void*)> flush{library, "clFlush"};
    Imported<int(void*)> finish{library, "clFinish"};
    Imported<void*(void*, unsigned, const char**, size_t*, int*)> create_program{library,
                                                                                 "clCreateProgramWithSource"};
    Imported<int(void*, unsigned, void**, const char*, void*, void*)> build{library, "clBuildProgram"};
    Imported<int(void*, void*, unsigned, size_t, void*, size_t*)> build_info{library, "clGetProgramBuildInfo"};
    Imported<int(void*)> release_program{library, "clReleaseProgram"};
    Imported<void*(void*, const char*, int*)> create_kernel{library, "clCreateKernel"};
    Imported<int(void*, unsigned, size_t, const void*)> set_argument{library, "clSetKernelArg"};
    Imported<int(void*, void*, unsigned, const size_t*, const size_t*, const size_t*, unsigned, void*, void**)>
        launch{library, "clEnqueueNDRangeKernel"};
    Imported<int(void*, unsigned, void*, void**)> mark{library, "clEnqueueMarkerWithWaitList"};
    Query event_time{library, "clGetEventProfilingInfo"};
    Imported<int(void*)> release_event{library, "clReleaseEvent"};

    static void check(const char* function, int status) {
        if (status != 0) throw DriverError(fmt::format("{} gave OpenCL's error {}", function, status));
    }
    static void call(const auto& function, auto... arguments) { check(function.name, function(arguments...)); }
    static void* make(const auto& function, auto... arguments) {
        int status = 0;
        void* made = function(arguments..., &status);
        check(function.name, status);
        return made;
    }
    static std::uint64_t number(const Query& query, void* object, ClQuery what) {
        std::uint64_t value = 0;
        call(query, object, what, sizeof value, &value, nullptr);
        return value;
    }
    static std::string text(const auto& query, auto... arguments) {
        size_t size = 0;
        call(query, arguments..., size_t{0}, nullptr, &size);
        std::string characters(size, 0);
        call(query, arguments..., size, characters.data(), nullptr);
        return characters.substr(0, characters.find('\0'));
    }
    /// Nothing, where the runtime reports that as an error.
    static std::vector<void*> list(const auto& function, auto... arguments) {
        unsigned count = 0;
        if (function(arguments..., 0U, nullptr, &count) != 0 || count == 0) return {};
        std::vector<void*> items(count);
        call(function, arguments..., count, items.data(), nullptr);
        return items;
    }
};

/// It is never destroyed, so it gives nothing back.
class OpenClDriver final : public Driver {
public:
    OpenClDriver(const OpenClApi& api, void* device)
        : api_(api),
          device_(device),
          context_(OpenClApi::make(api.create_context, nullptr, 1U, &device_, nullptr, nullptr)),
          queue_(OpenClApi::make(api.create_queue, context_, device_, queue_with_profiling)),
          largest_buffer_(info(LargestBuffer)),
          room_(info(GlobalMemory)) {}

    bool has_float64() const override { return info(DoubleFloats) != 0; }

    // A runtime may promise more than it has, and fail only at the first use.
    Memory allocate(size_t bytes) override {
        if (bytes > largest_buffer_ || bytes > room_) return nullptr;
        int status = 0;
        Memory memory = api_.create_buffer(context_, read_and_write, bytes, nullptr, &status);
        if (status != 0) return nullptr;
        sizes_[memory] = bytes;
        room_ -= bytes;
        return memory;
    }

    void free(Memory memory) noexcept override {
        room_ += sizes_.extract(memory).mapped();
        api_.release_buffer(memory);
    }

    void upload(Memory target, const void* source, size_t bytes) override {
        const bool blocks = staged_bytes_ + bytes > most_staged_bytes;
        if (!blocks) {
            const auto* first = static_cast<const char*>(source);
            source = staged_.emplace_back(first, first + bytes).data();
            staged_bytes_ += bytes;
        }
        OpenClApi::call(api_.write, queue_, target, unsigned{blocks}, size_t{0}, bytes, source, 0U, nullptr,
                        nullptr);
        blocks ? wait() : note_queued();
    }

    void download(void* target, Memory source, size_t bytes) override {
        OpenClApi::call(api_.read, queue_, source, 1U, size_t{0}, bytes, target, 0U, nullptr, nullptr);
        wait();
    }

    void wait() override {
        OpenClApi::call(api_.finish, queue_);
        staged_.clear();
        staged_bytes_ = 0;
        queued_ = 0;
    }

    void* compile(const std::string& source, const std::string& name) override {
        const char* text = source.c_str();
        const std::shared_ptr<void> program(OpenClApi::make(api_.create_program, context_, 1U, &text, nullptr),
                                            api_.release_program.function);
        const bool is_exact = (info(SingleFloats) & rounds_division_correctly) != 0;
        const char* options = is_exact ? "-w -cl-fp32-correctly-rounded-divide-sqrt" : "-w";
        if (api_.build(program.get(), 1, &device_, options, nullptr, nullptr) != 0) {
            throw DriverError("its kernel does not compile:\n" +
                              OpenClApi::text(api_.build_info, program.get(), device_, BuildLog));
        }
        return OpenClApi::make(api_.create_kernel, program.get(), name.c_str());
    }

    void launch(void* kernel, std::int64_t groups, int group_size, std::span<const Address> addresses,
                std::span<const std::int64_t> values) override {
        SmallVector<std::int64_t, 96> slots;
        for (const Address& address : addresses) {
            slots.push_back(address.offset);
            OpenClApi::call(api_.set_argument, kernel, static_cast<unsigned>(slots.size()), sizeof(Memory),
                            static_cast<const void*>(&address.memory));
        }
        for (const std::int64_t value : values) slots.push_back(value);
        OpenClApi::call(api_.set_argument, kernel, 0U, slots.size() * sizeof slots[0], slots.data());
        const auto local = static_cast<size_t>(group_size);
        const size_t global = groups * local;
        OpenClApi::call(api_.launch, queue_, kernel, 1U, nullptr, &global, &local, 0U, nullptr, nullptr);
        note_queued();
    }

    double time(const std::function<void()>& work) override {
        const auto marker = [this] {
            void* event = nullptr;
            OpenClApi::call(api_.mark, queue_, 0U, nullptr, &event);
            return std::shared_ptr<void>(event, api_.release_event.function);
        };
        const auto before = marker();
        work();
        const auto after = marker();
        wait();
        const auto end_of = [this](void* event) { return OpenClApi::number(api_.event_time, event, CommandEnd); };
        return static_cast<double>(end_of(after.get()) - end_of(before.get())) / 1e9;
    }

private:
    static constexpr size_t most_staged_bytes = size_t{64} << 20U;
    /// A runtime's queue has no limit of its own.
    static constexpr int most_queued = 4096;

    std::uint64_t info(ClQuery what) const { return OpenClApi::number(api_.device_info, device_, what); }

    void note_queued() {
        // A runtime's threads may crash if they still compile while the statics are destroyed.
        struct FinishesAtExit {
            std::vector<OpenClDriver*> drivers;
            ~FinishesAtExit() {
                for (const OpenClDriver* driver : drivers) driver->api_.finish(driver->queue_);
                is_exiting = true;
            }
        };
        if (is_exiting || ++queued_ == most_queued) return wait();
        thread_local FinishesAtExit used;
        if (std::ranges::count(used.drivers, this) == 0) used.drivers.push_back(this);
        OpenClApi::call(api_.flush, queue_);
    }

    static inline constinit thread_local bool is_exiting = false;

    const OpenClApi& api_;
    void* device_;
    void* context_;
    void* queue_;
    size_t largest_buffer_;
    size_t room_;
    std::unordered_map<Memory, size_t> sizes_;
    std::list<std::vector<char>> staged_;  ///< Copies of what queued uploads read.
    size_t staged_bytes_ = 0;
    int queued_ = 0;
};

}  // namespace

std::vector<FoundDevice> find_opencl_devices() {
    static const OpenClApi api;
    std::vector<FoundDevice> found;
    for (void* platform : OpenClApi::list(api.platforms)) {
        for (void* device : OpenClApi::list(api.devices, platform, type_all)) {
            found.push_back({OpenClApi::text(api.device_info, device, DeviceName),
                             (OpenClApi::number(api.device_info, device, DeviceType) & type_gpu) != 0,
                             [device] { return std::make_unique<OpenClDriver>(api, device); }});
        }
    }
    std::ranges::stable_partition(found, &FoundDevice::is_gpu);
    return found;
}

}  // namespace tilegrad::detail::gpu
