#include "tilegrad/ops/linalg/factorize.hpp"

#include <Eigen/Cholesky>
#include <Eigen/Eigenvalues>
#include <Eigen/LU>
#include <Eigen/QR>
#include <Eigen/SVD>

#include "tilegrad/framework/device/launch.hpp"
#include "tilegrad/framework/fail.hpp"

namespace tilegrad::detail {
namespace {

using Matrix = Eigen::MatrixXd;

/// The matrices of one member of the batch.
class Member {
public:
    Member(std::string_view op, const View* views, std::int64_t index) : op_(op), views_(views), index_(index) {}

    Matrix read(int operand) const {
        const View& view = views_[operand];
        Matrix m(view.shape[1], view.shape[2]);
        each(operand, [&](std::int64_t row, std::int64_t column, auto value) { m(row, column) = value; });
        return m;
    }
    void write(int operand, const Matrix& m) const {
        each(operand, [&]<class T>(std::int64_t row, std::int64_t column, T& value) {
            value = static_cast<T>(m(row, column));
        });
    }
    /// Solves a triangle for operand 1 into operand 2, a whole row at a time.
    void substitute(const Matrix& a, bool upper) const {
        Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor> x(a.rows(), columns(1));
        each(1, [&](std::int64_t row, std::int64_t column, auto value) { x(row, column) = value; });
        upper ? a.triangularView<Eigen::Upper>().solveInPlace(x) : a.triangularView<Eigen::Lower>().solveInPlace(x);
        each(2, [&]<class T>(std::int64_t row, std::int64_t column, T& value) {
            value = static_cast<T>(x(row, column));
        });
    }
    std::int64_t columns(int operand) const { return views_[operand].shape[2]; }

    void require_that(bool holds, std::string_view fault) const {
        require(holds, op_, "matrix {} of the batch {}", index_, fault);
    }

private:
    void each(int operand, const auto& visit) const {
        const View& view = views_[operand];
        const auto walk = [&](auto* first) {
            for (std::int64_t row = 0; row < view.shape[1]; ++row) {
                for (std::int64_t column = 0; column < view.shape[2]; ++column)
                    visit(row, column, first[row * view.strides[1] + column * view.strides[2]]);
            }
        };
        view.dtype == DType::Float32 ? walk(&view.at<float>(index_, 0, 0)) : walk(&view.at<double>(index_, 0, 0));
    }

    std::string_view op_;
    const View* views_;
    std::int64_t index_;
};

/// Whether a pivot is no more than the rounding of the terms that were taken from it.
bool has_zero_pivot(const Matrix& lu) {
    for (Eigen::Index k = 0; k < lu.rows(); ++k) {
        const double taken = lu.row(k).head(k).cwiseAbs().dot(lu.col(k).head(k).cwiseAbs());
        if (std::abs(lu(k, k)) <= taken * Eigen::NumTraits<double>::epsilon()) return true;
    }
    return false;
}

/// Flips each column of `vectors` whose largest element is negative, and the same one of `partners`.
void choose_signs(Matrix& vectors, Matrix* partners = nullptr) {
    for (Eigen::Index column = 0; column < vectors.cols(); ++column) {
        if (vectors.col(column).maxCoeff() >= -vectors.col(column).minCoeff()) continue;
        vectors.col(column) *= -1;
        if (partners != nullptr) partners->col(column) *= -1;
    }
}

void factorize_member(Factorization kind, const Member& member) {
    constexpr std::string_view singular = "is singular; expected an invertible one";
    constexpr std::string_view diverges = "makes the iteration fail to converge";
    const Matrix a = member.read(0);
    switch (kind) {
        case Factorization::Cholesky: {
            const Eigen::LLT<Matrix> factors(a);
            member.require_that(
                factors.info() == Eigen::Success,
                "is not positive definite; if only by rounding, add a little to its diagonal, or use float64");
            return member.write(1, factors.matrixL());
        }
        case Factorization::Solve: {
            const Eigen::PartialPivLU<Matrix> factors(a);
            member.require_that(!has_zero_pivot(factors.matrixLU()), singular);
            return member.write(2, factors.solve(member.read(1)));
        }
        case Factorization::SolveLower:
        case Factorization::SolveUpper: {
            member.require_that((a.diagonal().array() != 0).all(), singular);
            return member.substitute(a, kind == Factorization::SolveUpper);
        }
        case Factorization::Determinant: {
            const Eigen::PartialPivLU<Matrix> factors(a);
            const Eigen::ArrayXd pivots = factors.matrixLU().diagonal();
            member.write(1, Matrix::Constant(1, 1, pivots.sign().prod() * factors.permutationP().determinant()));
            return member.write(2, Matrix::Constant(1, 1, pivots.abs().log().sum()));
        }
        case Factorization::Qr: {
            // Eigen squares the elements as they are.
            const Eigen::VectorXd scales = a.cwiseAbs().colwise().maxCoeff().unaryExpr(
                [](double largest) { return std::ldexp(1.0, std::max(std::ilogb(largest), -1000)); });
            const Eigen::HouseholderQR<Matrix> factors(a * scales.cwiseInverse().asDiagonal());
            member.write(1, factors.householderQ() * Matrix::Identity(a.rows(), member.columns(1)));
            return member.write(2, Matrix(factors.matrixQR().triangularView<Eigen::Upper>()) * scales.asDiagonal());
        }
        case Factorization::Eigh: {
            const Eigen::SelfAdjointEigenSolver<Matrix> factors(a);
            member.require_that(factors.info() == Eigen::Success, diverges);
            Matrix vectors = factors.eigenvectors();
            choose_signs(vectors);
            member.write(1, factors.eigenvalues().transpose());
            return member.write(2, vectors);
        }
        case Factorization::Svd: {
            const Eigen::JacobiSVD<Matrix> factors(a, Eigen::ComputeThinU | Eigen::ComputeThinV);
            Matrix u = factors.matrixU();
            Matrix v = factors.matrixV();
            choose_signs(u, &v);
            member.write(1, u);
            member.write(2, factors.singularValues().transpose());
            return member.write(3, v.transpose());
        }
    }
}

}  // namespace

void factorize(std::string_view op, Factorization kind, const Tensors& inputs, const Tensors& outputs) {
    const Tensor& a = inputs[0];
    if (a.numel() == 0 || inputs.back().numel() == 0) return;
    const Box whole{Reach::along(0), Reach::all(), Reach::all()};
    Work work{.name = op, .space = {{a.size(0)}}};
    work.cost = 2000 + 2.0 * a.size(1) * a.size(2) * inputs.back().size(2);
    for (const Tensor& input : inputs) work.operands.push_back(reads(input, whole));
    for (const Tensor& output : outputs) work.operands.push_back(writes(output, whole));
    launch(work, [op, kind](const Block& block) {
        for (std::int64_t index = block.ranges[0].begin; index < block.ranges[0].end; ++index)
            factorize_member(kind, Member(op, block.views, index));
    });
}

}  // namespace tilegrad::detail
