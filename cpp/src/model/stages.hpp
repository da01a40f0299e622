// A whole model, as a program and what is known of its inputs and answers.
#pragma once

#include "model/doubt.hpp"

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
  // The scores and then the row's sureness. Labels and values use `scores`, and skip novelty.
  std::optional<Program::Plan> doubted;
  // Empty without `seen`. `by_class` is also empty if one cutoff serves all classes.
  std::optional<HeldOut> held_out;
  std::vector<HeldOut> by_class;
  bool without_ids = false;

 private:
  // The last model's answers, from its head's. `in` is that model's input.
  void read_answers(Builder& b, const Node& model, const std::optional<Answer>& answer, Slot in,
                    std::optional<Slot> missing);
};

}  // namespace kerneldg
