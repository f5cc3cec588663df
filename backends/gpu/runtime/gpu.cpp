#include "tilegrad/backends/gpu/runtime/gpu.hpp"

#include <algorithm>

#include "tilegrad/backends/gpu/runtime/recorded_step.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/primitives/faults.hpp"
#include "tilegrad/framework/record/trace.hpp"

namespace tilegrad::detail::gpu {
namespace {

/// What REPORT in prelude.cl writes: the number of the fault, or 0, and three details.
using FaultRecord = std::array<std::int64_t, 4>;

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

    void download(const Storage& storage) override { gpu.download(memory, storage); }

    Gpu& gpu;
    std::size_t bytes;
    Memory memory;
};

Gpu::Gpu(std::string name, std::unique_ptr<Driver> driver)
    : name_(std::move(name)), driver_(std::move(driver)), has_float64_(driver_->has_float64()), pool_(*driver_) {
    const FaultRecord none{};
    fault_record_ = pool_.take(sizeof none);
    driver_->upload(fault_record_, none.data(), sizeof none);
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

Memory Gpu::memory_of(Storage& storage) {
    auto* copy = static_cast<Copy*>(storage.device_copy);
    if (copy != nullptr && &copy->gpu == this) return copy->memory;
    if (copy != nullptr) {
        // Between two GPUs, values go through the host.
        storage.use_on_host(true);
        delete std::exchange(storage.device_copy, nullptr);
    }
    storage.device_copy = copy = new Copy(*this, storage.bytes);
    return copy->memory;
}

Addresses Gpu::locate(const Step& step, Operands operands) {
    Addresses addresses;
    for (const RecordedOperand& operand : operands) {
        Storage& storage = *operand.storage;
        addresses.push_back({memory_of(storage), operand.data - storage.data});
        const bool is_stale = storage.residency == Residency::Host || storage.stays_on_host();
        if (!is_stale || storage.bytes == 0 || overwrites_storage(operand)) continue;
        driver_->upload(addresses.back().memory, storage.data, storage.bytes);
        ++thread_transfers.uploads;
        thread_transfers.uploaded_bytes += static_cast<std::int64_t>(storage.bytes);
        storage.residency = storage.stays_on_host() ? Residency::Host : Residency::Both;
    }
    if (step.reports_faults) addresses.push_back({fault_record_, 0});
    return addresses;
}

void Gpu::enqueue(const Step& step, std::span<const Address> addresses) {
    if (step.library_call != nullptr) return (*step.library_call)(addresses);
    driver_->launch(step.kernel, step.groups, step.group_size, addresses, {step.values.data(), step.values.size()});
}

void Gpu::note_queued(std::string_view op, const Step& step, Operands operands) {
    last_op_ = op;
    may_have_fault_ |= step.reports_faults;
    for (const RecordedOperand& operand : operands) {
        if (operand.access == Operand::Access::Read) continue;
        Storage& storage = *operand.storage;
        if (storage.stays_on_host()) download(memory_of(storage), storage);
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
        note_queued(op, step, operands);
    });
}

void Gpu::submit(std::string_view op, const Step& step, std::vector<RecordedOperand> operands) {
    if (!is_recording()) return run(op, step, operands);
    if (active_trace == nullptr) {
        // A queue of calls must not run out of memory half-way.
        with_driver(op, [&](Driver& /*driver*/) {
            for (const RecordedOperand& operand : operands) memory_of(*operand.storage);
        });
    }
    record_launch({std::make_unique<RecordedStep>(*this, op, step), std::move(operands)});
}

void Gpu::download(Memory memory, const Storage& storage) {
    with_driver(last_op_, [&](Driver& driver) {
        throw_reported_fault();
        if (storage.bytes > 0) driver.download(storage.data, memory, storage.bytes);
    });
    ++thread_transfers.downloads;
    thread_transfers.downloaded_bytes += static_cast<std::int64_t>(storage.bytes);
}

void Gpu::wait() {
    const std::scoped_lock lock(gpu_mutex());
    with_driver(last_op_, [&](Driver& driver) {
        driver.wait();
        throw_reported_fault();
    });
}

void Gpu::throw_reported_fault() {
    if (!may_have_fault_) return;
    FaultRecord record{};
    driver_->download(record.data(), fault_record_, sizeof record);
    may_have_fault_ = false;
    if (record[0] == 0) return;
    driver_->upload(fault_record_, FaultRecord{}.data(), sizeof record);
    const Fault& fault = faults_.at(record[0] - 1);
    if (fault.kind == Fault::Kind::Index) fail_on_index(fault.op, record[1], record[2]);
    if (fault.kind == Fault::Kind::Label) fail_on_label(record[1], record[2], record[3]);
    fail(fault.op, "{}", fault.message);
}

void Gpu::release_cached_memory() {
    const std::scoped_lock lock(gpu_mutex());
    pool_.release_cached();
}

}  // namespace tilegrad::detail::gpu
