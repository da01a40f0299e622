// The steps of docs/file-format.md.
#include <cmath>
#include <map>

#include "model/records.hpp"

namespace kerneldg {
namespace {

// Sums of squares of larger numbers overflow.
constexpr double kLargestNumber = 1e150;

// The drift of (x - center) / unit, given that of x. Either may be null.
const double* drift_after(Builder& b, Slot in, const double* center, const double* unit) {
  b.program.spend(double(in.width));
  std::vector<double>& drift = b.drifts.emplace_back();
  for (Index j = 0; j < in.width; ++j) {
    const double size = (in.drift ? in.drift[j] : 0) + (center ? std::abs(center[j]) : 0);
    drift.push_back(unit ? size / unit[j] : size);
  }
  return drift.data();
}

Slot impute(Builder& b, const Node& node, Slot in) {
  const auto fill = b.program.keep(node["fill"].floats(in.width));
  Slot out = each_value(b, in, [fill](double v, std::size_t j) {
    require(!(std::abs(v) > kLargestNumber), "X contains infinity or a number beyond 1e150.");
    return std::isnan(v) ? fill[j] : v;
  });
  out.drift = in.drift;
  return out;
}

Slot scale(Builder& b, const Node& node, Slot in) {
  const auto center = b.program.keep(node["center"].floats(in.width));
  const auto unit = b.program.keep(node["scale"].divisors(in.width));
  Slot out = each_value(b, in, [=](double v, std::size_t j) { return (v - center[j]) / unit[j]; });
  if (in.drift) out.drift = drift_after(b, in, center.data(), unit.data());
  return out;
}

Slot damp(Builder& b, const Node& node, Slot in) {
  Slot out = each_value(b, in, [limit = node["limit"].limit()](double v, std::size_t) {
    const double excess = std::abs(v) - limit;
    return excess > 0 ? std::copysign(limit + std::log1p(excess), v) : v;
  });
  out.drift = drift_after(b, in, nullptr, nullptr);
  return out;
}

Slot arcsinh(Builder& b, const Node& node, Slot in) {
  const auto cofactor = b.program.keep(node["cofactor"].divisors(in.width));
  Slot out = each_value(b, in, [=](double v, std::size_t j) {
    const double ratio = v / cofactor[j];
    require(std::isfinite(ratio) || !std::isfinite(v), kOverflowed);
    return std::asinh(ratio);
  });
  out.unchecked = in.unchecked;
  out.drift = drift_after(b, in, nullptr, cofactor.data());
  return out;
}

Slot log_normalize(Builder& b, const Node& node, Slot in) {
  const double total = node["total"].limit();
  Slot out = b.program.map(in, in.width, [total, d = in.width](const double* x, double* y) {
    double depth = 0;
    for (Index j = 0; j < d; ++j) depth += std::isnan(x[j]) ? 0 : std::abs(x[j]);
    require(std::isfinite(depth), "X contains infinity or a number beyond 1e150.");
    if (depth == 0) depth = 1;
    for (Index j = 0; j < d; ++j) {
      y[j] = std::copysign(std::log1p(std::abs(x[j]) / depth * total), x[j]);
    }
  });
  out.unchecked = in.unchecked;
  b.program.spend(double(in.width));
  out.drift = b.drifts.emplace_back(static_cast<std::size_t>(in.width), 1.0).data();
  return out;
}

Slot table(Builder& b, const Node& node, Slot in) {
  const Slot chosen = select(b, in, node["numeric"].indices(kAny, in.width));
  const Slot numbers = finite(b, read_steps(b, node["steps"], chosen));
  const auto positions = b.program.keep(node["categorical"].indices(kAny, in.width));
  std::vector<Index> counts;
  Index width = numbers.width;
  for (const Node& names : node["categories"].items(size_of(positions))) {
    width += counts.emplace_back(size_of(names.items()));
  }
  Slot result = b.program.add({in, numbers}, width, [=](Block& block, Matrix<double> out) {
    for (Index i = 0; i < out.rows; ++i) {
      double* y = std::copy_n(block[numbers].row(i), numbers.width, out.row(i));
      for (std::size_t j = 0; j < positions.size(); ++j) {
        const double code = block[in].row(i)[positions[j]];
        for (Index place = 0; place < counts[j]; ++place) *y++ = code == double(place);
      }
    }
  });
  if (numbers.drift) {
    b.drifts.emplace_back(numbers.drift, numbers.drift + numbers.width)
        .resize(static_cast<std::size_t>(width));
    result.drift = b.drifts.back().data();
  }
  return result;
}

Slot expansion(Builder& b, const Node& node, Slot in) {
  const Kernel kernel = read_kernel(node["kernel"], in.width);
  const StoredRows rows = read_rows(node["rows"], in.width);
  const auto weights = node["weights"].matrix(rows.rows, kAny);
  const auto offset = b.program.keep(node["offset"].floats(weights.cols));
  node.ignore("free_of_rows");
  const Slot sums = b.pairings.product(b.pairings.kernel_values(in, rows, kernel), 0, weights);
  return each_value(b, sums, [offset](double v, std::size_t j) {
    require(std::isfinite(v - offset[j]), kKernelOverflowed);
    return v - offset[j];
  });
}

Slot of_batch(Builder&, const Node& node, Slot) { throw needs_batch(node); }

Slot layer(Builder&, const Node&, Slot) {
  throw Refusal("The model is a network of CCSA, which only its own estimator serves.");
}

Slot read_step(Builder& b, const Node& node, Slot in) {
  static const std::map<std::string, Slot (*)(Builder&, const Node&, Slot)> kinds{
      {"align_batch", of_batch},
      {"arcsinh", arcsinh},
      {"center_batch", of_batch},
      {"damp", damp},
      {"expansion", expansion},
      {"impute", impute},
      {"layer", layer},
      {"log_normalize", log_normalize},
      {"quantiles", read_quantiles},
      {"scale", scale},
      {"scale_batch", of_batch},
      {"sparse_quantiles", read_sparse_quantiles},
      {"table", table},
  };
  const auto found = kinds.find(node.kind());
  if (found == kinds.end()) throw not_known("a step of the kind '" + node.kind() + "'");
  return found->second(b, node, step_takes_gaps(node) ? in : finite(b, in));
}

}  // namespace

bool step_takes_gaps(const Node& step) {
  const std::string kind = step.kind();
  return kind == "impute" || kind == "table" || kind == "arcsinh" || kind == "log_normalize";
}

Slot read_steps(Builder& b, const Node& steps, Slot in) {
  for (const Node& step : steps.items()) in = read_step(b, step, in);
  return in;
}

}  // namespace kerneldg
