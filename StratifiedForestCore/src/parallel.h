#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <exception>
#include <functional>
#include <mutex>
#include <vector>

namespace forest {

// Calls `work`, which must not throw, on the caller's thread and on up to `threads - 1` others.
void run_together(std::size_t threads, const std::function<void()>& work);

// Calls task(0) ... task(count - 1). Tasks must not depend on their order, so that the number of
// threads never changes a result. The first exception is thrown again in the caller.
template <typename Task>
void parallel_for(std::size_t count, int threads, const Task& task) {
  std::atomic<std::size_t> next{0};
  std::exception_ptr failure;
  std::mutex failure_mutex;
  const auto work = [&] {
    try {
      for (std::size_t i = next++; i < count; i = next++) task(i);
    } catch (...) {
      next = count;
      const std::lock_guard<std::mutex> lock(failure_mutex);
      if (!failure) failure = std::current_exception();
    }
  };
  run_together(std::min<std::size_t>(std::max(threads, 1), count), work);
  if (failure) std::rethrow_exception(failure);
}

}  // namespace forest
