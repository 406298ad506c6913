/* Values become bins: by two vector comparisons in float32, and one in float64 that makes it exact. */

enum { STRIP = 64 }; /* rows that are read together, feature by feature */

INLINE int32_t category_slot(const tl_feature *feature, double x) {
    const int32_t other = feature->n_slots - 1;
    return feature->slots[x >= 0 && x < other ? (int32_t)x : other];
}

INLINE int32_t number_slot(const tl_feature *feature, double x, int has_many_edges) {
    int rank = 0;
    if (has_many_edges) rank = 16 * count_below(feature->rounded, (float)x);
    rank += count_below(feature->rounded + 16 + rank, (float)x);
    while (feature->edges[rank] < x) rank++; /* past the edges that rounding made equal to x */
    return feature->slots[x == x ? rank : feature->n_slots - 1];
}

/* Where features of a bundle clash, the higher bin wins, which is the rarer feature's. */
INLINE void put(uint8_t *bin, int32_t slot) { *bin = TL_MAX(*bin, (uint8_t)slot); }

INLINE void bin_value(const tl_feature *feature, double x, uint8_t *row, ptrdiff_t stride) {
    const int32_t slot = feature->is_category ? category_slot(feature, x) : number_slot(feature, x, 1);
    put(row + (slot >> 8) * stride, slot);
}

INLINE void bin_strip(const tl_feature *shared, const double *restrict values, int count,
                      uint8_t *bins, ptrdiff_t stride) {
    const tl_feature feature = *shared;
    uint8_t *restrict column = bins + (feature.slots[0] >> 8) * stride;
    if (feature.is_category) {
        for (int i = 0; i < count; i++) bin_value(&feature, values[i], bins + i, stride);
    } else if (feature.n_slots == 3) {
        const double edge = feature.edges[0];
        const int64_t low = feature.slots[0], high = feature.slots[1], gap = feature.slots[2];
        for (int i = 0; i < count; i++) {
            const int64_t slot = values[i] > edge ? high : low;
            put(column + i, (int32_t)(values[i] == values[i] ? slot : gap));
        }
    } else if (feature.n_slots < 16 + 2) {
        for (int i = 0; i < count; i++) put(column + i, number_slot(&feature, values[i], 0));
    } else {
        for (int i = 0; i < count; i++) put(column + i, number_slot(&feature, values[i], 1));
    }
}

INLINE void read_strip(const char *column, char type, const ptrdiff_t *offsets, int count,
                       double *restrict values) {
    if (type == 'f')
        for (int i = 0; i < count; i++) values[i] = *(const float *)(column + offsets[i]);
    else if (type == 'd')
        for (int i = 0; i < count; i++) values[i] = *(const double *)(column + offsets[i]);
    else
        for (int i = 0; i < count; i++) values[i] = *(const uint8_t *)(column + offsets[i]);
}

INLINE void bin_sparse_row(const tl_binning *binning, const tl_matrix *X, ptrdiff_t row,
                           uint8_t *bins, ptrdiff_t stride, double *placed) {
    memset(placed, 0, binning->n_placed * sizeof(double));
    for (int64_t entry = X->starts[row]; entry < X->starts[row + 1]; entry++) {
        const tl_feature *feature = binning->features + X->indices[entry];
        const double x = ((const double *)X->data)[entry];
        if (feature->place >= 0)
            placed[feature->place] = x;
        else if (feature->n_slots)
            bin_value(feature, x, bins, stride);
    }
    for (ptrdiff_t place = 0; place < binning->n_placed; place++)
        bin_value(binning->features + binning->placed[place], placed[place], bins, stride);
}

/* The bins must be zero beforehand. */
KERNEL void bin_rows(const tl_binning *binning, const tl_matrix *X, const int64_t *rows,
                     ptrdiff_t first, ptrdiff_t count, uint8_t *bins, ptrdiff_t stride,
                     double *spare) {
    if (X->starts) {
        for (ptrdiff_t i = 0; i < count; i++)
            bin_sparse_row(binning, X, rows ? rows[first + i] : first + i, bins + i, stride, spare);
        return;
    }
    ptrdiff_t offsets[STRIP];
    double values[STRIP];
    for (ptrdiff_t top = 0; top < count; top += STRIP) {
        const int size = (int)TL_MIN(STRIP, count - top);
        for (int i = 0; i < size; i++)
            offsets[i] = (rows ? rows[first + top + i] : first + top + i) * X->row_bytes;
        for (ptrdiff_t j = 0; j < binning->n_features; j++) {
            if (!binning->features[j].n_slots) continue;
            read_strip(X->data + j * X->column_bytes, X->type, offsets, size, values);
            bin_strip(binning->features + j, values, size, bins + top, stride);
        }
    }
}
