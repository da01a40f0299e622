#include "kerneldg/predictor.hpp"

#include <cmath>

#include "model/stages.hpp"

namespace kerneldg {
namespace {

using Meaning = Answer::Meaning;

// A 1-NN head's probabilities equal their cutoffs, and rounding must not drop such a class.
constexpr double kTie = 1e-12;

// Finite rows and a finite model can still give numbers that are not.
void check_overflow(bool fine) { require(fine, kOverflowed); }

double in_range(double value) {
  check_overflow(std::isfinite(value));
  return value;
}

// The place of the highest score. The others may be minus infinity.
Index best_of(const double* scores, Index count) {
  check_overflow(std::none_of(scores, scores + count, [](double v) { return std::isnan(v); }));
  const double* best = std::max_element(scores, scores + count);
  check_overflow(std::isfinite(*best));
  return best - scores;
}

// A mix with equal probabilities, which leaves the classes in their order.
double flattened(double probability, double sureness, Index classes) {
  return sureness * probability + (1 - sureness) / double(classes);
}

void check_coverage(const Stages& stages, double coverage) {
  require(coverage > 0 && coverage <= 1, "coverage must be above 0 and at most 1.");
  require(stages.held_out.has_value(),
          "This model kept nothing of held-out domains, which prediction sets and intervals need. "
          "Fit it again with domain ids and calibration.");
  require(!stages.without_ids,
          "This model was fitted without domain ids, so nothing tells how sure it may be at a new "
          "domain. Fit it again with them.");
}

// Calls visit(result, row) for each row of X.
template <class Visit>
void answer(const Stages& stages, const Program::Plan& plan, Matrix<const double> X, const Run& run,
            Visit visit) {
  if (X.cols != stages.inputs) {
    throw std::invalid_argument("X has " + std::to_string(X.cols) + " columns; the model takes " +
                                std::to_string(stages.inputs) + ".");
  }
  require(stages.takes_gaps ||
              std::all_of(X.data, X.row(X.rows), [](double v) { return std::isfinite(v); }),
          kNotFinite);
  stages.program.run(plan, X, run, [&visit](Matrix<const double> results, Index first) {
    for (Index i = 0; i < results.rows; ++i) visit(results.row(i), first + i);
  });
}

}  // namespace

Predictor::Predictor(std::shared_ptr<const Stages> stages) : stages_(std::move(stages)) {}

Index Predictor::inputs() const { return stages_->inputs; }
Index Predictor::features() const { return stages_->features.result.width; }
Index Predictor::classes() const { return stages_->classes; }
const std::vector<std::string>& Predictor::columns() const { return stages_->columns; }
const std::vector<std::string>& Predictor::class_names() const { return stages_->class_names; }

bool Predictor::has_probabilities() const {
  return classes() > 0 && stages_->meaning != Meaning::ranks;
}
bool Predictor::has_values() const { return stages_->meaning == Meaning::value; }
bool Predictor::has_novelty() const { return stages_->novelty.has_value(); }
bool Predictor::has_sets() const {
  return classes() > 0 && stages_->held_out && !stages_->without_ids;
}
bool Predictor::has_intervals() const {
  return has_values() && stages_->held_out && !stages_->without_ids;
}

bool Predictor::uses(Index column) const {
  require(column >= 0 && column < inputs(), "no such column");
  return stages_->table.empty() || stages_->table.data()[column].used;
}

const std::vector<std::string>* Predictor::categories(Index column) const {
  if (!uses(column) || stages_->table.empty()) return nullptr;
  const auto& names = stages_->table.data()[column].categories;
  return names ? &*names : nullptr;
}

void Predictor::transform(Matrix<const double> X, Matrix<double> out, const Run& run) const {
  require(out.rows == X.rows && out.cols == features(), "out must be n x q");
  answer(*stages_, stages_->features, X, run,
         [&](const double* z, Index i) { std::transform(z, z + out.cols, out.row(i), in_range); });
}

void Predictor::choose(Matrix<const double> X, Index* out, const Run& run) const {
  require(classes() > 0, "This model is not a classifier.");
  answer(*stages_, *stages_->scores, X, run,
         [&](const double* scores, Index i) { out[i] = best_of(scores, classes()); });
}

void Predictor::probabilities(Matrix<const double> X, Matrix<double> out, const Run& run) const {
  require(classes() > 0, "This model is not a classifier.");
  require(has_probabilities(), "This model ranks the classes, and has no probabilities.");
  require(out.rows == X.rows && out.cols == classes(), "out must be n x classes");
  answer(*stages_, *stages_->doubted, X, run, [&](const double* scores, Index i) {
    if (stages_->meaning == Meaning::log_probabilities) {
      softmax(scores, out.cols, out.row(i));
      check_overflow(!std::isnan(*out.row(i)));  // One NaN spreads to them all.
    } else {
      std::copy_n(scores, out.cols, out.row(i));
    }
    for (double* p = out.row(i); p != out.row(i + 1); ++p) {
      *p = flattened(*p, scores[out.cols], out.cols);
    }
  });
}

void Predictor::sets(Matrix<const double> X, double coverage, Matrix<bool> out,
                     const Run& run) const {
  require(classes() > 0, "This model is not a classifier, and has no prediction sets.");
  check_coverage(*stages_, coverage);
  require(out.rows == X.rows && out.cols == classes(), "out must be n x classes");
  const Index c = classes();
  const HeldOut& all = *stages_->held_out;
  std::vector<double> cutoffs;
  for (const HeldOut& own : stages_->by_class) cutoffs.push_back(own.cutoff(coverage));
  cutoffs.resize(static_cast<std::size_t>(c), all.cutoff(coverage));
  for (double& cutoff : cutoffs) cutoff *= 1 - kTie;
  answer(*stages_, *stages_->doubted, X, run, [&](const double* scores, Index i) {
    const Index best = best_of(scores, c);
    const auto odds = [&](Index j) {
      return std::exp(all.factor * scores[j] - all.factor * scores[best]);
    };
    const double sureness = scores[c];
    double total = 0;
    for (Index j = 0; j < c; ++j) total += odds(j);
    for (Index j = 0; j < c; ++j) {
      out.row(i)[j] =
          j == best || flattened(odds(j) / total, sureness, c) >= sureness * cutoffs.data()[j];
    }
  });
}

void Predictor::intervals(Matrix<const double> X, double coverage, Matrix<double> out,
                          const Run& run) const {
  require(has_values(), "This model is not a regressor, and has no intervals.");
  check_coverage(*stages_, coverage);
  require(out.rows == X.rows && out.cols == 2, "out must be n x 2");
  const double cutoff = stages_->held_out->cutoff(coverage);
  answer(*stages_, *stages_->doubted, X, run, [&](const double* result, Index i) {
    const double value = in_range(result[0]), reach = -cutoff / result[1];
    out.row(i)[0] = value - reach;
    out.row(i)[1] = value + reach;
  });
}

void Predictor::sureness(Matrix<const double> X, double* out, const Run& run) const {
  require(stages_->doubted.has_value(), "This model makes no predictions.");
  const Index last = stages_->doubted->result.width - 1;
  answer(*stages_, *stages_->doubted, X, run,
         [&](const double* result, Index i) { out[i] = result[last]; });
}

void Predictor::values(Matrix<const double> X, double* out, const Run& run) const {
  require(has_values(), "This model makes no predictions.");
  answer(*stages_, *stages_->scores, X, run,
         [&](const double* value, Index i) { out[i] = in_range(*value); });
}

void Predictor::novelty(Matrix<const double> X, double* out, const Run& run) const {
  require(has_novelty(), "This model measures no novelty, which needs calibration on domains.");
  answer(*stages_, *stages_->novelty, X, run,
         [&](const double* value, Index i) { out[i] = *value; });
}

}  // namespace kerneldg
