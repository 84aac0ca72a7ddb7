/* Encoding small pictures as libjpeg-turbo does with its fast DCT, as grey or 4:2:0.
 *
 * The header and the tables come from a JPEG that libjpeg has made of a picture of the same shape.
 */

#include <math.h>

enum { ROW = 64, SECOND_CHROMA = ROW / 2 }; /* Cb and Cr share their rows */
enum { END_OF_WAVES = 0x00, SIXTEEN_ZEROS = 0xF0 };
/* A block takes under 256 bytes, and each of those may need a zero after it. */
enum { LONGEST_SCAN = MOST_SIDE * MOST_SIDE / 64 * 3 / 2 * 256, LONGEST_FILE = 3 * LONGEST_SCAN };

/* A symbol's code, followed by zeros where the bits of its value go. */
typedef struct {
    uint32_t bits, length;
} Code;

/* What luma or chroma is encoded with. */
typedef struct {
    Code dc[256], ac[256];
    float halves[64], inverses[64]; /* of the steps, row by row */
} Tables;

typedef struct {
    int height, width, channels;
    size_t header;
    Tables luma, chroma;
    uint8_t places[64];         /* row by row, by the place in zigzag order */
    uint64_t in_zigzag[16][16]; /* a bit for each of four places in a row, moved to that order */
    int16_t converted[3][MOST_SIDE * MOST_SIDE + MOST_SIDE];
    int16_t y[MOST_SIDE][ROW], cbcr[MOST_SIDE / 2][ROW];
    uint8_t scan[LONGEST_SCAN], file[LONGEST_FILE];
} Encoder;

typedef struct {
    uint8_t *at;
    uint64_t bits; /* of which the last `count` are not yet whole bytes */
    int count;
} Writer;

/* Declines a table that lacks any of the `needed` symbols, as one fitted to a picture would. */
static bool list_codes(const uint8_t *table, int needed, Code codes[256]) {
    const uint8_t *symbol = table + LONGEST_CODE;
    for (int length = 1, bits = 0; length <= LONGEST_CODE; length++, bits *= 2)
        for (int n = 0; n < table[length - 1]; n++, symbol++)
            codes[*symbol] = (Code){bits++ << *symbol % 16, length + *symbol % 16};
    return symbol - table == LONGEST_CODE + needed;
}

static double scale_of(int frequency) {
    return frequency ? M_SQRT2 * cos(frequency * M_PI / 16) : 1;
}

static bool make_tables(const Component *own, const uint8_t places[64], Tables *tables) {
    for (int k = 0; k < 64; k++) {
        /* The fast DCT leaves each coefficient scaled, and so its step is too. */
        int scale = lround(16384 * scale_of(places[k] / 8) * scale_of(places[k] % 8));
        int step = (own->quantizer[k] * scale + 1024) >> 11;
        if (!step) return false;
        /* With half a level more, rounding cannot take a quotient below a whole number. */
        tables->halves[places[k]] = step / 2 + 0.5f, tables->inverses[places[k]] = 1.0f / step;
    }
    return list_codes(own->dc, LARGEST_DC_SIZE + 1, tables->dc) &&
           list_codes(own->ac, 16 * LARGEST_AC_SIZE + 2, tables->ac);
}

static void make_zigzag(Encoder *e) {
    for (int k = 0; k < 64; k++) {
        int place = e->places[k] = constants.places[k] / (8 * LANES) * 8 + constants.places[k] % 8;
        for (int bits = 0; bits < 16; bits++)
            e->in_zigzag[place / 4][bits] |= (uint64_t)(bits >> place % 4 & 1) << k;
    }
}

/* Fills in a zeroed encoder whose shape is set. */
static bool make_encoder(Bytes model, Encoder *e) {
    Frame frame = {0};
    Bytes scan = model;
    const Component *y = frame.components, *cb = y + 1, *cr = y + 2;
    if (!read_segments(&scan, &frame) || scan.at - model.at > LONGEST_SCAN / 2) return false;
    memcpy(e->file, model.at, e->header = scan.at - model.at);
    make_zigzag(e);
    if (frame.height != e->height || frame.width != e->width || frame.count != e->channels ||
        frame.restart_interval || !make_tables(y, e->places, &e->luma))
        return false;
    return e->channels == 1 ||
           (y->down == 2 && cb->quantizer == cr->quantizer && cb->dc == cr->dc &&
            cb->ac == cr->ac && make_tables(cb, e->places, &e->chroma));
}

/* Samples lie around 0. */
static void convert(const uint8_t *restrict pixels, int count, int channels, int16_t *restrict y,
                    int16_t *restrict cb, int16_t *restrict cr) {
    for (size_t n = 0; channels == 1 && n < (size_t)count; n++) y[n] = pixels[n] - 128;
    for (size_t n = 0; channels == 3 && n < (size_t)count; n++) {
        int r = pixels[3 * n], g = pixels[3 * n + 1], b = pixels[3 * n + 2];
        y[n] = ((19595 * r + 38470 * g + 7471 * b + 32768) >> 16) - 128;
        cb[n] = (32768 * b - 11059 * r - 21709 * g + 32767) >> 16;
        cr[n] = (32768 * r - 27439 * g - 5329 * b + 32767) >> 16;
    }
}

INLINE void fill_right(int16_t *row, int width, int end) {
    for (int x = width; x < end; x++) row[x] = row[width - 1];
}

INLINE void fill_down(int16_t (*rows)[ROW], int height) {
    for (int y = height; y % 8; y++) memcpy(rows[y], rows[height - 1], sizeof *rows);
}

/* The last column and row are repeated to the end of their blocks. */
static void make_samples(Encoder *e, const uint8_t *pixels) {
    int height = e->height, width = e->width, end = 16 * rounded_up(width, 16);
    convert(pixels, height * width, e->channels, e->converted[0], e->converted[1], e->converted[2]);
    for (int y = 0; y < height; y++) {
        memcpy(e->y[y], e->converted[0] + y * width, MOST_SIDE * sizeof **e->y);
        fill_right(e->y[y], width, end);
    }
    for (int n = 1; n < e->channels; n++)
        for (int y = 0; y < height; y += 2) {
            const int16_t *upper = e->converted[n] + y * width;
            const int16_t *lower = y + 1 < height ? upper + width : upper;
            int16_t sums[MOST_SIDE], *row = e->cbcr[y / 2] + (n - 1) * SECOND_CHROMA;
            for (size_t x = 0; x < MOST_SIDE; x++) sums[x] = upper[x] + lower[x];
            fill_right(sums, width, end);
            for (size_t x = 0; x < MOST_SIDE / 2; x++) /* rounded down and up in turn */
                row[x] = (sums[2 * x] + sums[2 * x + 1] + 1 + (int)(x % 2)) >> 2;
        }
    fill_down(e->y, height), fill_down(e->cbcr, rounded_up(height, 2));
}

INLINE Vector plus(Vector first, Vector second) { return V(add_epi16)(first, second); }
INLINE Vector minus(Vector first, Vector second) { return V(sub_epi16)(first, second); }
INLINE Vector times(Vector words, int of_256) {
    return V(mulhi_epi16)(V(slli_epi16)(words, 2), V(set1_epi16)(of_256 << 6));
}

/* The DCT of Arai, Agui and Nakajima, down the columns. */
INLINE void fast_dct(Vector rows[8]) {
    Vector s[4], d[4];
    UNROLLED for (int n = 0; n < 4; n++) s[n] = plus(rows[n], rows[7 - n]),
                                         d[n] = minus(rows[n], rows[7 - n]);
    Vector outer = plus(s[0], s[3]), inner = plus(s[1], s[2]), gap = minus(s[0], s[3]);
    Vector turned = times(plus(minus(s[1], s[2]), gap), 181);
    rows[0] = plus(outer, inner), rows[4] = minus(outer, inner);
    rows[2] = plus(gap, turned), rows[6] = minus(gap, turned);
    Vector near = plus(d[3], d[2]), far = plus(d[1], d[0]), middle = times(plus(d[2], d[1]), 181);
    Vector shared = times(minus(near, far), 98);
    Vector low = plus(times(far, 334), shared), high = plus(times(near, 139), shared);
    rows[1] = plus(plus(d[0], middle), low), rows[7] = minus(plus(d[0], middle), low);
    rows[5] = plus(minus(d[0], middle), high), rows[3] = minus(minus(d[0], middle), high);
}

/* Turns each block of samples into its coefficients. */
static void make_coefficients(int16_t (*samples)[ROW], int height, int width) {
    for (int y = 0; y < height; y += 8)
        for (int x = 0; x < width; x += 8 * LANES) {
            Vector rows[8];
            UNROLLED for (int n = 0; n < 8; n++) rows[n] = load(&samples[y + n][x]);
            UNROLLED for (int pass = 0; pass < 2; pass++) transpose(rows), fast_dct(rows);
            UNROLLED for (int n = 0; n < 8; n++) store(&samples[y + n][x], rows[n]);
        }
}

INLINE void put(Writer *w, Code code, uint32_t value) {
    w->bits = w->bits << code.length | code.bits | value;
    w->count += code.length;
    uint64_t bytes = __builtin_bswap64(w->bits << (-w->count & 63));
    memcpy(w->at, &bytes, sizeof bytes);
    w->at += w->count >> 3, w->count &= 7;
}

/* Gives the size of each value, and its bits. Returns a bit for each value that is 0. */
INLINE int as_symbols(__m256i values, void *sizes, void *bits) {
    __m256i zeros = _mm256_cmpeq_epi32(values, (__m256i){0}), ones = _mm256_set1_epi32(-1);
    __m256i exponents =
        _mm256_srli_epi32((__m256i)_mm256_cvtepi32_ps(_mm256_abs_epi32(values)), 23);
    __m256i size = _mm256_subs_epu16(exponents, _mm256_set1_epi32(126));
    __m256i lowered = _mm256_add_epi32(values, _mm256_srai_epi32(values, 31));
    _mm256_storeu_si256(sizes, size);
    _mm256_storeu_si256(bits, lowered & ~_mm256_sllv_epi32(ones, size));
    return _mm256_movemask_ps((__m256)zeros);
}

/* `level` is that of the component's last block. */
INLINE void put_block(Writer *w, const Encoder *e, const int16_t *block, const Tables *t,
                      int *level) {
    uint32_t sizes[64], bits[64];
    uint64_t zeros = 1;
    UNROLLED for (int n = 0; n < 64; n += 8) {
        __m128i row = _mm_loadu_si128((void *)(block + n / 8 * ROW));
        __m256 wave = _mm256_cvtepi32_ps(_mm256_cvtepi16_epi32(row));
        __m256 half = _mm256_or_ps(_mm256_loadu_ps(t->halves + n),
                                   _mm256_and_ps(wave, _mm256_set1_ps(-0.0f)));
        __m256i values = _mm256_cvttps_epi32((wave + half) * _mm256_loadu_ps(t->inverses + n));
        if (!n) {
            int own = _mm256_cvtsi256_si32(values);
            values = _mm256_insert_epi32(values, own - *level, 0), *level = own;
        }
        int found = as_symbols(values, sizes + n, bits + n);
        zeros |= e->in_zigzag[n / 4][found % 16u] | e->in_zigzag[n / 4 + 1][found / 16u];
    }
    put(w, t->dc[sizes[0]], bits[0]);
    size_t last = 0;
    for (uint64_t waves = ~zeros; waves; waves &= waves - 1) {
        size_t k = _tzcnt_u64(waves), run = k - last - 1, place = e->places[k];
        last = k;
        for (; run >= 16; run -= 16) put(w, t->ac[SIXTEEN_ZEROS], 0);
        put(w, t->ac[16 * run + sizes[place]], bits[place]);
    }
    if (last < LAST) put(w, t->ac[END_OF_WAVES], 0);
}

/* Returns where the scan ends. */
static uint8_t *put_blocks(Encoder *e) {
    Writer w = {e->scan, 0, 0};
    int side = e->channels == 1 ? 1 : 2, levels[3] = {0};
    for (int top = 0; top < e->height; top += 8 * side)
        for (int left = 0; left < e->width; left += 8 * side) {
            for (int n = 0; n < side * side; n++) {
                int y = top + n / 2 * 8, x = left + n % 2 * 8;
                if (y < e->height && x < e->width)
                    put_block(&w, e, &e->y[y][x], &e->luma, levels);
                else /* it only fills the MCU */
                    put(&w, e->luma.dc[0], 0), put(&w, e->luma.ac[END_OF_WAVES], 0);
            }
            for (int n = 0; n < e->channels - 1; n++)
                put_block(&w, e, &e->cbcr[top / 2][left / 2 + n * SECOND_CHROMA], &e->chroma,
                          levels + 1 + n);
        }
    put(&w, (Code){0x7F, 7}, 0); /* the last byte is filled with ones */
    return w.at;
}

/* Returns the length of the encoder's `file`. */
static size_t encode(Encoder *e, const uint8_t *pixels) {
    make_samples(e, pixels);
    make_coefficients(e->y, e->height, e->width);
    if (e->channels == 3) make_coefficients(e->cbcr, rounded_up(e->height, 2), ROW);
    uint8_t *from = e->scan, *end = put_blocks(e), *to = e->file + e->header;
    for (uint8_t *found; (found = memchr(from, 0xFF, end - from)); from = found + 1, *to++ = 0)
        to = mempcpy(to, from, found + 1 - from);
    to = mempcpy(to, from, end - from);
    *to++ = 0xFF, *to++ = EOI;
    return to - e->file;
}
