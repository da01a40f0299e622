// Unlike the functions, these take users' arrays directly, since a Python wrapper that converted
// and allocated would cost as much as the prediction.
#include "kerneldg/predictor.hpp"

#include <cmath>

#include "arrays.hpp"
#include "model/stages.hpp"

namespace kerneldg::bindings {
namespace {

constexpr int kAligned = py::detail::npy_api::NPY_ARRAY_ALIGNED_;

struct Compiled {
  Predictor predictor;
  int threads;
};

py::array as_rows(const py::object& X) {
  // Without forcecast, numpy refuses conversions that lose information.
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

// A new array of sets or of intervals.
template <auto method, class T>
py::array_t<T> coverage_call(const Compiled& self, const py::object& X, double coverage) {
  const py::array rows = as_rows(X);
  const auto x = input<double>(rows);
  const Index width = std::is_same_v<T, bool> ? self.predictor.classes() : 2;
  py::array_t<T> result(std::vector<py::ssize_t>{x.rows, width});
  const Matrix<T> to{result.mutable_data(), x.rows, width};
  without_gil(self.threads,
              [&](const Run& run) { (self.predictor.*method)(x, coverage, to, run); });
  return result;
}

template <auto method, class T>
py::array vector_call(const Compiled& self, const py::array& rows, py::array result) {
  const auto x = input<double>(rows);
  T* to = output<T>(result, x.rows, {rows});
  without_gil(self.threads, [&](const Run& run) { (self.predictor.*method)(x, to, run); });
  return result;
}

// The nodes of a file's header, as Python's JSON values, with the arrays that they name.
class Tree {
 public:
  explicit Tree(const py::list& arrays) : arrays_(arrays) {}

  Node node(py::handle value, int depth = 0) {
    require(depth <= kDeepest, "the records are nested too deeply");
    if (value.is_none()) return {};
    if (py::isinstance<py::str>(value)) return text(value);
    if (py::isinstance<py::list>(value)) {
      std::vector<Node> items;
      for (const py::handle item : value) items.push_back(node(item, depth + 1));
      return Node::list(std::move(items));
    }
    if (!py::isinstance<py::dict>(value))
      return double(py::float_(py::reinterpret_borrow<py::object>(value)));
    const auto record = py::reinterpret_borrow<py::dict>(value);
    if (record.size() == 1 && record.contains("array"))
      return array(arrays_[py::object(record["array"])]);
    std::vector<std::pair<std::string, Node>> fields;
    for (const auto& [key, item] : record) fields.emplace_back(text(key), node(item, depth + 1));
    return Node::record(std::move(fields));
  }

 private:
  static std::string text(py::handle value) {
    return py::bytes(value.attr("encode")("utf-8", "replace"));
  }

  template <class T>
  const T* hold(const py::array& given) {
    const py::array_t<T, py::array::c_style | py::array::forcecast | kAligned> converted(given);
    held_.push_back(converted);
    return converted.data();
  }

  Array array(const py::object& value) {
    const py::array given(value);
    Array view{{given.shape(), given.shape() + given.ndim()}};
    if (given.dtype().kind() == 'f') view.floats = hold<double>(given);
    if (given.dtype().kind() == 'i') view.integers = hold<Index>(given);
    return view;
  }

  py::object arrays_;
  std::vector<py::object> held_;
};

Compiled compile(const py::list& stages, const py::list& arrays, int threads) {
  Tree tree(arrays);
  return {Predictor(std::make_shared<const Stages>(tree.node(stages), HUGE_VAL)), threads};
}

template <auto method>
py::array value_call(const Compiled& self, const py::object& X, const py::object& out) {
  const py::array rows = as_rows(X);
  return vector_call<method, double>(self, rows, result_of(out, {rows.shape(0)}));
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
      .def("values", value_call<&Predictor::values>)
      .def("sets", coverage_call<&Predictor::sets, bool>)
      .def("intervals", coverage_call<&Predictor::intervals, double>)
      .def("sureness", value_call<&Predictor::sureness>)
      .def("novelty", value_call<&Predictor::novelty>);
}

}  // namespace kerneldg::bindings
