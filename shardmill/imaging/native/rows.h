/* From rows of samples to a row of pixels, rounded as libjpeg does. */

/* Rows are worked on in pieces of this many pixels, so each needs room for a piece more. */
enum { PIECE = 8 * LANES };

/* Doubles a row of `count` chroma samples by a triangle filter. `other` is the next nearest row, or
 * the row itself where rows are not doubled. `sums` has room for `count` + 2. */
static void widen(const uint8_t *restrict row, const uint8_t *restrict other, bool doubles_rows,
                  int count, uint16_t *restrict sums, uint8_t *restrict wide) {
    uint16_t left_bias = doubles_rows ? 8 : 4, right_bias = doubles_rows ? 7 : 8;
    for (int n = 0; n < count; n++) sums[n + 1] = 3 * row[n] + other[n];
    sums[0] = sums[1], sums[count + 1] = sums[count];
    for (size_t n = 0; n < (size_t)count; n++) {
        wide[2 * n] = (uint16_t)(3 * sums[n + 1] + sums[n] + left_bias) >> 4;
        wide[2 * n + 1] = (uint16_t)(3 * sums[n + 1] + sums[n + 2] + right_bias) >> 4;
    }
}

static void repeat(const uint8_t *restrict row, int count, uint8_t *restrict wide) {
    for (size_t n = 0; n < (size_t)count; n++) wide[2 * n] = wide[2 * n + 1] = row[n];
}

/* Returns cb * `of_cb` + cr * `of_cr`, where the weights are in units of 2**-16. */
INLINE Vector mixed(Vector cb, Vector cr, int16_t of_cb, int16_t of_cr) {
    Vector halves[2], half_unit = V(set1_epi32)(1 << 15);
    UNROLLED for (int half = 0; half < 2; half++) halves[half] =
        V(srai_epi32)(add_products(half_unit, paired(cb, cr, half), both(of_cb, of_cr)), 16);
    return V(packs_epi32)(halves[0], halves[1]);
}

/* Writes R, G and B, and with four `channels` 255, for a piece of a row. With three, it writes 4
 * bytes more. */
INLINE void piece_to_rgb(const uint8_t *const planes[3], int x, int channels, uint8_t *pixels) {
    const __m128i three = _mm_setr_epi8(0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, 0, 0, 0, 0);
    Vector y = bytes_as_words(planes[0] + x), centre = V(set1_epi16)(128);
    Vector cb = V(sub_epi16)(bytes_as_words(planes[1] + x), centre);
    Vector cr = V(sub_epi16)(bytes_as_words(planes[2] + x), centre);
    /* In units of 2**-15, these two round as libjpeg's weights do for every byte. */
    Vector r = V(add_epi16)(cr, V(mulhrs_epi16)(cr, V(set1_epi16)(13173)));
    Vector b = V(add_epi16)(V(add_epi16)(cb, cb), V(mulhrs_epi16)(cb, V(set1_epi16)(-7471)));
    Vector g = V(sub_epi16)(mixed(cb, cr, -22554, 18734), cr);
    Vector rb = V(packus_epi16)(V(add_epi16)(y, r), V(add_epi16)(y, b));
    Vector ga = V(packus_epi16)(V(add_epi16)(y, g), V(set1_epi16)(255));
    Vector rg = paired_bytes(rb, ga, 0), ba = paired_bytes(rb, ga, 1);
    Vector fours[2] = {paired(rg, ba, 0), paired(rg, ba, 1)};
    UNROLLED for (int half = 0; channels == 4 && half < 2; half++)
        store(pixels + half * sizeof(Vector), lanes_in_turn(fours[0], fours[1], half));
    UNROLLED for (int n = 0; channels == 3 && n < 2 * LANES; n++) {
        Parts own = {V(shuffle_epi8)(fours[n % 2], in_each_lane(&three))};
        _mm_storeu_si128((__m128i *)(pixels + 12 * n), own.lanes[n / 2]);
    }
}

/* The same for so many pixels, and no more. */
static void to_rgb(const uint8_t *const rows[3], int width, int channels, uint8_t *pixels) {
    const uint8_t *const planes[3] = {rows[0], rows[1], rows[2]};
    uint8_t last[4 * PIECE];
    int x = 0;
    for (; channels == 4 && x + PIECE <= width; x += PIECE)
        piece_to_rgb(planes, x, 4, pixels + 4 * x);
    for (; channels == 3 && x + PIECE + 2 <= width; x += PIECE)
        piece_to_rgb(planes, x, 3, pixels + 3 * x);
    for (; x < width; x += PIECE) {
        piece_to_rgb(planes, x, channels, last);
        memcpy(pixels + x * channels, last, at_most(width - x, PIECE) * channels);
    }
}
