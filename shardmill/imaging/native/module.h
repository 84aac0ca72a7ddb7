/* The extension's functions. Each has a slower way to the same result.
 *
 * `decode_jpeg` gives libjpeg's pixels of a sound baseline JPEG. It never judges a file: whatever
 * it declines goes to libjpeg.
 */

#include <Python.h>
#include <immintrin.h>

#define AS_TEXT(...) #__VA_ARGS__
#define TEXT(...) AS_TEXT(__VA_ARGS__)
#define AS_ONE(first, second) first##second
#define JOINED(first, second) AS_ONE(first, second)

#ifdef __clang__
#pragma clang attribute push(__attribute__((target(FEATURES))), apply_to = function)
#else
#pragma GCC push_options
_Pragma(TEXT(GCC target(FEATURES)))
#endif

#include "vectors.h"

#include "jpeg.h"

#include "cells.h"
#include "colours.h"
#include "encoding.h"
#include "measures.h"
#include "png.h"
#include "resize.h"
#include "sums.h"

#ifdef __clang__
#pragma clang attribute pop
#else
#pragma GCC pop_options
#endif

static bool is_channel_count(int channels) {
    return channels == 1 || channels == 3 || channels == 4;
}

static bool is_small_stack(const Py_buffer *stack, Py_ssize_t count, int height, int width,
                           int channels) {
    return height > 0 && height <= MOST_SIDE && width > 0 && width <= MOST_SIDE &&
           (channels == 1 || channels == 3) && stack->len / (height * width * channels) == count;
}

static PyObject *decode_jpeg(PyObject *module, PyObject *arguments) {
    Py_buffer file, pixels;
    int reduction, height, width, channels;
    if (!PyArg_ParseTuple(arguments, "y*iw*(iii)", &file, &reduction, &pixels, &height, &width,
                          &channels))
        return NULL;
    bool fits = (reduction == 1 || reduction == 2 || reduction == 4 || reduction == 8) &&
                is_channel_count(channels) && pixels.len % channels == 0 &&
                pixels.len / channels == (int64_t)height * width;
    bool done = false;
    if (fits) {
        Bytes bytes = {file.buf, (const uint8_t *)file.buf + file.len};
        Py_BEGIN_ALLOW_THREADS done = decode(bytes, reduction, width, height, channels, pixels.buf);
        Py_END_ALLOW_THREADS
    }
    PyBuffer_Release(&file);
    PyBuffer_Release(&pixels);
    return fits ? PyBool_FromLong(done)
                : PyErr_Format(PyExc_ValueError, "no such shape or reduction");
}

static PyObject *encode_each(Encoder *encoder, const uint8_t *pixels, Py_ssize_t count) {
    PyObject *files = PyList_New(count);
    size_t each = encoder->height * encoder->width * encoder->channels;
    for (Py_ssize_t n = 0; files && n < count; n++) {
        size_t length = encode(encoder, pixels + n * each);
        PyObject *file = PyBytes_FromStringAndSize((char *)encoder->file, length);
        if (!file || PyList_SetItem(files, n, file)) Py_CLEAR(files);
    }
    return files;
}

static PyObject *encode_jpegs(PyObject *module, PyObject *arguments) {
    Py_buffer model, stack;
    Py_ssize_t count;
    int height, width, channels;
    if (!PyArg_ParseTuple(arguments, "y*y*(niii)", &model, &stack, &count, &height, &width,
                          &channels))
        return NULL;
    bool fits = is_small_stack(&stack, count, height, width, channels);
    Encoder *encoder = fits ? calloc(1, sizeof *encoder) : NULL;
    if (encoder) encoder->height = height, encoder->width = width, encoder->channels = channels;
    Bytes bytes = {model.buf, (const uint8_t *)model.buf + model.len};
    PyObject *files = !fits ? PyErr_Format(PyExc_ValueError, "no such shape")
                      : encoder && make_encoder(bytes, encoder)
                          ? encode_each(encoder, stack.buf, count)
                          : PyList_New(0);
    free(encoder), PyBuffer_Release(&model), PyBuffer_Release(&stack);
    return files;
}

static PyObject *unfilter_png(PyObject *module, PyObject *arguments) {
    Py_buffer given, pixels;
    int height, width, channels;
    if (!PyArg_ParseTuple(arguments, "y*w*(iii)", &given, &pixels, &height, &width, &channels))
        return NULL;
    int64_t length = (int64_t)width * channels;
    bool done = height > 0 && width > 0 && channels > 0 && channels <= 4 &&
                pixels.len % height == 0 && pixels.len / height == length &&
                given.len == pixels.len + height &&
                unfilter(given.buf, height, length, channels, pixels.buf);
    PyBuffer_Release(&given);
    PyBuffer_Release(&pixels);
    return PyBool_FromLong(done);
}

static bool is_canvas(const Py_buffer *buffer, Canvas canvas, int narrowest) {
    return canvas.height > 0 && canvas.width >= narrowest && canvas.height < LONGEST_SIDE &&
           canvas.width < LONGEST_SIDE && buffer->len == 4 * (int64_t)canvas.height * canvas.width;
}

static bool is_within(double start, double span, int length) {
    return start >= 0 && span > 0 && start + span <= length + 1e-6;
}

static PyObject *resize_window(PyObject *module, PyObject *arguments) {
    Py_buffer from, to;
    Canvas source, target;
    double w[4];
    int smooth;
    if (!PyArg_ParseTuple(arguments, "y*(ii)(dddd)pw*(ii)", &from, &source.height, &source.width, w,
                          w + 1, w + 2, w + 3, &smooth, &to, &target.height, &target.width))
        return NULL;
    source.pixels = from.buf, target.pixels = to.buf;
    bool done = is_canvas(&from, source, STRIP) && is_canvas(&to, target, 1) &&
                is_within(w[0], w[2], source.width) && is_within(w[1], w[3], source.height);
    Py_BEGIN_ALLOW_THREADS done = done && resize(source, w, smooth, target);
    Py_END_ALLOW_THREADS PyBuffer_Release(&from), PyBuffer_Release(&to);
    return PyBool_FromLong(done);
}

static PyObject *to_srgb(PyObject *module, PyObject *arguments) {
    Py_buffer from, shares, levels, to;
    int channels;
    if (!PyArg_ParseTuple(arguments, "y*iy*y*w*", &from, &channels, &shares, &levels, &to))
        return NULL;
    bool fits = (channels == 3 || channels == 4) && from.len / channels * 3 == to.len &&
                shares.len == 3 * 256 * sizeof(__m128i) && levels.len == FULL_LIGHT + 1;
    if (fits) convert_colours(from.buf, to.len / 3, channels, shares.buf, levels.buf, to.buf);
    PyBuffer_Release(&from), PyBuffer_Release(&shares);
    PyBuffer_Release(&levels), PyBuffer_Release(&to);
    return fits ? Py_NewRef(Py_None) : PyErr_Format(PyExc_ValueError, "no such shape");
}

static PyObject *hash_cells(PyObject *module, PyObject *arguments) {
    Py_buffer stack, down, across, hashes;
    Py_ssize_t count;
    int height, width, channels;
    Taps rows, columns;
    if (!PyArg_ParseTuple(arguments, "y*(niii)y*y*w*", &stack, &count, &height, &width, &channels,
                          &down, &across, &hashes))
        return NULL;
    Py_ssize_t each = (Py_ssize_t)height * width * channels, cell = CELLS * sizeof(float);
    bool fits = is_small_stack(&stack, count, height, width, channels) &&
                hashes.len == count * HASH_LENGTH && down.len >= cell * height &&
                across.len >= cell * width && make_taps(down.buf, height, &rows) &&
                make_taps(across.buf, width, &columns);
    for (Py_ssize_t n = 0; fits && n < count; n++)
        make_cells((uint8_t *)stack.buf + n * each, width, channels, &rows, &columns,
                   (uint8_t *)hashes.buf + n * HASH_LENGTH);
    PyBuffer_Release(&stack), PyBuffer_Release(&down);
    PyBuffer_Release(&across), PyBuffer_Release(&hashes);
    return fits ? Py_NewRef(Py_None) : PyErr_Format(PyExc_ValueError, "no such shape");
}

static PyObject *take_pixels(PyObject *module, PyObject *arguments) {
    Py_buffer stack, places, taken;
    Py_ssize_t count, pixels;
    int channels;
    if (!PyArg_ParseTuple(arguments, "y*(nni)y*w*", &stack, &count, &pixels, &channels, &places,
                          &taken))
        return NULL;
    Py_ssize_t each = places.len / sizeof(intptr_t);
    bool fits = is_channel_count(channels) && count > 0 && stack.len / count / channels == pixels &&
                taken.len / count / channels == each;
    for (Py_ssize_t n = 0; fits && n < each; n++) fits = ((size_t *)places.buf)[n] < (size_t)pixels;
    if (fits) gather(stack.buf, count, pixels * channels, channels, places.buf, each, taken.buf);
    PyBuffer_Release(&stack), PyBuffer_Release(&places), PyBuffer_Release(&taken);
    return fits ? Py_NewRef(Py_None) : PyErr_Format(PyExc_ValueError, "no such shape");
}

static PyObject *line_sums(PyObject *module, PyObject *arguments) {
    Py_buffer lines, sums;
    int length, channels;
    if (!PyArg_ParseTuple(arguments, "y*iiw*", &lines, &length, &channels, &sums)) return NULL;
    Py_ssize_t count = sums.len / (SUMS * sizeof(double));
    bool fits = length >= 3 && length <= LONGEST_LINE && is_channel_count(channels) &&
                lines.len == count * 2 * LINES * length * channels;
    if (fits) sum_all_lines(lines.buf, count, length, channels, sums.buf);
    PyBuffer_Release(&lines), PyBuffer_Release(&sums);
    return fits ? Py_NewRef(Py_None) : PyErr_Format(PyExc_ValueError, "no such shape");
}

static PyObject *pixel_sums(PyObject *module, PyObject *arguments) {
    Py_buffer pixels;
    int channels;
    uint64_t sums[4] = {0}, squares[4] = {0}, both[6];
    if (!PyArg_ParseTuple(arguments, "y*i", &pixels, &channels)) return NULL;
    if (is_channel_count(channels)) add_up(pixels.buf, pixels.len, channels, sums, squares);
    PyBuffer_Release(&pixels);
    if (!is_channel_count(channels)) return PyErr_Format(PyExc_ValueError, "no such channels");
    int colours = channels == 1 ? 1 : 3;
    for (int n = 0; n < colours; n++) both[n] = sums[n], both[colours + n] = squares[n];
    return PyBytes_FromStringAndSize((char *)both, 2 * colours * sizeof *both);
}

static PyMethodDef functions[] = {
    {"decode_jpeg", decode_jpeg, METH_VARARGS, NULL},
    {"encode_jpegs", encode_jpegs, METH_VARARGS, NULL},
    {"unfilter_png", unfilter_png, METH_VARARGS, NULL},
    {"resize_window", resize_window, METH_VARARGS, NULL},
    {"to_srgb", to_srgb, METH_VARARGS, NULL},
    {"hash_cells", hash_cells, METH_VARARGS, NULL},
    {"take_pixels", take_pixels, METH_VARARGS, NULL},
    {"line_sums", line_sums, METH_VARARGS, NULL},
    {"pixel_sums", pixel_sums, METH_VARARGS, NULL},
    {0},
};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = TEXT(NAME),
                                 .m_methods = functions};

PyMODINIT_FUNC JOINED(PyInit_, NAME)(void) {
    if (!HAS_FEATURES(__builtin_cpu_supports))
        return PyErr_Format(PyExc_ImportError, "this processor lacks some of " FEATURES);
    make_constants();
    return PyModule_Create(&definition);
}
