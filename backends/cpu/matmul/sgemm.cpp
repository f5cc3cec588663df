#include "tilegrad/backends/cpu/matmul/sgemm.hpp"

#include <dnnl.h>
#include <omp.h>

#include <algorithm>
#include <new>

#include "tilegrad/framework/fail.hpp"

namespace tilegrad::detail {
namespace {

bool is_row_major(const Plane& matrix, std::int64_t rows, std::int64_t columns) {
    return (matrix.column_step == 1 || columns == 1) && (matrix.row_step >= columns || rows == 1);
}

/// A matrix as BLAS takes it.
struct BlasMatrix {
    BlasMatrix(const Plane& matrix, std::int64_t rows, std::int64_t columns)
        : data(reinterpret_cast<float*>(matrix.data)),
          form(is_row_major(matrix, rows, columns) ? 'N' : 'T'),
          step(form == 'N' ? std::max(matrix.row_step, columns) : std::max(matrix.column_step, rows)) {}

    float* data;
    char form;
    std::int64_t step;
};

/// oneDNN generates its kernels in its first call, and crashes if it finds no memory for them. This throws first.
bool has_room_to_start() {
    void* volatile room = ::operator new(std::size_t{64} << 20U);
    ::operator delete(room);
    return true;
}

}  // namespace

bool suits_sgemm(const Plane& matrix, std::int64_t rows, std::int64_t columns) {
    return matrix.dtype == DType::Float32 &&
           (is_row_major(matrix, rows, columns) ||
            is_row_major({matrix.data, matrix.dtype, matrix.column_step, matrix.row_step}, columns, rows));
}

void sgemm(std::int64_t rows, std::int64_t columns, std::int64_t depth, const Plane& a, const Plane& b,
           const Plane& c, bool accumulates) {
    [[maybe_unused]] static const bool has_started = has_room_to_start();
    const BlasMatrix left(a, rows, depth);
    const BlasMatrix right(b, depth, columns);
    const BlasMatrix result(c, rows, columns);
    const int threads = omp_get_max_threads();
    omp_set_num_threads(1);
    const dnnl_status_t status = dnnl_sgemm(left.form, right.form, rows, columns, depth, 1, left.data, left.step,
                                            right.data, right.step, accumulates ? 1 : 0, result.data, result.step);
    omp_set_num_threads(threads);
    require(status == dnnl_success, "matmul", "oneDNN failed with status {}", static_cast<int>(status));
}

}  // namespace tilegrad::detail
