#include "parallel.hpp"

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <exception>

#ifdef _OPENMP
#include <omp.h>
#endif

#if defined(_OPENMP) && !defined(_WIN32)
#include <dlfcn.h>
#include <pthread.h>
#endif

namespace kerneldg {
namespace {

// About a millisecond. Less than that gains nothing from a thread, and loses much when the
// BLAS's own threads are still spinning on the other cores.
constexpr double kWorkForOneThread = 2e7;

// A value that goes to or from main memory takes about as long as this many multiply-adds.
constexpr double kWorkOfMemoryAccess = 16;

std::atomic<bool> serial_since_fork{false};

#if defined(_OPENMP) && !defined(_WIN32)
// omp_pause_resource_all, if the runtime in use is GCC's and has it. Linking to it would fail to
// load beside an older libgomp, such as the one that PyTorch 2.4 brings.
using Pause = int (*)(int);
Pause find_pause() {
  Dl_info runtime;
  if (!dladdr(reinterpret_cast<void*>(&omp_get_max_threads), &runtime)) return nullptr;
  void* const library = dlopen(runtime.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  if (!library || dlsym(library, "__kmpc_fork_call")) return nullptr;  // LLVM's can hang
  return reinterpret_cast<Pause>(dlsym(library, "omp_pause_resource_all"));
}

// A child forked after a parallel region would wait for threads that it does not have. So the
// runtime lets them go first or, failing that, the child runs on one thread.
constexpr int kSoftPause = 1;
const Pause kPause = find_pause();
[[maybe_unused]] const int kForkHandler =
    kPause ? pthread_atfork([] { kPause(kSoftPause); }, nullptr, nullptr)
           : pthread_atfork(nullptr, nullptr, [] { serial_since_fork = true; });
#endif

}  // namespace

int default_threads() {
#ifdef _OPENMP
  return serial_since_fork ? 1 : omp_get_max_threads();
#else
  return 1;
#endif
}

int threads_for(const Run& run, double work) {
  require(run.threads >= 0, "the number of threads must not be negative");
  if (serial_since_fork) return 1;
  int allowed = default_threads();
#ifdef _OPENMP
  if (run.threads > 0) allowed = std::min(run.threads, omp_get_num_procs());
#endif
  return static_cast<int>(std::clamp(work / kWorkForOneThread, 1.0, static_cast<double>(allowed)));
}

void parallel_for(const Run& run, int threads, Index tasks,
                  const std::function<void(Index, int)>& body) {
  std::atomic<Index> next{0};
  std::atomic<bool> failed{false};
  std::exception_ptr failure;
  const auto work = [&](int thread) {
    try {
      for (Index task; !failed && (task = next++) < tasks;) {
        if (thread == 0 && run.interrupted && run.interrupted()) throw Interrupted();
        body(task, thread);
      }
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
    }
  };
  if (threads > 1 && tasks > 1) {
#if defined(_OPENMP) && defined(__MINGW32__)
    // MinGW's exp and log use the x87 unit, whose precision differs in the threads that it starts.
    std::fenv_t callers;
    std::fegetenv(&callers);
#pragma omp parallel num_threads(threads)
    {
      std::fesetenv(&callers);
      work(omp_get_thread_num());
    }
#elif defined(_OPENMP)
#pragma omp parallel num_threads(threads)
    work(omp_get_thread_num());
#else
    work(0);
#endif
  } else {
    work(0);
  }
  if (failure) std::rethrow_exception(failure);
}

void for_each_row(const Run& run, Index rows, Index cols, const std::function<void(Index)>& body) {
  constexpr Index kRowsInTask = 64;
  const int threads = threads_for(run, kWorkOfMemoryAccess * double(rows) * double(cols));
  parallel_for(run, threads, ceil_div(rows, kRowsInTask), [&](Index task, int) {
    const Index end = std::min(rows, (task + 1) * kRowsInTask);
    for (Index i = task * kRowsInTask; i < end; ++i) body(i);
  });
}

}  // namespace kerneldg
