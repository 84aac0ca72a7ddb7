/* The sums over a picture's lines from which `measures` takes brightness and sharpness. */

enum { LINES = 8, LONGEST_LINE = 224, SUMS = 7 };

/* What `measures._line_sums` gives for one picture. Levels are in units of 1/256. */
INLINE void sum_lines(const uint8_t *lines, int length, int channels, double sums[SUMS]) {
    uint16_t counts[256] = {0};
    uint32_t total = 0;
    for (int direction = 0; direction < 2; direction++) {
        __m256d steps = _mm256_setzero_pd(), bends = steps;
        for (int line = 0; line < LINES; line++, lines += length * channels) {
            int32_t levels[LONGEST_LINE + 8], step[LONGEST_LINE + 8], bend[LONGEST_LINE + 8];
            for (int n = 0; n < length; n++) {
                const uint8_t *at = lines + n * channels;
                total += levels[n] =
                    channels == 1 ? 256 * at[0] : 77 * at[0] + 150 * at[1] + 29 * at[2];
            }
            for (int n = 0; n < length; n++) counts[(levels[n] + 128) >> 8]++;
            for (int n = 0; n < length - 1; n++) step[n] = levels[n + 1] - levels[n];
            for (int n = 0; n < length - 2; n++) bend[n] = step[n + 1] - step[n];
            memset(step + length - 1, 0, 4 * sizeof *step),
                memset(bend + length - 2, 0, 5 * sizeof *bend);
            for (int n = 0; n < length - 1; n += 4) {
                __m256d s = _mm256_cvtepi32_pd(_mm_loadu_si128((__m128i *)(step + n))) / 256;
                __m256d b = _mm256_cvtepi32_pd(_mm_loadu_si128((__m128i *)(bend + n))) / 256;
                s *= s, b = _mm256_max_pd(b * b - 2, _mm256_setzero_pd());
                steps += s * s, bends += b * b;
            }
        }
        sums[3 + direction] = steps[0] + steps[1] + steps[2] + steps[3];
        sums[5 + direction] = bends[0] + bends[1] + bends[2] + bends[3];
    }
    int few = 2 * LINES * length / 100, low = 0, high = 255;
    for (int seen = counts[low]; seen <= few;) seen += counts[++low];
    for (int seen = counts[high]; seen <= few;) seen += counts[--high];
    sums[0] = total / 256.0, sums[1] = low, sums[2] = high;
}

static void sum_all_lines(const uint8_t *lines, size_t count, int length, int channels,
                          double *sums) {
    for (; count--; lines += 2 * LINES * length * channels, sums += SUMS)
        UNROLLED for (int known = 1; known <= 4; known++) /* so that each has its own code */
            if (channels == known && known != 2) sum_lines(lines, length, known, sums);
}

/* Copies the pixels at `places` out of each of some pictures. */
static void gather(const uint8_t *stack, size_t count, size_t each, int channels,
                   const intptr_t *places, size_t taken, uint8_t *to) {
    for (; count--; stack += each)
        UNROLLED for (int known = 1; known <= 4; known++) /* so that each has its own code */
            for (size_t n = 0; channels == known && n < taken; n++, to += known)
                memcpy(to, stack + places[n] * known, known);
}
