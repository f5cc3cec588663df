#include "gpu/stand_in.hpp"

#include <cstring>
#include <list>

#include "tilegrad/backends/gpu/drivers/nvrtc.hpp"

namespace tilegrad::testing {
namespace {

using detail::gpu::DriverError;
using detail::gpu::Gemm;

/// Where an element lies, by the rules of cuBLAS.
std::int64_t place_of(const Gemm::Matrix& matrix, std::int64_t batch, std::int64_t row, std::int64_t column) {
    return batch * matrix.batch_step +
           (matrix.is_transposed ? column * matrix.line_step + row : row * matrix.line_step + column);
}

double value_at(const char* first, DType dtype, std::int64_t place) {
    return detail::visit_dtype(dtype,
                               [&]<class T>() -> double { return reinterpret_cast<const T*>(first)[place]; });
}

}  // namespace

void StandInDriver::require_present() const {
    if (is_lost) throw DriverError("the device is lost");
}

StandInDriver::Memory StandInDriver::allocate(std::size_t bytes) {
    require_present();
    if (bytes > room) return nullptr;
    Memory memory = real_->allocate(bytes);
    sizes_[memory] = bytes;
    room -= bytes;
    ++allocations;
    return memory;
}

void StandInDriver::free(Memory memory) noexcept {
    room += sizes_.extract(memory).mapped();
    real_->free(memory);
}

void StandInDriver::upload(Memory target, const void* source, std::size_t bytes) {
    require_present();
    real_->upload(target, source, bytes);
}

void StandInDriver::download(void* target, Memory source, std::size_t bytes) {
    wait();
    real_->download(target, source, bytes);
}

void StandInDriver::wait() {
    require_present();
    ++waits;
    real_->wait();
}

void* StandInDriver::compile(const std::string& source, const std::string& name) {
    for (const int capability : capabilities) detail::gpu::compile_cubin(source, capability, 13);
    ++compiled[name];
    return real_->compile(source, name);
}

void StandInDriver::queue(const std::function<void()>& work) {
    require_present();
    graph_ != nullptr ? graph_->push_back(work) : work();
}

void StandInDriver::launch(void* kernel, std::int64_t groups, int group_size, Addresses addresses,
                           std::span<const std::int64_t> values) {
    queue([=, this, own_addresses = std::vector(addresses.begin(), addresses.end()),
           own_values = std::vector(values.begin(), values.end())] {
        real_->launch(kernel, groups, group_size, own_addresses, own_values);
    });
}

const detail::gpu::LibraryCall* StandInDriver::library_product(const Gemm& gemm) {
    const auto call = [this, gemm](Addresses operands) {
        queue([this, gemm, own = std::vector(operands.begin(), operands.end())] { multiply(gemm, own); });
    };
    return &products_.try_emplace(gemm, call).first->second;
}

void StandInDriver::multiply(const Gemm& gemm, Addresses operands) {
    ++library_calls;
    last_product = gemm;
    const std::int64_t alignments[] = {gemm.a.alignment, gemm.b.alignment, gemm.c.alignment, gemm.bias_alignment};
    std::vector<std::vector<char>> blocks;
    std::vector<char*> first;
    for (const auto& [memory, offset] : operands) {
        if (offset % alignments[first.size()] != 0) throw DriverError("an operand is less aligned than promised");
        std::vector<char>& block = blocks.emplace_back(sizes_.at(memory));
        real_->download(block.data(), memory, block.size());
        first.push_back(block.data() + offset);
    }
    for (std::int64_t element = 0; element < gemm.batch * gemm.rows * gemm.columns; ++element) {
        const std::int64_t column = element % gemm.columns;
        const std::int64_t row = element / gemm.columns % gemm.rows;
        const std::int64_t batch = element / gemm.columns / gemm.rows;
        double sum = gemm.bias_alignment != 0 ? value_at(first.at(3), gemm.result, column) : 0;
        for (std::int64_t k = 0; k < gemm.depth; ++k) {
            sum += value_at(first[0], gemm.factors, place_of(gemm.a, batch, row, k)) *
                   value_at(first[1], gemm.factors, place_of(gemm.b, batch, k, column));
        }
        char* target = first[2] + place_of(gemm.c, batch, row, column) * size_of(gemm.result);
        const auto narrow = static_cast<float>(sum);
        gemm.result == DType::Float64 ? std::memcpy(target, &sum, sizeof sum)
                                      : std::memcpy(target, &narrow, sizeof narrow);
    }
    real_->upload(operands[2].memory, blocks[2].data(), blocks[2].size());
}

std::function<void()> StandInDriver::capture(const std::function<void()>& work) {
    std::vector<std::function<void()>> graph;
    graph_ = &graph;
    work();
    graph_ = nullptr;
    return [this, graph] {
        require_present();
        ++graph_runs;
        for (const auto& node : graph) node();
    };
}

StandIn& StandIn::make(bool offers_float64) {
    static auto& all = *new std::list<StandIn>;
    auto driver = std::make_unique<StandInDriver>();
    driver->offers_float64 = offers_float64;
    return all.emplace_back(std::move(driver));
}

}  // namespace tilegrad::testing
