/* From coefficients to samples, with a block in each lane of a vector.
 *
 * libjpeg's accurate inverse DCTs are two products with a matrix of whole numbers, each rounded.
 * These are the same products, so they give the same samples.
 */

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
            Vector even = add_products(V(set1_epi32)(1 << shift >> 1), a, both(w[0], w[1]));
            Vector odd = add_products(V(madd_epi16)(c, both(w[4], w[5])), d, both(w[6], w[7]));
            if (side > 2) even = add_products(even, b, both(w[2], w[3]));
            made[half][n] = V(srai_epi32)(V(add_epi32)(even, odd), shift);
            made[half][side - 1 - n] = V(srai_epi32)(V(sub_epi32)(even, odd), shift);
        }
    }
    UNROLLED for (int n = 0; n < 8; n++) rows[n] = V(packs_epi32)(made[0][n], made[1][n]);
}

INLINE void transpose(Vector rows[8]) {
    UNROLLED for (int round = 0; round < 3; round++) {
        Vector mixed[8];
        UNROLLED for (int n = 0; n < 8; n++) mixed[n] = paired(rows[n / 2], rows[4 + n / 2], n % 2);
        UNROLLED for (int n = 0; n < 8; n++) rows[n] = mixed[n];
    }
}

INLINE void note_sizes(const Vector *rows, int count, Vector *largest) {
    UNROLLED for (int n = 0; n < count; n++) *largest |= V(abs_epi16)(rows[n]);
}

/* Writes the blocks side by side, and zeroes their coefficients. */
INLINE void transform(Blocks *blocks, const Blocks *quantizer, int side, uint8_t *samples,
                      size_t stride, Vector *largest) {
    Vector rows[8];
    UNROLLED for (int n = 0; n < 8; n++) {
        rows[n] = V(mullo_epi16)(blocks->rows[n], quantizer->rows[n]);
        ((volatile Vector *)blocks->rows)[n] = (Vector){0}; /* or it would be a slower memset */
    }
    note_sizes(rows, 8, largest);
    transform_columns(rows, side, 11, 2);
    note_sizes(rows, side, largest);
    transpose(rows);
    transform_columns(rows, side, 18, side == 8 ? 2 : 1);
    Vector twos[4]; /* of rows, as bytes */
    UNROLLED for (int n = 0; n < 4; n++) twos[n] = V(packs_epi16)(rows[2 * n], rows[2 * n + 1]);
    UNROLLED for (int round = 0; round < 3; round++) {
        Vector mixed[4];
        UNROLLED for (int n = 0; n < 4; n++) mixed[n] =
            paired_bytes(twos[n / 2], twos[2 + n / 2], n % 2);
        UNROLLED for (int n = 0; n < 4; n++) twos[n] = mixed[n];
    }
    UNROLLED for (int n = 0; n < side; n += 2) {
        Vector two = twos[n / 2] ^ V(set1_epi8)(-128);
        UNROLLED for (int row = 0; side == 8 && row < 2; row++) *
            (Half *)(samples + (n + row) * stride) = (Parts){halves_apart(two)}.halves[row];
        UNROLLED for (int part = 0; side < 8 && part < 2 * LANES; part++) {
            uint64_t bytes = two[part];
            memcpy(samples + (n + part % 2) * stride + part / 2 * side, &bytes, side);
        }
    }
}

/* Writes a row of `count` times `LANES` blocks, and zeroes the coefficients that it has used. */
static __attribute__((noinline)) bool transform_blocks(Blocks *blocks, int count,
                                                       const Blocks *quantizer, int side,
                                                       uint8_t *samples, size_t stride) {
    Vector largest = {0};
    for (int n = 0; side == 1 && n < count * LANES; n++) {
        int level = blocks[n / LANES].values[0][n % LANES][0] * quantizer->values[0][0][0];
        level = (level + 4) >> 3;
        if (level < -384 || level > 384) return false; /* where libjpeg wraps around */
        samples[n] = level < -128 ? 0 : level > 127 ? 255 : level + 128;
    }
    UNROLLED for (int known = 2; known <= 8; known *= 2) /* so that each has its own code */
        for (int n = 0; side == known && n < count; n++)
            transform(blocks + n, quantizer, known, samples + known * LANES * n, stride, &largest);
    long long too_large = 0;
    UNROLLED for (int n = 0; n < 2 * LANES; n++) too_large |=
        (largest & V(set1_epi16)(-TOO_LARGE))[n];
    return !too_large;
}
