// The steps `quantiles` and `sparse_quantiles`.
#include <cmath>
#include <limits>

#include "model/records.hpp"

namespace kerneldg {
namespace {

// numpy's logarithms are within 4 roundings of the truth, and the C library's within 2.
constexpr double kRoundings = 8 * std::numeric_limits<double>::epsilon();

// The level jumps at tied knots, so a value that only rounding keeps from them is on them.
class Reach {
 public:
  Reach(Builder& b, Slot in)
      : drift_(b.program.keep(Span<double>{in.drift, in.drift ? in.width : 0})) {}

  double operator()(double v, std::size_t j) const {
    return drift_.empty() ? 0 : kRoundings * (std::abs(v) + drift_[j]);
  }

 private:
  std::vector<double> drift_;
};

// The level of v among k ascending knots. Those that are not given are zero.
double level(double v, double reach, Span<double> given, Index k) {
  const Index zeros = k - given.size;
  const double low = v - reach, high = v + reach;
  Index below = 0 < low ? zeros : 0, reached = 0 <= high ? zeros : 0;
  for (const double knot : given) below += knot < low, reached += knot <= high;
  const auto knot = [&](Index i) {
    if (i < given.size && given[i] < 0) return given[i];
    return i >= zeros ? std::max(given[i - zeros], 0.0) : 0.0;
  };
  if (!(knot(0) < knot(k - 1)) || reached == 0) return 0;
  if (below == k) return 1;
  const double past = reached > below ? double(reached - below + 1) / 2
                                      : (v - knot(below - 1)) / (knot(below) - knot(below - 1));
  return (double(below) - 1 + past) / double(k - 1);
}

}  // namespace

Slot read_quantiles(Builder& b, const Node& node, Slot in) {
  const auto given = node["knots"].matrix(in.width, kAny);
  const Index k = given.cols;
  node["knots"].expect(k > 0, "not be empty");
  node.ignore("free_of_rows");
  return each_value(
      b, in, [k, knots = b.program.keep(given), reach = Reach(b, in)](double v, std::size_t j) {
        return level(v, reach(v, j), {knots.data() + Index(j) * k, k}, k);
      });
}

Slot read_sparse_quantiles(Builder& b, const Node& node, Slot in) {
  const Node& field = node["knots"];
  const Index k =
      field.is_record() ? field["n_columns"].integer(1, kLongest) : field.matrix(kAny, kAny).cols;
  const StoredRows rows = read_rows(field, k);
  field.expect(rows.rows == in.width, "have a row for each column");
  node.ignore("free_of_rows");
  const auto start = [&](Index j) { return rows.starts ? rows.starts[j] : j * k; };
  const auto knots = b.program.keep(Span<double>{rows.values, start(in.width)});
  b.program.spend(2 * double(in.width));
  std::vector<Index> starts{0};
  std::vector<double> of_zero;
  for (Index j = 0; j < in.width; ++j) {
    starts.push_back(start(j + 1));
    of_zero.push_back(level(0, 0, {rows.values + start(j), start(j + 1) - start(j)}, k));
  }
  return each_value(b, in, [=, reach = Reach(b, in)](double v, std::size_t j) {
    if (v == 0) return 0.0;
    const Span<double> own{knots.data() + starts[j], starts[j + 1] - starts[j]};
    return level(v, reach(v, j), own, k) - of_zero[j];
  });
}

}  // namespace kerneldg
