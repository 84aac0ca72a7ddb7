/* From rows of samples to a row of pixels, rounded as libjpeg does. */

/* Rows are worked on in pieces of this many pixels, so each needs room for a piece more. */
enum { PIECE = 16 };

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

INLINE Vector piece_of(const uint8_t *samples, int16_t centre) {
    Vector wide = _mm256_cvtepu8_epi16(_mm_loadu_si128((const __m128i *)samples));
    return _mm256_sub_epi16(wide, _mm256_set1_epi16(centre));
}

/* The weights are in units of 2**-16. */
INLINE Vector mixed(Vector cb, Vector cr, int16_t of_cb, int16_t of_cr) {
    Vector halves[2];
    UNROLLED for (int half = 0; half < 2; half++) {
        Vector sum = weighed(paired(cb, cr, half), of_cb, of_cr);
        halves[half] = _mm256_srai_epi32(_mm256_add_epi32(sum, _mm256_set1_epi32(1 << 15)), 16);
    }
    return _mm256_packs_epi32(halves[0], halves[1]);
}

/* Writes R, G and B, and with four `channels` 255, for so many pixels and no more. */
static void to_rgb(const uint8_t *const planes[3], int width, int channels, uint8_t *pixels) {
    const __m128i three = _mm_setr_epi8(0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, 0, 0, 0, 0);
    const uint8_t *luma = planes[0], *blues = planes[1], *reds = planes[2];
    uint8_t last[4 * PIECE];
    for (int x = 0; x < width; x += PIECE, pixels += PIECE * channels) {
        Vector y = piece_of(luma + x, 0), cb = piece_of(blues + x, 128),
               cr = piece_of(reds + x, 128);
        Vector r = _mm256_add_epi16(_mm256_add_epi16(y, cr), mixed(cb, cr, 0, 26345));
        Vector g = _mm256_add_epi16(_mm256_sub_epi16(y, cr), mixed(cb, cr, -22554, 18734));
        Vector b = _mm256_add_epi16(_mm256_add_epi16(y, cb),
                                    _mm256_add_epi16(cb, mixed(cb, cr, -14942, 0)));
        Vector rb = _mm256_packus_epi16(r, b), ga = _mm256_packus_epi16(g, _mm256_set1_epi16(255));
        Vector rg = _mm256_unpacklo_epi8(rb, ga), ba = _mm256_unpackhi_epi8(rb, ga);
        Vector low = paired(rg, ba, 0), high = paired(rg, ba, 1);
        __m128i fours[4] = {_mm256_castsi256_si128(low), _mm256_castsi256_si128(high),
                            _mm256_extracti128_si256(low, 1), _mm256_extracti128_si256(high, 1)};
        uint8_t *to = (width - x) * channels < (int)sizeof last ? last : pixels;
        UNROLLED for (int n = 0; n < 4; n++)
            _mm_storeu_si128((__m128i *)(to + 4 * channels * n),
                             channels == 4 ? fours[n] : _mm_shuffle_epi8(fours[n], three));
        if (to == last) memcpy(pixels, last, (width - x < PIECE ? width - x : PIECE) * channels);
    }
}
