/* The sum of each channel's samples, and that of their squares. */

/* A multiple of every number of channels; and as many squares as 32 bits can add up. */
enum { AT_ONCE = 192, MOST_TURNS = 1 << 16 };

static void add_up(const uint8_t *samples, size_t length, int channels, uint64_t sums[4],
                   uint64_t squares[4]) {
    size_t at = 0;
    while (length - at >= AT_ONCE) {
        uint32_t own[AT_ONCE] = {0}, own_squares[AT_ONCE] = {0};
        for (int turn = 0; turn < MOST_TURNS && length - at >= AT_ONCE; turn++, at += AT_ONCE)
            for (size_t n = 0; n < AT_ONCE; n++) {
                uint16_t sample = samples[at + n];
                own[n] += sample, own_squares[n] += (uint16_t)(sample * sample);
            }
        for (int channel = 0; channel < channels; channel++)
            for (int n = channel; n < AT_ONCE; n += channels)
                sums[channel] += own[n], squares[channel] += own_squares[n];
    }
    for (; at < length; at++) {
        sums[at % channels] += samples[at];
        squares[at % channels] += samples[at] * samples[at];
    }
}
