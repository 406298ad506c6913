/* Grow one random tree, depth first, until each leaf is pure or cannot be split.
 *
 * A row that weighs less than 1, which is the usual weight, enters the tree with that chance and then
 * weighs 1. So weights count even though most leaves are pure. */

enum { MOST_PENDING = 40 }; /* the smaller child is grown first, so at most log2(rows) wait */

INLINE float weight_in_tree(const tl_table *table, int32_t row) {
    return table->weights ? TL_MAX(table->weights[row], 1.f) : 1.f;
}

/* Return room for item `number` of a growing array; NULL, with the outcome set, if there is none. */
INLINE void *room_for(grower *g, tl_buffer *buffer, ptrdiff_t number, size_t size) {
    char *items = tl_reserve(buffer, (number + 1) * size);
    if (!items) g->outcome = TL_NO_MEMORY;
    return items ? items + number * size : NULL;
}

/* Add a leaf that holds the class shares of some rows, and return it as a child. */
KERNEL int32_t add_mixed_leaf(grower *g, const int32_t *rows, ptrdiff_t count) {
    const tl_table *table = &g->forest->table;
    const ptrdiff_t n_classes = g->forest->n_classes;
    float *shares = room_for(g, &g->values, g->head.n_values, n_classes * sizeof(float));
    if (!shares) return ~0;
    double total = 0;
    memset(shares, 0, n_classes * sizeof(float));
    for (ptrdiff_t i = 0; i < count;) {
        const int32_t label = table->labels[rows[i]];
        double weight = 0;
        for (; i < count && table->labels[rows[i]] == label; i++) weight += weight_in_tree(table, rows[i]);
        shares[label] = (float)weight;
        total += weight;
    }
    for (ptrdiff_t k = 0; k < n_classes; k++) shares[k] /= (float)total;
    return ~(g->head.n_pure + g->head.n_values++);
}

/* Add a split, with no children yet, and return its number. What its rows did not show goes the way
 * of most of them; of a category, they showed the bins that were `seen`. */
INLINE int32_t add_split(grower *g, const random_split *chosen, const class_part *parts, int n_parts,
                         const tl_set *seen) {
    tl_split *split = room_for(g, &g->splits, g->head.n_splits, sizeof(tl_split));
    float *gain = room_for(g, &g->gains, g->head.n_splits, sizeof(float)), total = 0, squares = 0;
    tl_set *set = chosen->test < 0 ? room_for(g, &g->sets, g->head.n_sets, sizeof(tl_set)) : NULL;
    if (g->outcome) return -1;
    for (int k = 0; k < n_parts; k++) total += parts[k].total, squares += parts[k].total * parts[k].total;
    const int most_pass = 2 * chosen->passing > total;
    *gain = TL_MAX(chosen->purity - squares / total, 0.f);
    *split = (tl_split){chosen->column, chosen->test, {~0, ~0}};
    if (set) {
        *set = chosen->set;
        tl_place_unseen(set, seen, most_pass);
        split->test = ~g->head.n_sets++;
    } else if (g->forest->columns[chosen->column].kind == TL_NUMBER && !chosen->has_gaps) {
        split->test = tl_range(!most_pass, 1 + (chosen->test >> 8));
    }
    return g->head.n_splits++;
}

INLINE tl_split *split_numbered(grower *g, int32_t number) { return (tl_split *)g->splits.data + number; }

/* Grow the subtree of some `rows` of the tile, and return it as a child. */
KERNEL int32_t grow_in_tile(grower *g, uint64_t rows, const class_part *outer, int n_outer,
                            ptrdiff_t n_constant) {
    class_part parts[TILE];
    int n_parts = 0;
    for (int k = 0; k < n_outer; k++) {
        const uint64_t bits = outer[k].bits & rows;
        parts[n_parts] = (class_part){bits, 0, outer[k].label, outer[k].weight, outer[k].weight * (float)count_bits(bits)};
        n_parts += bits != 0;
    }
    if (n_parts == 1) return ~parts[0].label;

    random_split chosen = {0};
    const int may_split = count_bits(rows) >= 2 * g->forest->least_leaf;
    const uint64_t passing = may_split ? split_tile(g, rows, parts, n_parts, &n_constant, &chosen) : 0;
    if (!passing) {
        int32_t listed[TILE], count = 0;
        for (; rows; rows &= rows - 1) listed[count++] = g->tile_rows[tl_lowest_bit(rows)];
        return add_mixed_leaf(g, listed, count);
    }
    tl_set seen = {{0}};
    for (uint64_t left = chosen.test < 0 ? rows : 0; left; left &= left - 1)
        tl_add_to_set(&seen, g->tile_bins[(ptrdiff_t)chosen.column * TILE + tl_lowest_bit(left)], 1);
    const int32_t number = add_split(g, &chosen, parts, n_parts, &seen);
    for (int side = 0; side < 2 && !g->outcome; side++) {
        const int32_t child = grow_in_tile(g, side ? rows ^ passing : passing, parts, n_parts, n_constant);
        split_numbered(g, number)->child[side] = child;
    }
    return number;
}

KERNEL int32_t grow_tile(grower *g, const int32_t *rows, int count, const class_run *runs, int n_runs) {
    for (int i = 0; i < count; i++) g->offsets[i] = offset_of(&g->forest->table, rows[i]);
    g->n_offsets = count;
    g->tile_rows = rows;
    g->tile++;
    for (int k = 0, first = 0; k < n_runs; first += runs[k++].count) {
        const uint64_t bits = ~(uint64_t)0 >> (TILE - runs[k].count) << first;
        g->parts[k] = (class_part){bits, 0, runs[k].label, g->class_weights[runs[k].label], 0};
    }
    return grow_in_tile(g, ~(uint64_t)0 >> (TILE - count), g->parts, n_runs, 0);
}

typedef struct {
    ptrdiff_t start, count;
    class_run *runs;
    int n_runs, side;
    int32_t parent;
} pending;

/* Part a node's rows, keeping their order, and note which bins they have. */
INLINE void part_rows(grower *g, const pending *node, const random_split *chosen, uint8_t *is_seen,
                      pending *sides) {
    const tl_table table = g->forest->table;
    const uint8_t *bins = table.bins + (ptrdiff_t)chosen->column * TL_BLOCK;
    int32_t *rows = g->order + node->start, *failing = g->spare;
    uint8_t gathered[TILE] = {0};
    ptrdiff_t top = 0, n_passing = 0;
    sides[0].n_runs = sides[1].n_runs = 0;
    for (int k = 0; k < node->n_runs; k++) {
        const class_run run = node->runs[k];
        const ptrdiff_t before = n_passing, end = top + run.count;
        for (int size; top < end; top += size) {
            size = (int)TL_MIN(TILE, end - top);
            for (ptrdiff_t i = 0; i < size; i++) gathered[i] = bins[offset_of(&table, rows[top + i])];
            for (ptrdiff_t i = 0; is_seen && i < size; i++) is_seen[gathered[i]] = 1;
            const uint64_t bits = passing_bits(gathered, size, chosen->test, &chosen->set);
            n_passing = part_by_bits(rows, top, size, bits, n_passing, failing);
        }
        const int32_t counts[2] = {(int32_t)(n_passing - before), run.count - (int32_t)(n_passing - before)};
        for (int side = 0; side < 2; side++) {
            sides[side].runs[sides[side].n_runs] = (class_run){run.label, counts[side]};
            sides[side].n_runs += counts[side] != 0;
        }
    }
    memcpy(rows + n_passing, failing, (node->count - n_passing) * sizeof(int32_t));
    sides[0].start = node->start, sides[0].count = n_passing;
    sides[1].start = node->start + n_passing, sides[1].count = node->count - n_passing;
}

/* Give a sample that showed no split a row that differs from its first, if the node has one. */
KERNEL int add_unlike_row(grower *g, const pending *node) {
    const tl_table *table = &g->forest->table;
    const int32_t *rows = g->order + node->start;
    for (int k = 0; k < node->n_runs; rows += node->runs[k++].count)
        for (int32_t i = 0; i < node->runs[k].count; i++)
            for (ptrdiff_t j = 0, offset = offset_of(table, rows[i]); j < g->forest->n_columns; j++)
                if (table->bins[offset + j * TL_BLOCK] != table->bins[g->offsets[0] + j * TL_BLOCK]) {
                    g->offsets[g->parts[k].end - 1] = offset;
                    return 1;
                }
    return 0;
}

/* Return a node as a child. If it is split by itself, its children are left in `sides`. */
KERNEL int32_t grow_node(grower *g, const pending *node, pending *sides) {
    const int32_t *rows = g->order + node->start;
    sides[0].count = 0;
    if (node->n_runs == 1) return ~node->runs[0].label;
    if (node->count <= TILE) return grow_tile(g, rows, (int)node->count, node->runs, node->n_runs);
    if (node->count < 2 * g->forest->least_leaf) return add_mixed_leaf(g, rows, node->count);

    random_split chosen;
    draw_sample(g, rows, node->count, node->runs, node->n_runs, TL_MIN(SAMPLE, TILE + node->count / 8));
    split_sample(g, node->count, node->n_runs, &chosen);
    if (!chosen.purity && g->n_offsets < node->count && add_unlike_row(g, node))
        split_sample(g, node->count, node->n_runs, &chosen);
    if (!chosen.purity) return add_mixed_leaf(g, rows, node->count);

    tl_set seen = {{0}};
    if (chosen.test < 0) {
        uint8_t is_seen[TL_BINS] = {0};
        part_rows(g, node, &chosen, is_seen, sides);
        for (int bin = 0; bin < g->forest->columns[chosen.column].n_bins; bin++) tl_add_to_set(&seen, bin, is_seen[bin]);
        return add_split(g, &chosen, g->parts, node->n_runs, &seen);
    }
    /* The sample may have missed the gaps, so their side is settled before the rows are parted. */
    const int32_t number = add_split(g, &chosen, g->parts, node->n_runs, &seen);
    if (g->outcome) return number;
    chosen.test = split_numbered(g, number)->test;
    part_rows(g, node, &chosen, NULL, sides);
    return number;
}

/* List the tree's rows by class. */
KERNEL void draw_rows(grower *g, pending *root, double *weights, int32_t *places) {
    const tl_table *table = &g->forest->table;
    ptrdiff_t count = 0;
    for (int32_t row = 0; row < table->n_rows; row++) {
        g->spare[count] = row;
        const float chance = g->forest->row_share * (table->weights ? table->weights[row] : 1);
        count += chance >= 1 || (float)(tl_random(&g->random) >> 40) < chance * (1 << 24);
    }
    if (!count) count = 1;
    for (ptrdiff_t i = 0; i < count; i++) places[table->labels[g->spare[i]]]++;
    for (ptrdiff_t i = 0; table->weights && i < count; i++)
        weights[table->labels[g->spare[i]]] += 1 / weight_in_tree(table, g->spare[i]);
    for (int32_t label = 0, start = 0; label < g->forest->n_classes; label++) {
        const int32_t size = places[label];
        if (size) root->runs[root->n_runs++] = (class_run){label, size};
        g->class_weights[label] = table->weights && size ? (float)(size / weights[label]) : 1;
        places[label] = start;
        start += size;
    }
    for (ptrdiff_t i = 0; i < count; i++) g->order[places[table->labels[g->spare[i]]]++] = g->spare[i];
    root->count = count;
}

/* `runs` has room for the classes of each pending node, and of two more. */
KERNEL void grow_nodes(grower *g, pending root, class_run *runs, tl_poll poll) {
    const ptrdiff_t n_classes = g->forest->n_classes;
    pending stack[MOST_PENDING] = {root}, sides[2];
    sides[0].runs = runs + MOST_PENDING * n_classes;
    sides[1].runs = sides[0].runs + n_classes;
    for (ptrdiff_t n_pending = 1, work = 0; n_pending && !g->outcome;) {
        const pending node = stack[--n_pending];
        if ((work += node.count * g->forest->n_tries) > 1 << 14) {
            work = 0;
            if ((g->outcome = poll.ask(poll.worker))) return;
        }
        const int32_t child = grow_node(g, &node, sides);
        if (g->outcome) return;
        if (node.parent >= 0) {
            split_numbered(g, node.parent)->child[node.side] = child;
        } else if (child < 0) { /* a tree needs a split */
            const random_split none = {0, tl_range(0, TL_BINS - 1), 1, {{0}}, 0, 0};
            const class_part all = {0, 0, 0, 1, 1};
            if (add_split(g, &none, &all, 1, NULL) == 0) split_numbered(g, 0)->child[0] = child;
        }
        for (int i = 0; i < 2 && sides[0].count; i++) {
            const int side = i ^ (sides[0].count < sides[1].count);
            pending *next = stack + n_pending;
            *next = (pending){sides[side].start, sides[side].count, runs + n_pending++ * n_classes, sides[side].n_runs, side, child};
            memcpy(next->runs, sides[side].runs, next->n_runs * sizeof(class_run));
        }
    }
}

KERNEL int grow_random(const tl_forest *forest, uint64_t seed, tl_poll poll, tl_tree **tree) {
    const size_t n_rows = forest->table.n_rows, n_columns = forest->n_columns, n_classes = forest->n_classes;
    const size_t most_sampled = 2 * SAMPLE + n_classes + TILE;
    grower g = {forest, seed};
    g.head.n_pure = (int32_t)n_classes;
    double *weights;
    int32_t *places;
    class_run *runs;
    void *memory[] = {
        g.order = malloc(n_rows * sizeof(int32_t)),
        g.spare = malloc(n_rows * sizeof(int32_t)),
        g.columns = malloc(n_columns * sizeof(int32_t)),
        g.class_weights = malloc(n_classes * sizeof(float)),
        g.parts = malloc(n_classes * sizeof(class_part)),
        g.offsets = malloc(most_sampled * sizeof(ptrdiff_t)),
        g.sample_bins = malloc(most_sampled + TILE),
        g.tile_bins = calloc(n_columns, TILE),
        g.tile_of = calloc(n_columns, sizeof(int32_t)),
        weights = calloc(n_classes, sizeof(double)),
        places = calloc(n_classes, sizeof(int32_t)),
        runs = malloc((MOST_PENDING + 2) * n_classes * sizeof(class_run)),
    };
    const size_t n_arrays = sizeof memory / sizeof *memory;
    for (size_t i = 0; i < n_arrays; i++)
        if (!memory[i]) g.outcome = TL_NO_MEMORY;
    if (!g.outcome) {
        pending root = {0, 0, runs, 0, 0, -1};
        for (size_t j = 0; j < n_columns; j++) g.columns[j] = (int32_t)j;
        draw_rows(&g, &root, weights, places);
        grow_nodes(&g, root, runs, poll);
    }
    if (!g.outcome && !(*tree = tl_new_tree(g.head, n_classes, g.splits.data, g.sets.data, g.gains.data)))
        g.outcome = TL_NO_MEMORY;
    if (!g.outcome && g.head.n_values)
        memcpy(tl_values_of(*tree), g.values.data, g.head.n_values * n_classes * sizeof(float));
    for (size_t i = 0; i < n_arrays; i++) free(memory[i]);
    free(g.splits.data), free(g.gains.data), free(g.sets.data), free(g.values.data);
    return g.outcome;
}
