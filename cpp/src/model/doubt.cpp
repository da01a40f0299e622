#include "model/doubt.hpp"

#include <cmath>
#include <numeric>

namespace kerneldg {
namespace {

// Falls in a straight line, from 1 at one field's value to 0 at the other's.
struct Ramp {
  Ramp(const Node& start, const Node& end) : from(start.number()), to(end.number()) {
    end.expect(from < to, "be above its start");
  }
  double operator()(double x) const { return std::clamp((to - x) / (to - from), 0.0, 1.0); }

  double from, to;
};

}  // namespace

HeldOut::HeldOut(Program& program, const Node& node)
    : factor(node.of_kind("held_out")["factor"].number()),
      values_(program.keep(node["values"].floats(kAny))),
      ranks_(program.keep(node["weights"].floats(size_of(values_)))),
      is_summary_(bool(node["n_rows"])),
      rows_(is_summary_ ? node["n_rows"].number() : double(values_.size())) {
  for (const double weight : ranks_) node["weights"].expect(weight >= 0, "not be negative");
  std::partial_sum(ranks_.begin(), ranks_.end(), ranks_.begin());
  for (const char* field : {"domains", "whole_domains", "covered", "free_of_rows"}) {
    node.ignore(field);
  }
}

double HeldOut::cutoff(double coverage) const {
  const double missed = (1 - coverage) * (rows_ + 1) * (1 + 1e-12);
  const Index count = std::upper_bound(ranks_.begin(), ranks_.end(), missed) - ranks_.begin();
  if (count == 0) return -HUGE_VAL;
  const double *value = values_.data() + count - 1, *rank = ranks_.data() + count - 1;
  if (!is_summary_ || count == size_of(ranks_) || std::floor(missed) <= *rank) return *value;
  // Between two steps of a summary lie the rows that it does not keep.
  return (value[1] - *value) / (rank[1] - *rank) * (std::floor(missed) - *rank) + *value;
}

Slot read_missing(Builder& b, const Node& table, Slot in) {
  const auto numeric = b.program.keep(table["numeric"].indices(kAny, in.width));
  const auto categorical = b.program.keep(table["categorical"].indices(kAny, in.width));
  std::vector<Index> counts;
  Index width = size_of(numeric);
  for (const Node& names : table["categories"].items(size_of(categorical))) {
    width += counts.emplace_back(size_of(names.items()));
  }
  return b.program.map(in, width, [=](const double* x, double* y) {
    for (const Index j : numeric) *y++ = std::isnan(x[j]);
    for (std::size_t j = 0; j < counts.size(); ++j) {
      const double code = x[categorical[j]];
      const bool known = code >= 0 && code < double(counts[j]) && code == std::floor(code);
      y = std::fill_n(y, counts[j], known ? 0.0 : 1.0);
    }
  });
}

Slot read_sureness(Builder& b, const Node& doubt, Slot novelty, std::optional<Slot> missing,
                   Index width) {
  const Ramp near(doubt.of_kind("doubt")["far_from"], doubt["far_to"]);
  const Ramp whole(doubt["lacking_from"], doubt["lacking_to"]);
  const double least = doubt["least"].number();
  doubt["least"].expect(least > 0 && least <= 1, "be above 0 and at most 1");
  std::vector<Slot> needs{novelty};
  std::vector<double> reliance;
  if (doubt["reliance"]) reliance = b.program.keep(doubt["reliance"].floats(width));
  if (doubt["reliance"] && missing) {
    doubt["reliance"].expect(missing->width == width, "match the table before it");
    needs.push_back(*missing);
  }
  return b.program.add(needs, 1, [=](Block& block, Matrix<double> out) {
    for (Index i = 0; i < out.rows; ++i) {
      double sure = near(block[novelty].data[i]);
      if (needs.size() > 1) {
        const double* lacks = block[needs[1]].row(i);
        sure *= whole(std::inner_product(reliance.begin(), reliance.end(), lacks, 0.0));
      }
      out.data[i] = std::fmax(sure, least);
    }
  });
}

}  // namespace kerneldg
