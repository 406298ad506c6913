/* Part of body.h: a filter for wide rows, on 8-bit codes. It does four times the products of the
 * float32 tile in each instruction, with a wider margin, so its hits go on to estimates.h.
 *
 * A row, taken from the leaf's centre, is its own step times a vector w, and its code is w rounded.
 * With e the norm of what rounding lost,
 *
 *     w_q . w_p  <=  code_q . code_p  +  e_q |w_p|  +  (|w_q| + e_q) e_p,
 *
 * which bounds t = |p|^2 / 2 - q.p from below (see tile.h). The step keeps every CHUNK of a code
 * within norm 181, so by Cauchy-Schwarz a chunk's dot product fits in 16 bits, whatever the partial
 * sums wrap around to. The chunks' products are shifted down and added, in 16 bits too.
 */

enum {
    WORDS = 2 * FLOATS,    /* 16-bit sums in a vector: one row each, two features at a time */
    CODE_ROWS = 2 * WORDS, /* in a panel */
    PAIRS = TL_CHUNK / 2,
    LARGEST_CODE = 90,     /* two products of a code and an offset code still fit in 16 bits */
    CENTRE_SAMPLE = 32
};

typedef struct {
    float step, norm2; /* in the leaf's units; a step of 0 marks a row too far out to encode */
    float length, error; /* |w| and e, rounded up */
} coding;

/* Covers the rounding of float32 sums over a row, and of the few operations after them. */
INLINE float shrinkage(ptrdiff_t width) { return 1 - (float)(width + 64) * FLT_EPSILON; }

/* Leave a row's code in `values`, as whole floats. */
TARGET static coding encode(const tl_leaf *leaf, const void *row, int is_double, ptrdiff_t width,
                            float *values) {
    const ptrdiff_t padded = chunks_of(width) * TL_CHUNK;
    if (is_double) centre_row(row, 1, width, leaf->centre, leaf->scale, values);
    else centre_row(row, 0, width, leaf->centre, leaf->scale, values);

    float norm2 = 0, heaviest = 0;
    vf least = vf_set(0), most = vf_set(0);
    for (const float *chunk = values; chunk < values + padded; chunk += TL_CHUNK) {
        vf squares = vf_set(0);
        TL_UNROLL for (int f = 0; f < TL_CHUNK; f += FLOATS) {
            const vf value = vf_load(chunk + f);
            squares = vf_fma(value, value, squares);
            least = vf_min(least, value), most = vf_max(most, value);
        }
        const float sum = vf_sum(squares);
        norm2 += sum, heaviest = sum > heaviest ? sum : heaviest;
    }
    if (!(norm2 < 1e24f)) {
        memset(values, 0, (size_t)padded * sizeof(float));
        return (coding){0, 0, 0, 0};
    }
    const float by_value = -vf_least(vf_min(least, vf_sub(vf_set(0), most))) / LARGEST_CODE;
    const float by_chunk = sqrtf(heaviest) / 176.9f; /* rounding adds at most 4 to the norm */
    const float step = (by_value > by_chunk ? by_value : by_chunk) + 1e-14f;

    const vf inverse = vf_set(1 / step), whole = vf_set(1.5f * (1 << 23));
    vf lost[2] = {vf_set(0), vf_set(0)};
    for (ptrdiff_t f = 0; f < padded; f += 2 * FLOATS)
        TL_UNROLL for (int i = 0; i < 2; i++) {
            const vf value = vf_load(values + f + i * FLOATS);
            const vf code = vf_sub(vf_fma(value, inverse, whole), whole);
            const vf rest = vf_sub(code, vf_fma(value, inverse, vf_set(0)));
            lost[i] = vf_fma(rest, rest, lost[i]);
            vf_store(values + f + i * FLOATS, code);
        }
    const float length = sqrtf(norm2) / step * 1.01f + 0.01f;
    const float error = sqrtf(vf_sum(lost[0]) + vf_sum(lost[1])) * 1.01f + length * 1e-6f;
    return (coding){step, norm2 * shrinkage(width), length, error};
}

/* Centre a leaf on the mean of a few of its rows, and scale it by the first row's extent. */
INLINE void place(tl_leaf *leaf, const tl_rows *rows, double *centre) {
    double extent = 0;
    memset(centre, 0, (size_t)rows->width * sizeof(double));
    for (ptrdiff_t i = 0; i < CENTRE_SAMPLE; i++) {
        const void *row = tl_row(rows, leaf->ids[i * leaf->count / CENTRE_SAMPLE]);
        for (ptrdiff_t f = 0; f < rows->width; f++)
            centre[f] += tl_value(row, rows->is_double, f) / CENTRE_SAMPLE;
    }
    for (ptrdiff_t f = 0; f < rows->width; f++) {
        centre[f] = fabs(centre[f]) < 1e300 ? centre[f] : 0;
        const double value = tl_value(tl_row(rows, leaf->ids[0]), rows->is_double, f);
        extent = fabs(value - centre[f]) > extent ? fabs(value - centre[f]) : extent;
    }
    leaf->centre = centre;
    leaf->scale = extent > 1e-140 && extent < 1e140 ? 1 / extent : 1;
}

/* `panels` gets each row's half squared norm and then each row's step. A panel of `codes` holds, for
 * each pair of features, those two bytes of each of its rows. */
TARGET static void pack_codes(tl_leaf *leaf, const tl_rows *rows, void *memory) {
    const ptrdiff_t width = rows->width, n_pairs = (width + 1) / 2, room = tl_strips(leaf->count);
    const ptrdiff_t padded = chunks_of(width) * TL_CHUNK;
    float *halves = tl_aligned(memory), *steps = halves + room, *values = steps + room;
    uint8_t *bytes = (uint8_t *)(values + padded), *codes = bytes + padded;
    place(leaf, rows, (double *)(codes + room * n_pairs * 2));
    leaf->panels = halves, leaf->codes = codes;
    leaf->code_length = leaf->code_error = 0;
    for (ptrdiff_t i = 0; i < room; i++) {
        const void *row = tl_row(rows, leaf->ids[i < leaf->count ? i : 0]);
        const coding coded = encode(leaf, row, rows->is_double, width, values);
        /* Padding is never a hit, and a row without a code is always one. */
        halves[i] = i >= leaf->count ? INFINITY : coded.step ? coded.norm2 / 2 : -FLT_MAX;
        steps[i] = coded.step;
        if (coded.length > leaf->code_length) leaf->code_length = coded.length;
        if (coded.error > leaf->code_error) leaf->code_error = coded.error;
        for (ptrdiff_t f = 0; f < padded; f++) bytes[f] = (uint8_t)((int)values[f] + CODE_OFFSET);
        uint8_t *column = codes + 2 * (i / CODE_ROWS * CODE_ROWS * n_pairs + i % CODE_ROWS);
        for (ptrdiff_t pair = 0; pair < n_pairs; pair++)
            memcpy(column + 2 * CODE_ROWS * pair, bytes + 2 * pair, 2);
    }
}

/* The queries as the tile reads them. For each chunk a lane has the sum to start from, which undoes
 * CODE_OFFSET, and then its pairs of codes; each is 16 bits written twice, to be broadcast. */
typedef struct {
    const uint32_t *words[TL_LANES];
    float slope[TL_LANES], margin[TL_LANES]; /* t >= half + step * (slope * total + margin) */
    ptrdiff_t n_pairs;
    int shift;
} coded_lanes;

INLINE void prepare_codes(coded_lanes *c, filter *f, tl_block *block, uint64_t lanes,
                          const tl_leaf *leaf) {
    const tl_rows *queries = &block->walked.queries;
    const ptrdiff_t n_chunks = chunks_of(queries->width);
    float *values = block->centred;
    uint32_t *words = (uint32_t *)(values + n_chunks * TL_CHUNK);
    c->n_pairs = (queries->width + 1) / 2;
    for (c->shift = 0; (ptrdiff_t)1 << c->shift < n_chunks;) c->shift++;
    f->half_scale2 = leaf->scale * leaf->scale / 2;
    f->slope = 1 / f->half_scale2;
    /* Independent errors would add up to a share of their bound: allow four standard deviations. */
    const double likely = 1 + 3 / sqrt((double)queries->width);
    for (; lanes; lanes &= lanes - 1) {
        const int lane = tl_lowest_bit(lanes);
        const coding q =
            encode(leaf, block->walked.query[lane], queries->is_double, queries->width, values);
        c->words[lane] = words;
        for (ptrdiff_t chunk = 0; chunk < n_chunks; chunk++, words += PAIRS + 1) {
            int32_t sum = 0;
            for (int pair = 0; pair < PAIRS; pair++) {
                const int32_t a = (int32_t)values[chunk * TL_CHUNK + 2 * pair];
                const int32_t b = (int32_t)values[chunk * TL_CHUNK + 2 * pair + 1];
                const uint32_t both = ((uint32_t)a & 255) | ((uint32_t)b & 255) << 8;
                words[pair + 1] = both | both << 16;
                sum += a + b;
            }
            words[0] = ((uint32_t)(-CODE_OFFSET * sum) & 65535) * 65537;
        }
        const float doubt = q.error * leaf->code_length + (q.length + q.error) * leaf->code_error;
        c->slope[lane] = -q.step * (float)(1 << c->shift);
        c->margin[lane] = -q.step * (doubt + (float)(n_chunks << c->shift));
        f->doubt[lane] = -c->margin[lane] * likely * f->slope;
        f->offset[lane] = q.step ? block->slack + (1e-30 - q.norm2) / 2 / f->half_scale2 : INFINITY;
        f->threshold[lane] = threshold_of(f, block, lane);
    }
}

/* Bound t for `n_rows` lanes by the panel that starts at row `start`; returns the lanes with hits.
 * Meanwhile fetch an eighth of a later panel, from `ahead` on. */
INLINE int code_tile(const int n_rows, const coded_lanes *c, const filter *f, const uint8_t *lane,
                     const tl_leaf *leaf, ptrdiff_t start, const uint8_t *ahead,
                     float values[][TL_STRIP]) {
    const uint8_t *codes = leaf->codes + 2 * start * c->n_pairs;
    const uint32_t *words[CODE_LANES];
    int16_t totals[CODE_LANES][CODE_ROWS] = {{0}};
    TL_UNROLL for (int r = 0; r < n_rows; r++) words[r] = c->words[lane[r]];
    for (ptrdiff_t left = c->n_pairs, at = 0; left > 0; left -= PAIRS) {
        vw sum[CODE_LANES][2];
        TL_UNROLL for (int r = 0; r < n_rows; r++) sum[r][0] = sum[r][1] = vw_repeat(words[r][at]);
        TL_UNROLL for (int i = 0; i < CODE_ROWS / 8; i++, ahead += 64) tl_prefetch_far(ahead);
        for (const ptrdiff_t last = at++ + (left < PAIRS ? left : PAIRS); at <= last; at++) {
            const vb rows[2] = {vb_load(codes), vb_load(codes + 2 * WORDS)};
            codes += 2 * CODE_ROWS;
            TL_UNROLL for (int r = 0; r < n_rows; r++) {
                const vb query = vb_repeat(words[r] + at);
                TL_UNROLL for (int v = 0; v < 2; v++) {
                    sum[r][v] = vw_add_products(sum[r][v], rows[v], query);
                    TL_IN_REGISTER(sum[r][v]);
                }
            }
        }
        TL_UNROLL for (int r = 0; r < n_rows; r++)
            TL_UNROLL for (int v = 0; v < 2; v++)
                vw_add_shifted(totals[r] + v * WORDS, sum[r][v], c->shift);
    }
    const float *halves = leaf->panels + start, *steps = halves + tl_strips(leaf->count);
    int hit = 0;
    TL_UNROLL for (int r = 0; r < n_rows; r++) {
        const vf slope = vf_set(c->slope[lane[r]]), margin = vf_set(c->margin[lane[r]]);
        vf least = vf_set(INFINITY);
        TL_UNROLL for (int i = 0; i < CODE_ROWS; i += FLOATS) {
            const vf product = vf_fma(vf_load_words(totals[r] + i), slope, margin);
            const vf t = vf_fma(product, vf_load(steps + i), vf_load(halves + i));
            vf_store(values[r] + start % TL_STRIP + i, t);
            least = vf_min(least, t);
        }
        hit |= (vf_at_most(least, vf_set(f->threshold[lane[r]])) != 0) << r;
    }
    return hit;
}

INLINE void code_strip(const int n_rows, const coded_lanes *c, filter *f, tl_block *block,
                       const uint8_t *lane, const tl_leaf *leaf, ptrdiff_t start, int turn,
                       const int32_t *keys) {
    const ptrdiff_t next = start + TL_STRIP < leaf->count ? start + TL_STRIP : start;
    float values[CODE_LANES][TL_STRIP];
    int hit = 0;
    for (int column = 0; column < TL_STRIP; column += CODE_ROWS) {
        const ptrdiff_t ahead = 2 * (next + column + turn % 8 * CODE_ROWS / 8) * c->n_pairs;
        hit |= code_tile(n_rows, c, f, lane, leaf, start + column, leaf->codes + ahead, values);
    }
    for (; hit; hit &= hit - 1) {
        const int r = tl_lowest_bit((uint64_t)hit);
        settle(f, block, lane[r], values[r], ~(uint64_t)0, leaf->ids + start,
               keys ? keys + start : NULL, leaf->panels + tl_strips(leaf->count) + start);
    }
}

TARGET static void scan_codes(tl_block *block, uint64_t lanes, const tl_leaf *leaf,
                              const int32_t *keys) {
    coded_lanes c;
    filter f;
    uint8_t lane[TL_LANES];
    int count = 0;
    prepare_codes(&c, &f, block, lanes, leaf);
    for (; lanes; lanes &= lanes - 1) lane[count++] = (uint8_t)tl_lowest_bit(lanes);
    for (ptrdiff_t start = 0; start < leaf->count; start += TL_STRIP) {
        int i = 0;
#define STRIP(n) code_strip(n, &c, &f, block, lane + i, leaf, start, i / CODE_LANES, keys)
        for (; i + CODE_LANES <= count; i += CODE_LANES) STRIP(CODE_LANES);
        for (; i + 2 <= count; i += 2) STRIP(2);
        if (i < count) STRIP(1);
    }
}
