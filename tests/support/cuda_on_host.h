// Enough of CUDA to run generated kernels on the host. Each thread of a block is a fiber.
//
// The order is as unkind as a GPU's may be: blocks run last to first, and a warp runs up to a
// barrier before the next warp starts. So a missing barrier or dependency gives wrong values.

#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define __grid_constant__
#define SHARED alignas(32) static

#define UNARY_MATH(name) extern "C" double name(double) noexcept; extern "C" float name##f(float) noexcept;
UNARY_MATH(exp) UNARY_MATH(expm1) UNARY_MATH(log) UNARY_MATH(log1p) UNARY_MATH(sqrt) UNARY_MATH(sin)
UNARY_MATH(cos) UNARY_MATH(tanh) UNARY_MATH(erf) UNARY_MATH(floor) UNARY_MATH(rint) UNARY_MATH(fabs)
#define BINARY_MATH(name) \
  template <class T> T name(T x, T y) { \
    return sizeof(T) == 4 ? __builtin_##name##f(x, y) : __builtin_##name(x, y); \
  }
BINARY_MATH(atan2) BINARY_MATH(fmod) BINARY_MATH(pow) BINARY_MATH(copysign)
template <class T> T fma(T x, T y, T z) { return x * y + z; }

template <class To, class From> To same_bits(From value) {
  To result;
  memcpy(&result, &value, sizeof(To));
  return result;
}
inline float __uint_as_float(unsigned bits) { return same_bits<float>(bits); }
inline unsigned __float_as_uint(float value) { return same_bits<unsigned>(value); }
inline double __longlong_as_double(long long bits) { return same_bits<double>(bits); }
inline float half_to_float(unsigned short bits) { return same_bits<_Float16>(bits); }
inline unsigned short float_to_half(float value) { return same_bits<unsigned short>(_Float16(value)); }
inline void await_earlier_kernels() {}
static bool is_misaligned;
inline void expect_alignment(const void* place, int bytes) { is_misaligned |= (size_t)place % bytes; }

// Only one fiber runs at a time.
template <class T> void atomicAdd(T* place, T value) { *place += value; }
template <class T> void atomicMax(T* place, T value) { *place = *place > value ? *place : value; }
template <class T> T atomicCAS(T* place, T expected, T value) {
  const T seen = *place;
  if (seen == expected) *place = value;
  return seen;
}

static struct { unsigned x; } threadIdx, blockIdx;

namespace fibers {
constexpr int COUNT = 256, STACK_BYTES = 1 << 16;
enum Stop { SHUFFLE = 1, BARRIER, END };
static jmp_buf scheduler, places[COUNT];
static unsigned offered[2][COUNT], turns[COUNT];
static void (*kernel)(const void*);
static const void* argument;

static void pause(Stop reason) {
  if (!_setjmp(places[threadIdx.x])) _longjmp(scheduler, reason);
}
static void live() {
  for (;;) pause(END), kernel(argument);
}
static int resume(unsigned thread) {
  threadIdx.x = thread;
  switch (_setjmp(scheduler)) {
    case 0: _longjmp(places[thread], 1);
    case SHUFFLE: return SHUFFLE;
    case BARRIER: return BARRIER;
    default: return END;
  }
}
static void create(unsigned thread) {
  static char stacks[COUNT][STACK_BYTES];
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {stacks[thread], 0, STACK_BYTES};
  makecontext(&context, live, 0);
  threadIdx.x = thread;
  if (!_setjmp(scheduler)) setcontext(&context);
}
// Run a warp to its next barrier or its end. Return 0 if its lanes part ways.
static int run_warp(unsigned first) {
  for (;;) {
    const int stop = resume(first + 31);
    for (int lane = 30; lane >= 0; --lane)
      if (resume(first + lane) != stop) return 0;
    if (stop != SHUFFLE) return stop;
  }
}
}  // namespace fibers

inline void __syncthreads() { fibers::pause(fibers::BARRIER); }
inline unsigned __shfl_sync(unsigned, unsigned value, unsigned lane) {
  // Two rows in turn: a lane may offer its next value before the others have read this one.
  unsigned* const row = fibers::offered[fibers::turns[threadIdx.x]++ % 2];
  row[threadIdx.x] = value;
  fibers::pause(fibers::SHUFFLE);
  return row[threadIdx.x / 32 * 32 + lane % 32];
}

// Return whether all threads of each block met the same barriers and shuffles, and whether all wide
// loads and stores were aligned.
extern "C" bool run_grid(void (*kernel)(const void*), unsigned blocks, const void* argument) {
  if (!fibers::kernel)
    for (int thread = 0; thread < fibers::COUNT; ++thread) fibers::create(thread);
  fibers::kernel = kernel, fibers::argument = argument;
  for (blockIdx.x = blocks; blockIdx.x--;) {
    for (int stop = 0; stop != fibers::END;) {
      const bool is_upward = blockIdx.x % 2;
      for (int warp = 0; warp < fibers::COUNT / 32; ++warp) {
        const int found = fibers::run_warp(32 * (is_upward ? warp : fibers::COUNT / 32 - 1 - warp));
        if (!found || (warp && found != stop)) return false;
        stop = found;
      }
    }
  }
  return !is_misaligned;
}

template <class Words> void call_with(void (*function)(Words), const void* argument) {
  function(*(const Words*)argument);
}
