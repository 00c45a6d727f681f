#include "scenarios/workloads/training/math.hpp"

#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

namespace ranksim::scenarios {
namespace {

using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

// Through a copy, and not <ranksim/eigen.hpp>, so that the tensor may be on any device.
Matrix matrix_of(const Tensor& tensor) {
  const std::vector<double> values = tensor.to_vector<double>();
  const Shape& shape = tensor.shape();
  return Eigen::Map<const Matrix>(values.data(), shape.size() == 2 ? shape[0] : 1, shape.back());
}

Tensor from_matrix(const Matrix& matrix, Shape shape, DType dtype) {
  const std::vector<double> values(matrix.data(), matrix.data() + matrix.size());
  return tensor_of(values, std::move(shape), dtype);
}

/// A row at a time, since the order of Eigen's own product depends on the CPU's caches.
Tensor multiply(const Matrix& a, const Matrix& b, DType dtype) {
  Matrix result = Matrix::Zero(a.rows(), b.cols());
  for (Eigen::Index row = 0; row < a.rows(); ++row) {
    for (Eigen::Index inner = 0; inner < a.cols(); ++inner)
      result.row(row) += a(row, inner) * b.row(inner);
  }
  return from_matrix(result, {result.rows(), result.cols()}, dtype);
}

template <class Operation>
Tensor combine(const Tensor& a, const Tensor& b, Operation operation) {
  const Matrix left = matrix_of(a);
  const Matrix right = matrix_of(b);
  const Matrix repeated =
      right.replicate(right.rows() == 1 ? left.rows() : 1, right.cols() == 1 ? left.cols() : 1);
  return from_matrix(left.binaryExpr(repeated, operation), a.shape(), a.dtype());
}

}  // namespace

Tensor tensor_of(const std::vector<double>& values, Shape shape, DType dtype) {
  return this_rank().tensor(values, std::move(shape)).to(dtype);
}

Tensor times(const Tensor& a, const Tensor& b) {
  const Matrix left = matrix_of(a);
  return multiply(left, matrix_of(b), a.dtype());
}

Tensor transposed_times(const Tensor& a, const Tensor& b) {
  const Matrix left = matrix_of(a).transpose();
  return multiply(left, matrix_of(b), a.dtype());
}

Tensor times_transposed(const Tensor& a, const Tensor& b) {
  const Matrix left = matrix_of(a);
  return multiply(left, matrix_of(b).transpose(), a.dtype());
}

Tensor plus(const Tensor& a, const Tensor& b) { return combine(a, b, std::plus<double>()); }
Tensor minus(const Tensor& a, const Tensor& b) { return combine(a, b, std::minus<double>()); }
Tensor product(const Tensor& a, const Tensor& b) {
  return combine(a, b, std::multiplies<double>());
}
Tensor quotient(const Tensor& a, const Tensor& b) { return combine(a, b, std::divides<double>()); }

Tensor sum_of_rows(const Tensor& a) {
  const Matrix values = matrix_of(a);
  return multiply(Matrix::Ones(1, values.rows()), values, a.dtype()).reshape({values.cols()});
}

Tensor sum_of_columns(const Tensor& a) {
  const Matrix values = matrix_of(a);
  return multiply(values, Matrix::Ones(values.cols(), 1), a.dtype());
}

double sum_of_squares(const Tensor& a) {
  const std::vector<double> values = a.to_vector<double>();
  return std::inner_product(values.begin(), values.end(), values.begin(), 0.0);
}

Tensor softsign(const Tensor& x) {
  const auto activation = [](double value) { return value / (1 + std::abs(value)); };
  return from_matrix(matrix_of(x).unaryExpr(activation), x.shape(), x.dtype());
}

Tensor softsign_backward(const Tensor& x, const Tensor& gradient) {
  return combine(x, gradient, [](double value, double above) {
    return above / ((1 + std::abs(value)) * (1 + std::abs(value)));
  });
}

Tensor take_rows(const Tensor& a, const Indices& rows) {
  const Matrix taken = matrix_of(a)(rows, Eigen::all);
  return from_matrix(taken, {taken.rows(), taken.cols()}, a.dtype());
}

Indices best_columns(const Tensor& a) {
  const Matrix values = matrix_of(a);
  Indices best;
  for (const auto row : values.rowwise())
    best.push_back(std::max_element(row.begin(), row.end()) - row.begin());
  return best;
}

}  // namespace ranksim::scenarios
