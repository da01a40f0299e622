// Serving a model file, with no Python. Link kerneldg::model.
//
//     const auto model = kerneldg::Model::load("model.kdg");
//     const kerneldg::RowReader reader(model, {"age", "arm"});
//     const std::vector<double> row = reader.read({"61", "left"});
//     kerneldg::Index label;
//     model.choose({row.data(), 1, model.inputs()}, &label);
//     std::cout << model.class_names()[label];
#pragma once

#include "kerneldg/predictor.hpp"

namespace kerneldg {

// From Model::load, for a file that is unreadable, damaged, oversized, of another version, or of a
// model that cannot be served. The message names the file and the cause.
struct FileError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Model {
  // Any model that kerneldg.save or `kerneldg fit` wrote, ready to answer.
  static Predictor load(const std::string& path);
};

// Turns a table's cells, in UTF-8, into a model's inputs. Immutable, like a Predictor.
//
// Columns and categories are found as written or, failing that, in another ASCII case, spacing or
// spelling of a number. An empty cell, or one such as "NA", is a gap, and so is a new category.
// An absent column, or a word among numbers, throws std::invalid_argument.
class RowReader {
 public:
  // `header` names the table's columns, in any order. Those that the model does not use are
  // ignored.
  RowReader(const Predictor& model, const std::vector<std::string>& header);

  // The model.inputs() numbers for one row, which has a cell for each name in the header.
  std::vector<double> read(const std::vector<std::string>& cells) const;

 private:
  struct Layout;
  std::shared_ptr<const Layout> layout_;
};

}  // namespace kerneldg
