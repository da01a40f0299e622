// What a model's `seen` adds to its answers: how sure it is of a row, and the cutoffs of its sets.
#pragma once

#include "model/records.hpp"

namespace kerneldg {

// The record `held_out`: the steps of a distribution.
class HeldOut {
 public:
  HeldOut(Program& program, const Node& node);

  // What this share of such values reach; minus infinity if there are too few to tell.
  double cutoff(double coverage) const;

  double factor;  // turns scores into log-probabilities

 private:
  std::vector<double> values_, ranks_;
  bool is_summary_;
  double rows_;
};

// 1 for each feature that a `table` step makes up from its input, and 0 for the others.
Slot read_missing(Builder& b, const Node& table, Slot in);

// The record `doubt`, for a model of `width` inputs. It gives a number in (0, 1].
Slot read_sureness(Builder& b, const Node& doubt, Slot novelty, std::optional<Slot> missing,
                   Index width);

}  // namespace kerneldg
