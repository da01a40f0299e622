// The moments of kernel features, a slab of rows at a time.
//
// First the threads compute the slab's features and pack them. Then they share out the tiles of
// the second moment. So there is one accumulator however many threads run, and each of its
// entries is summed in a fixed order.
#include <cmath>
#include <utility>

#include "kernels/tiles.hpp"

namespace kerneldg {
namespace {

constexpr Index kSlabRows = 4 * kDepth;
constexpr Index kRowsInTask = 32;  // divides kDepth

template <class T>
class Slab {
 public:
  Slab(Index width, Index max_rows)
      : width_(width),
        padded_(round_up(width, inner_loops<T>().panel)),
        strips_(padded_ * std::min(max_rows, kSlabRows)),
        panels_(padded_ * std::min(max_rows, kSlabRows)) {}

  void start(Index rows) { rows_ = rows; }

  // Takes the features from `col` of the slab's rows from `row`.
  void put(Tile<T> tile, const T* shift, Index row, Index col) const {
    const InnerLoops<T>& loops = inner_loops<T>();
    const Index k = row / kDepth * kDepth, at = offset(k, col);
    loops.pack_columns(tile, shift + col, depth(k), strips_.data() + at + (row - k) * loops.strip,
                       panels_.data() + at + (row - k) * loops.panel);
  }

  // Adds the outer products' tile at (i, j), using `scratch` of kSquareTile's size.
  void add_products(Index i, Index j, T* scratch, Matrix<double> second) const {
    const TileShape shape = kSquareTile<T>;
    const Index end = std::min(i + shape.rows, width_), cols = std::min(shape.cols, width_ - j);
    // Bands of rows stop at the diagonal, which a whole tile would overshoot by half.
    constexpr Index kBand = 24;
    for (Index k = 0; k < rows_; k += kDepth) {
      for (Index r = std::max(i, j); r < end; r += kBand) {
        const Tile<T> band{scratch + (r - i) * shape.cols, std::min(kBand, end - r),
                           std::min(cols, r + kBand - j), shape.cols};
        inner_loops<T>().accumulate(Term::product, strips_.data() + offset(k, r),
                                    panels_.data() + offset(k, j), depth(k), k > 0, band, nullptr);
      }
    }
    for (Index r = std::max(i, j); r < end; ++r) {
      const T* from = scratch + (r - i) * shape.cols;
      double* to = second.row(r) + j;
      for (Index c = 0, count = std::min(cols, r + 1 - j); c < count; ++c) to[c] += from[c];
    }
  }

  // Adds one tile's width of features, from `first`, to their cells, each row times its factor.
  void add_sums(Index first, const Index* cells, const double* factors, Matrix<double> sums) const {
    const Index panel = inner_loops<T>().panel, end = std::min(first + kSquareTile<T>.cols, width_);
    for (Index k = 0; k < rows_; k += kDepth) {
      for (Index j = first; j < end; j += panel) {
        const T* from = panels_.data() + offset(k, j);
        const Index count = std::min(panel, end - j);
        for (Index i = 0; i < depth(k); ++i, from += panel) {
          double* to = sums.row(cells[k + i]) + j;
          const double factor = factors[k + i];
          for (Index c = 0; c < count; ++c) to[c] += factor * from[c];
        }
      }
    }
  }

 private:
  Index depth(Index k) const { return std::min(kDepth, rows_ - k); }
  Index offset(Index k, Index col) const { return k * padded_ + col * depth(k); }

  Index width_, padded_, rows_ = 0;
  Buffer<T> strips_, panels_;
};

template <class T>
Matrix<const T> leading_columns(Tile<T> tile, Index count, T* storage) {
  for (Index r = 0; r < tile.rows; ++r) {
    std::copy_n(tile.data + r * tile.stride, count, storage + r * count);
  }
  return {storage, tile.rows, count};
}

template <class T>
void subtract(Tile<T> part, Tile<T> from) {
  for (Index r = 0; r < from.rows; ++r) {
    T* row = from.data + r * from.stride;
    std::transform(row, row + from.cols, part.data + r * part.stride, row, std::minus<>());
  }
}

// Writes the extra columns that fall in the tile, and zeros on to its stride.
template <class T>
void fill_extra(Tile<T> tile, Index col, Index basis_rows, Matrix<const T> extra, Index row) {
  for (Index r = 0; r < tile.rows; ++r) {
    for (Index c = std::max<Index>(0, basis_rows - col); c < tile.stride; ++c) {
      const Index e = col + c - basis_rows;
      tile.data[r * tile.stride + c] = e < extra.cols ? extra.row(row + r)[e] : T(0);
    }
  }
}

// A row's outer product has its weight if each side has the weight's root.
template <class T>
void shift_and_scale(Tile<T> tile, const T* shift, const double* roots) {
  for (Index r = 0; r < tile.rows; ++r) {
    T* row = tile.data + r * tile.stride;
    const T root = static_cast<T>(roots[r]);
    for (Index c = 0; c < tile.cols; ++c) row[c] = root * (row[c] - shift[c]);
  }
}

std::vector<double> roots_of(const double* weights, Index count) {
  std::vector<double> roots(static_cast<std::size_t>(count), 1.0);
  if (!weights) return roots;
  std::transform(weights, weights + count, roots.begin(), [](double weight) {
    require(weight >= 0 && std::isfinite(weight), "weights must be finite and not negative");
    return std::sqrt(weight);
  });
  return roots;
}

}  // namespace

template <class T>
void add_moments(const Kernel& kernel, Matrix<const T> X, Features<T> features, const Index* cells,
                 const double* weights, Moments moments, const Run& run) {
  const Matrix<const T> Y = features.Y, mix = features.mix, extra = features.extra;
  const Index width = Y.rows + extra.cols;
  require(mix.rows == Y.rows && mix.cols <= std::min(Y.rows, kSquareTile<double>.cols),
          "mix must be L x P, with P at most L and 96");
  require(X.cols == Y.cols, "X and Y must have the same number of columns");
  require(extra.rows == X.rows, "extra needs one row for each row of X");
  require(moments.second.rows == width && moments.second.cols == width, "second must be W x W");
  require(moments.sums.cols == width, "sums must have W columns");
  // A copy, so that no other thread can change an index after it has been checked.
  const std::vector<Index> cell(cells, cells + X.rows);
  for (const Index code : cell) require(code >= 0 && code < moments.sums.rows, "no such cell");
  const std::vector<double> roots = roots_of(weights, X.rows);

  const TileShape shape = kSquareTile<T>;
  const Basis<T> basis(kernel, Y, run);
  const Buffer<T> padded_shift(round_up(width, shape.cols), 0);
  const Buffer<T> no_shift(round_up(width, shape.cols), 0);
  std::copy_n(features.shift, Y.rows, padded_shift.data());
  std::vector<std::pair<Index, Index>> tiles;
  for (Index j = 0; j < width; j += shape.cols) {
    for (Index i = j / shape.rows * shape.rows; i < width; i += shape.rows)
      tiles.emplace_back(i, j);
  }
  const auto n_tiles = static_cast<Index>(tiles.size());

  const Index rows = std::min(X.rows, kSlabRows);
  const int threads = threads_for(run, basis.work(rows) + double(rows * width) * double(width) / 2);
  const TileShape task_shape{round_up(kRowsInTask, 24), shape.cols};
  auto workers = make_workers(basis, task_shape, X.rows, threads);
  std::optional<Basis<T>> mixing;
  if (mix.cols > 0) mixing.emplace(Term::product, mix, run);
  auto mixers = mixing ? make_workers(*mixing, task_shape, X.rows, threads) : decltype(workers){};
  const Buffer<T> scratch(threads * shape.rows * shape.cols);
  const auto scratch_of = [&](int thread) { return &scratch[thread * shape.rows * shape.cols]; };
  Slab<T> slab(width, X.rows);

  for (Index first = 0; first < X.rows; first += kSlabRows) {
    const Index count = std::min(kSlabRows, X.rows - first);
    slab.start(count);
    parallel_for(run, threads, ceil_div(count, kRowsInTask), [&](Index task, int thread) {
      auto& worker = workers[static_cast<std::size_t>(thread)];
      const Index row = task * kRowsInTask, height = std::min(kRowsInTask, count - row);
      worker.load({X.row(first + row), height, X.cols}, 0);
      for (Index j = 0; j < width; j += shape.cols) {
        Tile<T> tile{scratch_of(thread), height, 0, shape.cols};
        if (j < Y.rows) tile = worker.compute(j, Y.rows);
        if (j < Y.rows && mixing) {
          auto& mixer = mixers[static_cast<std::size_t>(thread)];
          if (j == 0) mixer.load(leading_columns(tile, mix.cols, scratch_of(thread)), 0);
          subtract(mixer.compute(j, Y.rows), tile);
        }
        tile.cols = std::min(shape.cols, width - j);
        fill_extra(tile, j, Y.rows, extra, first + row);
        if (weights) shift_and_scale(tile, &padded_shift[j], roots.data() + first + row);
        slab.put(tile, weights ? no_shift.data() : padded_shift.data(), row, j);
      }
    });
    parallel_for(run, threads, n_tiles + ceil_div(width, shape.cols), [&](Index task, int thread) {
      if (task < n_tiles) {
        const auto [i, j] = tiles[static_cast<std::size_t>(task)];
        slab.add_products(i, j, scratch_of(thread), moments.second);
      } else {
        slab.add_sums((task - n_tiles) * shape.cols, cell.data() + first, roots.data() + first,
                      moments.sums);
      }
    });
  }
}

template void add_moments(const Kernel&, Matrix<const float>, Features<float>, const Index*,
                          const double*, Moments, const Run&);
template void add_moments(const Kernel&, Matrix<const double>, Features<double>, const Index*,
                          const double*, Moments, const Run&);

}  // namespace kerneldg
