/* Undoing the filters of a PNG's rows, for 8 bits a sample. */

enum { NONE, SUB, UP, AVERAGE, PAETH };

INLINE __m128i pixel_at(const uint8_t *at, int channels) {
    uint32_t samples = 0;
    UNROLLED for (int n = 0; n < channels; n++) samples |= (uint32_t)at[n] << 8 * n;
    return _mm_cvtepu8_epi16(_mm_cvtsi32_si128(samples));
}

/* Of three neighbours, the nearest to left + above - corner. The first of them wins a tie. */
INLINE __m128i paeth(__m128i left, __m128i above, __m128i corner) {
    __m128i across = _mm_sub_epi16(above, corner), down = _mm_sub_epi16(left, corner);
    __m128i to_left = _mm_abs_epi16(across), to_above = _mm_abs_epi16(down);
    __m128i to_corner = _mm_abs_epi16(_mm_add_epi16(across, down));
    __m128i nearer = _mm_blendv_epi8(left, above, _mm_cmpgt_epi16(to_left, to_above));
    return _mm_blendv_epi8(nearer, corner,
                           _mm_cmpgt_epi16(_mm_min_epi16(to_left, to_above), to_corner));
}

/* `above` is NULL for the first row. */
INLINE void unfilter_row(int filter, const uint8_t *restrict given, const uint8_t *restrict above,
                         size_t length, int channels, uint8_t *restrict row) {
    __m128i left = _mm_setzero_si128(), corner = left, up = left;
    if (filter == NONE || (filter == UP && !above)) {
        memcpy(row, given, length);
    } else if (filter == UP) {
        for (size_t n = 0; n < length; n++) row[n] = given[n] + above[n];
    } else {
        for (size_t n = 0; n < length; n += channels, corner = up) {
            if (above) up = pixel_at(above + n, channels);
            __m128i guess = filter == SUB       ? left
                            : filter == AVERAGE ? _mm_srli_epi16(_mm_add_epi16(left, up), 1)
                                                : paeth(left, up, corner);
            left = _mm_add_epi8(guess, pixel_at(given + n, channels));
            uint32_t samples = _mm_cvtsi128_si32(_mm_packus_epi16(left, left));
            memcpy(row + n, &samples, channels);
        }
    }
}

/* Each of the `given` rows is the number of its filter, and then `length` bytes. */
static bool unfilter(const uint8_t *given, size_t rows, size_t length, int channels,
                     uint8_t *pixels) {
    for (size_t y = 0; y < rows; y++, given += length + 1, pixels += length) {
        if (given[0] > PAETH) return false;
        UNROLLED for (int known = 1; known <= 4; known++) /* so that each has its own code */
            if (channels == known) unfilter_row(given[0], given + 1, y ? pixels - length : NULL,
                                                length, known, pixels);
    }
    return true;
}
