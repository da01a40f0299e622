#include "arrays.hpp"

namespace kerneldg::bindings {
namespace {

using Array = const py::array&;

Kernel make_kernel(const std::string& name, double bandwidth, int degree, double coef0,
                   std::vector<double> origin) {
  const std::pair<const char*, KernelKind> kinds[] = {{"rbf", KernelKind::rbf},
                                                      {"laplacian", KernelKind::laplacian},
                                                      {"linear", KernelKind::linear},
                                                      {"polynomial", KernelKind::polynomial}};
  for (const auto& [known, kind] : kinds) {
    if (name == known) return {kind, bandwidth, degree, coef0, std::move(origin)};
  }
  throw py::value_error("unknown kernel '" + name + "'");
}

py::dict describe() {
  using namespace py::literals;
  const Config c = config();
  return py::dict("simd"_a = c.level, "simd_available"_a = c.levels, "openmp"_a = c.openmp,
                  "threads"_a = c.threads, "eigen"_a = c.eigen);
}

void bind_kernels(py::module_& module) {
  module.def("gram", [](const Kernel& kernel, Array X, Array out, int threads) {
    in_precision_of(X, [&](auto zero) {
      using T = decltype(zero);
      const auto x = input<T>(X);
      const auto result = output<T>(out, {X});
      without_gil(threads, [&](const Run& run) { gram(kernel, x, result, run); });
    });
  });
  module.def("cross_gram", [](const Kernel& kernel, Array X, Array Y, Array out, int threads) {
    in_precision_of(X, [&](auto zero) {
      using T = decltype(zero);
      const auto x = input<T>(X), y = input<T>(Y);
      const auto result = output<T>(out, {X, Y});
      without_gil(threads, [&](const Run& run) { cross_gram(kernel, x, y, result, run); });
    });
  });
  module.def("kernel_product",
             [](const Kernel& kernel, Array X, Array Y, Array coef, Array out, int threads) {
               in_precision_of(X, [&](auto zero) {
                 using T = decltype(zero);
                 const auto x = input<T>(X), y = input<T>(Y), weights = input<T>(coef);
                 const auto result = output<T>(out, {X, Y, coef});
                 without_gil(threads, [&](const Run& run) {
                   kernel_product(kernel, x, y, weights, result, run);
                 });
               });
             });
}

void bind_symmetric(py::module_& module) {
  module.def("gram_product", [](const Kernel& kernel, Array X, Array coef, Array out, int threads) {
    in_precision_of(X, [&](auto zero) {
      using T = decltype(zero);
      const auto x = input<T>(X), weights = input<T>(coef);
      const auto result = output<T>(out, {X, coef});
      without_gil(threads, [&](const Run& run) { gram_product(kernel, x, weights, result, run); });
    });
  });
  module.def("packed_size", packed_size);
  module.def("pack_gram", [](const Kernel& kernel, Array X, Array packed, int threads) {
    in_precision_of(X, [&](auto zero) {
      using T = decltype(zero);
      const auto x = input<T>(X);
      T* result = output<T>(packed, packed_size(x.rows), {X});
      without_gil(threads, [&](const Run& run) { pack_gram(kernel, x, result, run); });
    });
  });
  module.def("packed_product", [](Array packed, Array coef, Array out, int threads) {
    in_precision_of(packed, [&](auto zero) {
      using T = decltype(zero);
      const auto weights = input<T>(coef);
      const T* values = input<T>(packed, packed_size(weights.rows));
      const auto result = output<T>(out, {packed, coef});
      without_gil(threads, [&](const Run& run) { packed_product(values, weights, result, run); });
    });
  });
}

void bind_distances(py::module_& module) {
  module.def("median_distance", [](Array X, bool manhattan, int threads) {
    return in_precision_of(X, [&](auto zero) {
      const auto x = input<decltype(zero)>(X);
      return without_gil(threads,
                         [&](const Run& run) { return median_distance(x, manhattan, run); });
    });
  });
  module.def("nearest_neighbor", [](Array X, Array Y, Array out, int threads) {
    in_precision_of(X, [&](auto zero) {
      using T = decltype(zero);
      const auto x = input<T>(X), y = input<T>(Y);
      Index* result = output<Index>(out, x.rows, {X, Y});
      without_gil(threads, [&](const Run& run) { nearest_neighbor(x, y, result, run); });
    });
  });
  module.def("nearest_neighbors", [](Array X, Array Y, Array indices, Array squared, int threads) {
    in_precision_of(X, [&](auto zero) {
      using T = decltype(zero);
      const auto x = input<T>(X), y = input<T>(Y);
      const auto which = output<Index>(indices, {X, Y});
      const auto least = output<T>(squared, {X, Y, indices});
      without_gil(threads, [&](const Run& run) { nearest_neighbors(x, y, which, least, run); });
    });
  });
}

void bind_matrices(py::module_& module) {
  module.def("matrix_product", [](Array A, Array coef, Array out, int threads) {
    in_precision_of(A, [&](auto zero) {
      using T = decltype(zero);
      const auto a = input<T>(A), weights = input<T>(coef);
      const auto result = output<T>(out, {A, coef});
      without_gil(threads, [&](const Run& run) { matrix_product(a, weights, result, run); });
    });
  });
  module.def("center_gram", [](Array K, Array means, int threads) {
    in_precision_of(K, [&](auto zero) {
      const auto k = output<decltype(zero)>(K);
      double* result = output<double>(means, k.cols, {K});
      without_gil(threads, [&](const Run& run) { center_gram(k, result, run); });
    });
  });
  module.def("center_rows", [](Array K, Array means, int threads) {
    in_precision_of(K, [&](auto zero) {
      const auto k = output<decltype(zero)>(K, {means});
      const double* training = input<double>(means, k.cols);
      without_gil(threads, [&](const Run& run) { center_rows(k, training, run); });
    });
  });
  module.def("scatter_matrices", [](Array K, Array labels, Array domains, Array G, Array F, Array P,
                                    Array Q, int threads) {
    in_precision_of(K, [&](auto zero) {
      using T = decltype(zero);
      const auto k = input<T>(K);
      const Index *y = input<Index>(labels, k.rows), *s = input<Index>(domains, k.rows);
      const Scatter<T> result{output<T>(G, {K}), output<T>(F, {K, G}), output<T>(P, {K, G, F}),
                              output<T>(Q, {K, G, F, P})};
      without_gil(threads, [&](const Run& run) { scatter_matrices(k, y, s, result, run); });
    });
  });
}

void bind_moments(py::module_& module) {
  module.def("group_rows", [](Array X, const std::vector<double>& shares, Index least, Array of_row,
                              Array of_landmark) {
    const auto x = input<double>(X);
    const Groups groups{output<Index>(of_row, x.rows, {X}),
                        output<Index>(of_landmark, of_landmark.size(), {X, of_row}),
                        of_landmark.size()};
    without_gil(1, [&](const Run& run) { group_rows(x, shares, least, groups, run); });
  });
  module.def("add_moments", [](const Kernel& kernel, Array X, Array Y, Array shift, Array extra,
                               Array cells, Array second, Array sums, Array mix, int threads,
                               const std::optional<py::array>& weights) {
    in_precision_of(X, [&](auto zero) {
      using T = decltype(zero);
      const auto x = input<T>(X), y = input<T>(Y);
      const Features<T> features{y, input<T>(mix), input<T>(shift, y.rows), input<T>(extra)};
      const Index* codes = input<Index>(cells, x.rows);
      const double* masses = weights ? input<double>(*weights, x.rows) : nullptr;
      const Moments moments{output<double>(second, {X, Y, shift, extra, cells, mix}),
                            output<double>(sums, {X, Y, shift, extra, cells, mix, second})};
      without_gil(threads, [&](const Run& run) {
        add_moments(kernel, x, features, codes, masses, moments, run);
      });
    });
  });
}

}  // namespace

void bind_functions(py::module_& module) {
  py::class_<Kernel>(module, "Kernel").def(py::init(&make_kernel));
  module.def("config", describe);
  bind_kernels(module);
  bind_symmetric(module);
  bind_distances(module);
  bind_matrices(module);
  bind_moments(module);
}

}  // namespace kerneldg::bindings
