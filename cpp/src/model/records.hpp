// From records to operations: one small function for each kind, in steps.cpp and heads.cpp.
//
// Each takes its record and the slot of its input, and asks the record for arrays that fit that
// slot's width. Its operations keep copies of them, and so need no checks of their own.
#pragma once

#include "model/pairings.hpp"

namespace kerneldg {

constexpr const char* kNotFinite = "X contains NaN or infinity.";
constexpr const char* kOverflowed = "The model overflowed on these rows.";

struct Builder {
  Program& program;
  Pairings pairings;
  std::deque<std::vector<double>> drifts = {};  // what the slots point to
};

// What a head gives.
struct Answer {
  enum class Meaning {
    log_probabilities,  // up to a constant
    probabilities,
    ranks,  // Only their order counts.
    value,
    nothing,  // of a model without a head
  };
  Slot scores;
  Meaning meaning;
  std::optional<Slot> features = {};  // a blend's
};

bool step_takes_gaps(const Node& step);
Slot read_steps(Builder& b, const Node& steps, Slot in);
Answer read_head(Builder& b, const Node& head, Slot in);
Slot read_quantiles(Builder& b, const Node& step, Slot in);
Slot read_sparse_quantiles(Builder& b, const Node& step, Slot in);
Slot read_novelty(Builder& b, const Node& neighbors, Slot in);

Kernel read_kernel(const Node& kernel, Index width);
StoredRows read_rows(const Node& rows, Index width);

// Adds function(value, column) of each value.
template <class Function>
Slot each_value(Builder& b, Slot in, Function function) {
  return b.program.map(in, in.width, [in, f = std::move(function)](const double* x, double* y) {
    for (Index j = 0; j < in.width; ++j) y[j] = f(x[j], static_cast<std::size_t>(j));
  });
}

// The same values, once NaN and infinity have been refused with this message.
Slot checked(Builder& b, Slot in, const char* message);
// The same, for a slot that may still hold the caller's.
inline Slot finite(Builder& b, Slot in) { return in.unchecked ? checked(b, in, kNotFinite) : in; }
Slot select(Builder& b, Slot in, Span<Index> columns);
void softmax(const double* scores, Index count, double* out);
Refusal needs_batch(const Node& record);

}  // namespace kerneldg
