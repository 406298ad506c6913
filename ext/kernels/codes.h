/* Part of body.h: a filter for wide rows, on 8-bit codes. It does four times the products of the
 * float32 tile in each instruction, with a wider margin, so its hits go on to estimates.h.
 *
 * A row p, taken from the leaf's centre, is rounded to whole multiples of its own step: its code.
 * With e the norm of what that rounding lost, Cauchy-Schwarz gives
 *
 *     q . p  <=  step_q step_p code_q . code_p  +  e_q |p|  +  (|q| + e_q) e_p,
 *
 * which bounds t = |p|^2 / 2 - q.p from below (see tile.h).
 *
 * Codes are multiplied a quad of four features at a time, and summed over a run of quads. With
 * DOT_PRODUCTS a row has one sum of 32 bits. Without, it has two of 16 bits, for the first and the
 * second halves of the quads. The step then keeps each half of a run within norm 181, so that its
 * dot product fits, whatever the partial sums wrap around to.
 */

#ifdef DOT_PRODUCTS
enum { SHORT_SUMS = 0, RUN_QUADS = 64, LARGEST_CODE = 127 };
typedef int32_t sum_part;
#else /* two products of a code and an offset code must fit in 16 bits too */
enum { SHORT_SUMS = 1, RUN_QUADS = TL_CHUNK / 4, LARGEST_CODE = 90 };
typedef int16_t sum_part;
#endif

/* GCC copies a sum at every step unless its type has the width of its parts, and it regroups the
 * sums, which spills the tile's registers, unless an empty instruction holds each. */
#if defined(__GNUC__) && defined(TL_X86)
typedef sum_part held_sums __attribute__((vector_size(sizeof(vs))));
#define HOLD(to, value) do { to = (held_sums)(value); __asm__("" : "+v"(to)); } while (0)
#define HELD(sums) ((vs)(sums))
#else
typedef vs held_sums;
#define HOLD(to, value) (to = (value))
#define HELD(sums) (sums)
#endif

enum {
    CODE_OFFSET = UNSIGNED_ROWS * LARGEST_CODE, /* x86 multiplies unsigned bytes by signed ones */
    CODE_ROWS = 2 * FLOATS,                     /* in a panel */
    CENTRE_SAMPLE = 32
};

typedef struct {
    float step, norm2; /* in the leaf's units; a step of 0 marks a row too far out to encode */
    float norm, error; /* |p| and e, rounded up */
} coding;

/* Covers the rounding of float32 sums over a row, and of the few operations after them. */
INLINE float shrinkage(ptrdiff_t width) { return 1 - (float)(width + 64) * FLT_EPSILON; }

/* Sum the first halves of a vector's quads, and the second halves. */
INLINE void sum_halves(vf v, float sums[2]) {
    float lanes[FLOATS];
    vf_store(lanes, v);
    TL_UNROLL for (int half = FLOATS / 2; half >= 4; half /= 2)
        TL_UNROLL for (int i = 0; i < half; i++) lanes[i] += lanes[i + half];
    sums[0] = lanes[0] + lanes[1], sums[1] = lanes[2] + lanes[3];
}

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
        float sums[2];
        TL_UNROLL for (int f = 0; f < TL_CHUNK; f += FLOATS) {
            const vf value = vf_load(chunk + f);
            squares = vf_fma(value, value, squares);
            least = vf_min(least, value), most = vf_max(most, value);
        }
        sum_halves(squares, sums);
        norm2 += sums[0] + sums[1];
        TL_UNROLL for (int i = 0; i < 2; i++) heaviest = sums[i] > heaviest ? sums[i] : heaviest;
    }
    if (!(norm2 < 1e24f)) {
        memset(values, 0, (size_t)padded * sizeof(float));
        return (coding){0, 0, 0, 0};
    }
    const float by_value = -vf_least(vf_min(least, vf_sub(vf_set(0), most))) / LARGEST_CODE;
    const float by_run = SHORT_SUMS * sqrtf(heaviest) / 178; /* rounding adds under 3 to the norm */
    const float step = (by_value > by_run ? by_value : by_run) + 1e-14f;

    const vf inverse = vf_set(1 / step), whole = vf_set(1.5f * (1 << 23));
    vf lost[2] = {vf_set(0), vf_set(0)};
    for (ptrdiff_t f = 0; f < padded; f += 2 * FLOATS)
        TL_UNROLL for (int i = 0; i < 2; i++) {
            const vf value = vf_load(values + f + i * FLOATS);
            const vf code = vf_sub(vf_fma(value, inverse, whole), whole);
            const vf rest = vf_sub(code, vf_mul(value, inverse));
            lost[i] = vf_fma(rest, rest, lost[i]);
            vf_store(values + f + i * FLOATS, code);
        }
    const float norm = sqrtf(norm2) * 1.002f + step * 0.01f;
    const float error = sqrtf(vf_sum(lost[0]) + vf_sum(lost[1])) * step * 1.002f + norm * 1e-6f;
    return (coding){step, norm2 * shrinkage(width), norm, error};
}

INLINE void write_bytes(uint8_t *__restrict bytes, const float *codes, ptrdiff_t count,
                        int offset) {
    for (ptrdiff_t f = 0; f < count; f++) bytes[f] = (uint8_t)((int)codes[f] + offset);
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

/* A panel of `codes` holds, for each quad, those four bytes of each of its rows. */
TARGET static void pack_codes(tl_leaf *leaf, const tl_rows *rows, void *memory) {
    const ptrdiff_t width = rows->width, n_quads = (width + 3) / 4, room = tl_strips(leaf->count);
    const ptrdiff_t padded = chunks_of(width) * TL_CHUNK;
    tl_coded_strip *strips = tl_aligned(memory);
    float *values = (float *)(strips + room / TL_STRIP);
    uint8_t *bytes = (uint8_t *)(values + padded), *codes = bytes + padded;
    place(leaf, rows, (double *)(codes + room * n_quads * 4));
    leaf->strips = strips, leaf->codes = codes;
    for (ptrdiff_t i = 0; i < room; i++) {
        const void *row = tl_row(rows, leaf->ids[i < leaf->count ? i : 0]);
        const coding p = encode(leaf, row, rows->is_double, width, values);
        tl_coded_strip *strip = strips + i / TL_STRIP;
        const ptrdiff_t at = i % TL_STRIP;
        /* Padding is never a hit, and a row without a code is always one. */
        strip->halves[at] = i >= leaf->count ? INFINITY : p.step ? p.norm2 / 2 : -FLT_MAX;
        strip->steps[at] = p.step, strip->norms[at] = p.norm, strip->errors[at] = p.error;
        write_bytes(bytes, values, padded, CODE_OFFSET);
        uint8_t *column = codes + 4 * (i / CODE_ROWS * CODE_ROWS * n_quads + i % CODE_ROWS);
        for (ptrdiff_t quad = 0; quad < n_quads; quad++)
            memcpy(column + 4 * CODE_ROWS * quad, bytes + 4 * quad, 4);
    }
}

/* The queries as the tile reads them. For each run a lane has the sums to start from, which undo
 * CODE_OFFSET, and then its quads. */
typedef struct {
    const int32_t *words[TL_LANES];
    float steps[TL_LANES];
    ptrdiff_t n_quads;
} coded_lanes;

INLINE int32_t starting_sums(const float *codes, ptrdiff_t count) {
    vf total = vf_set(0);
    float sums[2];
    for (ptrdiff_t f = 0; f < count; f += FLOATS)
        total = vf_fma(vf_load(codes + f), vf_set(-CODE_OFFSET), total);
    sum_halves(total, sums);
    const uint32_t first = (uint32_t)(int32_t)sums[0], second = (uint32_t)(int32_t)sums[1];
    return (int32_t)(SHORT_SUMS ? (first & 65535) | second << 16 : first + second);
}

INLINE void prepare_codes(coded_lanes *c, filter *f, tl_block *block, uint64_t lanes,
                          const tl_leaf *leaf) {
    const tl_rows *queries = &block->walked.queries;
    const ptrdiff_t padded = chunks_of(queries->width) * TL_CHUNK;
    float *values = block->centred;
    int32_t *words = (int32_t *)(values + padded);
    c->n_quads = (queries->width + 3) / 4;
    f->half_scale2 = leaf->scale * leaf->scale / 2;
    f->slope = 1 / f->half_scale2;
    /* Independent errors would add up to a share of their bound: allow four standard deviations. */
    f->likely = 1 + 3 / sqrt((double)queries->width);
    for (; lanes; lanes &= lanes - 1) {
        const int lane = tl_lowest_bit(lanes);
        const coding q =
            encode(leaf, block->walked.query[lane], queries->is_double, queries->width, values);
        c->words[lane] = words, c->steps[lane] = q.step;
        for (ptrdiff_t start = 0; start < padded; start += 4 * RUN_QUADS) {
            const ptrdiff_t count = padded - start < 4 * RUN_QUADS ? padded - start : 4 * RUN_QUADS;
            words[0] = starting_sums(values + start, count);
            write_bytes((uint8_t *)(words + 1), values + start, count, 0);
            words += 1 + count / 4;
        }
        f->per_norm[lane] = q.error, f->per_error[lane] = q.norm + q.error;
        f->offset[lane] = q.step ? block->slack + (1e-30 - q.norm2) / 2 / f->half_scale2 : INFINITY;
        f->threshold[lane] = threshold_of(f, block, lane);
    }
}

/* Bound t for `n_rows` lanes by the panel that starts at row `start`; returns the lanes with hits.
 * Meanwhile fetch an eighth of a later panel, from `ahead` on. */
INLINE int code_tile(const int n_rows, const coded_lanes *c, const filter *f, const uint8_t *lane,
                     const tl_leaf *leaf, ptrdiff_t start, const uint8_t *ahead,
                     float values[][TL_STRIP]) {
    const uint8_t *codes = leaf->codes + 4 * start * c->n_quads;
    const int32_t *words[CODE_LANES];
    vi totals[CODE_LANES][2];
    TL_UNROLL for (int r = 0; r < n_rows; r++)
        words[r] = c->words[lane[r]], totals[r][0] = totals[r][1] = vi_set(0);
    for (ptrdiff_t left = c->n_quads, at = 0; left > 0; left -= RUN_QUADS) {
        const ptrdiff_t count = left < RUN_QUADS ? left : RUN_QUADS;
        held_sums sums[CODE_LANES][2];
        TL_UNROLL for (int r = 0; r < n_rows; r++)
            TL_UNROLL for (int v = 0; v < 2; v++) HOLD(sums[r][v], vs_start(words[r] + at));
        for (ptrdiff_t i = 0; i < count * CODE_ROWS / 2; i += 64, ahead += 64)
            tl_prefetch_far(ahead);
        for (const ptrdiff_t last = at++ + count; at <= last; at++) {
            const vb rows[2] = {vb_load(codes), vb_load(codes + 4 * FLOATS)};
            codes += 4 * CODE_ROWS;
            TL_UNROLL for (int r = 0; r < n_rows; r++) {
                const vb quad = vb_repeat(words[r] + at);
                TL_UNROLL for (int v = 0; v < 2; v++)
                    HOLD(sums[r][v], vs_add_products(HELD(sums[r][v]), rows[v], quad));
            }
        }
        TL_UNROLL for (int r = 0; r < n_rows; r++)
            TL_UNROLL for (int v = 0; v < 2; v++)
                totals[r][v] = vi_add(totals[r][v], vs_total(HELD(sums[r][v])));
    }
    const tl_coded_strip *strip = leaf->strips + start / TL_STRIP;
    int hit = 0;
    TL_UNROLL for (int r = 0; r < n_rows; r++) {
        vf least = vf_set(INFINITY);
        TL_UNROLL for (int v = 0; v < 2; v++) {
            const ptrdiff_t at = start % TL_STRIP + v * FLOATS;
            const vf product = vf_mul(vf_from_ints(totals[r][v]), vf_load(strip->steps + at));
            vf most = vf_mul(product, vf_set(c->steps[lane[r]]));
            most = vf_fma(vf_load(strip->norms + at), vf_set(f->per_norm[lane[r]]), most);
            most = vf_fma(vf_load(strip->errors + at), vf_set(f->per_error[lane[r]]), most);
            const vf t = vf_sub(vf_load(strip->halves + at), most);
            vf_store(values[r] + at, t);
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
        const ptrdiff_t ahead = 4 * (next + column + turn % 8 * CODE_ROWS / 8) * c->n_quads;
        hit |= code_tile(n_rows, c, f, lane, leaf, start + column, leaf->codes + ahead, values);
    }
    for (; hit; hit &= hit - 1) {
        const int r = tl_lowest_bit((uint64_t)hit);
        settle(f, block, lane[r], values[r], ~(uint64_t)0, leaf->ids + start,
               keys ? keys + start : NULL, leaf->strips + start / TL_STRIP);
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
