/* Vectors of `LANES` lanes of 128 bits. Most operations stay within a lane, and so are written once
 * for both widths, as `V(operation)`. Those that cross lanes are here.
 */

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")

INLINE int at_most(int number, int most) { return number < most ? number : most; }

#if LANES == 4

typedef __m512i Vector;
#define V(operation) _mm512_##operation

INLINE Vector load(const void *from) { return _mm512_loadu_si512(from); }
INLINE Vector in_each_lane(const void *from) {
    return _mm512_broadcast_i32x4(_mm_loadu_si128(from));
}
INLINE Vector bytes_as_words(const void *from) {
    return _mm512_cvtepu8_epi16(_mm256_loadu_si256(from));
}
/* Adds the products of each pair of words to a sum. */
INLINE Vector add_products(Vector sums, Vector pairs, Vector weights) {
    return _mm512_dpwssd_epi32(sums, pairs, weights);
}
/* The first half of each lane, and then the second half of each. */
INLINE Vector halves_apart(Vector lanes) {
    return _mm512_permutexvar_epi64(_mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7), lanes);
}
/* The lanes of two vectors in turn, which fill two: the first, or the second `half`. */
INLINE Vector lanes_in_turn(Vector first, Vector second, int half) {
    Vector places = _mm512_setr_epi64(0, 1, 8, 9, 2, 3, 10, 11) + 4 * half;
    return _mm512_permutex2var_epi64(first, places, second);
}

#else

typedef __m256i Vector;
#define V(operation) _mm256_##operation

INLINE Vector load(const void *from) { return _mm256_loadu_si256(from); }
INLINE Vector in_each_lane(const void *from) {
    return _mm256_broadcastsi128_si256(_mm_loadu_si128(from));
}
INLINE Vector bytes_as_words(const void *from) {
    return _mm256_cvtepu8_epi16(_mm_loadu_si128(from));
}
INLINE Vector add_products(Vector sums, Vector pairs, Vector weights) {
    return _mm256_add_epi32(sums, _mm256_madd_epi16(pairs, weights));
}
INLINE Vector halves_apart(Vector lanes) { return _mm256_permute4x64_epi64(lanes, 0xD8); }
INLINE Vector lanes_in_turn(Vector first, Vector second, int half) {
    return half ? _mm256_permute2x128_si256(first, second, 0x31)
                : _mm256_permute2x128_si256(first, second, 0x20);
}

#endif

typedef Vector Unaligned __attribute__((aligned(1)));
typedef long long Half __attribute__((vector_size(8 * LANES), aligned(1)));
typedef union {
    Vector whole;
    Half halves[2];
    __m128i lanes[LANES];
} Parts;

INLINE void store(void *to, Vector vector) { *(Unaligned *)to = vector; }

/* The words of two vectors in turn, from the first or the second `half` of each lane. */
INLINE Vector paired(Vector first, Vector second, int half) {
    return half ? V(unpackhi_epi16)(first, second) : V(unpacklo_epi16)(first, second);
}

INLINE Vector paired_bytes(Vector first, Vector second, int half) {
    return half ? V(unpackhi_epi8)(first, second) : V(unpacklo_epi8)(first, second);
}

INLINE Vector both(int16_t first, int16_t second) {
    return V(set1_epi32)((uint16_t)first | (uint32_t)second << 16);
}
