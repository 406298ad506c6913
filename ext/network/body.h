/* The loops of network.h, compiled once for each instruction set.
 *
 * The including file defines LOOPS, TARGET, FLOATS, TILE_VECTORS, FUSED, and the type vf with its
 * four operations. Only the product uses vf: the compiler makes vectors of the other loops.
 */
#include <math.h>
#include <string.h>

#include "network.h"
#include "product.h"

#define REACH 5.0f /* as in _table/scaled.py */
#define PI 3.14159265358979f

/* The sine and cosine, within 1e-6 for small angles, from Taylor's series of the half angle. */
TARGET TL_INLINE float sine(float angle, float *cosine) {
    const float turns = angle * (0.5f / PI), whole = 12582912.0f; /* 1.5 * 2^23 rounds to 1 */
    const float x = PI * (turns - ((turns + whole) - whole)), xx = x * x;
    float s = FUSED(xx, -1.0f / 39916800, 1.0f / 362880);
    float c = FUSED(xx, -1.0f / 3628800, 1.0f / 40320);
    s = FUSED(xx, FUSED(xx, FUSED(xx, s, -1.0f / 5040), 1.0f / 120), -1.0f / 6);
    c = FUSED(xx, FUSED(xx, FUSED(xx, c, -1.0f / 720), 1.0f / 24), -0.5f);
    s = FUSED(x * xx, s, x);
    *cosine = FUSED(-2 * s, s, 1.0f);
    return 2 * s * FUSED(xx, c, 1.0f);
}

TARGET TL_INLINE double cell(const char *row, int is_double, int32_t column) {
    return is_double ? ((const double *)row)[column] : ((const float *)row)[column];
}

/* Centring is in float64, where a number far from 0 keeps its last digits. */
TARGET TL_INLINE void read_numbers(const tl_inputs *in, const char *row, int is_double, float *x) {
    enum { RUN = 64 };
    const ptrdiff_t count = in->n_numbers;
    double cells[RUN];
    for (ptrdiff_t start = 0; start < count; start += RUN) {
        const ptrdiff_t size = count - start < RUN ? count - start : RUN;
        const double *centres = in->centres + start, *spreads = in->spreads + start;
        for (ptrdiff_t j = 0; j < size; j++) {
            const int32_t gap_slot = in->gap_slots[start + j];
            cells[j] = cell(row, is_double, in->numbers[start + j]);
            if (gap_slot >= 0) x[gap_slot] = cells[j] != cells[j];
        }
        for (ptrdiff_t j = 0; j < size; j++) cells[j] = (cells[j] - centres[j]) / spreads[j];
        for (ptrdiff_t j = 0; j < size; j++) cells[j] = cells[j] > 1e6 ? 1e6 : cells[j];
        for (ptrdiff_t j = 0; j < size; j++) cells[j] = cells[j] < -1e6 ? -1e6 : cells[j];
        for (ptrdiff_t j = 0; j < size; j++) x[start + j] = (float)cells[j];
    }
    for (ptrdiff_t j = 0; j < count; j++) x[j] = x[j] == x[j] ? x[j] : 0;
    for (ptrdiff_t j = 0; j < count; j++) x[j] /= sqrtf(1 + x[j] * x[j] * (1 / (REACH * REACH)));
}

TARGET TL_INLINE int32_t slot_of(const tl_inputs *in, ptrdiff_t j, const char *row, int is_double) {
    const int32_t gap = in->starts[j + 1] - in->starts[j] - 1;
    const double offset = cell(row, is_double, in->coded[j]) - in->lows[j];
    return in->slots[in->starts[j] + (offset >= 0 && offset < gap ? (int32_t)offset : gap)];
}

/* Write row i's inputs and, when learning, what the gradient of their own weights will need. */
TARGET TL_INLINE void read_row(const tl_network *net, const tl_batch *batch, ptrdiff_t i) {
    const tl_inputs *in = &net->inputs;
    const ptrdiff_t width = net->sizes[0], n_sines = in->n_sines;
    const char *row = batch->values + batch->rows[i] * batch->row_bytes;
    const float *scales = net->weights, *frequencies = scales + width;
    const float *phases = frequencies + n_sines;
    float *x = batch->signals[0] + i * tl_stride(width), *__restrict sines = x + width - n_sines;
    memset(x + in->n_numbers, 0, sizeof(float) * (size_t)(width - n_sines - in->n_numbers));
    read_numbers(in, row, batch->is_double, x);
    for (ptrdiff_t j = 0; j < in->n_coded; j++) {
        const int32_t slot = slot_of(in, j, row, batch->is_double);
        if (slot >= 0) x[slot] = 1;
    }
    for (ptrdiff_t j = 0; j < in->n_embedded; j++) {
        const int32_t slot = slot_of(in, in->n_coded + j, row, batch->is_double);
        if (batch->terms) batch->embedded[i * in->n_embedded + j] = slot;
        if (slot >= 0)
            memcpy(x + in->n_plain + j * TL_EMBEDDING,
                   net->weights + net->embeddings_start + (ptrdiff_t)slot * TL_EMBEDDING,
                   sizeof(float) * TL_EMBEDDING);
    }
    for (ptrdiff_t j = 0; j < n_sines; j++) sines[j] = x[in->sines[j]];
    if (batch->terms) {
        float *terms = batch->terms + i * net->embeddings_start;
        float *__restrict by_frequency = terms + width;
        float *__restrict by_phase = by_frequency + n_sines;
        for (ptrdiff_t j = 0; j < n_sines; j++) {
            const float z = sines[j];
            float cosine;
            sines[j] = sine(FUSED(frequencies[j], z, phases[j]), &cosine);
            by_phase[j] = cosine;
            by_frequency[j] = cosine * z;
        }
        memcpy(terms, x, sizeof(float) * (size_t)width);
    } else {
        float cosine;
        for (ptrdiff_t j = 0; j < n_sines; j++)
            sines[j] = sine(FUSED(frequencies[j], sines[j], phases[j]), &cosine);
    }
    for (ptrdiff_t j = 0; j < width; j++) x[j] *= scales[j];
    x[width] = 1;
}

TARGET TL_INLINE void activate(const tl_network *net, const tl_batch *batch, ptrdiff_t layer,
                               ptrdiff_t i) {
    const ptrdiff_t size = net->sizes[layer];
    float *__restrict units = batch->signals[layer] + i * tl_stride(size), cosine;
    if (net->has_sine_units) {
        for (ptrdiff_t j = 0; j < size; j++) units[j] = sine(units[j], &cosine);
    } else if (batch->masks) {
        const float *mask = batch->masks + batch->mask_starts[i * TL_MOST_LAYERS + layer];
        for (ptrdiff_t j = 0; j < size; j++) {
            const float kept = units[j] * mask[j];
            units[j] = kept > 0 ? kept : 0;
        }
    } else {
        for (ptrdiff_t j = 0; j < size; j++) units[j] = units[j] > 0 ? units[j] : 0;
    }
    units[size] = 1;
}

TARGET static void forward(const tl_network *net, const tl_batch *batch, ptrdiff_t first,
                           ptrdiff_t stop, ptrdiff_t depth) {
    for (ptrdiff_t i = first, ahead = first; i < stop; i++) {
        for (; ahead < stop && ahead < i + 8; ahead++) { /* the rows lie far apart */
            const char *row = batch->values + batch->rows[ahead] * batch->row_bytes;
            for (ptrdiff_t byte = 0; byte < batch->row_bytes && byte < 512; byte += 4 * TL_LINE)
                tl_prefetch(row + byte);
            tl_prefetch(row + batch->row_bytes - 1);
            if (batch->labels) tl_prefetch(batch->labels + batch->rows[ahead]);
        }
        read_row(net, batch, i);
    }
    for (ptrdiff_t layer = 0; layer < depth; layer++) {
        const ptrdiff_t from = tl_stride(net->sizes[layer]), to = tl_stride(net->sizes[layer + 1]);
        multiply((tl_product){stop - first, net->sizes[layer + 1], net->sizes[layer] + 1,
                              batch->signals[layer] + first * from, from, 1,
                              net->weights + net->starts[layer], to,
                              batch->signals[layer + 1] + first * to, to, 0});
        if (layer + 1 < net->n_layers)
            for (ptrdiff_t i = first; i < stop; i++) activate(net, batch, layer + 1, i);
    }
}

TARGET TL_INLINE void score_errors(const tl_network *net, const tl_batch *batch, ptrdiff_t i) {
    const ptrdiff_t n_classes = net->sizes[net->n_layers], start = i * tl_stride(n_classes);
    const float *scores = batch->signals[net->n_layers] + start;
    const float weight = batch->row_weights ? batch->row_weights[batch->rows[i]] : 1;
    float *errors = batch->errors[net->n_layers] + start, top = scores[0], sum = 0;
    for (ptrdiff_t j = 1; j < n_classes; j++) top = scores[j] > top ? scores[j] : top;
    /* A chance below e^-25 is none, and would lead to slow subnormal numbers. */
    for (ptrdiff_t j = 0; j < n_classes; j++)
        sum += errors[j] = scores[j] - top > -25 ? expf(scores[j] - top) : 0;
    for (ptrdiff_t j = 0; j < n_classes; j++) errors[j] *= weight / sum;
    errors[batch->labels[batch->rows[i]]] -= weight;
}

TARGET TL_INLINE void input_errors(const tl_network *net, const tl_batch *batch, ptrdiff_t i) {
    const ptrdiff_t width = net->sizes[0], n_sines = net->inputs.n_sines;
    const float *scales = net->weights;
    float *__restrict errors = batch->errors[0] + i * tl_stride(width);
    float *__restrict terms = batch->terms + i * net->embeddings_start;
    for (ptrdiff_t j = 0; j < width; j++) {
        terms[j] *= errors[j];
        errors[j] *= scales[j];
    }
    for (ptrdiff_t j = 0; j < n_sines; j++) terms[width + j] *= errors[width - n_sines + j];
    for (ptrdiff_t j = 0; j < n_sines; j++)
        terms[width + n_sines + j] *= errors[width - n_sines + j];
}

/* Write the errors of a layer's inputs from `column` to `end`, given those of its outputs. */
TARGET TL_INLINE void pass_back(const tl_network *net, const tl_batch *batch, ptrdiff_t first,
                                ptrdiff_t stop, ptrdiff_t layer, ptrdiff_t column, ptrdiff_t end) {
    const ptrdiff_t from = tl_stride(net->sizes[layer + 1]), to = tl_stride(net->sizes[layer]);
    multiply((tl_product){stop - first, end - column, net->sizes[layer + 1],
                          batch->errors[layer + 1] + first * from, from, 1,
                          batch->transposed[layer] + column, to,
                          batch->errors[layer] + first * to + column, to, 0});
}

TARGET static void backward(const tl_network *net, const tl_batch *batch, ptrdiff_t first,
                            ptrdiff_t stop) {
    const float kept_factor = batch->kept_factor;
    for (ptrdiff_t i = first; i < stop; i++) score_errors(net, batch, i);
    for (ptrdiff_t layer = net->n_layers - 1; layer > 0; layer--) {
        const ptrdiff_t size = net->sizes[layer];
        pass_back(net, batch, first, stop, layer, 0, size);
        for (ptrdiff_t i = first; i < stop; i++) {
            const float *units = batch->signals[layer] + i * tl_stride(size);
            float *__restrict errors = batch->errors[layer] + i * tl_stride(size);
            for (ptrdiff_t j = 0; j < size; j++) {
                const float error = errors[j];
                errors[j] = units[j] > 0 ? error : 0;
            }
            for (ptrdiff_t j = 0; kept_factor != 1 && j < size; j++) errors[j] *= kept_factor;
        }
    }
    /* The 0/1 slots have no weights of their own to learn, so they need no errors. */
    const ptrdiff_t after_slots = net->inputs.n_plain / TL_LINE * TL_LINE;
    const ptrdiff_t n_numbers = net->inputs.n_numbers;
    pass_back(net, batch, first, stop, 0, 0, n_numbers < after_slots ? n_numbers : after_slots);
    if (net->inputs.n_plain < net->sizes[0] || n_numbers > after_slots)
        pass_back(net, batch, first, stop, 0, after_slots, net->sizes[0]);
    for (ptrdiff_t i = first; i < stop; i++) input_errors(net, batch, i);
}

TARGET static void differentiate(const tl_network *net, const tl_batch *batch, ptrdiff_t first,
                                 ptrdiff_t stop, float *gradient) {
    const tl_inputs *in = &net->inputs;
    const ptrdiff_t start = net->embeddings_start;
    const float one = 1;
    for (ptrdiff_t layer = 0; layer < net->n_layers; layer++) {
        const ptrdiff_t from = tl_stride(net->sizes[layer]), to = tl_stride(net->sizes[layer + 1]);
        multiply((tl_product){net->sizes[layer] + 1, net->sizes[layer + 1], stop - first,
                              batch->signals[layer] + first * from, 1, from,
                              batch->errors[layer + 1] + first * to, to,
                              gradient + net->starts[layer], to, 0});
    }
    multiply((tl_product){1, net->sizes[0] + 2 * in->n_sines, stop - first, &one, 0, 0,
                          batch->terms + first * start, start, gradient, 0, 0});
    memset(gradient + start, 0, sizeof(float) * (size_t)(net->starts[0] - start));
    for (ptrdiff_t i = first; i < stop; i++)
        for (ptrdiff_t j = 0; j < in->n_embedded; j++) {
            const ptrdiff_t slot = batch->embedded[i * in->n_embedded + j];
            const float *errors =
                batch->errors[0] + i * tl_stride(net->sizes[0]) + in->n_plain + j * TL_EMBEDDING;
            for (int k = 0; slot >= 0 && k < TL_EMBEDDING; k++)
                gradient[start + slot * TL_EMBEDDING + k] += errors[k];
        }
}

/* Kingma and Ba 2015; Loshchilov and Hutter 2019. `rate` holds the correction of the bias. */
TARGET static void descend(const tl_network *net, const tl_adam adam, ptrdiff_t start,
                           ptrdiff_t stop) {
    enum { RUN = 256 };
    float slopes[RUN];
    for (; start < stop; start += RUN) {
        const ptrdiff_t count = stop - start < RUN ? stop - start : RUN;
        float *__restrict weights = net->weights + start, *__restrict means = adam.means + start;
        float *__restrict squares = adam.squares + start;
        float *__restrict average = adam.average + start;
        /* The small term keeps a dead unit's moments from sinking into subnormal numbers. */
        for (ptrdiff_t j = 0; j < count; j++) slopes[j] = adam.gradients[start + j] + 1e-12f;
        for (ptrdiff_t part = 1; part < adam.n_parts; part++) {
            const float *gradient = adam.gradients + part * net->starts[net->n_layers] + start;
            for (ptrdiff_t j = 0; j < count; j++) slopes[j] += gradient[j];
        }
        for (ptrdiff_t j = 0; j < count; j++) {
            const float mean = FUSED(adam.momentum, means[j], slopes[j]);
            const float square = FUSED(adam.squares_momentum, squares[j], slopes[j] * slopes[j]);
            const float weight =
                FUSED(adam.shrinkage, weights[j], -adam.rate * mean / (sqrtf(square) + 1e-6f));
            average[j] = FUSED(adam.newest_share, weight - average[j], average[j]);
            means[j] = mean, squares[j] = square, weights[j] = weight;
        }
    }
}

/* A part is the same rows of each layer in every step, so its moments stay in one core's cache. */
TARGET static void update(const tl_network *net, const tl_batch *batch, const tl_adam *adam,
                          ptrdiff_t part) {
    const tl_inputs *in = &net->inputs;
    tl_adam step = *adam;
    for (ptrdiff_t layer = 0; layer < net->n_layers; layer++) {
        const ptrdiff_t fan_in = net->sizes[layer], fan_out = net->sizes[layer + 1];
        const ptrdiff_t to = tl_stride(fan_out), start = net->starts[layer];
        const ptrdiff_t n_lines = (fan_in + TL_LINE / 2) / TL_LINE;
        const ptrdiff_t first = n_lines * part / adam->n_parts * TL_LINE;
        const ptrdiff_t stop =
            part + 1 == adam->n_parts ? fan_in + 1 : n_lines * (part + 1) / adam->n_parts * TL_LINE;
        step.rate = layer ? adam->rate : adam->rate * adam->first_rate;
        for (ptrdiff_t i = first; i < stop; i++) {
            step.shrinkage = i < fan_in ? adam->shrinkage : 1; /* biases do not decay */
            descend(net, step, start + i * to, start + i * to + fan_out);
        }
        for (ptrdiff_t j = 0; j < fan_out; j++) {
            const float *column = net->weights + start + j;
            float *__restrict row = batch->transposed[layer] + j * tl_stride(fan_in);
            for (ptrdiff_t i = first; i < stop; i++) row[i] = column[i * to];
        }
    }
    if (part) return;
    descend(net, step = *adam, net->embeddings_start, net->starts[0]);
    /* The 0/1 slots keep their scales, which would fade before a rare rule on them is found. */
    step.shrinkage = 1;
    descend(net, step, 0, in->n_numbers);
    descend(net, step, in->n_plain, net->sizes[0] + 2 * in->n_sines);
}

const tl_network_loops LOOPS = {multiply, forward, backward, differentiate, update};
