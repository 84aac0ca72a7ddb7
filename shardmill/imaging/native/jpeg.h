/* A whole scan, a row of MCUs at a time. An MCU is the blocks of all components at one place. */

#include <stdlib.h>

#include "segments.h"

#include "entropy.h"

#include "blocks.h"

#include "rows.h"

/* MCUs that are read before they are transformed: few enough to stay in the processor's cache. */
enum { GROUP = MOST_BLOCKS / 6 };

typedef struct {
    const Codes *codes;
    int across, down; /* blocks in an MCU */
    int side;         /* samples along a block */
    int level;
    Blocks quantizer; /* in every lane */
    Blocks blocks[2][2 * GROUP / LANES];
    uint8_t *samples, *wide; /* those of the last two rows of MCUs; one row, as wide as luma */
} Plane;

typedef struct {
    Frame frame;
    Plane planes[3];
    Slot slots[MOST_BLOCKS]; /* of a group, in the scan's order */
    int blocks_in_mcu;
    int width, height, channels; /* of the `pixels` */
    uint8_t *pixels;
    size_t stride;
    uint16_t *sums;
    Bytes scan;
    uint8_t *stretch, *stretch_end; /* the scan between two markers */
    int marker, restarts, left;     /* the marker after the stretch, and its MCUs still to come */
    Reader reader;
} Decoder;

static int rounded_up(int number, int by) { return (number + by - 1) / by; }

static bool make_planes(Decoder *d, int reduction, Codes codes[6]) {
    for (int n = 0; n < d->frame.count; n++) {
        const Component *own = &d->frame.components[n];
        Plane *plane = &d->planes[n];
        plane->across = own->across, plane->down = own->down, plane->side = 8 / reduction;
        /* At a smaller scale, the chroma of 4:2:0 is decoded to luma's size and not widened. */
        if (n && reduction > 1 && d->planes[0].down == 2) plane->side *= 2;
        for (int k = 0; k < 64; k++)
            for (int lane = 0; lane < LANES; lane++)
                ((int16_t *)&plane->quantizer)[constants.places[k] + 8 * lane] = own->quantizer[k];
        int same = n && own->dc == own[-1].dc && own->ac == own[-1].ac;
        plane->codes = same ? plane[-1].codes : &codes[2 * n];
        if (!same && !(make_codes(own->dc, true, &codes[2 * n]) &&
                       make_codes(own->ac, false, &codes[2 * n + 1])))
            return false;
    }
    return true;
}

static void make_slots(Decoder *d) {
    Slot *slot = d->slots;
    for (int mcu = 0; mcu < GROUP; mcu++)
        for (Plane *p = d->planes; p < d->planes + d->frame.count; p++)
            for (int y = 0; y < p->down; y++)
                for (int x = mcu * p->across; x < (mcu + 1) * p->across; x++)
                    *slot++ =
                        (Slot){p->codes, &p->level, p->blocks[y][x / LANES].values[0][x % LANES]};
    d->blocks_in_mcu = (slot - d->slots) / GROUP;
}

static void start_stretch(Decoder *d) {
    d->stretch_end = copy_to_marker(&d->scan, d->stretch, &d->marker);
    d->reader = (Reader){0, 0, d->stretch};
    refill(&d->reader);
    d->left = d->frame.restart_interval ? d->frame.restart_interval : INT32_MAX;
    for (int n = 0; n < 3; n++) d->planes[n].level = 0;
}

static ptrdiff_t unread_bits(const Decoder *d) {
    return 8 * (d->stretch_end - d->reader.next) + (ptrdiff_t)d->reader.count;
}

static bool ends_with(const Decoder *d, int marker) {
    return d->marker == marker && unread_bits(d) < 8;
}

static bool read_mcus(Decoder *d, int count) {
    for (const Slot *slot = d->slots; count;) {
        if (!d->left) {
            if (!ends_with(d, RST0 + d->restarts++ % 8)) return false;
            start_stretch(d);
        }
        int mcus = at_most(count, d->left);
        const Slot *end = slot + mcus * d->blocks_in_mcu;
        if (!read_blocks(&d->reader, slot, end) || unread_bits(d) < 0) return false;
        slot = end, d->left -= mcus, count -= mcus;
    }
    return true;
}

static uint8_t *row_of(const Decoder *d, const Plane *plane, int row) {
    return plane->samples + (row & (2 * plane->down * plane->side - 1)) * d->stride;
}

static bool read_row_of_mcus(Decoder *d, int row) {
    int mcus = rounded_up(d->frame.width, 8 * d->planes[0].across);
    for (int start = 0; start < mcus; start += GROUP) {
        int count = at_most(mcus - start, GROUP);
        if (!read_mcus(d, count)) return false;
        for (Plane *p = d->planes; p < d->planes + (d->channels == 1 ? 1 : 3); p++)
            for (int y = 0; y < p->down; y++) {
                uint8_t *to =
                    row_of(d, p, (row * p->down + y) * p->side) + start * p->across * p->side;
                int vectors = rounded_up(count * p->across, LANES);
                if (!transform_blocks(p->blocks[y], vectors, &p->quantizer, p->side, to, d->stride))
                    return false;
            }
    }
    return true;
}

static const uint8_t *chroma_row(Decoder *d, const Plane *plane, int y) {
    const Plane *luma = d->planes;
    int count = rounded_up(d->width, 2), last = rounded_up(d->height, 2) - 1;
    if (luma->across * luma->side == plane->side) return row_of(d, plane, y);
    bool doubles_rows = luma->down == 2;
    int own = doubles_rows ? y / 2 : y, other = own;
    if (doubles_rows) other = y % 2 ? own + (own < last) : own - (own > 0);
    if (plane->side == 1 || count <= 2)
        repeat(row_of(d, plane, own), count, plane->wide);
    else
        widen(row_of(d, plane, own), row_of(d, plane, other), doubles_rows, count, d->sums,
              plane->wide);
    return plane->wide;
}

static void write_row(Decoder *d, int y) {
    uint8_t *pixels = d->pixels + (size_t)y * d->width * d->channels;
    const uint8_t *rows[3] = {row_of(d, d->planes, y)};
    if (d->channels == 1) {
        memcpy(pixels, rows[0], d->width);
        return;
    }
    for (int n = 1; n < 3; n++) rows[n] = chroma_row(d, &d->planes[n], y);
    to_rgb(rows, d->width, d->channels, pixels);
}

static bool read_scan(Decoder *d) {
    int each = d->planes[0].down * d->planes[0].side, rows = rounded_up(d->height, each);
    make_slots(d);
    start_stretch(d);
    for (int row = 0, y = 0; row < rows; row++) {
        if (!read_row_of_mcus(d, row)) return false;
        /* The last row of pixels waits for the chroma below it. */
        for (; y < (row + 1 < rows ? (row + 1) * each - 1 : d->height); y++) write_row(d, y);
    }
    return ends_with(d, EOI);
}

/* Fills in the pixels at 1/`reduction` of the size, or returns false to leave the file to libjpeg:
 * where it has any flaw, is of a rare kind, or does not have that size. */
static bool decode(Bytes file, int reduction, int width, int height, int channels,
                   uint8_t *pixels) {
    Decoder d = {.width = width, .height = height, .channels = channels, .pixels = pixels};
    if (!read_segments(&file, &d.frame) || (channels > 1 && d.frame.count == 1)) return false;
    if (width != rounded_up(d.frame.width, reduction)) return false;
    if (height != rounded_up(d.frame.height, reduction)) return false;
    d.scan = file, d.stride = (width + 2 * PIECE) | 63, d.stride += 1;
    enum { ROWS = 2 * 16 + 1 }; /* of a plane's `samples`, and its `wide` one */
    size_t length = file.end - file.at;
    Codes *codes = malloc(6 * sizeof(Codes));
    uint8_t *samples = calloc(3 * ROWS + 2, d.stride);
    d.stretch = malloc(length + SLACK);
    bool done = codes && samples && d.stretch && make_planes(&d, reduction, codes);
    if (done) {
        for (int n = 0; n < 3; n++) {
            d.planes[n].wide = samples + n * ROWS * d.stride;
            d.planes[n].samples = d.planes[n].wide + d.stride;
        }
        d.sums = (uint16_t *)(samples + 3 * ROWS * d.stride);
        done = read_scan(&d);
    }
    free(codes), free(samples), free(d.stretch);
    return done;
}
