// What the THREADS threads of a block do together. All of them must reach each call.

// Return `value` as lane `source` of this warp has it.
template <class T> DEVICE T from_lane(T value, unsigned source) {
  unsigned words[(sizeof(T) + 3) / 4] = {};
  memcpy(words, &value, sizeof(T));
#pragma unroll
  for (unsigned& word : words) word = __shfl_sync(~0u, word, source);
  memcpy(&value, words, sizeof(T));
  return value;
}

// Combine the totals of LANES threads that are STEP apart. The first of them gets the result.
template <int LANES, int STEP, class T, class Combine>
DEVICE T across_lanes(T total, Combine combine, char* shared) {
  constexpr int SPAN = LANES * STEP, APART = STEP > 32 ? STEP : 32;
#pragma unroll
  for (int distance = STEP; distance < SPAN && distance < 32; distance *= 2)
    total = combine(total, from_lane(total, (threadIdx.x % 32) ^ distance));
  if constexpr (SPAN > APART) {
    T* totals = (T*)shared;
    totals[threadIdx.x] = total;
    __syncthreads();
    if (threadIdx.x % SPAN < STEP) {
#pragma unroll
      for (int other = APART; other < SPAN; other += APART)
        total = combine(total, totals[threadIdx.x + other]);
    }
    __syncthreads();
  }
  return total;
}

// Return the running total at this lane's term, and advance `total` past those of all LANES.
template <int LANES, class T, class Combine> DEVICE T scan_lanes(T& total, T term, Combine combine) {
  const unsigned lane = threadIdx.x % LANES, first = threadIdx.x % 32 - lane;
#pragma unroll
  for (unsigned distance = 1; distance < LANES; distance *= 2) {
    const T earlier = from_lane(term, first + (lane - distance) % LANES);
    if (lane >= distance) term = combine(earlier, term);
  }
  term = combine(total, term);
  total = LANES > 1 ? from_lane(term, first + LANES - 1) : term;
  return term;
}

// Combine `value` into memory that other threads write too.
template <class Stored, class T, class Combine>
DEVICE void combine_atomically(Stored* place, T value, Combine combine) {
  const auto swap_until_done = [&](auto* word) {
    const int shift = 8 * ((char*)place - (char*)word);
    const u64 mask = ~0ULL >> (64 - 8 * sizeof(Stored)) << shift;
    for (auto seen = *word;;) {
      u64 bits = seen >> shift;
      Stored element = T(0);
      memcpy(&element, &bits, sizeof(Stored));
      element = combine(T(element), value);
      memcpy(&bits, &element, sizeof(Stored));
      const auto expected = seen;
      seen = atomicCAS(word, expected, decltype(seen)((seen & ~mask) | (bits << shift & mask)));
      if (seen == expected) return;
    }
  };
  if constexpr (sizeof(Stored) == 8) swap_until_done((u64*)place);
  else swap_until_done((unsigned*)((u64)place & ~3ULL));
}

template <class T> struct alignas(4 * sizeof(T)) Four { T at[4]; };

// SIZE rows of one operand of a product, DEPTH terms at a time. It passes through registers into
// shared memory, where it keeps the order that it has in global memory.
template <class T, int SIZE, int DEPTH, bool IS_DEPTH_FASTEST> struct Panel {
  static constexpr int FAST = IS_DEPTH_FASTEST ? DEPTH : SIZE, SLOW = SIZE * DEPTH / FAST;
  static constexpr int PITCH = FAST + 4 * IS_DEPTH_FASTEST;  // Spreads rows over the banks.
  static constexpr int LOADS = (SIZE * DEPTH + THREADS - 1) / THREADS, ELEMENTS = SLOW * PITCH;
  static constexpr int ROWS = SIZE, TERMS = DEPTH, OWNERS = SIZE / 4;
  T held[LOADS];

  template <class Visit> DEVICE void for_own_elements(Visit visit) {
#pragma unroll
    for (int load = 0; load < LOADS; ++load) {
      const unsigned fast = threadIdx.x % FAST + load * THREADS % FAST;
      const unsigned slow = threadIdx.x / FAST + load * THREADS / FAST;
      if (SIZE * DEPTH >= THREADS || slow < SLOW) visit(held[load], slow, fast);
    }
  }
  template <class Element> DEVICE void fetch(Element element, unsigned start) {
    for_own_elements([&](T& value, unsigned slow, unsigned fast) {
      value = IS_DEPTH_FASTEST ? element(slow, start + fast) : element(fast, start + slow);
    });
  }
  DEVICE void put(T* shared) {
    for_own_elements([&](T& value, unsigned slow, unsigned fast) {
      shared[slow * PITCH + fast] = value;
    });
  }
  // Read four terms of each of an owner's four rows, as values[row][term].
  static DEVICE void read(const T* shared, unsigned owner, unsigned term, T (&values)[4][4]) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const Four<T> four = *(const Four<T>*)(shared + (IS_DEPTH_FASTEST
          ? (owner + i * OWNERS) * PITCH + term : (term + i) * PITCH + 4 * owner));
#pragma unroll
      for (int j = 0; j < 4; ++j) (IS_DEPTH_FASTEST ? values[i][j] : values[j][i]) = four.at[j];
    }
  }
  static DEVICE unsigned owner_of(unsigned row) { return IS_DEPTH_FASTEST ? row % OWNERS : row / 4; }
  static DEVICE unsigned rank_of(unsigned row) { return IS_DEPTH_FASTEST ? row / OWNERS : row % 4; }
};

// One tile of a matrix product. A thread sums 4 by 4 results. A small tile has threads to spare,
// so SLICES groups of them share out the terms.
template <class T, class Left, class Right> struct Tile {
  static constexpr int GROUP = Left::OWNERS * Right::OWNERS, DEPTH = Left::TERMS;
  static constexpr int SLICES = THREADS / GROUP < DEPTH / 4 ? THREADS / GROUP : DEPTH / 4;
  static constexpr int PITCH = THREADS + 8;

  // `x(row, term)` and `y(column, term)` give the operands' elements, and 0 beyond their ends.
  template <class X, class Y> static DEVICE void multiply(X x, Y y, unsigned terms, char* shared) {
    T *const lefts = (T*)shared, *const rights = lefts + Left::ELEMENTS;
    const unsigned slice = threadIdx.x / GROUP, member = threadIdx.x % GROUP;
    Left left;
    Right right;
    T sums[4][4] = {};
    left.fetch(x, 0), right.fetch(y, 0);
#pragma unroll 1
    for (unsigned start = 0; start < terms; start += DEPTH) {
      left.put(lefts), right.put(rights);
      __syncthreads();
      // The next terms travel while these are multiplied.
      if (start + DEPTH < terms) left.fetch(x, start + DEPTH), right.fetch(y, start + DEPTH);
      if (slice < SLICES) {
#pragma unroll 4
        for (int step = 0; step < DEPTH; step += 4 * SLICES) {
          T a[4][4], b[4][4];
          Left::read(lefts, member / Right::OWNERS, step + 4 * slice, a);
          Right::read(rights, member % Right::OWNERS, step + 4 * slice, b);
#pragma unroll
          for (int n = 0; n < 64; ++n) {
            const int term = n / 16, i = n / 4 % 4, j = n % 4;
            sums[i][j] = fma(a[i][term], b[j][term], sums[i][j]);
          }
        }
      }
      __syncthreads();
    }
#pragma unroll
    for (int n = 0; n < 16; ++n) lefts[n * PITCH + threadIdx.x] = sums[n / 4][n % 4];
    __syncthreads();
  }

  // Return a result that `multiply` left in shared memory.
  static DEVICE T result(unsigned row, unsigned column, const char* shared) {
    const T* parts = (const T*)shared + (4 * Left::rank_of(row) + Right::rank_of(column)) * PITCH
        + Left::owner_of(row) * Right::OWNERS + Right::owner_of(column);
    T total = parts[0];
#pragma unroll
    for (int slice = 1; slice < SLICES; ++slice) total += parts[slice * GROUP];
    return total;
  }
};
