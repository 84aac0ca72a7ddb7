/* The segments of a JPEG before its scan. Whatever is not plain baseline is declined. */

#include <stdbool.h>
#include <stdint.h>

enum { SOF0 = 0xC0, DHT = 0xC4, RST0 = 0xD0, EOI = 0xD9, SOS = 0xDA, DQT = 0xDB, DRI = 0xDD };
enum { APP0 = 0xE0, COM = 0xFE, LONGEST_CODE = 16 };

typedef struct {
    const uint8_t *at, *end;
} Bytes;

typedef struct {
    int id, across, down; /* the last two count its blocks in an MCU */
    int quantizer_number;
    const uint8_t *quantizer; /* 64 steps, in zigzag order */
    const uint8_t *dc, *ac;   /* the number of codes of each length, then their symbols */
} Component;

typedef struct {
    int width, height, count, restart_interval;
    Component components[3];
    const uint8_t *quantizers[4], *codes[2][4];
} Frame;

static int two_bytes(const uint8_t *at) { return at[0] << 8 | at[1]; }

static bool read_quantizers(Bytes body, Frame *frame) {
    for (; body.end - body.at >= 65 && body.at[0] < 4; body.at += 65)
        frame->quantizers[body.at[0]] = body.at + 1;
    return body.at == body.end;
}

static bool read_codes(Bytes body, Frame *frame) {
    while (body.end - body.at > LONGEST_CODE) {
        int kind = body.at[0] >> 4, number = body.at[0] & 15, symbols = 0;
        for (int length = 1; length <= LONGEST_CODE; length++) symbols += body.at[length];
        if (kind > 1 || number > 3 || symbols > 256 || body.end - body.at <= LONGEST_CODE + symbols)
            return false;
        frame->codes[kind][number] = body.at + 1;
        body.at += 1 + LONGEST_CODE + symbols;
    }
    return body.at == body.end;
}

/* Takes grey, 4:4:4, 4:2:2 and 4:2:0. */
static bool read_frame(Bytes body, Frame *frame) {
    const uint8_t *at = body.at;
    if (frame->count || body.end - at < 6 || at[0] != 8 || (at[5] != 1 && at[5] != 3)) return false;
    if (body.end - at != 6 + 3 * at[5]) return false;
    frame->height = two_bytes(at + 1), frame->width = two_bytes(at + 3), frame->count = at[5];
    for (int n = 0; n < frame->count; n++) {
        int id = at[6 + 3 * n], blocks = at[7 + 3 * n], quantizer = at[8 + 3 * n];
        bool is_luma = n == 0 && frame->count == 3;
        if (quantizer > 3 || !(blocks == 0x11 || (is_luma && (blocks == 0x21 || blocks == 0x22))))
            return false;
        frame->components[n] = (Component){id, blocks >> 4, blocks & 15, quantizer, 0, 0, 0};
    }
    return frame->width && frame->height;
}

/* Takes one scan of all coefficients of all components. */
static bool read_scan_header(Bytes body, Frame *frame) {
    const uint8_t *at = body.at;
    if (!frame->count || body.end - at != 4 + 2 * frame->count || *at++ != frame->count)
        return false;
    for (int n = 0; n < frame->count; n++, at += 2) {
        Component *own = &frame->components[n];
        if (at[0] != own->id || (n && own->id <= own[-1].id) || at[1] & ~0x33) return false;
        own->quantizer = frame->quantizers[own->quantizer_number];
        own->dc = frame->codes[0][at[1] >> 4], own->ac = frame->codes[1][at[1] & 15];
        if (!own->quantizer || !own->dc || !own->ac) return false;
    }
    return at[0] == 0 && at[1] == 63 && at[2] == 0;
}

/* Fills in a zeroed frame, and leaves `file` at the first byte of the scan. */
static bool read_segments(Bytes *file, Frame *frame) {
    if (file->end - file->at < 2 || two_bytes(file->at) != 0xFFD8) return false;
    for (file->at += 2; file->end - file->at >= 4 && file->at[0] == 0xFF;) {
        int marker = file->at[1], length = two_bytes(file->at + 2);
        if (length < 2 || length > file->end - file->at - 2) return false;
        Bytes body = {file->at + 4, file->at + 2 + length};
        file->at = body.end;
        if (marker == SOS) return read_scan_header(body, frame);
        if (marker == DRI && length == 4) {
            frame->restart_interval = two_bytes(body.at);
        } else if (!(marker == DQT    ? read_quantizers(body, frame)
                     : marker == DHT  ? read_codes(body, frame)
                     : marker == SOF0 ? read_frame(body, frame)
                                      : marker == COM || (marker & 0xF0) == APP0)) {
            return false;
        }
    }
    return false;
}
