// The heads of docs/file-format.md.
#include <cmath>
#include <map>
#include <numeric>

#include "model/records.hpp"

namespace kerneldg {
namespace {

using Meaning = Answer::Meaning;

// Keeps the logarithm of a probability finite.
constexpr double kLeastProbability = 1e-300;

// x weights + bias
Slot affine(Builder& b, Slot in, std::vector<double> weights, std::vector<double> bias) {
  const Index width = size_of(bias);
  b.program.add_work(4 * double(weights.size()));
  return b.program.map(in, width, [=, weights = std::move(weights)](const double* x, double* y) {
    std::copy(bias.begin(), bias.end(), y);
    for (Index k = 0; k < in.width; ++k) {
      const double value = x[k], *own = weights.data() + k * width;
      for (Index j = 0; j < width; ++j) y[j] += value * own[j];
    }
  });
}

// A head inside another that needs a score for each class.
Answer read_classifier(Builder& b, const Node& node, Slot in) {
  const Answer answer = read_head(b, node, in);
  node.expect(answer.meaning != Meaning::value, "give scores");
  return answer;
}

Answer linear(Builder& b, const Node& node, Slot in) {
  const auto weights = node["weights"].matrix(in.width, kAny);
  const auto bias = node["bias"].logarithms(weights.cols);
  return {affine(b, in, b.program.keep(weights), b.program.keep(bias)), Meaning::log_probabilities};
}

Answer least_squares(Builder& b, const Node& node, Slot in) {
  const auto weights = b.program.keep(node["weights"].floats(in.width));
  return {affine(b, in, weights, {node["mean"].number()}), Meaning::value};
}

Answer nearest(Builder& b, const Node& node, Slot in) {
  const StoredRows rows = read_rows(node["features"], in.width);
  const Pairs pairs = b.pairings.squared_distances(in, rows);
  const Slot found =
      b.program.map(pairs.slot, 1, [places = pairs.places](const double* x, double* y) {
        double least = HUGE_VAL;
        *y = 0;
        for (std::size_t r = 0; r < places.size(); ++r) {
          if (x[places[r]] < least) least = x[places[r]], *y = double(r);
        }
      });
  const Index classes = node["n_classes"].integer(0, kLongest);
  if (classes > 0) {
    const auto labels = b.program.keep(node["labels"].indices(rows.rows, classes));
    const Slot scores = b.program.map(found, classes, [=](const double* x, double* y) {
      std::fill_n(y, classes, 0.0);
      y[labels[static_cast<std::size_t>(*x)]] = 1;
    });
    return {scores, Meaning::probabilities};
  }
  const auto values = b.program.keep(node["labels"].floats(rows.rows));
  const auto look_up = [values](const double* x, double* y) {
    *y = values[static_cast<std::size_t>(*x)];
  };
  return {b.program.map(found, 1, look_up), Meaning::value};
}

Answer exemplars(Builder& b, const Node& node, Slot in) {
  const auto weights = node["weights"].matrix(kAny, in.width);
  const Index n = weights.rows, count = node["count"].integer(1, kLongest);
  const auto bias = b.program.keep(node["bias"].floats(n));
  const auto labels = node["labels"].indices(n, n);
  std::vector<double> transposed = b.program.keep(weights);
  std::vector<std::vector<Index>> members;
  for (Index r = 0; r < n; ++r) {
    for (Index k = 0; k < in.width; ++k) transposed.data()[k * n + r] = weights.row(r)[k];
    members.resize(std::max(members.size(), static_cast<std::size_t>(labels[r] + 1)));
    members.data()[labels[r]].push_back(r);
  }
  for (const auto& own : members) node["labels"].expect(!own.empty(), "hold every class");
  // Each class's margins in turn, with its highest first.
  const Slot margins = affine(b, in, std::move(transposed), bias);
  const Slot ranked = b.program.map(margins, n, [=](const double* x, double* y) {
    require(std::none_of(x, x + n, [](double v) { return std::isnan(v); }), kOverflowed);
    for (const auto& own : members) {
      double* end = std::transform(own.begin(), own.end(), y, [x](Index r) { return x[r]; });
      std::partial_sort(y, y + std::min(count, size_of(own)), end, std::greater<>());
      y = end;
    }
  });
  const Slot scores = b.program.map(ranked, size_of(members), [=](const double* x, double* y) {
    for (const auto& own : members) {
      const Index best = std::min(count, size_of(own));
      double sum = 0;
      for (Index r = 0; r < best; ++r) sum += 1 / (1 + std::exp(-x[r]));
      *y++ = sum / double(best);
      x += own.size();
    }
  });
  return {scores, Meaning::ranks};
}

// The c x c margins of a `machines` record.
Slot read_margins(Builder& b, const Node& node, Slot in, Index c) {
  const StoredRows rows = read_rows(node["rows"], in.width);
  const auto alpha = node["alpha"].matrix(rows.rows, c);
  const auto offset = b.program.keep(node["offset"].matrix(c, c));
  const auto labels = node["labels"].indices(rows.rows, c);
  node["labels"].expect(std::is_sorted(labels.begin(), labels.end()), "ascend");
  // For each summand and class: its rows' pull against each other class.
  std::vector<Slot> pulls;
  std::vector<std::pair<Index, double>> owners;
  for (const Node& summand : node["summands"].items()) {
    Slot x = in;
    StoredRows own = rows;
    if (summand.of_kind("summand")["columns"]) {
      const auto columns = summand["columns"].indices(kAny, in.width);
      summand["columns"].expect(columns.size > 0, "not be empty");
      x = select(b, in, columns);
      own = b.pairings.select(rows, columns);
    }
    const Pairs pairs = b.pairings.kernel_values(x, own, read_kernel(summand["kernel"], x.width));
    for (Index first = 0, end; first < rows.rows; first = end) {
      end = std::upper_bound(labels.begin(), labels.end(), labels[first]) - labels.begin();
      pulls.push_back(b.pairings.product(pairs, first, {alpha.row(first), end - first, c}));
      owners.emplace_back(labels[first], summand["weight"].number());
    }
  }
  return b.program.add(pulls, c * c, [=](Block& block, Matrix<double> out) {
    for (Index r = 0; r < out.rows; ++r) {
      double* margin = out.row(r);
      std::copy(offset.begin(), offset.end(), margin);
      for (std::size_t p = 0; p < pulls.size(); ++p) {
        const auto [i, weight] = owners[p];
        const double* pull = block[pulls[p]].row(r);
        for (Index j = 0; j < c; ++j) {
          margin[i * c + j] += weight * pull[j];
          margin[j * c + i] -= weight * pull[j];
        }
      }
    }
  });
}

Answer odds(Builder& b, const Node& node, Slot in) {
  const Node& machines = node["machines"].of_kind("machines");
  const Index c = machines["offset"].matrix(kAny, kAny).rows;
  const double rate = node["log_odds_per_margin"].number();
  const Slot scores =
      b.program.map(read_margins(b, machines, in, c), c, [=](const double* x, double* y) {
        for (Index i = 0; i < c; ++i, x += c) {
          double top = -HUGE_VAL, sum = 0;
          for (Index j = 0; j < c; ++j) top = std::max(top, -rate * x[j]);
          for (Index j = 0; j < c; ++j) sum += std::exp(-rate * x[j] - top);
          y[i] = -top - std::log(sum);
        }
      });
  return {scores, Meaning::log_probabilities};
}

Answer temperature(Builder& b, const Node& node, Slot in) {
  const Answer inner = read_classifier(b, node["head"], in);
  const Index c = inner.scores.width;
  const double factor = node["factor"].number();
  std::vector<double> offsets(static_cast<std::size_t>(c));
  if (node["offsets"]) offsets = b.program.keep(node["offsets"].logarithms(c));
  const Slot scores = b.program.map(inner.scores, c, [=](const double* x, double* y) {
    for (Index j = 0; j < c; ++j) y[j] = factor * x[j] + offsets.data()[j];
  });
  return {scores, Meaning::log_probabilities, inner.features};
}

// What a chain's head gives, with the result of its steps as the features.
Answer read_member(Builder& b, const Node& node, Slot in) {
  const Slot features = read_steps(b, node.of_kind("chain")["steps"], in);
  Answer answer = read_head(b, node["head"], features);
  answer.features = features;
  if (answer.meaning == Meaning::probabilities || answer.meaning == Meaning::ranks) {
    answer.meaning = Meaning::log_probabilities;
  }
  return answer;
}

Answer chain(Builder& b, const Node& node, Slot in) {
  Answer answer = read_member(b, node, in);
  answer.features.reset();
  return answer;
}

Answer blend(Builder& b, const Node& node, Slot in) {
  const auto weights = b.program.keep(node["weights"].floats(kAny));
  for (const double weight : weights) node["weights"].expect(weight >= 0, "not be negative");
  const Index leading = node["leading"].integer(0, size_of(weights) - 1);
  node.ignore("smallest_batch");
  std::optional<Slot> features;
  std::vector<Slot> members;
  for (const Node& member : node["members"].items(size_of(weights))) {
    const Answer answer = read_member(b, member, in);
    const Index c = answer.scores.width;
    member.expect(
        answer.meaning == Meaning::log_probabilities && (members.empty() || c == members[0].width),
        "score the same classes");
    if (size_of(members) == leading) features = answer.features;
    members.push_back(
        b.program.map(answer.scores, c, [c](const double* x, double* y) { softmax(x, c, y); }));
  }
  const Slot scores =
      b.program.add(members, members[0].width, [=](Block& block, Matrix<double> out) {
        for (Index at = 0; at < out.rows * out.cols; ++at) {
          double mean = 0;
          for (std::size_t m = 0; m < members.size(); ++m)
            mean += weights[m] * block[members[m]].data[at];
          out.data[at] = std::log(mean + kLeastProbability);
        }
      });
  return {scores, Meaning::log_probabilities, features};
}

Answer sum(Builder& b, const Node& node, Slot in) {
  const auto weights = b.program.keep(node["weights"].floats(kAny));
  const double constant = node["constant"].number();
  std::vector<Slot> members;
  for (const Node& member : node["members"].items(size_of(weights))) {
    const Answer answer = read_head(b, member, in);
    member.expect(answer.meaning == Meaning::value, "give values");
    members.push_back(answer.scores);
  }
  const Slot total = b.program.add(members, 1, [=](Block& block, Matrix<double> out) {
    for (Index i = 0; i < out.rows; ++i) {
      out.data[i] = constant;
      for (std::size_t m = 0; m < members.size(); ++m) {
        out.data[i] += weights[m] * block[members[m]].data[i];
      }
    }
  });
  return {total, Meaning::value};
}

Answer of_batch(Builder&, const Node& node, Slot) { throw needs_batch(node); }

}  // namespace

Answer read_head(Builder& b, const Node& node, Slot in) {
  static const std::map<std::string, Answer (*)(Builder&, const Node&, Slot)> kinds{
      {"adapted", of_batch},
      {"blend", blend},
      {"chain", chain},
      {"exemplars", exemplars},
      {"least_squares", least_squares},
      {"linear", linear},
      {"nearest", nearest},
      {"odds", odds},
      {"sum", sum},
      {"temperature", temperature},
      {"votes", of_batch},
  };
  const auto found = kinds.find(node.kind());
  if (found == kinds.end()) throw not_known("a head of the kind '" + node.kind() + "'");
  const Answer answer = found->second(b, node, finite(b, in));
  node.expect(answer.scores.width > 0, "give at least one score");
  return answer;
}

void softmax(const double* scores, Index count, double* out) {
  const double top = *std::max_element(scores, scores + count);
  std::transform(scores, scores + count, out, [top](double v) { return std::exp(v - top); });
  const double total = std::accumulate(out, out + count, 0.0);
  for (Index j = 0; j < count; ++j) out[j] /= total;
}

}  // namespace kerneldg
