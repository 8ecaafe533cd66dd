// One step of block Gibbs for many chains. It follows block_kernel.py, and draws the same samples.
//
// Bits are exact in int8, and a 16-bit weight is two of them, so the tensor cores give each unit's integer sum exactly.
// A warp takes 64 chains and 32 units, and decides them while the sums are still on the chip.
//
// States and weights lie in tiles of 16 x 16 bytes, with the summed layer's units running fastest, within a tile and
// from one tile to the next.

typedef unsigned int u32;
typedef unsigned long long u64;

#define SIDE 16
#define TILE (SIDE * SIDE)
#define WARPS 4
#define CHAIN_TILES 4
#define UNIT_TILES 2
#define ALL_LANES 0xffffffffu
#define FINE_SLOTS 0x80000000u

// The tensor cores, in PTX because CUDA as pip installs it lacks the headers behind <mma.h>. A warp's lanes share a
// tile in a way that is not specified. The tests supply these for the CPU.
#ifdef __CUDACC__
struct Bytes {
    int x[2];
};
struct Sums {
    int x[8];
};

__device__ inline Bytes load_rows(const signed char* tile) {
    Bytes a;
    asm volatile("wmma.load.a.sync.aligned.row.m16n16k16.global.s8 {%0, %1}, [%2], 16;"
                 : "=r"(a.x[0]), "=r"(a.x[1]) : "l"(__cvta_generic_to_global(tile)));
    return a;
}

__device__ inline Bytes load_columns(const signed char* tile) {
    Bytes b;
    asm volatile("wmma.load.b.sync.aligned.col.m16n16k16.global.s8 {%0, %1}, [%2], 16;"
                 : "=r"(b.x[0]), "=r"(b.x[1]) : "l"(__cvta_generic_to_global(tile)));
    return b;
}

__device__ inline void add_product(Sums& d, const Bytes& a, const Bytes& b) {
    asm volatile("wmma.mma.sync.aligned.row.col.m16n16k16.s32.s8.s8.s32 {%0, %1, %2, %3, %4, %5, %6, %7},"
                 "{%8, %9}, {%10, %11}, {%0, %1, %2, %3, %4, %5, %6, %7};"
                 : "+r"(d.x[0]), "+r"(d.x[1]), "+r"(d.x[2]), "+r"(d.x[3]), "+r"(d.x[4]), "+r"(d.x[5]), "+r"(d.x[6]),
                   "+r"(d.x[7])
                 : "r"(a.x[0]), "r"(a.x[1]), "r"(b.x[0]), "r"(b.x[1]));
}

__device__ inline void store_rows(int* tile, const Sums& d) {
    asm volatile("wmma.store.d.sync.aligned.row.m16n16k16.shared.s32 [%0], {%1, %2, %3, %4, %5, %6, %7, %8}, 16;"
                 :
                 : "l"(__cvta_generic_to_shared(tile)), "r"(d.x[0]), "r"(d.x[1]), "r"(d.x[2]), "r"(d.x[3]),
                   "r"(d.x[4]), "r"(d.x[5]), "r"(d.x[6]), "r"(d.x[7])
                 : "memory");
}
#endif

struct Words {
    u64 low, high;
};

__device__ inline Words philox(u64 key, u32 slot, u32 chain, u64 clock) {
    u32 a = slot, b = chain, c = (u32)clock, d = (u32)(clock >> 32);
    u32 first_key = (u32)key, second_key = (u32)(key >> 32);
#pragma unroll
    for (int turn = 0; turn < 10; ++turn) {
        const u64 first = (u64)a * 0xD2511F53u, second = (u64)c * 0xCD9E8D57u;
        a = (u32)(second >> 32) ^ b ^ first_key;
        b = (u32)second;
        c = (u32)(first >> 32) ^ d ^ second_key;
        d = (u32)first;
        first_key += 0x9E3779B9u;
        second_key += 0xBB67AE85u;
    }
    const Words words = {a | (u64)b << 32, c | (u64)d << 32};
    return words;
}

__device__ inline u32 coarse_draw(Words words, int place) {
    return (u32)((place & 4 ? words.high : words.low) >> 16 * (place & 3)) & 0xffffu;
}

// The float64 sum of one unit's weights from one chain's active units. The whole warp works on it.
__device__ inline double exact_sum(const signed char* sources, const double* row, int depth, int chain) {
    const signed char* bits = sources + (u64)(chain / SIDE) * depth * SIDE + chain % SIDE * SIDE;
    double sum = 0;
    for (int source = threadIdx.x % 32; source < depth; source += 32)
        sum += row[source] * bits[source / SIDE * TILE + source % SIDE];
    for (int distance = 16; distance; distance /= 2) sum += __shfl_xor_sync(ALL_LANES, sum, distance);
    return sum;
}

// Draws `width` units from `depth` others. `first_unit` is the layer's place in the arrays over all units.
// With `progress` 0 nothing is drawn, and `potentials` gets the sums of the units that are on.
extern "C" __global__ void __launch_bounds__(32 * WARPS) draw_layer(
    const signed char* __restrict__ sources, u64* targets, const signed char* __restrict__ planes,
    const double* __restrict__ weights, const int* __restrict__ shifts, const float* __restrict__ floors,
    const float* __restrict__ slack, const double* __restrict__ fields, const double* __restrict__ slopes,
    const double* __restrict__ betas, u64* potentials, int depth, int width, int real_units, int first_unit,
    int annealed, double step, double progress, u64 key, u32 first_chain, u64 clock) {
    __shared__ __align__(32) int staged[WARPS][TILE];
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    const int source_tiles = depth / SIDE, target_tiles = width / SIDE;
    const int across = target_tiles / (2 * UNIT_TILES);
    const int chain_tile = (blockIdx.x / across * 2 + warp / 2) * CHAIN_TILES;
    const int unit_tile = (blockIdx.x % across * 2 + warp % 2) * UNIT_TILES;

    Sums sums[CHAIN_TILES][2 * UNIT_TILES] = {};
#pragma unroll 2
    for (int tile = 0; tile < source_tiles; ++tile) {
        // Each tile of units has a plane of low bytes, then one of high bytes.
        Bytes bits[CHAIN_TILES], bytes[2 * UNIT_TILES];
#pragma unroll
        for (int row = 0; row < CHAIN_TILES; ++row)
            bits[row] = load_rows(sources + ((u64)(chain_tile + row) * source_tiles + tile) * TILE);
#pragma unroll
        for (int plane = 0; plane < 2 * UNIT_TILES; ++plane)
            bytes[plane] = load_columns(planes + ((u64)(2 * unit_tile + plane) * source_tiles + tile) * TILE);
#pragma unroll
        for (int plane = 0; plane < 2 * UNIT_TILES; ++plane)
#pragma unroll
            for (int row = 0; row < CHAIN_TILES; ++row) add_product(sums[row][plane], bits[row], bytes[plane]);
    }

#pragma unroll
    for (int cell = 0; cell < CHAIN_TILES * UNIT_TILES; ++cell) {
        const int row = cell / UNIT_TILES, column = cell % UNIT_TILES;
#pragma unroll
        for (int entry = 0; entry < 8; ++entry)
            sums[row][2 * column].x[entry] += 256 * sums[row][2 * column + 1].x[entry];
        __syncwarp();
        store_rows(staged[warp], sums[row][2 * column]);
        __syncwarp();

        // A lane takes eight units of one chain: one call of the generator, and one word of the state.
        const int chain = (chain_tile + row) * SIDE + lane / 2, own = (unit_tile + column) * SIDE + lane % 2 * 8;
        const int unit = first_unit + own;
        u64* word = targets + ((u64)(chain_tile + row) * target_tiles + unit_tile + column) * (TILE / 8) + lane;
        const double beta = betas[2 * chain] + (betas[2 * chain + 1] - betas[2 * chain]) * progress;
        const float scale = (float)(beta * step * -1.4426950408889634);
        const Words words = philox(key, unit / 8, first_chain + chain, clock);
        u64 drawn = 0;
        u32 doubts = 0;
#pragma unroll
        for (int place = 0; place < 8; ++place) {
            float power = (float)(staged[warp][8 * lane + place] + shifts[unit + place]) * scale + floors[unit + place];
            power = power < -100.f ? -100.f : power > 100.f ? 100.f : power;
            const float odds_off = exp2f(power), draw = (float)coarse_draw(words, place), factor = slack[unit + place];
            const bool on = (draw + 1.f) * odds_off * factor < 65535.f - draw;
            const bool off = draw * odds_off > (65536.f - draw) * factor;
            const bool real = own + place < real_units && progress > 0;
            drawn |= (u64)(real && on) << 8 * place;
            doubts |= (u32)(real && !on && !off) << place;
        }

        for (u32 asking; (asking = __ballot_sync(ALL_LANES, doubts != 0)) != 0;) {
            const int asker = __ffs(asking) - 1, place = __ffs(doubts) - 1;
            const double* row_of_unit = weights + (u64)__shfl_sync(ALL_LANES, own + place, asker) * depth;
            const double sum = exact_sum(sources, row_of_unit, depth, __shfl_sync(ALL_LANES, chain, asker));
            if (lane == asker) {
                const u64 more = philox(key, FINE_SLOTS + unit + place, first_chain + chain, clock).low;
                const double coarse = coarse_draw(words, place);
                const double fine = (more & ((1ull << 53) - 1)) / 9007199254740992.0;
                const double odds_off = exp(-(fields[unit + place] + beta * (slopes[unit + place] + sum)));
                drawn |= (u64)((coarse + fine) * odds_off < (65535 - coarse) + (1 - fine)) << 8 * place;
                doubts &= doubts - 1;
            }
        }

        if (annealed) {
            const u64 before = progress > 0 ? *word : 0, after = progress > 0 ? drawn : *word;
            long long rise = 0;
#pragma unroll
            for (int place = 0; place < 8; ++place)
                rise += ((int)(after >> 8 * place & 1) - (int)(before >> 8 * place & 1)) *
                        (staged[warp][8 * lane + place] + shifts[unit + place]);
            if (rise) atomicAdd(potentials + chain, (u64)rise);
        }
        if (progress > 0) *word = drawn;
    }
}
