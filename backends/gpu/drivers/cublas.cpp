// The names and numbers are those of cublasLt.h.
#include "tilegrad/backends/gpu/drivers/cublas.hpp"

#include "tilegrad/backends/gpu/drivers/shared_library.hpp"
#include "tilegrad/framework/format.hpp"

namespace tilegrad::detail::gpu {
namespace {

enum DescriptorAttribute : std::uint8_t { TransposeA = 3, TransposeB = 4, Epilogue = 7, BiasPointer = 8 };
enum LayoutAttribute : std::uint8_t { BatchCount = 5, BatchOffset = 6 };
enum PreferenceAttribute : std::uint8_t {
    MaxWorkspace = 1,
    ReductionSchemes = 3,
    AlignmentA = 5,
    AlignmentB = 6,
    AlignmentC = 7,
    AlignmentD = 8
};
constexpr std::uint32_t epilogue_bias = 4;
constexpr std::uint32_t reduce_in_compute_type = 2;
constexpr int status_not_supported = 15;

}  // namespace

struct CublasApi {
    struct Heuristic {
        std::array<std::uint64_t, 8> algorithm;
        std::size_t workspace_bytes;
        int state;
        float waves;
        std::array<int, 4> reserved;
    };
    using Setter = Imported<int(void*, int, const void*, std::size_t)>;

    SharedLibrary library;
    Imported<const char*(int)> error_text{library, "cublasLtGetStatusString"};
    Imported<int(void**)> create{library, "cublasLtCreate"};
    Imported<int(void**, int, int)> create_descriptor{library, "cublasLtMatmulDescCreate"};
    Imported<int(void*)> destroy_descriptor{library, "cublasLtMatmulDescDestroy"};
    Setter set_descriptor{library, "cublasLtMatmulDescSetAttribute"};
    Imported<int(void**, int, std::uint64_t, std::uint64_t, std::int64_t)> create_layout{
        library, "cublasLtMatrixLayoutCreate"};
    Imported<int(void*)> destroy_layout{library, "cublasLtMatrixLayoutDestroy"};
    Setter set_layout{library, "cublasLtMatrixLayoutSetAttribute"};
    Imported<int(void**)> create_preference{library, "cublasLtMatmulPreferenceCreate"};
    Imported<int(void*)> destroy_preference{library, "cublasLtMatmulPreferenceDestroy"};
    Setter set_preference{library, "cublasLtMatmulPreferenceSetAttribute"};
    Imported<int(void*, void*, void*, void*, void*, void*, void*, int, Heuristic*, int*)> heuristic{
        library, "cublasLtMatmulAlgoGetHeuristic"};
    Imported<int(void*, void*, const void*, const void*, void*, const void*, void*, const void*, const void*, void*,
                 void*, void*, const void*, void*, std::size_t, void*)>
        matmul{library, "cublasLtMatmul"};

    void check(const char* function, int status) const {
        if (status != 0) throw DriverError(fmt::format("{} gave '{}'", function, error_text(status)));
    }
    void call(const auto& function, auto... arguments) const { check(function.name, function(arguments...)); }

    std::shared_ptr<void> make(const auto& creator, const auto& destroyer, auto... arguments) const {
        void* made = nullptr;
        call(creator, &made, arguments...);
        return {made, destroyer.function};
    }
    void set(const Setter& setter, const std::shared_ptr<void>& object, int attribute, auto value) const {
        call(setter, object.get(), attribute, static_cast<const void*>(&value), sizeof value);
    }
};

namespace {

/// As a cudaDataType.
int data_type(DType dtype) {
    switch (dtype) {
        case DType::Float16: return 2;
        case DType::BFloat16: return 14;
        case DType::Float64: return 1;
        default: return 0;
    }
}

/// As a cublasComputeType_t.
int compute_type(const Gemm& gemm) {
    if (gemm.factors == DType::Float64) return 70;
    switch (gemm.factors == DType::Float32 ? gemm.tensor_cores : TensorCores::Off) {
        case TensorCores::Float16: return 74;
        case TensorCores::BFloat16: return 75;
        case TensorCores::TF32: return 77;
        default: return 68;
    }
}

/// cuBLAS goes by columns, so it sees each matrix transposed.
std::shared_ptr<void> layout_of(const CublasApi& api, const Gemm::Matrix& matrix, DType dtype, std::int64_t batch,
                                std::int64_t rows, std::int64_t columns) {
    auto layout =
        api.make(api.create_layout, api.destroy_layout, data_type(dtype), matrix.is_transposed ? rows : columns,
                 matrix.is_transposed ? columns : rows, matrix.line_step);
    if (batch == 1) return layout;
    api.set(api.set_layout, layout, BatchCount, static_cast<std::int32_t>(batch));
    api.set(api.set_layout, layout, BatchOffset, matrix.batch_step);
    return layout;
}

std::shared_ptr<void> preference_for(const CublasApi& api, const Gemm& gemm) {
    auto preference = api.make(api.create_preference, api.destroy_preference);
    api.set(api.set_preference, preference, MaxWorkspace, std::uint64_t{Cublas::workspace_bytes});
    api.set(api.set_preference, preference, ReductionSchemes, reduce_in_compute_type);
    for (const auto& [attribute, matrix] : {std::pair(AlignmentA, gemm.b), std::pair(AlignmentB, gemm.a),
                                            std::pair(AlignmentC, gemm.c), std::pair(AlignmentD, gemm.c)}) {
        api.set(api.set_preference, preference, attribute, static_cast<std::uint32_t>(matrix.alignment));
    }
    return preference;
}

}  // namespace

Cublas::Cublas(int cuda_version, void* stream, Memory workspace) : stream_(stream), workspace_(workspace) {
    static const CublasApi api{toolkit_library("cublasLt", cuda_version)};
    api_ = &api;
    api.call(api.create, &handle_);
}

// It computes c^T = b^T a^T.
LibraryCall Cublas::prepare(const Gemm& gemm) const {
    const CublasApi& api = *api_;
    const auto descriptor =
        api.make(api.create_descriptor, api.destroy_descriptor, compute_type(gemm), data_type(gemm.result));
    api.set(api.set_descriptor, descriptor, TransposeA, std::int32_t{gemm.b.is_transposed});
    api.set(api.set_descriptor, descriptor, TransposeB, std::int32_t{gemm.a.is_transposed});
    if (gemm.bias_alignment != 0) {
        api.set(api.set_descriptor, descriptor, Epilogue, epilogue_bias);
        // The heuristic reads only the pointer's alignment.
        api.set(api.set_descriptor, descriptor, BiasPointer, static_cast<char*>(workspace_) + gemm.bias_alignment);
    }
    const auto a = layout_of(api, gemm.a, gemm.factors, gemm.batch, gemm.rows, gemm.depth);
    const auto b = layout_of(api, gemm.b, gemm.factors, gemm.batch, gemm.depth, gemm.columns);
    const auto c = layout_of(api, gemm.c, gemm.result, gemm.batch, gemm.rows, gemm.columns);

    CublasApi::Heuristic best{};
    int found = 0;
    const int status = api.heuristic(handle_, descriptor.get(), b.get(), a.get(), c.get(), c.get(),
                                     preference_for(api, gemm).get(), 1, &best, &found);
    if (status != status_not_supported) api.check(api.heuristic.name, status);
    if (found == 0 || best.state != 0) return {};

    return [=, *this, &api, is_double = gemm.result == DType::Float64](std::span<const Address> operands) {
        const auto at = [&](int i) { return static_cast<char*>(operands[i].memory) + operands[i].offset; };
        static constexpr float floats[] = {0, 1};
        static constexpr double doubles[] = {0, 1};
        const auto number = [=](int i) { return is_double ? static_cast<const void*>(doubles + i) : floats + i; };
        if (operands.size() > 3) api.set(api.set_descriptor, descriptor, BiasPointer, at(3));
        api.call(api.matmul, handle_, descriptor.get(), number(1), at(1), b.get(), at(0), a.get(), number(0), at(2),
                 c.get(), at(2), c.get(), &best.algorithm, workspace_, workspace_bytes, stream_);
    };
}

}  // namespace tilegrad::detail::gpu
