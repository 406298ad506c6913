/* Part of body.h: Euclidean and cosine distance by their definitions, for the rows that passed a
 * filter. A sum is a chain of float64 additions in feature order. */

INLINE vd load_values(const void *row, const int is_double, ptrdiff_t f) {
    return is_double ? vd_load((const double *)row + f) : vd_load_floats((const float *)row + f);
}

/* The sum is a chain of additions that cannot overlap. Adding zero changes nothing, so runs of
 * equal features, which one-hot rows mostly are, are left out of it. */
INLINE double sum_squares(const void *a, const int a_double, const void *b, const int b_double,
                          ptrdiff_t width) {
    enum { RUN = 8 };
    double sum = 0, squares[RUN];
    ptrdiff_t f = 0;
    for (; f + RUN <= width; f += RUN) {
        vd largest = vd_set(0);
        TL_UNROLL for (int i = 0; i < RUN; i += DOUBLES) {
            const vd square = term(TL_SQUARED_EUCLIDEAN, load_values(a, a_double, f + i),
                                   load_values(b, b_double, f + i));
            largest = vd_max(largest, square);
            vd_store(squares + i, square);
        }
        if (vd_at_most(largest, vd_set(0)) != (1 << DOUBLES) - 1)
            TL_UNROLL for (int i = 0; i < RUN; i++) sum += squares[i];
    }
    for (; f < width; f++) {
        const double difference = tl_value(a, a_double, f) - tl_value(b, b_double, f);
        sum += difference * difference;
    }
    return sum;
}

INLINE double exact_distance(const tl_block *block, int lane, int32_t id) {
    const void *a = block->query[lane], *b = tl_row(&block->references, id);
    const ptrdiff_t width = block->references.width;
    if (block->queries.is_double)
        return block->references.is_double ? sum_squares(a, 1, b, 1, width)
                                           : sum_squares(a, 1, b, 0, width);
    return block->references.is_double ? sum_squares(a, 0, b, 1, width)
                                       : sum_squares(a, 0, b, 0, width);
}

enum { MEASURED_ROWS = 8, MEASURED_VECTORS = MEASURED_ROWS / DOUBLES };

/* Measure several rows, whose chains run side by side in the lanes of a vector. */
INLINE void measure_together(const tl_block *block, int lane, const void *const *rows,
                             const int is_double, const int is_cosine, double *distances) {
    const ptrdiff_t width = block->references.width;
    double query[DOUBLES], others[MEASURED_ROWS], own = 0;
    vd sums[MEASURED_VECTORS], squares[MEASURED_VECTORS];
    ptrdiff_t f = 0;
    TL_UNROLL for (int v = 0; v < MEASURED_VECTORS; v++) sums[v] = squares[v] = vd_set(0);
    for (; f + DOUBLES <= width; f += DOUBLES) {
        const vd queries = load_values(block->query[lane], block->queries.is_double, f);
        vd_store(query, queries);
        TL_UNROLL for (int v = 0; v < MEASURED_VECTORS; v++) {
            vd values[DOUBLES];
            TL_UNROLL for (int r = 0; r < DOUBLES; r++) {
                values[r] = load_values(rows[v * DOUBLES + r], is_double, f);
                if (!is_cosine) values[r] = term(TL_SQUARED_EUCLIDEAN, queries, values[r]);
            }
            vd_transpose(values);
            TL_UNROLL for (int i = 0; i < DOUBLES; i++) {
                const vd added = is_cosine ? vd_mul(vd_set(query[i]), values[i]) : values[i];
                sums[v] = vd_add(sums[v], added);
                if (is_cosine) squares[v] = vd_add(squares[v], vd_mul(values[i], values[i]));
            }
        }
        if (is_cosine) TL_UNROLL for (int i = 0; i < DOUBLES; i++) own += query[i] * query[i];
    }
    TL_UNROLL for (int v = 0; v < MEASURED_VECTORS; v++)
        vd_store(distances + v * DOUBLES, sums[v]), vd_store(others + v * DOUBLES, squares[v]);
    for (; f < width; f++) {
        const double a = tl_value(block->query[lane], block->queries.is_double, f);
        own += a * a;
        TL_UNROLL for (int r = 0; r < MEASURED_ROWS; r++) {
            const double b = tl_value(rows[r], is_double, f);
            distances[r] += is_cosine ? a * b : (a - b) * (a - b), others[r] += b * b;
        }
    }
    /* The root of the product gives a row 0 from itself. */
    for (int r = 0; is_cosine && r < MEASURED_ROWS; r++) {
        const double distance = distances[r] ? 1 - distances[r] / sqrt(own * others[r]) : 1;
        distances[r] = distance < 0 ? 0 : distance > 2 ? 2 : distance;
    }
}

/* Write the distances to the rows `ids`, and others up to a multiple of MEASURED_ROWS. */
TARGET static void measure(const tl_block *block, int lane, const int32_t *ids, int size,
                           double *distances) {
    for (int start = 0; start < size; start += MEASURED_ROWS) {
        const void *rows[MEASURED_ROWS];
        TL_UNROLL for (int r = 0; r < MEASURED_ROWS; r++)
            rows[r] = tl_row(&block->references, ids[start + r < size ? start + r : start]);
        switch (2 * block->references.is_double + block->is_cosine) {
        case 0: measure_together(block, lane, rows, 0, 0, distances + start); break;
        case 1: measure_together(block, lane, rows, 0, 1, distances + start); break;
        case 2: measure_together(block, lane, rows, 1, 0, distances + start); break;
        default: measure_together(block, lane, rows, 1, 1, distances + start);
        }
    }
}

INLINE void offer_each(tl_block *block, int lane, const int32_t *ids, const double *distances,
                       int count) {
    if (block->offer_many) block->offer_many(block, lane, ids, distances, count);
    for (int i = 0; !block->offer_many && i < count; i++)
        if (distances[i] <= block->bound[lane]) block->offer(block, lane, ids[i], distances[i]);
}

TARGET static void offer_measured(tl_block *block, int lane, const int32_t *ids, int size) {
    double distances[TL_STRIP];
    for (; size > 0; ids += TL_STRIP, size -= TL_STRIP) {
        const int count = size < TL_STRIP ? size : TL_STRIP;
        measure(block, lane, ids, count, distances);
        offer_each(block, lane, ids, distances, count);
    }
}
