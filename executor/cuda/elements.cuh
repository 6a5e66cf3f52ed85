// Element types and the elementwise primitives. None of them traps, whatever its operands.

#define DEVICE __device__ __forceinline__
typedef signed char i8;
typedef unsigned char u8;
typedef long long i64;
typedef unsigned long long u64;

// What only a GPU can do. The tests define the same names, to run kernels on the host.
#ifdef __CUDA_ARCH__
#define SHARED __shared__ __align__(32)
DEVICE float half_to_float(unsigned short bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}
DEVICE unsigned short float_to_half(float value) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}
DEVICE void expect_alignment(const void*, int) {}
// From sm_90 on, a kernel starts while the one before it still runs, and waits here.
DEVICE void await_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}
#endif

// The arguments of a launch: the table's address, then each kernel's pointers and numbers.
template <int COUNT> struct Words { i64 at[COUNT]; };

// A pointer is an address, or the number of a base (in the top 16 bits) and an offset from it.
// The table holds the failure flag, then the address of each base in this run.
template <class T> DEVICE T* locate(const i64* table, i64 word) {
  const int base = word >> 48;
  // Not __cvta_global_to_generic: with it, NVRTC 13.0 never finishes optimising some kernels.
  return (T*)(base ? table[base] + (word & ((1LL << 48) - 1)) : word);
}

// Narrow floats as memory holds them. Converting to one rounds, with ties to even.
struct Half {
  unsigned short bits;
  Half() = default;
  DEVICE Half(float value) : bits(value != value ? 0x7E00 : float_to_half(value)) {}
  DEVICE operator float() const { return half_to_float(bits); }
};
struct BFloat16 {
  unsigned short bits;
  BFloat16() = default;
  DEVICE BFloat16(float value) {
    const unsigned wide = __float_as_uint(value);
    bits = value != value ? 0x7FC0 : (wide + 0x7FFF + (wide >> 16 & 1)) >> 16;
  }
  DEVICE operator float() const { return __uint_as_float(unsigned(bits) << 16); }
};

// Neighbouring elements, which travel up to 16 bytes at a time.
template <class T, int COUNT> struct alignas(COUNT * sizeof(T) < 16 ? COUNT * sizeof(T) : 16) Run {
  T at[COUNT];
};
template <int COUNT, class T> DEVICE Run<T, COUNT>& run_at(T& first) {
  expect_alignment(&first, alignof(Run<T, COUNT>));
  return *(Run<T, COUNT>*)&first;
}

template <class A, class B> constexpr bool is_same = false;
template <class A> constexpr bool is_same<A, A> = true;
template <class T> constexpr bool is_float = is_same<T, float> || is_same<T, double>;

template <class T> DEVICE T clamped(i64 index, T size) {
  return index < 0 ? 0 : index < size ? T(index) : size - 1;
}

namespace op {
#define UNARY(name) template <class T> DEVICE T name(T x)
#define BINARY(name) template <class T> DEVICE T name(T x, T y)
#define COMPARISON(name) template <class T> DEVICE bool name(T x, T y)
#define MATH(name) \
  DEVICE float name(float x) { return ::name##f(x); } \
  DEVICE double name(double x) { return ::name(x); }
// Signed overflow is undefined in C++, so integers are computed unsigned.
#define WRAPPING(name, symbol) \
  BINARY(name) { if constexpr (is_float<T>) return x symbol y; else return T(u64(x) symbol u64(y)); }

MATH(exp) MATH(expm1) MATH(log) MATH(log1p) MATH(sqrt) MATH(sin) MATH(cos) MATH(tanh) MATH(erf)
MATH(floor) MATH(rint) MATH(fabs)
WRAPPING(add, +) WRAPPING(subtract, -) WRAPPING(multiply, *)

UNARY(negative) { if constexpr (is_float<T>) return -x; else return subtract(T(0), x); }
UNARY(absolute) { if constexpr (is_float<T>) return fabs(x); else return x > 0 ? x : negative(x); }
UNARY(sign) { return x == 0 ? T(0) : x > 0 ? T(1) : x == x ? T(-1) : x; }
UNARY(sigmoid) { return 1 / (1 + exp(-x)); }
UNARY(invert) { if constexpr (is_same<T, bool>) return !x; else return ~x; }
BINARY(divide) { return x / y; }
BINARY(maximum) { return x > y || x != x ? x : y; }
BINARY(minimum) { return x < y || x != x ? x : y; }
BINARY(atan2) { return ::atan2(x, y); }
BINARY(bitwise_and) { return x & y; }
BINARY(bitwise_or) { return x | y; }
BINARY(bitwise_xor) { return x ^ y; }
BINARY(shift_left) { return u64(y) < 8 * sizeof(T) ? T(u64(x) << y) : T(0); }
BINARY(shift_right) { return i64(x) >> (u64(y) < 63 ? int(y) : 63); }
COMPARISON(equal) { return x == y; }
COMPARISON(not_equal) { return x != y; }
COMPARISON(less) { return x < y; }
COMPARISON(less_equal) { return x <= y; }
template <class T> DEVICE T where(bool test, T x, T y) { return test ? x : y; }

// Python's % and //. An integer divisor of 0 gives 0, and -1 must not overflow.
template <class T> DEVICE T truncated_rest(T x, T y) {
  if constexpr (is_float<T>) return ::fmod(x, y); else return y == 0 || y == -1 ? 0 : x % y;
}
COMPARISON(crosses_zero) { return x != 0 && (x < 0) != (y < 0); }
BINARY(remainder) {
  const T rest = truncated_rest(x, y);
  if constexpr (is_float<T>) if (rest == 0) return ::copysign(T(0), y);
  return crosses_zero(rest, y) ? rest + y : rest;
}
BINARY(floor_divide) {
  const T rest = truncated_rest(x, y);
  if constexpr (is_float<T>) {
    const T quotient = (x - rest) / y - crosses_zero(rest, y), whole = floor(quotient);
    if (y == 0) return x / y;
    if (quotient == 0) return ::copysign(T(0), x / y);
    return quotient - whole > T(0.5) ? whole + 1 : whole;
  } else {
    return y == 0 ? 0 : y == -1 ? negative(x) : x / y - crosses_zero(rest, y);
  }
}

BINARY(power) {
  if constexpr (is_float<T>) {
    return y == 2 ? x * x : ::pow(x, y);
  } else {
    if (y < 0 && x != 1 && x != -1) return 0;
    T total = 1;
    for (u64 bits = y < 0 ? y & 1 : y; bits; bits >>= 1, x = multiply(x, x))
      if (bits & 1) total = multiply(total, x);
    return total;
  }
}

// The constants are defined before this file, from those of the reference kernel.
DEVICE i64 random_bits(i64 counter) {
  u64 bits = u64(counter) * SPLITMIX_STEP;
  bits = (bits ^ bits >> SPLITMIX_SHIFT_0) * SPLITMIX_FACTOR_0;
  bits = (bits ^ bits >> SPLITMIX_SHIFT_1) * SPLITMIX_FACTOR_1;
  return bits ^ bits >> SPLITMIX_LAST_SHIFT;
}

template <class To, class T> DEVICE To cast(T x) {
  if constexpr (is_float<T> && !is_float<To> && !is_same<To, bool>) {
    const T limit = 0x1p63;
    return To(fabs(x) < limit ? i64(x) : x >= limit ? ~0ULL >> 1 : x == x ? 1ULL << 63 : 0);
  } else {
    return To(x);
  }
}

// For argmax and argmin: NaN wins, and of equal values the one with the least index.
template <class T> struct Ranked { T value; i64 index; };
template <class R> DEVICE R ranked_first(R x, R y, bool is_better) {
  const bool x_is_nan = x.value != x.value, y_is_nan = y.value != y.value;
  const bool is_tie = x.value == y.value || (x_is_nan && y_is_nan);
  const bool is_first = is_tie ? x.index < y.index : x_is_nan || is_better;
  return {is_first ? x.value : y.value, is_first ? x.index : y.index};
}
BINARY(argmax) { return ranked_first(x, y, x.value > y.value); }
BINARY(argmin) { return ranked_first(x, y, x.value < y.value); }
}  // namespace op
