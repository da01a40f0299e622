// Opens each model file named on a line of its input, and asks the model all that it can answer.
//
// Each line of output is "answered", "refused" with the FileError's message, "overflowed" if a call
// said so, or "wrong" with the reason. .ci/check_loader.py runs it under the sanitizers.
#include <algorithm>
#include <cmath>
#include <iostream>
#include <random>

#include "kerneldg/model.hpp"

namespace {

using kerneldg::Index;
using kerneldg::Predictor;

constexpr Index kRows = 5;

void check(bool condition, const char* what) {
  if (!condition) throw std::runtime_error(what);
}

std::vector<double> room(Index count) {
  return std::vector<double>(static_cast<std::size_t>(count), NAN);
}

void check_finite(const std::vector<double>& values, const char* what) {
  check(std::all_of(values.begin(), values.end(), [](double v) { return std::isfinite(v); }), what);
}

// Rows that the model must take: small numbers, zeros, and its own categories.
std::vector<double> rows_for(const Predictor& model) {
  std::vector<std::string> header = model.columns();
  header.resize(static_cast<std::size_t>(model.inputs()));
  const kerneldg::RowReader reader(model, header);
  std::minstd_rand random;
  std::vector<double> rows;
  for (Index i = 0; i < kRows; ++i) {
    std::vector<std::string> cells;
    for (Index j = 0; j < model.inputs(); ++j) {
      const auto* names = model.categories(j);
      cells.push_back(names && !names->empty() ? (*names)[random() % names->size()]
                                               : std::to_string(int(random() % 5) - 2));
    }
    for (const double value : reader.read(cells)) rows.push_back(value);
  }
  return rows;
}

void ask(const Predictor& model) {
  const std::vector<double> rows = rows_for(model);
  const kerneldg::Matrix<const double> X{rows.data(), kRows, model.inputs()};
  std::vector<double> out = room(kRows * model.features());
  model.transform(X, {out.data(), kRows, model.features()});
  check_finite(out, "a feature is not finite");
  if (model.classes() > 0) {
    Index labels[kRows];
    model.choose(X, labels);
    for (const Index label : labels) check(label >= 0 && label < model.classes(), "no such class");
  }
  if (model.has_probabilities()) {
    out = room(kRows * model.classes());
    model.probabilities(X, {out.data(), kRows, model.classes()});
    for (const double p : out) check(p >= 0 && p <= 1, "a probability is not from 0 to 1");
  }
  if (model.has_values()) {
    model.values(X, (out = room(kRows)).data());
    check_finite(out, "a value is not finite");
  }
  if (model.has_novelty()) {
    model.novelty(X, (out = room(kRows)).data());
    for (const double novelty : out) check(novelty >= 0, "a novelty is negative or NaN");
  }
  if (model.classes() > 0 || model.has_values()) {
    model.sureness(X, (out = room(kRows)).data());
    for (const double sure : out) check(sure > 0 && sure <= 1, "a sureness is not in (0, 1]");
  }
  if (model.has_sets()) {
    const auto chosen = std::make_unique<bool[]>(static_cast<std::size_t>(kRows * model.classes()));
    const kerneldg::Matrix<bool> sets{chosen.get(), kRows, model.classes()};
    model.sets(X, 0.9, sets);
    for (Index i = 0; i < kRows; ++i) {
      check(std::count(sets.row(i), sets.row(i + 1), true) > 0, "a set is empty");
    }
  }
  if (model.has_intervals()) {
    model.intervals(X, 0.9, {(out = room(kRows * 2)).data(), kRows, 2});
    for (const double bound : out) check(!std::isnan(bound), "a bound is NaN");
  }
}

std::string outcome(const std::string& path) try {
  ask(kerneldg::Model::load(path));
  return "answered";
} catch (const kerneldg::FileError& error) {
  return std::string("refused ") + error.what();
} catch (const std::exception& error) {
  const std::string why = error.what();
  return why.find("overflowed on these rows") != why.npos ? "overflowed" : "wrong " + why;
}

}  // namespace

int main() {
  for (std::string path; std::getline(std::cin, path);) std::cout << outcome(path) << std::endl;
}
