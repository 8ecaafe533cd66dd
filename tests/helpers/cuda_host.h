// Enough of CUDA to compile a kernel for the CPU. Each thread of a block is a fibre that runs until its next barrier.
#include <ucontext.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#define __global__
#define __device__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __shared__ static thread_local

using std::max;
using std::min;

struct dim3 {
  unsigned x, y, z;
};
struct alignas(16) double2 {
  double x, y;
};
static thread_local dim3 threadIdx, blockIdx, blockDim, gridDim;

template <class T> T __ldg(const T *pointer) { return *pointer; }
inline uint64_t bits_of(double value) {
  uint64_t bits;
  std::memcpy(&bits, &value, 8);
  return bits;
}
inline int __double2hiint(double value) { return int(bits_of(value) >> 32); }
inline int __double2loint(double value) { return int(bits_of(value)); }
inline double __hiloint2double(int high, int low) {
  uint64_t bits = uint64_t(uint32_t(high)) << 32 | uint32_t(low);
  double value;
  std::memcpy(&value, &bits, 8);
  return value;
}

namespace host {
constexpr size_t STACK = 1 << 17;
enum Outcome { DONE, WRONG_ARGUMENTS, UNEVEN_BARRIERS };

struct Fibre {
  ucontext_t context;
  std::unique_ptr<char[]> stack{new char[STACK]};
};
static thread_local ucontext_t scheduler, *running;
static thread_local std::function<void()> body;
static thread_local unsigned finished;
static thread_local std::vector<unsigned> ended, barriers, warp_barriers;

inline void begin() {
  body();
  finished++, ended[threadIdx.x] = true;
}

inline Outcome run_grid(unsigned blocks, unsigned threads) {
  std::vector<Fibre> fibres(threads);
  gridDim = {blocks, 1, 1}, blockDim = {threads, 1, 1};
  for (unsigned block = 0; block < blocks; block++) {
    blockIdx = {block, 0, 0};
    for (Fibre &fibre : fibres) {
      getcontext(&fibre.context);
      fibre.context.uc_stack = {fibre.stack.get(), 0, STACK};
      fibre.context.uc_link = &scheduler;
      makecontext(&fibre.context, begin, 0);
    }
    ended = barriers = warp_barriers = std::vector<unsigned>(threads);
    for (finished = 0; finished < threads;)
      // Odd blocks run their threads backward, so that a missing barrier shows in one order or the other.
      for (unsigned turn = 0; turn < threads; turn++) {
        threadIdx = {block % 2 ? threads - 1 - turn : turn, 0, 0};
        if (!ended[threadIdx.x]) swapcontext(&scheduler, running = &fibres[threadIdx.x].context);
      }
    for (unsigned thread = 0; thread < threads; thread++)
      if (barriers[thread] != barriers[0] || warp_barriers[thread] != warp_barriers[thread / 32 * 32])
        return UNEVEN_BARRIERS;
  }
  return DONE;
}

template <class T> constexpr char kind = std::is_pointer_v<T> ? 'p' : std::is_floating_point_v<T> ? 'f' : 'i';
template <class T> constexpr char size = sizeof(std::remove_pointer_t<T>);

// `signature` has two bytes for each argument: its kind, and its size or that of what it points to.
template <class... Ts, size_t... Is>
Outcome call(void (*kernel)(Ts...), unsigned blocks, unsigned threads, void **values, const char *signature,
             std::index_sequence<Is...>) {
  if (std::strlen(signature) != 2 * sizeof...(Ts)) return WRONG_ARGUMENTS;
  if (!((signature[2 * Is] == kind<Ts> && size<Ts> % signature[2 * Is + 1] == 0) && ...)) return WRONG_ARGUMENTS;
  if (!((kind<Ts> == 'p' || signature[2 * Is + 1] == size<Ts>) && ...)) return WRONG_ARGUMENTS;
  body = [=] { kernel(*static_cast<Ts *>(values[Is])...); };
  return run_grid(blocks, threads);
}

template <class... Ts>
Outcome launch(void (*kernel)(Ts...), unsigned blocks, unsigned threads, void **values, const char *signature) {
  return call(kernel, blocks, threads, values, signature, std::index_sequence_for<Ts...>());
}
}  // namespace host

inline void __syncthreads() {
  host::barriers[threadIdx.x]++;
  swapcontext(host::running, &host::scheduler);
}

// Warps go their own ways, so one kernel can use these or __syncthreads, and not both.
inline void __syncwarp() {
  host::warp_barriers[threadIdx.x]++;
  swapcontext(host::running, &host::scheduler);
}

template <class T> std::array<T, 32> from_all_lanes(T value) {
  static thread_local std::array<T, 32> shown[32];
  shown[threadIdx.x / 32][threadIdx.x % 32] = value;
  __syncwarp();
  const std::array<T, 32> values = shown[threadIdx.x / 32];
  __syncwarp();
  return values;
}
template <class T> T __shfl_sync(unsigned, T value, int lane) { return from_all_lanes(value)[lane]; }
template <class T> T __shfl_xor_sync(unsigned, T value, int mask) { return from_all_lanes(value)[threadIdx.x % 32 ^ mask]; }
inline unsigned __ballot_sync(unsigned, bool vote) {
  unsigned mask = 0, lane = 0;
  for (bool each : from_all_lanes(vote)) mask |= unsigned(each) << lane++;
  return mask;
}
inline int __ffs(int bits) { return __builtin_ffs(bits); }
template <class T> T atomicAdd(T *total, T value) { return std::exchange(*total, *total + value); }

// The tensor cores of _sampling/block.cu. Each thread holds whole operands, and eight entries of a result.
struct Bytes {
  const signed char *tile;
  int row_step, column_step;
  int at(int row, int column) const { return tile[row * row_step + column * column_step]; }
};
struct Sums {
  int x[8];
};
// CUDA does not say which lane holds which entries, so they are scattered here, and a kernel cannot count on them.
inline int cell_of(int entry) { return (threadIdx.x % 32 * 8 + entry) * 77 % 256; }
inline Bytes load_rows(const signed char *tile) { return {tile, 16, 1}; }
inline Bytes load_columns(const signed char *tile) { return {tile, 1, 16}; }
inline void add_product(Sums &sums, const Bytes &a, const Bytes &b) {
  for (int entry = 0; entry < 8; entry++)
    for (int inner = 0; inner < 16; inner++)
      sums.x[entry] += a.at(cell_of(entry) / 16, inner) * b.at(inner, cell_of(entry) % 16);
}
inline void store_rows(int *tile, const Sums &sums) {
  for (int entry = 0; entry < 8; entry++) tile[cell_of(entry)] = sums.x[entry];
}
