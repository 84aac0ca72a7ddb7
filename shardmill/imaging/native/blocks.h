/* From coefficients to samples, two blocks at a time: one in each half of a vector.
 *
 * libjpeg's accurate inverse DCTs are two products with a matrix of whole numbers, each rounded.
 * These are the same products, so they give the same samples.
 */

typedef __m256i Vector;
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 8")

/* For blocks of 2, 4 and 8 samples a side: the weights of the coefficients 0, 4, 2, 6, 1, 3, 5 and
 * 7 in the first half of the samples. The other half mirrors it, with the odd ones negated. The
 * smaller blocks ignore coefficient 4, and take coefficient 0 in its place too. */
static const int16_t WEIGHTS[3][4][8] = {
    {{16384, 16384, 0, 0, 29692, -10426, 6967, -5906}},
    {{8192, 8192, 15137, -6270, 20995, 7373, -4926, -4176},
     {8192, 8192, -15137, 6270, 8697, -17799, 11893, -1730}},
    {{8192, 8192, 10703, 4433, 11363, 9633, 6437, 2260},
     {8192, -8192, 4433, -10704, 9633, -2259, -11362, -6436},
     {8192, -8192, -4433, 10704, 6437, -11362, 2261, 9633},
     {8192, 8192, -10703, -4433, 2260, -6436, 9633, -11363}},
};
/* No encoder gives values near this, beyond which libjpeg's own variants overflow differently. */
enum { TOO_LARGE = 8192 };

INLINE Vector weighed(Vector pairs, int16_t first, int16_t second) {
    return _mm256_madd_epi16(pairs, _mm256_set1_epi32((uint16_t)first | (uint32_t)second << 16));
}

INLINE Vector paired(Vector first, Vector second, int half) {
    return half ? _mm256_unpackhi_epi16(first, second) : _mm256_unpacklo_epi16(first, second);
}

/* Turns 8 rows of coefficients into `side` rows, for the first 4 columns or for both `halves`. */
INLINE void transform_columns(Vector rows[8], int side, int shift, int halves) {
    Vector made[2][8] = {0};
    shift += 2 - side / 4;
    UNROLLED for (int half = 0; half < halves; half++) {
        Vector a = paired(rows[0], rows[side == 8 ? 4 : 0], half);
        Vector b = paired(rows[2], rows[6], half);
        Vector c = paired(rows[1], rows[3], half), d = paired(rows[5], rows[7], half);
        UNROLLED for (int n = 0; n < side / 2; n++) {
            const int16_t *w = WEIGHTS[side / 4][n];
            Vector even =
                _mm256_add_epi32(weighed(a, w[0], w[1]), _mm256_set1_epi32(1 << shift >> 1));
            Vector odd = _mm256_add_epi32(weighed(c, w[4], w[5]), weighed(d, w[6], w[7]));
            if (side > 2) even = _mm256_add_epi32(even, weighed(b, w[2], w[3]));
            made[half][n] = _mm256_srai_epi32(_mm256_add_epi32(even, odd), shift);
            made[half][side - 1 - n] = _mm256_srai_epi32(_mm256_sub_epi32(even, odd), shift);
        }
    }
    UNROLLED for (int n = 0; n < 8; n++) rows[n] = _mm256_packs_epi32(made[0][n], made[1][n]);
}

INLINE void transpose(Vector rows[8]) {
    UNROLLED for (int round = 0; round < 3; round++) {
        Vector mixed[8];
        UNROLLED for (int n = 0; n < 8; n++) mixed[n] = paired(rows[n / 2], rows[4 + n / 2], n % 2);
        UNROLLED for (int n = 0; n < 8; n++) rows[n] = mixed[n];
    }
}

INLINE void note_sizes(const Vector *rows, int count, Vector *largest) {
    UNROLLED for (int n = 0; n < count; n++) *largest =
        _mm256_or_si256(*largest, _mm256_abs_epi16(rows[n]));
}

/* Writes two blocks side by side, and zeroes their coefficients. */
INLINE void transform_pair(Block pair[2], const int16_t *quantizer, int side, uint8_t *samples,
                           size_t stride, Vector *largest) {
    Vector rows[8];
    UNROLLED for (int n = 0; n < 8; n++) {
        Vector steps = _mm256_broadcastsi128_si256(_mm_loadu_si128((__m128i *)quantizer + n));
        Vector own = _mm256_loadu2_m128i((__m128i *)&pair[1] + n, (__m128i *)&pair[0] + n);
        rows[n] = _mm256_mullo_epi16(own, steps);
    }
    UNROLLED for (int n = 0; n < 8; n++)
        _mm256_storeu_si256((Vector *)&pair[n / 4] + n % 4, _mm256_setzero_si256());
    note_sizes(rows, 8, largest);
    transform_columns(rows, side, 11, 2);
    note_sizes(rows, side, largest);
    transpose(rows);
    transform_columns(rows, side, 18, side == 8 ? 2 : 1);
    Vector twos[4]; /* of rows, as bytes */
    UNROLLED for (int n = 0; n < 4; n++) twos[n] = _mm256_packs_epi16(rows[2 * n], rows[2 * n + 1]);
    UNROLLED for (int round = 0; round < 3; round++) {
        Vector mixed[4];
        UNROLLED for (int n = 0; n < 4; n++) mixed[n] =
            n % 2 ? _mm256_unpackhi_epi8(twos[n / 2], twos[2 + n / 2])
                  : _mm256_unpacklo_epi8(twos[n / 2], twos[2 + n / 2]);
        UNROLLED for (int n = 0; n < 4; n++) twos[n] = mixed[n];
    }
    UNROLLED for (int n = 0; n < side; n += 2) {
        Vector two = _mm256_xor_si256(twos[n / 2], _mm256_set1_epi8(-128));
        if (side == 8) {
            two = _mm256_permute4x64_epi64(two, 0xD8);
            uint8_t *row = samples + n * stride;
            _mm256_storeu2_m128i((__m128i *)(row + stride), (__m128i *)row, two);
            continue;
        }
        UNROLLED for (int part = 0; part < 4; part++) {
            uint64_t bytes = two[part];
            memcpy(samples + (n + part % 2) * stride + part / 2 * side, &bytes, side);
        }
    }
}

/* Writes a row of blocks, whose `count` is even, and zeroes their coefficients. */
static __attribute__((noinline)) bool transform_blocks(Block *blocks, int count,
                                                       const int16_t *quantizer, int side,
                                                       uint8_t *samples, size_t stride) {
    Vector largest = _mm256_setzero_si256();
    for (int n = 0; side == 1 && n < count; n++) {
        int level = (blocks[n].values[0] * quantizer[0] + 4) >> 3;
        if (level < -384 || level > 384) return false; /* where libjpeg wraps around */
        samples[n] = level < -128 ? 0 : level > 127 ? 255 : level + 128;
    }
    for (int n = 0; side == 2 && n < count; n += 2)
        transform_pair(blocks + n, quantizer, 2, samples + 2 * n, stride, &largest);
    for (int n = 0; side == 4 && n < count; n += 2)
        transform_pair(blocks + n, quantizer, 4, samples + 4 * n, stride, &largest);
    for (int n = 0; side == 8 && n < count; n += 2)
        transform_pair(blocks + n, quantizer, 8, samples + 8 * n, stride, &largest);
    return _mm256_testz_si256(largest, _mm256_set1_epi16(-TOO_LARGE));
}
