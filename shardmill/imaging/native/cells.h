/* The cells of a small picture's perceptual hash, as `perceptual._cells` gives them. */

enum { CELLS = 16, MOST_SIDE = 3 * CELLS, MOST_TAPS = 8, WEIGHT_BITS = 11 };
enum { HASH_LENGTH = CELLS * CELLS + 4 * 3 };

/* The pixels along one side that make each cell. */
typedef struct {
    int first[CELLS], count[CELLS];
    int32_t weights[CELLS][MOST_TAPS];
} Taps;

/* `weights` has a row of `length` for each cell. */
static bool make_taps(const float *weights, int length, Taps *taps) {
    for (int cell = 0; cell < CELLS; cell++, weights += length) {
        int first = 0, end = length;
        while (first < end && !weights[first]) first++;
        while (first < end && !weights[end - 1]) end--;
        if (end - first > MOST_TAPS) return false;
        taps->first[cell] = first, taps->count[cell] = end - first;
        for (int n = first; n < end; n++)
            taps->weights[cell][n - first] = weights[n] * (1 << WEIGHT_BITS);
    }
    return true;
}

static void make_cells(const uint8_t *pixels, int width, int channels, const Taps *down,
                       const Taps *across, uint8_t hash[HASH_LENGTH]) {
    static const uint64_t GREY[3] = {19595, 38470, 7471}; /* in units of 2**-16 */
    uint64_t quarters[4][3] = {0};
    for (int y = 0; y < CELLS; y++) {
        uint32_t row[3 * MOST_SIDE + 3] = {0};
        for (int tap = 0; tap < down->count[y]; tap++) {
            const uint8_t *samples = pixels + (down->first[y] + tap) * width * channels;
            for (int n = 0; n < width * channels; n++) row[n] += down->weights[y][tap] * samples[n];
        }
        for (int x = 0; x < CELLS; x++) {
            __m128i sums = _mm_setzero_si128();
            for (int tap = 0; tap < across->count[x]; tap++) {
                __m128i own =
                    _mm_loadu_si128((__m128i *)(row + (across->first[x] + tap) * channels));
                own = _mm_mullo_epi32(own, _mm_set1_epi32(across->weights[x][tap]));
                sums = _mm_add_epi32(sums, own);
            }
            uint32_t colours[4];
            uint64_t grey = 0;
            _mm_storeu_si128((__m128i *)colours, channels == 1 ? _mm_shuffle_epi32(sums, 0) : sums);
            for (int n = 0; n < 3; n++) {
                grey += GREY[n] * colours[n];
                quarters[y / 8 * 2 + x / 8][n] += colours[n];
            }
            hash[y * CELLS + x] = ((grey >> (2 * WEIGHT_BITS + 15)) + 1) / 2;
        }
    }
    for (int n = 0; n < 4 * 3; n++) /* each has 64 cells */
        hash[CELLS * CELLS + n] = ((quarters[n / 3][n % 3] >> (2 * WEIGHT_BITS + 5)) + 1) / 2;
}
