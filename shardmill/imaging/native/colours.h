/* From a matrix profile's colours to sRGB, as `profiles.Matrix` does it. */

enum { FULL_LIGHT = 1 << 14, SHARE_BITS = 14 };

/* `shares` has, for each channel and level, the light that it adds to R, G, B and nothing. `levels`
 * has sRGB's for each light up to full. */
static void convert_colours(const uint8_t *from, size_t count, int channels, const __m128i *shares,
                            const uint8_t *levels, uint8_t *to) {
    for (; count--; from += channels, to += 3) {
        __m128i sums = _mm_setzero_si128();
        UNROLLED for (int n = 0; n < 3; n++) sums =
            _mm_add_epi32(sums, _mm_loadu_si128(shares + 256 * n + from[n]));
        sums = _mm_packus_epi32(_mm_srai_epi32(sums, SHARE_BITS), sums);
        uint64_t lights = _mm_cvtsi128_si64(_mm_min_epu16(sums, _mm_set1_epi16(FULL_LIGHT)));
        UNROLLED for (int n = 0; n < 3; n++) to[n] = levels[(uint16_t)(lights >> 16 * n)];
    }
}
