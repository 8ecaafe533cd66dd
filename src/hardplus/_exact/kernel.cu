// The GPU's loops of enumeration, over the tables of cuda.py.
//
// A block of states has 64 rows. A thread block takes a tile of 64 x 64 states, and each of its threads keeps the
// running products of 8 x 4 of them in registers. Nothing is atomic, so the bits are the same on every run.

constexpr int THREADS = 128, TILE = 64, ROWS = 8, COLUMNS = 4;
constexpr int CHUNK = 32;  // units in shared memory at a time
constexpr int STRIP = 16;  // columns that a thread of unit_marginals holds
constexpr double SATURATION = 40.0;

#define PARAMETERS                                                                                                   \
  const double *block_weights, const double *block_linear, const double *row_inputs, const double *row_linear,       \
      const double *column_linear, const double *panels, const double *direct_inputs, const double *floors,          \
      const double *ceilings, const long long *segment_stops, const double *ln2, int units, int factored,            \
      int columns, int block_bits, int tiles, double *base, double *shifts, double *row_terms
#define ARGUMENTS                                                                                                    \
  block_weights, block_linear, row_inputs, row_linear, column_linear, panels, direct_inputs, floors, ceilings,       \
      segment_stops, ln2, units, factored, columns, block_bits, tiles, base, shifts, row_terms

// The weight factor * e^(coarse + fine).
struct Weight {
  double coarse, fine, factor;
};

__device__ __forceinline__ Weight added(Weight a, Weight b) {
  double lead = (a.coarse - b.coarse) + (a.fine - b.fine), ratio = exp(-fabs(lead));
  if (lead >= 0) return {a.coarse, a.fine, a.factor + b.factor * ratio};
  return {b.coarse, b.fine, b.factor + a.factor * ratio};
}

// Moves a positive number's exponent into an integer. That costs no float64 operation.
__device__ __forceinline__ void set_aside(double &product, int &power) {
  int high = __double2hiint(product);
  power += (high >> 20) - 1023;
  product = __hiloint2double((high & 0xfffff) | 0x3ff00000, __double2loint(product));
}

// Holds a positive number or infinity under 2^201, so that four of them multiply without overflow.
__device__ __forceinline__ double capped(double value) {
  return __hiloint2double(min(__double2hiint(value), (1023 + 200) << 20), __double2loint(value));
}

// One thread block for each block of states: its share of each input, e^-u, and each row's log factor.
extern "C" __global__ void __launch_bounds__(THREADS) prepare_blocks(PARAMETERS, long long first_block) {
  constexpr int SHARERS = THREADS / TILE;
  __shared__ double sums[SHARERS][2][TILE];
  const long long block = first_block + blockIdx.x;
  base += blockIdx.x * 2LL * units;
  shifts += blockIdx.x * (long long)factored * TILE;

  for (int part = 0; part < 2; part++)
    for (int unit = threadIdx.x; unit < units; unit += THREADS) {
      double sum = 0;
      for (int bit = 0; bit < block_bits; bit++)
        if (block >> (block_bits - 1 - bit) & 1) sum += block_weights[(part * block_bits + bit) * units + unit];
      base[part * units + unit] = sum;
    }
  __syncthreads();

  const int row = threadIdx.x % TILE, sharer = threadIdx.x / TILE;
  double coarse_sum = 0, fine_sum = 0;
#pragma unroll 4
  for (int unit = sharer; unit < factored; unit += SHARERS) {
    double coarse = base[unit] + row_inputs[unit * TILE + row];
    double fine = base[units + unit] + row_inputs[(units + unit) * TILE + row];
    if (coarse < floors[unit]) coarse = floors[unit], fine = 0;
    coarse_sum += coarse, fine_sum += fine;
    double u = coarse + fine, lost = (coarse - u) + fine;
    shifts[unit * TILE + row] = exp(-fmin(u, ceilings[unit])) * (1 - lost);
  }
  sums[sharer][0][row] = coarse_sum, sums[sharer][1][row] = fine_sum;
  __syncthreads();

  static_assert(SHARERS == 2, "each half of the threads finishes one part");
  const int part = sharer;
  double sum = row_linear[part * TILE + row] + (sums[0][part][row] + sums[1][part][row]);
  for (int bit = 0; bit < block_bits; bit++)
    if (block >> (block_bits - 1 - bit) & 1) sum += block_linear[part * block_bits + bit];
  row_terms[(blockIdx.x * 2 + part) * TILE + row] = sum;
}

// Multiplies in the direct units: softplus(y) is max(y, 0), and the log of 1 + e^-|y|. `base` is the block's own.
__device__ __noinline__ Weight with_direct_units(Weight weight, const double *base, const double *row_inputs,
                                                 const double *direct_inputs, const double *ln2, int units,
                                                 int factored, int columns, int row, int column) {
  const double *fine_inputs = direct_inputs + (long long)(units - factored) * columns;
  int power = 0;
  for (int unit = factored; unit < units; unit++) {
    const long long entry = (long long)(unit - factored) * columns + column;
    double coarse = (base[unit] + row_inputs[unit * TILE + row]) + direct_inputs[entry];
    double fine = (base[units + unit] + row_inputs[(units + unit) * TILE + row]) + fine_inputs[entry];
    double y = coarse + fine;
    if (y > 0) weight.coarse += coarse, weight.fine += fine;
    if (fabs(y) < SATURATION) {
      weight.factor *= 1 + exp(-fabs(y));
      set_aside(weight.factor, power);
    }
  }
  return {weight.coarse + power * ln2[0], weight.fine + power * ln2[1], weight.factor};
}

// A thread's rows and columns come in pairs, spread so that a warp reads shared memory without bank conflicts.
__device__ __forceinline__ int row_of(int r) { return r / 2 * 16 + threadIdx.x / 16 * 2 + r % 2; }
__device__ __forceinline__ int column_of(int c) { return c / 2 * 32 + threadIdx.x % 16 * 2 + c % 2; }

template <bool EACH_STATE>
__device__ __forceinline__ void multiply_tile(PARAMETERS, double *totals, double *coarse_logs, double *fine_logs) {
  __shared__ double2 row_chunk[CHUNK * TILE / 2], column_chunk[CHUNK * TILE / 2];
  __shared__ Weight weights[THREADS];
  const int block = blockIdx.x / (columns / TILE), panel = blockIdx.x % (columns / TILE);
  const double2 *row_source = (const double2 *)(shifts + block * (long long)factored * TILE);
  const double2 *column_source = (const double2 *)(panels + panel * (long long)factored * TILE);

  double products[ROWS][COLUMNS];
  int powers[ROWS][COLUMNS];
#pragma unroll
  for (int cell = 0; cell < ROWS * COLUMNS; cell++)
    products[cell / COLUMNS][cell % COLUMNS] = 1, powers[cell / COLUMNS][cell % COLUMNS] = 0;

  for (int first = 0, segment = 0; first < factored; first += CHUNK) {
    const int count = min(CHUNK, factored - first);
    __syncthreads();
#pragma unroll 4
    for (int entry = threadIdx.x; entry < count * TILE / 2; entry += THREADS) {
      row_chunk[entry] = __ldg(row_source + first * TILE / 2 + entry);
      column_chunk[entry] = __ldg(column_source + first * TILE / 2 + entry);
    }
    __syncthreads();

    for (int unit = 0; unit < count;) {
      const int segment_stop = (int)segment_stops[segment] - first, stop = min(segment_stop, count);
#pragma unroll 2
      for (; unit < stop; unit++) {
        const double2 *row_pairs = row_chunk + unit * TILE / 2, *column_pairs = column_chunk + unit * TILE / 2;
        const double2 left = column_pairs[column_of(0) / 2], right = column_pairs[column_of(2) / 2];
        const double factors[COLUMNS] = {left.x, left.y, right.x, right.y};
#pragma unroll
        for (int r = 0; r < ROWS; r += 2) {
          const double2 pair = row_pairs[row_of(r) / 2];
#pragma unroll
          for (int c = 0; c < COLUMNS; c++)
            products[r][c] *= pair.x + factors[c], products[r + 1][c] *= pair.y + factors[c];
        }
      }
      if (stop == segment_stop) {
        segment++;
#pragma unroll
        for (int cell = 0; cell < ROWS * COLUMNS; cell++)
          set_aside(products[cell / COLUMNS][cell % COLUMNS], powers[cell / COLUMNS][cell % COLUMNS]);
      }
    }
  }

  // Each column adds up on its own, which gives the exponentials four independent chains.
  Weight sums[COLUMNS];
  const double *terms = row_terms + block * 2 * TILE;
#pragma unroll
  for (int cell = 0; cell < ROWS * COLUMNS; cell++) {
    const int r = cell / COLUMNS, c = cell % COLUMNS, row = row_of(r), column = panel * TILE + column_of(c);
    Weight weight = {(terms[row] + column_linear[column]) + powers[r][c] * ln2[0],
                     (terms[TILE + row] + column_linear[columns + column]) + powers[r][c] * ln2[1], products[r][c]};
    if (factored < units)
      weight = with_direct_units(weight, base + block * 2LL * units, row_inputs, direct_inputs, ln2, units, factored,
                                 columns, row, column);
    if (EACH_STATE) {
      const long long state = (block * (long long)TILE + row) * columns + column;
      coarse_logs[state] = weight.coarse, fine_logs[state] = weight.fine + log(weight.factor);
    }
    sums[c] = r ? added(sums[c], weight) : weight;
  }

  weights[threadIdx.x] = added(added(sums[0], sums[1]), added(sums[2], sums[3]));
  for (int half = THREADS / 2; half; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) weights[threadIdx.x] = added(weights[threadIdx.x], weights[threadIdx.x + half]);
  }
  if (threadIdx.x == 0) {
    totals[blockIdx.x] = weights[0].coarse;
    totals[tiles + blockIdx.x] = weights[0].fine;
    totals[2 * tiles + blockIdx.x] = weights[0].factor;
  }
}

// Three thread blocks share a multiprocessor, so that two compute while one waits for its chunk.
extern "C" __global__ void __launch_bounds__(THREADS, 3) sum_tiles(PARAMETERS, double *totals) {
  multiply_tile<false>(ARGUMENTS, totals, nullptr, nullptr);
}

extern "C" __global__ void __launch_bounds__(THREADS, 3)
    weigh_tiles(PARAMETERS, double *totals, double *coarse_logs, double *fine_logs) {
  multiply_tile<true>(ARGUMENTS, totals, coarse_logs, fine_logs);
}

// Turns each state's log-weight into its share of the range, in place of its coarse part.
extern "C" __global__ void __launch_bounds__(THREADS)
    normalise(PARAMETERS, double *shares, const double *fine_logs, double coarse, double fine) {
  for (int entry = threadIdx.x; entry < TILE * TILE; entry += THREADS) {
    const long long state = blockIdx.x * (long long)(TILE * TILE) + entry;
    shares[state] = exp((shares[state] - coarse) + (fine_logs[state] - fine));
  }
}

// One thread for each unit and block of states: the sum of share / (1 + e^-u e^-l).
extern "C" __global__ void __launch_bounds__(THREADS) unit_marginals(PARAMETERS, const double *shares, double *active) {
  __shared__ double tile[TILE][TILE];
  const int groups = (units + THREADS - 1) / THREADS;
  const int block = blockIdx.x / groups, unit = blockIdx.x % groups * THREADS + threadIdx.x;
  base += block * 2LL * units;
  double total = 0;

  for (int panel = 0; panel < columns / TILE; panel++) {
    __syncthreads();
    for (int entry = threadIdx.x; entry < TILE * TILE; entry += THREADS)
      tile[entry / TILE][entry % TILE] =
          shares[(block * (long long)TILE + entry / TILE) * columns + panel * TILE + entry % TILE];
    __syncthreads();

    double sum = 0;
    if (unit < factored) {
      const double *shift = shifts + (block * (long long)factored + unit) * TILE;
      for (int first = 0; first < TILE; first += STRIP) {
        double inverses[STRIP];
#pragma unroll
        for (int c = 0; c < STRIP; c++)
          inverses[c] = 1 / panels[(panel * (long long)factored + unit) * TILE + first + c];
        // Division is slow, so four rows share one.
        for (int row = 0; row < TILE; row += 4) {
          const double s0 = shift[row], s1 = shift[row + 1], s2 = shift[row + 2], s3 = shift[row + 3];
#pragma unroll
          for (int c = 0; c < STRIP; c++) {
            const double f0 = capped(1 + s0 * inverses[c]), f1 = capped(1 + s1 * inverses[c]);
            const double f2 = capped(1 + s2 * inverses[c]), f3 = capped(1 + s3 * inverses[c]);
            const double upper = tile[row][first + c] * f1 + tile[row + 1][first + c] * f0;
            const double lower = tile[row + 2][first + c] * f3 + tile[row + 3][first + c] * f2;
            sum += (upper * (f2 * f3) + lower * (f0 * f1)) * (1 / ((f0 * f1) * (f2 * f3)));
          }
        }
      }
    } else if (unit < units) {
      const double *coarse_inputs = direct_inputs + (long long)(unit - factored) * columns + panel * TILE;
      const double *fine_inputs = coarse_inputs + (long long)(units - factored) * columns;
      for (int row = 0; row < TILE; row++) {
        const double coarse = base[unit] + row_inputs[unit * TILE + row];
        const double fine = base[units + unit] + row_inputs[(units + unit) * TILE + row];
        for (int column = 0; column < TILE; column++)
          sum += tile[row][column] / (1 + exp(-((coarse + coarse_inputs[column]) + (fine + fine_inputs[column]))));
      }
    }
    total += sum;
  }
  if (unit < units) active[block * (long long)units + unit] = total;
}
