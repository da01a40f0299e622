// A fitted model, packed once for repeated calls. kerneldg/model.hpp makes one from a file.
#pragma once

#include <memory>

#include "kerneldg/core.hpp"

namespace kerneldg {

struct Stages;

// Immutable, and so safe to call from several threads. Every call refuses rows that are not finite,
// except for NaN as a gap that a TableEncoder fills, and rows on which the model overflows.
class Predictor {
 public:
  explicit Predictor(std::shared_ptr<const Stages> stages);  // for the library's own readers

  Index inputs() const;
  Index features() const;
  Index classes() const;
  bool has_probabilities() const;
  bool has_values() const;
  bool has_novelty() const;
  bool has_sets() const;
  bool has_intervals() const;

  // Each is empty if the model has no such names.
  const std::vector<std::string>& columns() const;
  const std::vector<std::string>& class_names() const;
  // An input that is not used may hold anything.
  bool uses(Index column) const;
  // Null for a column of numbers. A category comes in as its place here, and a gap as -1.
  const std::vector<std::string>* categories(Index column) const;

  void transform(Matrix<const double> X, Matrix<double> out, const Run& run = {}) const;
  void probabilities(Matrix<const double> X, Matrix<double> out, const Run& run = {}) const;
  // The index of each row's class.
  void choose(Matrix<const double> X, Index* out, const Run& run = {}) const;
  // A regressor's prediction for each row.
  void values(Matrix<const double> X, double* out, const Run& run = {}) const;
  // How far each row lies from the training rows. Above 1 is unusual.
  void novelty(Matrix<const double> X, double* out, const Run& run = {}) const;
  // 1 for an ordinary row, and near 0 for one that is far out or lacks the columns that matter.
  // As it falls, probabilities flatten, and sets and intervals widen.
  void sureness(Matrix<const double> X, double* out, const Run& run = {}) const;
  // Which classes each row may belong to, n x classes. `coverage` is in (0, 1].
  void sets(Matrix<const double> X, double coverage, Matrix<bool> out, const Run& run = {}) const;
  // The lower and upper bounds on each row's value, n x 2.
  void intervals(Matrix<const double> X, double coverage, Matrix<double> out,
                 const Run& run = {}) const;

 private:
  std::shared_ptr<const Stages> stages_;
};

}  // namespace kerneldg
