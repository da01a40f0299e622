// Predicts with a fitted RBF model, without Python. See export.py for the model's text form.
//
//     predict MODEL < ROWS
//
// Each line of input is one row; each line of output is its class's index and the probabilities.
#include <fstream>
#include <iostream>
#include <vector>

#include "kerneldg/predictor.hpp"

namespace {

using kerneldg::Index;

std::vector<double> read(std::istream& in, Index count) {
  std::vector<double> values(static_cast<std::size_t>(count));
  for (double& value : values) in >> value;
  return values;
}

kerneldg::Predictor load(const char* path) {
  std::ifstream file(path);
  file.exceptions(std::ios::failbit);
  kerneldg::Model model;
  Index n, d, q;
  file >> n >> d >> q >> model.classes >> model.kernel.bandwidth;
  const auto rows = read(file, n * d), weights = read(file, n * q);
  model.offset = read(file, q);
  const auto head_weights = read(file, q * model.classes);
  model.head_bias = read(file, model.classes);
  model.rows = {rows.data(), n, d};
  model.weights = {weights.data(), n, q};
  model.head_weights = {head_weights.data(), q, model.classes};
  return kerneldg::Predictor(model);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw std::invalid_argument("usage: predict MODEL < ROWS");
  const kerneldg::Predictor predictor = load(argv[1]);
  std::vector<double> probabilities(static_cast<std::size_t>(predictor.classes()));
  std::cout.precision(17);
  for (std::vector<double> row; row = read(std::cin, predictor.inputs()), std::cin;) {
    const kerneldg::Matrix<const double> x{row.data(), 1, predictor.inputs()};
    Index label;
    predictor.choose(x, &label);
    predictor.probabilities(x, {probabilities.data(), 1, predictor.classes()});
    std::cout << label;
    for (const double p : probabilities) std::cout << ' ' << p;
    std::cout << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
