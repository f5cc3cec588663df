#include "tilegrad/backends/gpu/runtime/gpu.hpp"

#include <algorithm>

#include "tilegrad/backends/gpu/runtime/recorded_step.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/primitives/faults.hpp"
#include "tilegrad/framework/record/trace.hpp"

namespace tilegrad::detail::gpu {
namespace {

/// What REPORT in prelude.cl writes: the number of the fault, or 0, and three details.
using FaultWords = std::array<std::int64_t, 4>;

bool overwrites_storage(const RecordedOperand& operand) {
    const Tensor& x = operand.tensor;
    return operand.access == Operand::Access::Write && x.numel() * size_of(x.dtype()) == operand.storage->bytes;
}

}  // namespace

class Gpu::Copy final : public DeviceCopy {
public:
    Copy(Gpu& owner, std::size_t size) : gpu(owner), bytes(size), memory(owner.pool_.take(size)) {}
    Copy(const Copy&) = delete;
    Copy& operator=(const Copy&) = delete;
    ~Copy() override {
        const std::scoped_lock lock(gpu_mutex());
        gpu.pool_.give(memory, bytes);
    }

    void download(const Storage& storage) override { gpu.download(*this, storage); }

    Gpu& gpu;
    std::size_t bytes;
    Memory memory;
    FaultRecord* of_writer = nullptr;  ///< Of the thread that last wrote it here.
};

Gpu::Gpu(std::string name, std::unique_ptr<Driver> driver)
    : name_(std::move(name)), driver_(std::move(driver)), has_float64_(driver_->has_float64()), pool_(*driver_) {
    gpu_use = GpuUse::Opened;
}

void Gpu::fail_on(std::string_view op, const DriverError& error) const {
    fail(op, "on {}, {}", name_, error.what());
}

void* Gpu::kernel(std::string_view op, const std::string& key, std::string_view name,
                  const std::function<std::string()>& source) {
    return with_driver(op, [&](Driver& driver) {
        if (const auto known = kernels_.find(key); known != kernels_.end()) return known->second;
        void* compiled = driver.compile(source(), fmt::format("tilegrad_{}", name));
        return kernels_[key] = compiled;
    });
}

std::int64_t Gpu::fault_number(const Fault& fault) {
    const std::scoped_lock lock(gpu_mutex());
    const std::int64_t position = std::ranges::find(faults_, fault) - faults_.begin();
    if (position == std::ssize(faults_)) faults_.push_back(fault);
    return position + 1;
}

Memory Gpu::fault_memory() {
    FaultRecord& record = own_faults();
    if (record.memory == nullptr) {
        Memory memory = pool_.take(sizeof(FaultWords));
        driver_->upload(memory, FaultWords().data(), sizeof(FaultWords));
        record.memory = memory;
    }
    return record.memory;
}

Gpu::Copy& Gpu::copy_of(Storage& storage) {
    auto* copy = static_cast<Copy*>(storage.device_copy);
    if (copy != nullptr && &copy->gpu == this) return *copy;
    if (copy != nullptr) {
        // Between two GPUs, values go through the host.
        storage.use_on_host(true);
        delete std::exchange(storage.device_copy, nullptr);
    }
    storage.device_copy = copy = new Copy(*this, storage.bytes);
    return *copy;
}

Addresses Gpu::locate(const Step& step, Operands operands) {
    Addresses addresses;
    for (const RecordedOperand& operand : operands) {
        Storage& storage = *operand.storage;
        addresses.push_back({copy_of(storage).memory, operand.data - storage.data});
        const bool is_stale = storage.residency == Residency::Host || storage.stays_on_host();
        if (!is_stale || storage.bytes == 0 || overwrites_storage(operand)) continue;
        driver_->upload(addresses.back().memory, storage.data, storage.bytes);
        ++thread_transfers.uploads;
        thread_transfers.uploaded_bytes += static_cast<std::int64_t>(storage.bytes);
        storage.residency = storage.stays_on_host() ? Residency::Host : Residency::Both;
    }
    if (step.sees_faults) addresses.push_back({fault_memory(), 0});
    return addresses;
}

void Gpu::enqueue(const Step& step, std::span<const Address> addresses) {
    if (step.library_call != nullptr) return (*step.library_call)(addresses);
    driver_->launch(step.kernel, step.groups, step.group_size, addresses, {step.values.data(), step.values.size()});
}

void Gpu::note_written(std::string_view op, Operands operands) {
    last_op_ = op;
    for (const RecordedOperand& operand : operands) {
        if (operand.access == Operand::Access::Read) continue;
        Storage& storage = *operand.storage;
        storage.kernel_writes.fetch_add(1, std::memory_order_relaxed);
        Copy& copy = copy_of(storage);
        copy.of_writer = &own_faults();
        if (storage.stays_on_host()) download(copy, storage);
        storage.residency = storage.stays_on_host() ? Residency::Host : Residency::Device;
    }
}

void Gpu::run(std::string_view op, const Step& step, Operands operands, double* seconds) {
    with_driver(op, [&](Driver& driver) {
        const Addresses addresses = locate(step, operands);
        const auto work = [&] { enqueue(step, {addresses.data(), addresses.size()}); };
        if (seconds != nullptr) {
            *seconds = driver.time(work);
        } else {
            work();
        }
        if (step.reports_faults) expect_faults();
        note_written(op, operands);
    });
}

void Gpu::submit(std::string_view op, const Step& step, std::vector<RecordedOperand> operands) {
    if (!is_recording()) return run(op, step, operands);
    if (active_trace == nullptr) {
        // A queue of calls must not run out of memory half-way.
        with_driver(op, [&](Driver& /*driver*/) {
            for (const RecordedOperand& operand : operands) copy_of(*operand.storage);
            if (step.sees_faults) fault_memory();
        });
    }
    record_launch({std::make_unique<RecordedStep>(*this, op, step), std::move(operands)});
}

void Gpu::download(const Copy& copy, const Storage& storage) {
    with_driver(last_op_, [&](Driver& driver) {
        throw_reported_fault(own_faults());
        throw_reported_fault(*copy.of_writer);
        if (storage.bytes > 0) driver.download(storage.data, copy.memory, storage.bytes);
    });
    ++thread_transfers.downloads;
    thread_transfers.downloaded_bytes += static_cast<std::int64_t>(storage.bytes);
}

void Gpu::wait() {
    const std::scoped_lock lock(gpu_mutex());
    with_driver(last_op_, [&](Driver& driver) {
        driver.wait();
        throw_reported_fault(own_faults());
    });
}

void Gpu::throw_reported_fault(FaultRecord& record) {
    if (!record.may_be_set) return;
    FaultWords words{};
    driver_->download(words.data(), record.memory, sizeof words);
    record.may_be_set = false;
    if (words[0] == 0) return;
    driver_->upload(record.memory, FaultWords().data(), sizeof words);
    const Fault& fault = faults_.at(words[0] - 1);
    if (fault.kind == Fault::Kind::Index) fail_on_index(fault.op, words[1], words[2]);
    if (fault.kind == Fault::Kind::Label) fail_on_label(words[1], words[2], words[3]);
    fail(fault.op, "{}", fault.message);
}

void Gpu::release_cached_memory() {
    const std::scoped_lock lock(gpu_mutex());
    pool_.release_cached();
}

}  // namespace tilegrad::detail::gpu
