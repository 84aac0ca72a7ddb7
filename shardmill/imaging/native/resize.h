/* Resizing a window of four-channel pixels, with the weights and the rounding of cykooz.resizer.
 *
 * A strip of rows is resized downwards, and turned so that the same code resizes it across.
 */

#include <math.h>

enum { STRIP = 4 * LANES }; /* the pixels in a vector */
enum { LONGEST_SIDE = 1 << 20 };

/* Output pixel `n` is made of `taps` inputs, from `first[n]` on. That number is even. */
typedef struct {
    int taps, precision, *first;
    int16_t *weights;
} Kernel;

INLINE double filtered(double x, bool smooth) {
    x = fabs(x);
    double near = smooth ? 1 - x : (1.5 * x - 2.5) * x * x + 1;
    double far = smooth ? 0 : (((x - 5) * x + 8) * x - 4) * -0.5;
    return x < 1 ? near : x < 2 ? far : 0;
}

/* The window lies within `length` input pixels. The caller frees the kernel's two arrays. */
static bool make_kernel(int length, double start, double span, int count, bool smooth, Kernel *k) {
    double scale = (start + span - start) / count, spread = scale > 1 ? scale : 1, largest = 0;
    double radius = (smooth ? 1 : 2) * spread, narrowing = 1 / spread;
    k->taps = ((int)ceil(2 * radius) + 1) & ~1;
    double *exact = calloc((size_t)count * k->taps, sizeof *exact);
    k->first = malloc(count * sizeof *k->first);
    k->weights = malloc((size_t)count * k->taps * sizeof *k->weights);
    bool done = exact && k->first && k->weights;
    for (int n = 0; done && n < count; n++) {
        double centre = start + (n + 0.5) * scale, total = 0, *own = exact + (size_t)n * k->taps;
        int first = floor(centre - 0.5 - radius) + 1; /* those before it weigh nothing */
        k->first[n] = first = first < 0 ? 0 : first < length ? first : length - 1;
        int taps = at_most(k->taps, length - first);
        double most = 0;
        for (int tap = 0; tap < taps; tap++)
            own[tap] = filtered((first + tap - (centre - 0.5)) * narrowing, smooth);
        for (int tap = 0; tap < taps; tap++)
            total += own[tap], most = own[tap] > most ? own[tap] : most;
        for (int tap = 0; total && tap < taps; tap++) own[tap] /= total;
        if (total && most / total > largest) largest = most / total;
    }
    for (k->precision = 0; k->precision < 21; k->precision++)
        if (round(largest * (2 << k->precision)) >= 1 << 15) break;
    for (size_t n = 0; done && n < (size_t)count * k->taps; n++) {
        double weight = exact[n] * (1 << k->precision);
        k->weights[n] = weight + (weight < 0 ? -0.5 : 0.5);
    }
    free(exact);
    return done;
}

/* Mixes the vectors at `from` plus each offset. */
INLINE Vector mixture(const uint8_t *from, const size_t *offsets, const Kernel *k, int n) {
    const int16_t *weights = k->weights + (size_t)n * k->taps;
    Vector sums[4], zero = {0};
    UNROLLED for (int part = 0; part < 4; part++) sums[part] =
        V(set1_epi32)(1 << k->precision >> 1);
    for (int tap = 0; tap < k->taps; tap += 2) {
        Vector a = load(from + offsets[tap]), b = load(from + offsets[tap + 1]);
        Vector two = V(broadcastd_epi32)(_mm_loadu_si32(weights + tap));
        UNROLLED for (int part = 0; part < 4; part++) {
            Vector pairs = paired_bytes(paired_bytes(a, b, part / 2), zero, part % 2);
            sums[part] = add_products(sums[part], pairs, two);
        }
    }
    UNROLLED for (int part = 0; part < 4; part++) sums[part] =
        V(srav_epi32)(sums[part], V(set1_epi32)(k->precision));
    return V(packus_epi16)(V(packs_epi32)(sums[0], sums[1]), V(packs_epi32)(sums[2], sums[3]));
}

/* Exchanges the rows and columns of a square of pixels: within each lane, and then the lanes. */
INLINE void turn(Vector square[STRIP]) {
    Vector mixed[STRIP];
    UNROLLED for (int round = 0; round < 2; round++) {
        UNROLLED for (int n = 0; n < STRIP; n++) {
            Vector a = square[n / 4 * 4 + n / 2 % 2], b = square[n / 4 * 4 + n / 2 % 2 + 2];
            mixed[n] = n % 2 ? V(unpackhi_epi32)(a, b) : V(unpacklo_epi32)(a, b);
        }
        UNROLLED for (int n = 0; n < STRIP; n++) square[n] = mixed[n];
    }
    UNROLLED for (int round = 1; round < LANES; round *= 2) {
        UNROLLED for (int n = 0; n < STRIP; n++) {
            int from = n / 8 * 4 + n % 4;
            mixed[n] = lanes_in_turn(square[from], square[from + STRIP / 2], n / 4 % 2);
        }
        UNROLLED for (int n = 0; n < STRIP; n++) square[n] = mixed[n];
    }
}

typedef struct {
    uint8_t *pixels;
    int height, width;
} Canvas;

/* Where each input lies that `k` mixes for a side of `length`. Those past its end weigh nothing. */
static size_t *make_offsets(const Kernel *k, int length, size_t step) {
    size_t *offsets = malloc(((size_t)length + k->taps) * sizeof *offsets);
    for (int n = 0; offsets && n < length + k->taps; n++)
        offsets[n] = at_most(n, length - 1) * step;
    return offsets;
}

/* The source is at least `STRIP` pixels wide. `window` is its left, top, width and height. */
static bool resize(Canvas source, const double window[4], bool smooth, Canvas target) {
    Kernel across = {0}, down = {0};
    bool done = make_kernel(source.width, window[0], window[2], target.width, smooth, &across) &&
                make_kernel(source.height, window[1], window[3], target.height, smooth, &down);
    size_t *rows = make_offsets(&down, source.height, 4 * (size_t)source.width);
    size_t *columns = make_offsets(&across, source.width, sizeof(Vector));
    Vector *strip = aligned_alloc(sizeof(Vector), source.width * sizeof(Vector));
    done = done && rows && columns && strip;
    for (int top = 0; done && top < target.height; top += STRIP) {
        int end = at_most(across.first[target.width - 1] + across.taps, source.width);
        Vector square[STRIP];
        for (int left = across.first[0]; left < end; left += STRIP) {
            int x = at_most(left, source.width - STRIP);
            for (int n = 0; n < STRIP; n++) {
                int y = at_most(top + n, target.height - 1);
                square[n] = mixture(source.pixels + 4 * x, rows + down.first[y], &down, y);
            }
            turn(square);
            UNROLLED for (int n = 0; n < STRIP; n++) strip[x + n] = square[n];
        }
        for (int left = 0; left < target.width; left += STRIP) {
            for (int n = 0; n < STRIP; n++) {
                int x = at_most(left + n, target.width - 1);
                square[n] = mixture((uint8_t *)strip, columns + across.first[x], &across, x);
            }
            turn(square);
            for (int n = 0; n < at_most(STRIP, target.height - top); n++) {
                uint8_t *to = target.pixels + 4 * ((size_t)(top + n) * target.width + left);
                if (target.width - left >= STRIP)
                    store(to, square[n]);
                else
                    memcpy(to, &square[n], 4 * (target.width - left));
            }
        }
    }
    free(across.first), free(across.weights), free(down.first), free(down.weights);
    free(rows), free(columns), free(strip);
    return done;
}
