// The record `neighbors`.
#include <cmath>

#include "model/records.hpp"

namespace kerneldg {

Slot read_novelty(Builder& b, const Node& node, Slot in) {
  const auto units = b.program.keep(node.of_kind("neighbors")["scale"].divisors(in.width));
  const StoredRows rows = read_rows(node["rows"], in.width);
  const Index count = node["count"].integer(1, rows.rows);
  const double unit = node["unit"].number();
  node["unit"].expect(unit > 0, "be positive");
  node.ignore("free_of_rows");
  const Slot scaled =
      each_value(b, finite(b, in), [=](double v, std::size_t j) { return v / units[j]; });
  const Pairs pairs = b.pairings.squared_distances(scaled, rows);
  const Slot least = b.program.map(pairs.slot, count, [=](const double* squared, double* y) {
    std::fill_n(y, count, HUGE_VAL);
    for (const Index place : pairs.places) {
      if (!(squared[place] < y[count - 1])) continue;
      Index at = count - 1;
      for (; at > 0 && squared[place] < y[at - 1]; --at) y[at] = y[at - 1];
      y[at] = squared[place];
    }
  });
  return b.program.map(least, 1, [=](const double* x, double* y) {
    *y = 0;
    for (Index i = 0; i < count; ++i) *y += std::sqrt(x[i]) / double(count) / unit;
  });
}

}  // namespace kerneldg
