// The public interface of the kerneldg core.
//
// Every routine is a template over float and double. Each checks its shapes and throws
// std::invalid_argument, keeps no state between calls, and may run from several threads at once.
// Results do not depend on the number of threads. Outputs must not overlap inputs.
#pragma once

#include <cstdint>
#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

namespace kerneldg {

using Index = std::int64_t;

// A view of a dense, row-major matrix that the caller owns.
template <class T>
struct Matrix {
  T* data;
  Index rows;
  Index cols;

  T* row(Index i) const { return data + i * cols; }
};

enum class KernelKind {
  rbf,         // exp(-|x - y|^2 / (2 bandwidth^2))
  laplacian,   // exp(-|x - y|_1 / bandwidth)
  linear,      // x . y
  polynomial,  // (x . y / (2 bandwidth^2) + coef0)^degree
};

struct Kernel {
  KernelKind kind = KernelKind::rbf;
  double bandwidth = 1.0;
  int degree = 3;
  double coef0 = 1.0;
  std::vector<double> origin;  // Subtracted from every row first; empty for none.
};

// How a call runs.
struct Run {
  int threads = 0;                    // 0 takes OpenMP's default.
  std::function<bool()> interrupted;  // Polled on the calling thread; true throws Interrupted.
};

struct Interrupted : std::runtime_error {
  Interrupted() : std::runtime_error("interrupted") {}
};

struct Config {
  std::string level;                // The instruction level in use.
  std::vector<std::string> levels;  // Those that this processor and build can run.
  bool openmp;
  int threads;
  std::string eigen;
};

// The environment variable KERNELDG_SIMD, read once, caps the level.
Config config();

// out (n x n) = k(X, X), exactly symmetric.
template <class T>
void gram(const Kernel& kernel, Matrix<const T> X, Matrix<T> out, const Run& run = {});

// out (n x m) = k(X, Y).
template <class T>
void cross_gram(const Kernel& kernel, Matrix<const T> X, Matrix<const T> Y, Matrix<T> out,
                const Run& run = {});

// out (n x q) = k(X, Y) coef, with coef m x q. The kernel matrix is never stored.
template <class T>
void kernel_product(const Kernel& kernel, Matrix<const T> X, Matrix<const T> Y,
                    Matrix<const T> coef, Matrix<T> out, const Run& run = {});

// The same for Y = X, from half of the kernel's values.
template <class T>
void gram_product(const Kernel& kernel, Matrix<const T> X, Matrix<const T> coef, Matrix<T> out,
                  const Run& run = {});

// k(X, X) in about n^2 / 2 values, laid out for packed_product. `packed` holds packed_size(n).
Index packed_size(Index n);
template <class T>
void pack_gram(const Kernel& kernel, Matrix<const T> X, T* packed, const Run& run = {});

// out (n x q) = K coef, from the result of pack_gram for the n rows of coef.
template <class T>
void packed_product(const T* packed, Matrix<const T> coef, Matrix<T> out, const Run& run = {});

// out (n x q) = A coef, for a large A (n x m) and few columns. It reads A once, unpacked.
template <class T>
void matrix_product(Matrix<const T> A, Matrix<const T> coef, Matrix<T> out, const Run& run = {});

// The exact median of the non-zero distances between rows: L1 if `manhattan`, else squared
// Euclidean. 0 if there is none.
template <class T>
double median_distance(Matrix<const T> X, bool manhattan, const Run& run = {});

// out[i] = the row of Y nearest to row i of X; the first, on ties.
template <class T>
void nearest_neighbor(Matrix<const T> X, Matrix<const T> Y, Index* out, const Run& run = {});

// For each row of X, the k nearest rows of Y, nearest first, and their squared distances. Both
// outputs are n x k, with k from 1 to the rows of Y. Ties go to the earlier row.
template <class T>
void nearest_neighbors(Matrix<const T> X, Matrix<const T> Y, Matrix<Index> indices,
                       Matrix<T> squared, const Run& run = {});

// Row i has values[p] in columns[p], for p from starts[i] up to starts[i + 1]. Its columns ascend.
struct SparseRows {
  const Index *starts, *columns;
  const double* values;
  Index rows, cols, count;
};

// Of two rows: their inner product, squared Euclidean distance or L1 distance.
enum class Pairing { product, squared, manhattan };

// Sparse rows Y, indexed by column. Y's arrays must outlive it.
class SparseBasis {
 public:
  SparseBasis(Pairing pairing, SparseRows Y);

  // out (n x m) = the pairing of each row of X with each of the first m rows of Y.
  void fill(SparseRows X, Matrix<double> out, const Run& run = {}) const;

 private:
  template <class Norm>
  void fill_row(const SparseRows& X, Index i, double* out, Index count) const;

  Pairing pairing_;
  SparseRows Y_;
  std::vector<Index> starts_, rows_;
  std::vector<double> values_, sizes_;
};

// K <- H K H in place for a symmetric K. `means` receives the n row means of the raw K.
template <class T>
void center_gram(Matrix<T> K, double* means, const Run& run = {});

// Centres new rows' kernel (n_new x n) in place, given the training kernel's n `means`.
template <class T>
void center_rows(Matrix<T> K, const double* means, const Run& run = {});

template <class T>
struct Scatter {
  Matrix<T> G, F, P, Q;
};

// Equations 8, 10, 11 and 12 of Hu et al. (2019) for a symmetric K. Each row has an integer
// label and an integer domain.
template <class T>
void scatter_matrices(Matrix<const T> K, const Index* labels, const Index* domains, Scatter<T> out,
                      const Run& run = {});

// A group is known by the number of the landmark that is its mean.
struct Groups {
  Index* of_row;       // n: on entry each row's stratum, and on return its group
  Index* of_landmark;  // its own number, or that of the group of which it is a copy
  Index landmarks;
};

// Cuts strata of rows into groups of at least `least`, from coarse to fine. The group with the
// largest share is cut next, and its halves divide that share by the roots of their sizes. One that
// is too small to cut gets a copy instead. `shares` has a value for each stratum.
void group_rows(Matrix<const double> X, const std::vector<double>& shares, Index least,
                Groups groups, const Run& run = {});

// A row's W features: k - k[:P] mix' - shift, with k = k(x, Y), and then its extra columns.
// Taking out what the first P values predict leaves small numbers, which float sums well.
template <class T>
struct Features {
  Matrix<const T> Y;      // L x d
  Matrix<const T> mix;    // L x P, with P from 0 to min(L, 96)
  const T* shift;         // L
  Matrix<const T> extra;  // a row for each row of X
};

// Sums of the features over rows.
struct Moments {
  Matrix<double> second;  // W x W, of the features' outer products; the lower triangle only
  Matrix<double> sums;    // cells x W, of the features in each cell
};

// Adds the rows of X to `moments`, without storing their features. `cells` has a value for each
// row, as do `weights`, which must be finite and not negative, or null for all 1. In float, sums
// move to double every 1,024 rows.
template <class T>
void add_moments(const Kernel& kernel, Matrix<const T> X, Features<T> features, const Index* cells,
                 const double* weights, Moments moments, const Run& run = {});

}  // namespace kerneldg
