// Cutting rows into groups, whose means are the landmarks.
#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <queue>

#include "parallel.hpp"

namespace kerneldg {
namespace {

using Vector = Eigen::VectorXd;
using Place = std::vector<Index>::iterator;

// Any direction of large variance will do, so the power method need not converge.
constexpr int kPowerSteps = 3;

struct Group {
  double share;
  Index landmark, copies;
  Place begin, end;

  bool operator<(const Group& other) const {
    return share != other.share ? share < other.share : landmark > other.landmark;
  }
};

// Sorts the rows along their leading direction, and returns the cut that takes out the most
// variance.
Place best_cut(Matrix<const double> X, Place begin, Place end, Index least) {
  const Index n = end - begin;
  const auto row = [&](Index i) { return Eigen::Map<const Vector>(X.row(begin[i]), X.cols); };
  Vector mean = Vector::Zero(X.cols), direction = mean;
  for (Index i = 0; i < n; ++i) mean += row(i);
  mean /= double(n);
  // Starting from the farthest row makes the direction's sign a matter of the rows alone.
  double farthest = 0;
  for (Index i = 0; i < n; ++i) {
    if (const double size = (row(i) - mean).squaredNorm(); size > farthest) {
      farthest = size;
      direction = row(i) - mean;
    }
  }
  for (int step = 0; step < kPowerSteps; ++step) {
    Vector next = Vector::Zero(X.cols);
    for (Index i = 0; i < n; ++i) next += (row(i) - mean).dot(direction) * (row(i) - mean);
    direction = next.normalized();
  }
  std::vector<std::pair<double, Index>> along(static_cast<std::size_t>(n));
  for (Index i = 0; i < n; ++i) {
    along[std::size_t(i)] = {(row(i) - mean).dot(direction), begin[i]};
    require(std::isfinite(along[std::size_t(i)].first), "the rows to group must be finite");
  }
  std::sort(along.begin(), along.end());
  Index best = least;
  double sum = 0, most = 0;
  for (Index k = 1; k <= n; ++k) {
    const auto& [value, index] = along[std::size_t(k - 1)];
    begin[k - 1] = index;
    sum += value;
    if (k < least || k > n - least) continue;
    if (const double gain = sum * sum / double(k * (n - k)); gain > most) {
      most = gain;
      best = k;
    }
  }
  return begin + best;
}

}  // namespace

void group_rows(Matrix<const double> X, const std::vector<double>& shares, Index least,
                Groups groups, const Run& run) {
  const auto strata = static_cast<Index>(shares.size());
  require(least > 0 && strata > 0 && strata <= groups.landmarks, "too few landmarks or strata");
  std::vector<Index> order(static_cast<std::size_t>(X.rows));
  for (Index i = 0; i < X.rows; ++i) order[std::size_t(i)] = i;
  std::stable_sort(order.begin(), order.end(),
                   [&](Index a, Index b) { return groups.of_row[a] < groups.of_row[b]; });
  std::priority_queue<Group> queue;
  Place begin = order.begin();
  for (Index s = 0; s < strata; ++s) {
    const Place end =
        std::find_if(begin, order.end(), [&](Index i) { return groups.of_row[i] != s; });
    require(end > begin && shares[std::size_t(s)] > 0, "each stratum needs rows and a share");
    queue.push({shares[std::size_t(s)], s, 0, begin, end});
    groups.of_landmark[s] = s;
    begin = end;
  }
  require(begin == order.end(), "a row has no stratum");

  for (Index next = strata; next < groups.landmarks; ++next) {
    if (run.interrupted && run.interrupted()) throw Interrupted();
    Group group = queue.top();
    queue.pop();
    if (group.end - group.begin < 2 * least) {
      groups.of_landmark[next] = group.landmark;
      ++group.copies;
      group.share *= double(group.copies) / double(group.copies + 1);
    } else {
      const Place cut = best_cut(X, group.begin, group.end, least);
      const double left = std::sqrt(double(cut - group.begin));
      const double right = std::sqrt(double(group.end - cut));
      Group smaller{group.share * std::min(left, right) / (left + right), next, 0, group.begin,
                    group.end};
      group.share *= std::max(left, right) / (left + right);
      (left < right ? smaller.end : smaller.begin) = cut;
      (left < right ? group.begin : group.end) = cut;
      std::for_each(smaller.begin, smaller.end, [&](Index i) { groups.of_row[i] = next; });
      groups.of_landmark[next] = next;
      queue.push(smaller);
    }
    queue.push(group);
  }
}

}  // namespace kerneldg
