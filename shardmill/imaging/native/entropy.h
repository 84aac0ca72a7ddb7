/* From a scan's bits to the coefficients of its blocks.
 *
 * This is where the time is won. Each symbol's place depends on the length of the one before, so
 * the pace is that of one look into a table. Here a look gives up to two symbols, and nothing else
 * that is done for them holds up the next look or needs a branch.
 */

#include <string.h>

enum { LOOK = 10, LARGEST_DC_SIZE = 11, LARGEST_AC_SIZE = 10, LAST = 63, END_OF_BLOCK = 128 };
/* So many blocks are read at once. With 64 symbols of 27 bits, they go no further past the end. */
enum { MOST_BLOCKS = 48, SLACK = MOST_BLOCKS * 256 };

/* `LANES` blocks side by side. A symbol that has no place writes its value to the last row. */
typedef union {
    int16_t values[9][LANES][8];
    Vector rows[9];
} Blocks;

typedef struct {
    uint8_t length, value; /* a length of 0 stands for none */
} Symbol;

/* One or two AC symbols, with the values that follow them. `bits` is 0 if the first is long. */
typedef struct {
    uint8_t bits, advance, first_bits, first_advance;
    uint16_t first_mask, second_mask;
} Step;

typedef struct {
    uint8_t bits[1 << LOOK]; /* of each step; bytes alone are found a cycle sooner */
    Step steps[1 << LOOK];
    Symbol symbols[1 << LOOK];
    const uint8_t *table;
    int ends[LONGEST_CODE + 1], offsets[LONGEST_CODE + 1]; /* by the length of a code */
} Codes;

/* Where a block goes. `level` is the DC value of its component's last one. */
typedef struct {
    const Codes *codes; /* those for DC, and then those for AC */
    int *level;
    int16_t *values;
} Slot;

/* The next `count` bits are the highest of `bits`. */
typedef struct {
    uint64_t bits;
    size_t count;
    const uint8_t *next;
} Reader;

/* Side by side, so that one register serves for both. */
static struct {
    uint16_t places[256];                        /* in `Blocks`, by the place in zigzag order */
    int16_t signed_values[2 << LARGEST_DC_SIZE]; /* by a value's mask plus its bits */
} constants;

static void make_constants(void) {
    int made = 0;
    for (int place = LAST + 1; place < 256; place++) constants.places[place] = 8 * 8 * LANES;
    for (int diagonal = 0; diagonal < 15; diagonal++)
        for (int n = 0; n <= diagonal; n++) {
            int row = diagonal % 2 ? n : diagonal - n, column = diagonal - row;
            if (row < 8 && column < 8) constants.places[made++] = 8 * LANES * row + column;
        }
    for (int mask = 1; mask < 1 << LARGEST_DC_SIZE; mask = 2 * mask + 1)
        for (int bits = 0; bits <= mask; bits++)
            constants.signed_values[mask + bits] = bits > mask / 2 ? bits : bits - mask;
}

static inline Step step_of(Symbol symbol) {
    int run = symbol.value >> 4, size = symbol.value & 15, bits = symbol.length + size;
    int advance = size || run == 15 ? run + 1 : END_OF_BLOCK;
    if (!symbol.length || size > LARGEST_AC_SIZE) return (Step){0};
    return (Step){bits, advance, bits, advance, (1 << size) - 1, 0};
}

static bool make_codes(const uint8_t *table, bool is_dc, Codes *codes) {
    int code = 0, place = LONGEST_CODE;
    codes->table = table;
    memset(codes->symbols, 0, sizeof codes->symbols);
    for (int length = 1; length <= LONGEST_CODE; length++, code *= 2) {
        codes->offsets[length] = place - code;
        codes->ends[length] = code + table[length - 1];
        if (codes->ends[length] >= 1 << length) return false; /* no code may be all ones */
        for (; code < codes->ends[length]; code++, place++) {
            if (is_dc && table[place] > LARGEST_DC_SIZE) return false;
            for (int rest = 0; length <= LOOK && rest < 1 << (LOOK - length); rest++)
                codes->symbols[code << (LOOK - length) | rest] = (Symbol){length, table[place]};
        }
    }
    for (uint64_t look = 0; !is_dc && look < 1 << LOOK; look++) {
        Step step = step_of(codes->symbols[look]);
        Symbol next = codes->symbols[look << step.bits & ((1 << LOOK) - 1)];
        if (step.bits && step.advance != END_OF_BLOCK && step.bits + next.length <= LOOK) {
            Step second = step_of(next);
            step.bits += second.bits, step.advance += second.advance;
            step.second_mask = second.first_mask;
        }
        codes->steps[look] = step, codes->bits[look] = step.bits;
    }
    return true;
}

/* For bits that no symbol of the table starts with. */
static inline Symbol long_symbol(const Codes *codes, uint64_t bits) {
    for (int length = LOOK + 1; length <= LONGEST_CODE; length++) {
        int code = bits >> (64 - length);
        if (code < codes->ends[length] && code >= 2 * codes->ends[length - 1])
            return (Symbol){length, codes->table[codes->offsets[length] + code]};
    }
    return (Symbol){0};
}

/* Afterwards it holds at least 56 bits: a step's, and the look at the next. */
static inline void refill(Reader *reader) {
    uint64_t word;
    memcpy(&word, reader->next, 8);
    reader->bits |= __builtin_bswap64(word) >> reader->count;
    reader->next += (63 - reader->count) >> 3;
    reader->count |= 56;
}

static inline int16_t value_before(const Reader *reader, size_t end, size_t mask) {
    return constants.signed_values[mask + (reader->bits >> (-end & 63) & mask)];
}

static inline void consume(Reader *reader, size_t bits) {
    reader->bits <<= bits;
    reader->count -= bits;
}

INLINE bool read_level(Reader *reader, const Slot *slot) {
    Symbol size = slot->codes->symbols[reader->bits >> (64 - LOOK)];
    refill(reader);
    if (!size.length && !(size = long_symbol(slot->codes, reader->bits)).length) return false;
    int level =
        *slot->level + value_before(reader, size.length + size.value, (1 << size.value) - 1);
    slot->values[0] = *slot->level = level;
    consume(reader, size.length + size.value);
    return level == (int16_t)level;
}

INLINE bool read_waves(Reader *reader, const Codes *ac, int16_t *values) {
    for (size_t place = 0;;) {
        size_t look = reader->bits >> (64 - LOOK), bits = ac->bits[look];
        const Step *step = &ac->steps[look];
        Step rare;
        refill(reader);
        if (__builtin_expect(!bits, 0)) {
            rare = step_of(long_symbol(ac, reader->bits)), step = &rare;
            if (!(bits = rare.bits)) return false;
        }
        size_t first = place + step->first_advance;
        place += step->advance;
        /* With one symbol, both write to one place, and the second write holds. */
        values[constants.places[place]] = value_before(reader, bits, step->second_mask);
        values[constants.places[first]] = value_before(reader, step->first_bits, step->first_mask);
        if (place >= LAST) {
            /* What follows a block's last coefficient was no AC symbol. */
            consume(reader, first == LAST ? step->first_bits : bits);
            return (first == LAST) | (place == LAST) |
                   ((place >= END_OF_BLOCK) & ((first < LAST) | (first == place)));
        }
        consume(reader, bits);
    }
}

/* Fills in zeroed blocks. It is not inlined, since its loop needs every register. */
static __attribute__((noinline)) bool read_blocks(Reader *shared, const Slot *slot,
                                                  const Slot *end) {
    Reader reader = *shared;
    bool is_sound = true;
    for (; slot < end; slot++) {
        if (!read_level(&reader, slot)) return false;
        is_sound &= read_waves(&reader, slot->codes + 1, slot->values);
    }
    *shared = reader;
    return is_sound;
}

/* Copies a scan up to its next marker, without the zero after each 0xFF, and returns the copy's
 * end. Leaves `scan` after the marker, which is 0 if the file ends first. */
static uint8_t *copy_to_marker(Bytes *scan, uint8_t *copy, int *marker) {
    for (*marker = 0; !*marker;) {
        const uint8_t *found = memchr(scan->at, 0xFF, scan->end - scan->at);
        if (!found || found + 1 == scan->end) break;
        *marker = found[1];
        size_t length = found - scan->at + !*marker;
        memcpy(copy, scan->at, length);
        copy += length, scan->at = found + 2;
    }
    return copy;
}
