/* Choose a node's split as Geurts, Ernst and Wehenkel (2006) do: draw one at random for each of a
 * few columns, and keep the one that lowers the Gini impurity most.
 *
 * Rows are kept in order of class, and a side is a set of bits, so a class is counted by counting
 * bits. A large node is judged on a sample of each class. A node of up to 64 rows is copied into a
 * tile, in which it and all that lies below it are single words. */

enum { TILE = 64, SAMPLE = 256, LEAST_OF_A_CLASS = 4 };

/* The rows of one class in a node. */
typedef struct {
    int32_t label, count;
} class_run;

/* The rows of one class in a tile or a sample, and what each of them weighs. */
typedef struct {
    uint64_t bits; /* in a tile */
    int32_t end;   /* in a sample */
    int32_t label;
    float weight, total;
} class_part;

typedef struct {
    int32_t column, test; /* a test below 0 stands for `set` */
    int has_gaps;
    tl_set set;
    float purity, passing; /* the weight that passes */
} random_split;

typedef struct {
    const tl_forest *forest;
    uint64_t random;
    int32_t *order, *spare;
    int32_t *columns;     /* all, shuffled as they are drawn */
    float *class_weights; /* of each class's rows; a harmonic mean, which one heavy row cannot move */
    class_part *parts;

    ptrdiff_t *offsets; /* of the rows of the sample, or of the tile, in the table */
    int n_offsets;
    uint8_t *sample_bins, *tile_bins;
    int32_t *tile_of;   /* the tile whose bins each column holds */
    int32_t tile;
    const int32_t *tile_rows;

    tl_buffer splits, gains, sets, values;
    tl_tree head;
    int outcome;
} grower;

INLINE ptrdiff_t offset_of(const tl_table *table, int32_t row) {
    return (uint32_t)row / TL_BLOCK * table->block_bytes + (uint32_t)row % TL_BLOCK;
}

INLINE void gather(const grower *g, int32_t column, uint8_t *restrict bins) {
    const uint8_t *from = g->forest->table.bins + (ptrdiff_t)column * TL_BLOCK;
    const ptrdiff_t *offsets = g->offsets;
    const ptrdiff_t count = g->n_offsets;
    TL_UNROLL for (ptrdiff_t i = 0; i < count; i++) bins[i] = from[offsets[i]];
}

/* Move a random column from the places `first` and after to `first`, and return it. */
INLINE int32_t draw_column(grower *g, ptrdiff_t first, uint64_t bits) {
    int32_t *drawn = g->columns + first + tl_below(bits, g->forest->n_columns - first);
    const int32_t column = *drawn;
    *drawn = g->columns[first];
    return g->columns[first] = column;
}

/* Draw a test that parts the bins `low` and `high`. `some` is the bin of a random row. */
INLINE void draw_test(grower *g, uint8_t low, uint8_t high, int some, uint64_t bits, random_split *split) {
    const tl_column *column = g->forest->columns + split->column;
    split->has_gaps = !low;
    if (column->kind == TL_NUMBER) {
        const int last = low + tl_below(bits >> 32, high - low);
        split->test = tl_range(low || (some && some <= last), last);
    } else if (column->kind == TL_BUNDLE) {
        const int bin = some ? some : high, first = column->run_start[bin];
        split->test = tl_range(first <= low && bin == high ? bin : first, bin);
    } else {
        memset(&split->set, 0, sizeof(tl_set));
        for (int i = low / 64; i <= high / 64; i++) {
            const uint64_t members = tl_random(&g->random);
            memcpy(split->set.bits + 8 * i, &members, 8);
        }
        const int are_together = tl_in_set(&split->set, (uint8_t)low) == tl_in_set(&split->set, (uint8_t)high);
        split->set.bits[high >> 3] ^= (uint8_t)(are_together << (high & 7));
        split->test = -1;
    }
}

INLINE uint64_t passing_in_tile(const random_split *split, const uint8_t *bins) {
    return passing_bits(bins, TILE, split->test, &split->set);
}

/* Sums over classes, from which the Gini impurity follows. */
typedef struct {
    float passing, failing, passing_squares, failing_squares;
} tally;

INLINE void count_class(tally *sums, const class_part *part, int n_passing) {
    const float passing = part->weight * (float)n_passing, failing = part->total - passing;
    sums->passing += passing;
    sums->failing += failing;
    sums->passing_squares += passing * passing;
    sums->failing_squares += failing * failing;
}

/* The weight of the rows less their impurity. */
INLINE float purity_of(const tally *sums) {
    return (sums->passing_squares * sums->failing + sums->failing_squares * sums->passing) /
           (sums->passing * sums->failing);
}

/* Take up to `size` rows of a node, evenly spaced within each class, and a few of even the rarest. */
KERNEL void draw_sample(grower *g, const int32_t *rows, ptrdiff_t count, const class_run *runs,
                        int n_runs, ptrdiff_t size) {
    const ptrdiff_t least = TL_MAX(1, TL_MIN(LEAST_OF_A_CLASS, size / n_runs));
    int n_taken = 0;
    for (int k = 0; k < n_runs; rows += runs[k++].count) {
        const ptrdiff_t share = TL_MAX(least, runs[k].count * size / count);
        const ptrdiff_t taken = TL_MIN(share, runs[k].count);
        const uint64_t step = ((uint64_t)runs[k].count << 32) / (uint64_t)taken;
        uint64_t place = (uint64_t)tl_below(tl_random(&g->random), (ptrdiff_t)(step >> 32)) << 32;
        for (ptrdiff_t i = 0; i < taken; i++, place += step)
            g->offsets[n_taken++] = offset_of(&g->forest->table, rows[place >> 32]);
        const float weight = g->class_weights[runs[k].label] * (float)runs[k].count / (float)taken;
        g->parts[k] = (class_part){0, n_taken, runs[k].label, weight, weight * (float)taken};
    }
    g->n_offsets = n_taken;
}

/* Count each class's rows that pass; return the number in all. */
INLINE int tally_sample(const grower *g, const random_split *split, int n_parts, tally *sums) {
    int before = 0, counted = 0, top = 0;
    uint64_t bits = passing_in_tile(split, g->sample_bins);
    for (int k = 0; k < n_parts; k++) {
        for (; g->parts[k].end > top + TILE; bits = passing_in_tile(split, g->sample_bins + (top += TILE)))
            before += count_bits(bits);
        const int so_far = before + count_bits(bits << (top + TILE - g->parts[k].end));
        count_class(sums, g->parts + k, so_far - counted);
        counted = so_far;
    }
    return counted;
}

/* Choose a split on the sample of a node of `count` rows; its purity is 0 if there is none. */
KERNEL void split_sample(grower *g, ptrdiff_t count, int n_parts, random_split *best) {
    const tl_forest *forest = g->forest;
    const int size = g->n_offsets;
    const choice all = choice_of(~(uint64_t)0);
    uint8_t *bins = g->sample_bins;
    best->purity = 0;
    for (ptrdiff_t drawn = 0, tried = 0; drawn < forest->n_columns && (tried < forest->n_tries || !best->purity); drawn++) {
        uint64_t bits = tl_random(&g->random);
        random_split split;
        int low = TL_BINS, high = 0;
        gather(g, split.column = draw_column(g, drawn, bits), bins);
        memset(bins + size, bins[0], TILE);
        for (int top = 0, least, most; top < size; top += TILE) {
            find_extremes(bins + top, &all, &least, &most);
            low = TL_MIN(low, least);
            high = TL_MAX(high, most);
        }
        if (low == high) continue;
        tried++;
        for (ptrdiff_t cut = 0; cut < forest->n_cuts; cut++) {
            if (cut) bits = tl_random(&g->random);
            draw_test(g, low, high, bins[tl_below(bits << 16, size)], bits, &split);
            tally sums = {0, 0, 0, 0};
            const int n_passing = tally_sample(g, &split, n_parts, &sums);
            if (TL_MIN(n_passing, size - n_passing) * count < forest->least_leaf * size) continue;
            split.purity = purity_of(&sums);
            split.passing = sums.passing;
            if (split.purity > best->purity) *best = split;
        }
    }
}

/* Choose a split of some `rows` of the tile, and return those that pass; none if there is no split.
 * The first `n_constant` columns have one bin in these rows, and more are added to them. */
INLINE uint64_t split_tile(grower *g, uint64_t rows, const class_part *parts, int n_parts,
                           ptrdiff_t *n_constant, random_split *best) {
    const tl_forest *forest = g->forest;
    const int count = count_bits(rows);
    const ptrdiff_t n_tries = count == 2 ? 1 : forest->n_tries; /* any split of two is perfect */
    const choice chosen = choice_of(rows);
    uint64_t best_passing = 0;
    best->purity = 0;
    for (ptrdiff_t drawn = *n_constant; drawn < forest->n_columns && (drawn - *n_constant < n_tries || !best_passing); drawn++) {
        uint64_t bits = tl_random(&g->random);
        random_split split;
        int low, high;
        split.column = draw_column(g, drawn, bits);
        uint8_t *bins = g->tile_bins + (ptrdiff_t)split.column * TILE;
        if (g->tile_of[split.column] != g->tile) gather(g, split.column, bins);
        g->tile_of[split.column] = g->tile;
        find_extremes(bins, &chosen, &low, &high);
        if (low == high) {
            g->columns[drawn] = g->columns[*n_constant];
            g->columns[(*n_constant)++] = split.column;
            continue;
        }
        for (ptrdiff_t cut = 0; cut < forest->n_cuts; cut++) {
            if (cut) bits = tl_random(&g->random);
            const uint64_t later = rows & ~(uint64_t)0 << (bits & 63);
            draw_test(g, low, high, bins[tl_lowest_bit(later ? later : rows)], bits, &split);
            const uint64_t passing = passing_in_tile(&split, bins) & rows;
            const int n_passing = count_bits(passing);
            if (TL_MIN(n_passing, count - n_passing) < forest->least_leaf) continue;
            tally sums = {0, 0, 0, 0};
            for (int k = 0; k < n_parts; k++) count_class(&sums, parts + k, count_bits(passing & parts[k].bits));
            split.purity = purity_of(&sums);
            split.passing = sums.passing;
            if (split.purity > best->purity) *best = split, best_passing = passing;
        }
    }
    return best_passing;
}
