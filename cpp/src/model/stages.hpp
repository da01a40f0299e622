// A whole model, as a program and what is known of its inputs and answers.
#pragma once

#include "model/records.hpp"

namespace kerneldg {

// What a model takes in one of its columns.
struct Input {
  bool used = true;
  std::optional<std::vector<std::string>> categories;
};

// A file's `stages`, ready to run.
struct Stages {
  Stages(const Node& stages, double allowance);

  Program program;
  Index inputs = 0, classes = 0;
  Answer::Meaning meaning = Answer::Meaning::nothing;
  bool takes_gaps = false;
  std::vector<std::string> columns, class_names;
  std::vector<Input> table;  // empty unless the first step is a table
  Program::Plan features;
  std::optional<Program::Plan> scores, novelty;
};

}  // namespace kerneldg
