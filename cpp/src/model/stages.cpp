#include "model/stages.hpp"

namespace kerneldg {
namespace {

// The step was read already, so its indices are in range.
std::vector<Input> inputs_of(const Node& table, Index count) {
  std::vector<Input> inputs(static_cast<std::size_t>(count), Input{false, {}});
  for (const Index j : table["numeric"].indices(kAny, count)) inputs.data()[j].used = true;
  const Node* names = table["categories"].items().data();
  for (const Index j : table["categorical"].indices(kAny, count)) {
    inputs.data()[j] = {true, names++->texts()};
  }
  return inputs;
}

Slot corrected(Builder& b, const Node& node, Slot answers, Slot in) {
  const double slope = node.of_kind("correction")["slope"].number();
  const Slot added = read_steps(b, node["steps"], finite(b, in));
  node["steps"].expect(added.width == answers.width, "give a value for each answer");
  node.ignore("n_rows");
  return b.program.add({answers, added}, answers.width, [=](Block& block, Matrix<double> out) {
    for (Index at = 0; at < out.rows * out.cols; ++at) {
      out.data[at] = slope * block[answers].data[at] + block[added].data[at];
    }
  });
}

}  // namespace

Stages::Stages(const Node& stages, double allowance) : program(allowance) {
  Builder b{program, Pairings(program)};
  const std::vector<Node>& models = stages.items();
  require(!models.empty(), "it has no stages");
  for (const Node& model : models) {
    if (!model) throw Refusal("The model is a search that was not refitted, and cannot predict.");
  }
  const Node &first = models.front(), &last = models.back();
  inputs = first["n_inputs"].integer(1, kLongest);
  Slot x = program.add({}, inputs, nullptr);
  x.unchecked = true;
  std::optional<Slot> missing;  // which of x a TableEncoder has just filled in

  for (const Node& model : models) {
    model.of_kind("model")["n_inputs"].integer(x.width, x.width);
    if (!x.unchecked) x = checked(b, x, kOverflowed);
    const Slot in = x;
    x = read_steps(b, model["steps"], in);
    for (const Node& step : model["steps"].items()) {
      if (step.kind() == "table" && !step["categories"].items().empty() &&
          &step != first["steps"].items().data()) {
        throw Refusal("A TableEncoder that has categories must be the pipeline's first step.");
      }
    }
    const auto answer =
        model["head"] ? std::optional(read_head(b, model["head"], x)) : std::nullopt;
    if (answer) x = answer->features.value_or(x);
    if (&model == &last) {
      read_answers(b, model, answer, in, missing);
      break;
    }
    for (const char* field : {"columns", "classes", "seen", "correction"}) model.ignore(field);
    const auto& steps = model["steps"].items();
    missing.reset();
    if (!answer && steps.size() == 1 && steps[0].kind() == "table") {
      missing = read_missing(b, steps[0], in);
    }
  }
  features = program.plan(finite(b, x));

  last.ignore("columns");
  last.ignore("classes");
  if (first["columns"]) columns = first["columns"].texts(inputs);
  if (classes > 0 && last["classes"]) class_names = last["classes"]["names"].texts(classes);
  if (const auto& steps = first["steps"].items(); !steps.empty()) {
    takes_gaps = step_takes_gaps(steps[0]);
    if (steps[0].kind() == "table") {
      program.spend(double(inputs) * double(sizeof(Input) / sizeof(double)));
      table = inputs_of(steps[0], inputs);
    }
  }
  stages.check_all_read();
  b.pairings.finish();
}

void Stages::read_answers(Builder& b, const Node& model, const std::optional<Answer>& answer,
                          Slot in, std::optional<Slot> missing) {
  if (answer) meaning = answer->meaning;
  if (answer && meaning != Answer::Meaning::value) classes = answer->scores.width;
  std::optional<Slot> sureness;
  if (const Node& seen = model["seen"]) {
    seen.of_kind("seen");
    for (const char* field : {"columns", "prior", "scores"}) seen.ignore(field);
    held_out.emplace(program, seen["held_out"]);
    if (seen["by_class"]) {
      for (const Node& own : seen["by_class"].items(classes)) by_class.emplace_back(program, own);
    }
    without_ids = seen["without_ids"] && seen["without_ids"].integer(0, 1) == 1;
    if (seen["neighbors"]) {
      const Slot far = read_novelty(b, seen["neighbors"], in);
      novelty = program.plan(far);
      if (seen["doubt"]) sureness = read_sureness(b, seen["doubt"], far, missing, in.width);
    } else {
      seen.ignore("doubt");
    }
  }
  if (!answer) return;
  const Node& correction = model["correction"];
  // Every answer below follows from this slot.
  const Slot raw = correction ? corrected(b, correction, answer->scores, in) : answer->scores;
  scores = program.plan(raw);
  std::vector<Slot> needs{raw};
  if (sureness) needs.push_back(*sureness);
  doubted = program.plan(program.add(needs, raw.width + 1, [=](Block& block, Matrix<double> out) {
    for (Index i = 0; i < out.rows; ++i) {
      std::copy_n(block[raw].row(i), raw.width, out.row(i));
      out.row(i)[raw.width] = sureness ? block[*sureness].data[i] : 1.0;
    }
  }));
}

}  // namespace kerneldg
