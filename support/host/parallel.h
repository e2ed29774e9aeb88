#pragma once

#include <cstddef>
#include <functional>

namespace kb {

// Calls work(0) to work(count - 1), starting them in order, on at most `threads` threads. After a
// call throws no more are started, and the exception of the lowest index is thrown again.
void parallel_for(size_t count, unsigned threads, const std::function<void(size_t)>& work);

}  // namespace kb
