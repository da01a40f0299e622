// A fitted model, packed once for repeated calls.
#pragma once

#include <memory>

#include "kerneldg/core.hpp"

namespace kerneldg {

// The arrays of a fitted model, which the Predictor copies. Give at most one of the two heads.
struct Model {
  // A row's features are k(x, rows) weights - offset.
  Kernel kernel;
  Matrix<const double> rows{};     // L x d
  Matrix<const double> weights{};  // L x q
  std::vector<double> offset;      // q

  Index classes = 0;  // 0 for a regressor or a plain transformer

  // A linear head scores features head_weights + head_bias: a column for each class, or one.
  Matrix<const double> head_weights{};
  std::vector<double> head_bias;

  // A nearest-neighbour head. Without labels it chooses the prototype's own index.
  Matrix<const double> prototypes{};
  std::vector<Index> labels;
};

// Immutable, and so safe to call from several threads. Every call refuses rows that are not finite.
class Predictor {
 public:
  explicit Predictor(const Model& model);

  Index inputs() const;
  Index features() const;
  Index classes() const;

  void transform(Matrix<const double> X, Matrix<double> out, const Run& run = {}) const;
  void probabilities(Matrix<const double> X, Matrix<double> out, const Run& run = {}) const;
  // The index of each row's class.
  void choose(Matrix<const double> X, Index* out, const Run& run = {}) const;
  // A linear regressor's prediction for each row.
  void values(Matrix<const double> X, double* out, const Run& run = {}) const;

 private:
  struct Parts;
  std::shared_ptr<const Parts> parts_;
};

}  // namespace kerneldg
