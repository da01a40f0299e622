// Unlike the functions, these take users' arrays directly, since a Python wrapper that converted
// and allocated would cost as much as the prediction.
#include "kerneldg/predictor.hpp"

#include "arrays.hpp"

namespace kerneldg::bindings {
namespace {

struct Compiled {
  Predictor predictor;
  int threads;
};

py::array as_rows(const py::object& X) {
  // Without forcecast, numpy refuses conversions that lose information.
  constexpr int kAligned = py::detail::npy_api::NPY_ARRAY_ALIGNED_;
  py::array rows = py::array_t<double, py::array::c_style | kAligned>::ensure(X);
  if (!rows || rows.ndim() != 2) {
    throw py::value_error("X must be a 2-d array of real numbers; for one row, pass x[None].");
  }
  return rows;
}

// `out`, or a new array of this shape.
py::array result_of(const py::object& out, const std::vector<py::ssize_t>& shape) {
  if (out.is_none()) return py::array_t<double>(shape);
  if (py::isinstance<py::array_t<double, py::array::c_style>>(out)) {
    auto array = py::reinterpret_borrow<py::array>(out);
    if (std::equal(shape.begin(), shape.end(), array.shape(), array.shape() + array.ndim())) {
      return array;
    }
  }
  throw py::value_error("out must be a C-contiguous float64 array of shape " +
                        std::string(py::str(py::tuple(py::cast(shape)))) + ".");
}

template <auto method, auto columns>
py::array matrix_call(const Compiled& self, const py::object& X, const py::object& out) {
  const py::array rows = as_rows(X);
  py::array result = result_of(out, {rows.shape(0), (self.predictor.*columns)()});
  const auto x = input<double>(rows);
  const auto to = output<double>(result, {rows});
  without_gil(self.threads, [&](const Run& run) { (self.predictor.*method)(x, to, run); });
  return result;
}

template <auto method, class T>
py::array vector_call(const Compiled& self, const py::array& rows, py::array result) {
  const auto x = input<double>(rows);
  T* to = output<T>(result, x.rows, {rows});
  without_gil(self.threads, [&](const Run& run) { (self.predictor.*method)(x, to, run); });
  return result;
}

Compiled compile(const Kernel& kernel, const py::array& rows, const py::array& weights,
                 std::vector<double> offset, Index classes, const py::array& head_weights,
                 std::vector<double> head_bias, const py::array& prototypes,
                 std::vector<Index> labels, int threads) {
  const Model model{kernel,
                    input<double>(rows),
                    input<double>(weights),
                    std::move(offset),
                    classes,
                    input<double>(head_weights),
                    std::move(head_bias),
                    input<double>(prototypes),
                    std::move(labels)};
  return {Predictor(model), threads};
}

}  // namespace

void bind_predictor(py::module_& module) {
  py::class_<Compiled>(module, "Predictor")
      .def(py::init(&compile))
      .def("transform", matrix_call<&Predictor::transform, &Predictor::features>)
      .def("probabilities", matrix_call<&Predictor::probabilities, &Predictor::classes>)
      .def("choose",
           [](const Compiled& self, const py::object& X) {
             const py::array rows = as_rows(X);
             const py::array_t<Index> result(rows.shape(0));
             return vector_call<&Predictor::choose, Index>(self, rows, result);
           })
      .def("values", [](const Compiled& self, const py::object& X, const py::object& out) {
        const py::array rows = as_rows(X);
        return vector_call<&Predictor::values, double>(self, rows, result_of(out, {rows.shape(0)}));
      });
}

}  // namespace kerneldg::bindings
