// Attention in square tiles of scores, which never leave the block.
//
// A block owns SIDE rows (queries, or keys for their gradients) and meets the others SIDE at a
// time. Its threads form a square of 16 by 16: thread (y, x) holds the pairs (y + 16 i, x + 16 j).
// No two blocks write to one place, so the results repeat bit for bit.

// A matrix with contiguous rows.
template <class Stored, int WIDTH> struct Rows {
  Stored* first;
  i64 stride, count;
};

template <class T, int SIDE> struct Square {
  static constexpr int EACH = SIDE / 16, CHUNK = 64, PITCH = CHUNK + 4;
  T *const left, *const right;
  const unsigned y = threadIdx.x / 16, x = threadIdx.x % 16;
  DEVICE Square(char* shared) : left((T*)shared), right(left + SIDE * PITCH) {}

  // A thread's part of SIDE rows: four neighbouring columns of each chunk.
  template <int WIDTH> struct Sums { T at[EACH][(WIDTH + CHUNK - 1) / CHUNK * 4] = {}; };

  // Copy one chunk of SIDE rows to shared memory, with zeros beyond the matrix.
  template <class S, int WIDTH> DEVICE void stage(T* to, Rows<S, WIDTH> from, i64 top, int start) {
#pragma unroll 8
    for (int pass = 0; pass < SIDE * CHUNK / THREADS; ++pass) {
      const int row = pass * (THREADS / CHUNK) + threadIdx.x / CHUNK, column = threadIdx.x % CHUNK;
      const bool is_inside = top + row < from.count && start + column < WIDTH;
      to[row * PITCH + column] =
          is_inside ? T(from.first[(top + row) * from.stride + start + column]) : T(0);
    }
  }

  // Add the dot products of the block's own rows with the other rows.
  template <class S, int WIDTH>
  DEVICE void dots(T (&sums)[EACH][EACH], Rows<S, WIDTH> own, i64 top, Rows<S, WIDTH> other, i64 at) {
#pragma unroll 1
    for (int start = 0; start < WIDTH; start += CHUNK) {
      stage(left, own, top, start), stage(right, other, at, start);
      __syncthreads();
#pragma unroll 4
      for (int term = 0; term < CHUNK && start + term < WIDTH; term += 4) {
        Four<T> a[EACH], b[EACH];
#pragma unroll
        for (int i = 0; i < EACH; ++i) {
          a[i] = *(const Four<T>*)(left + (y + 16 * i) * PITCH + term);
          b[i] = *(const Four<T>*)(right + (x + 16 * i) * PITCH + term);
        }
#pragma unroll
        for (int n = 0; n < 4 * EACH * EACH; ++n) {
          const int k = n / (EACH * EACH), i = n / EACH % EACH, j = n % EACH;
          sums[i][j] = fma(a[i].at[k], b[j].at[k], sums[i][j]);
        }
      }
      __syncthreads();
    }
  }

  // Add `weights` times the other rows.
  template <class S, int WIDTH>
  DEVICE void mix(Sums<WIDTH>& sums, T (&weights)[EACH][EACH], Rows<S, WIDTH> other, i64 at) {
    pairs([&](int i, int j) { left[(y + 16 * i) * PITCH + x + 16 * j] = weights[i][j]; });
#pragma unroll
    for (int start = 0; start < WIDTH; start += CHUNK) {
      stage(right, other, at, start);
      __syncthreads();
#pragma unroll 2
      for (int term = 0; term < SIDE; term += 4) {
        Four<T> a[EACH], b[4];
#pragma unroll
        for (int i = 0; i < EACH; ++i) a[i] = *(const Four<T>*)(left + (y + 16 * i) * PITCH + term);
#pragma unroll
        for (int k = 0; k < 4; ++k) b[k] = *(const Four<T>*)(right + (term + k) * PITCH + 4 * x);
#pragma unroll
        for (int n = 0; n < 16 * EACH; ++n) {
          const int k = n / (4 * EACH), i = n / 4 % EACH, j = n % 4;
          T& sum = sums.at[i][start / 16 + j];
          sum = fma(a[i].at[k], b[k].at[j], sum);
        }
      }
      __syncthreads();
    }
  }

  template <class S, int WIDTH> DEVICE void store(Rows<S, WIDTH> to, i64 top, Sums<WIDTH>& sums) {
    columns(sums, [&](int i, int column, T& sum) {
      const i64 row = top + y + 16 * i;
      if (row < to.count && column < WIDTH) to.first[row * to.stride + column] = sum;
    });
  }

  template <class Visit> DEVICE void pairs(Visit visit) {
#pragma unroll
    for (int n = 0; n < EACH * EACH; ++n) visit(n / EACH, n % EACH);
  }
  template <int WIDTH, class Visit> DEVICE void columns(Sums<WIDTH>& sums, Visit visit) {
    constexpr int COUNT = sizeof(sums.at[0]) / sizeof(T);
#pragma unroll
    for (int n = 0; n < EACH * COUNT; ++n) {
      const int i = n / COUNT, j = n % COUNT;
      visit(i, j / 4 * CHUNK + 4 * x + j % 4, sums.at[i][j]);
    }
  }
  // Give each thread of a row the combination of all their values.
  template <class Combine> DEVICE T across(T value, Combine combine) {
    return across_lanes<16, 1>(value, combine, nullptr);
  }
};

// `mask(score, query, key)` changes a score, and returns whether a gradient passes through it.
// `keeps(query, key)` tells whether dropout keeps that weight, which then gains `gain`.
template <class T, int SIDE, bool IS_CAUSAL, class S, int WIDTH, int VALUE_WIDTH, class Mask, class Keeps>
struct Attention : Square<T, SIDE> {
  typedef Square<T, SIDE> Base;
  typedef Rows<S, WIDTH> Narrow;
  typedef Rows<S, VALUE_WIDTH> Wide;
  typedef Rows<T, 1> Column;
  using Base::x, Base::y, Base::EACH;
  const Narrow query, key;
  const Wide value;
  const Mask mask;
  const Keeps keeps;
  const T gain, nothing = __uint_as_float(0xFF800000u);

  DEVICE Attention(char* shared, Narrow query, Narrow key, Wide value, Mask mask, Keeps keeps, T gain)
      : Base(shared), query(query), key(key), value(value), mask(mask), keeps(keeps), gain(gain) {}

  DEVICE bool sees(i64 q, i64 k) { return q < query.count && k < key.count && (!IS_CAUSAL || k <= q); }
  DEVICE i64 keys_for(i64 top) { return IS_CAUSAL && top + SIDE < key.count ? top + SIDE : key.count; }

  DEVICE void forward(i64 top, Wide result, Column peak, Column total) {
    typename Base::template Sums<VALUE_WIDTH> sums;
    T peaks[EACH], totals[EACH] = {};
#pragma unroll
    for (T& each : peaks) each = nothing;
#pragma unroll 1
    for (i64 at = 0; at < keys_for(top); at += SIDE) {
      T scores[EACH][EACH] = {}, factors[EACH];
      this->dots(scores, query, top, key, at);
#pragma unroll
      for (int i = 0; i < EACH; ++i) {
        const i64 q = top + y + 16 * i;
        T most = peaks[i];
#pragma unroll
        for (int j = 0; j < EACH; ++j) {
          if (sees(q, at + x + 16 * j)) mask(scores[i][j], q, at + x + 16 * j);
          else scores[i][j] = nothing;
          most = op::maximum(most, scores[i][j]);
        }
        most = this->across(most, [](T a, T b) { return op::maximum(a, b); });
        // A query that has seen nothing so far may still see something in a later tile.
        const T shift = most == nothing ? T(0) : most;
        factors[i] = op::exp(peaks[i] - shift), peaks[i] = most, totals[i] *= factors[i];
#pragma unroll
        for (int j = 0; j < EACH; ++j) {
          const T weight = op::exp(scores[i][j] - shift);
          totals[i] += weight;
          scores[i][j] = keeps(q, at + x + 16 * j) ? weight * gain : T(0);
        }
      }
      this->columns(sums, [&](int i, int, T& sum) { sum *= factors[i]; });
      this->mix(sums, scores, value, at);
    }
#pragma unroll
    for (int i = 0; i < EACH; ++i) {
      const i64 q = top + y + 16 * i;
      totals[i] = this->across(totals[i], [](T a, T b) { return a + b; });
      if (x == 0 && q < query.count)
        peak.first[q * peak.stride] = peaks[i], total.first[q * total.stride] = totals[i];
    }
    this->columns(sums, [&](int i, int, T& sum) { sum /= totals[i]; });
    this->store(result, top, sums);
  }

  // What the forward pass left of each query, and the result's gradient.
  struct Earlier { Wide gradient; Column overlap, peak, total; };

  // Turn a score into its weight, and the weight's gradient into the score's.
  DEVICE void differentiate(const Earlier& earlier, i64 q, i64 k, T& weight, T& slope) {
    if (!sees(q, k)) {
      weight = slope = 0;
      return;
    }
    const auto of_query = [&](Column column) { return column.first[q * column.stride]; };
    const bool passes = mask(weight, q, k), is_kept = keeps(q, k);
    const T share = op::exp(weight - of_query(earlier.peak)) / of_query(earlier.total);
    slope = passes ? share * ((is_kept ? slope * gain : T(0)) - of_query(earlier.overlap)) : T(0);
    weight = is_kept ? share * gain : T(0);
  }

  DEVICE void of_queries(i64 top, Earlier earlier, Narrow query_gradient) {
    typename Base::template Sums<WIDTH> sums;
#pragma unroll 1
    for (i64 at = 0; at < keys_for(top); at += SIDE) {
      T weights[EACH][EACH] = {}, slopes[EACH][EACH] = {};
      this->dots(weights, query, top, key, at);
      this->dots(slopes, earlier.gradient, top, value, at);
      this->pairs([&](int i, int j) {
        differentiate(earlier, top + y + 16 * i, at + x + 16 * j, weights[i][j], slopes[i][j]);
      });
      this->mix(sums, slopes, key, at);
    }
    this->store(query_gradient, top, sums);
  }

  DEVICE void of_keys(i64 top, Earlier earlier, Narrow key_gradient, Wide value_gradient) {
    typename Base::template Sums<WIDTH> for_keys;
    typename Base::template Sums<VALUE_WIDTH> for_values;
#pragma unroll 1
    for (i64 at = IS_CAUSAL ? top : 0; at < query.count; at += SIDE) {
      T weights[EACH][EACH] = {}, slopes[EACH][EACH] = {};
      this->dots(weights, key, top, query, at);
      this->dots(slopes, value, top, earlier.gradient, at);
      this->pairs([&](int i, int j) {
        differentiate(earlier, at + x + 16 * j, top + y + 16 * i, weights[i][j], slopes[i][j]);
      });
      this->mix(for_values, weights, earlier.gradient, at);
      this->mix(for_keys, slopes, query, at);
    }
    this->store(key_gradient, top, for_keys), this->store(value_gradient, top, for_values);
  }
};
