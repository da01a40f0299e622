// The one parallel loop. It hands out tasks, polls for interruption and carries exceptions out.
#pragma once

#include "kerneldg/core.hpp"

namespace kerneldg {

#ifdef _OPENMP
constexpr bool kHasOpenMP = true;
#else
constexpr bool kHasOpenMP = false;
#endif

int default_threads();

// How many threads to use for `work`, counted in multiply-adds.
int threads_for(const Run& run, double work);

// Calls body(task, thread) once for each task in [0, tasks), with thread < threads.
void parallel_for(const Run& run, int threads, Index tasks,
                  const std::function<void(Index, int)>& body);

// Calls body(i) for each row of a matrix that is read or written once.
void for_each_row(const Run& run, Index rows, Index cols, const std::function<void(Index)>& body);

inline Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }
inline Index round_up(Index a, Index b) { return ceil_div(a, b) * b; }

inline void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

}  // namespace kerneldg
