/* Find each row's leaf and add its values, with no branch that depends on the data.
 *
 * A small tree is swept: every split is tried on every row, a vector of bytes at a time. A large
 * one is walked, a level at a time for all rows, so that their cache misses overlap. */

/* A row's place is a byte. Split i keeps the rows that pass in its own place, and moves the others
 * to place i + 1. */
INLINE void sweep(const tl_tree *tree, const uint8_t *bins, ptrdiff_t stride, int count,
                  int32_t *restrict leaves) {
    uint8_t places[TL_BLOCK] = {0}, place_of[TL_MOST_SWEPT_LEAVES] = {0};
    int32_t leaf_at[TL_MOST_SWEPT_LEAVES];
    leaf_at[0] = 0;
    for (int i = 0; i < tree->n_splits; i++) {
        const tl_split split = tl_splits_of(tree)[i];
        const uint8_t *restrict column = bins + split.column * stride;
        const uint8_t at = place_of[i], next = (uint8_t)(i + 1);
        place_of[TL_MAX(split.child[0], 0)] = at; /* place_of[0] is no longer needed */
        place_of[TL_MAX(split.child[1], 0)] = next;
        leaf_at[at] = TL_MAX(~split.child[0], 0);
        leaf_at[next] = TL_MAX(~split.child[1], 0);
        if (split.test < 0) {
            const tl_set set = tl_sets_of(tree)[~split.test];
            for (ptrdiff_t row = 0; row < count; row += 64)
                move_from_set(places + row, column + row, &set, at, next);
        } else {
            for (ptrdiff_t row = 0; row < count; row += 64)
                move_from_range(places + row, column + row, split.test, at, next);
        }
    }
    for (int row = 0; row < count; row++) leaves[row] = leaf_at[places[row]];
}

INLINE int32_t descend(const tl_split *split, const tl_set *sets, uint8_t bin, int has_sets) {
    const int32_t test = split->test, is_set = test >> 31; /* all ones or all zeros */
    int32_t passes = tl_in_range(test, bin);
    if (has_sets) {
        /* A range reads a word of its own split instead, which is in the cache and is ignored. */
        const ptrdiff_t to_set = (const char *)sets - (const char *)split + 32 * (ptrdiff_t)(~test & is_set);
        uint32_t word;
        memcpy(&word, (const char *)split + ((to_set + (bin >> 5) * 4) & is_set), 4);
        passes ^= (passes ^ (int32_t)(word >> (bin & 31) & 1)) & is_set;
    }
    return split->child[1 - passes];
}

INLINE void walk(const tl_tree *tree, const uint8_t *bins, ptrdiff_t stride, int count,
                 int32_t *restrict leaves, int has_sets) {
    const tl_split *splits = tl_splits_of(tree);
    const tl_set *sets = tl_sets_of(tree);
    int32_t walking[TL_BLOCK];
    for (int row = 0; row < count; row++) walking[row] = row, leaves[row] = 0;
    for (int n_walking = count, kept; n_walking; n_walking = kept) {
        kept = 0;
        for (int i = 0; i < n_walking; i++) {
            const int32_t row = walking[i];
            const tl_split *split = splits + leaves[row];
            const int32_t child = descend(split, sets, bins[split->column * stride + row], has_sets);
            tl_prefetch(splits + (child & ~(child >> 31)));
            leaves[row] = child;
            walking[kept] = row;
            kept += child >= 0;
        }
    }
    for (int row = 0; row < count; row++) leaves[row] = ~leaves[row];
}

INLINE void add_rows(const float *values, const int32_t *leaves, int count, float *scores,
                     ptrdiff_t n_scores) {
    for (ptrdiff_t row = 0; row < count; row++)
        add_floats(scores + row * n_scores, values + leaves[row] * n_scores, n_scores);
}

INLINE void add_votes(const tl_tree *tree, const int32_t *leaves, int count, float *restrict votes,
                      ptrdiff_t n_classes) {
    for (int row = 0; row < count; row++, votes += n_classes) {
        const ptrdiff_t mixed = leaves[row] - tree->n_pure;
        if (mixed < 0)
            votes[leaves[row]] += 1;
        else
            for (ptrdiff_t k = 0; k < n_classes; k++) votes[k] += tl_values_of(tree)[mixed * n_classes + k];
    }
}

INLINE void add_values(const tl_tree *tree, const int32_t *leaves, int count, float *restrict scores,
                       ptrdiff_t n_scores) {
    const float *restrict values = tl_values_of(tree);
    if (tree->n_pure)
        add_votes(tree, leaves, count, scores, n_scores);
    else if (n_scores == 1)
        for (ptrdiff_t row = 0; row < count; row++) scores[row] += values[leaves[row]];
    else if (n_scores == 4)
        add_rows(values, leaves, count, scores, 4);
    else if (n_scores == 8)
        add_rows(values, leaves, count, scores, 8);
    else
        add_rows(values, leaves, count, scores, n_scores);
}

enum { TOGETHER = 64 }; /* trees that one row walks at once, as many rows do one tree */

INLINE void add_to_one_row(const tl_tree *const *trees, int n_trees, const uint8_t *bins,
                           ptrdiff_t stride, float *scores, ptrdiff_t n_scores) {
    const tl_set *sets[TOGETHER];
    int32_t walking[TOGETHER], nodes[TOGETHER], has_sets = 0;
    for (int i = 0; i < n_trees; i++) {
        walking[i] = i, nodes[i] = 0, sets[i] = tl_sets_of(trees[i]);
        has_sets |= trees[i]->n_sets;
    }
    for (int n_walking = n_trees, kept; n_walking; n_walking = kept) {
        kept = 0;
        for (int i = 0; i < n_walking; i++) {
            const int32_t number = walking[i];
            const tl_split *splits = tl_splits_of(trees[number]), *split = splits + nodes[number];
            const int32_t child = descend(split, sets[number], bins[split->column * stride], has_sets);
            nodes[number] = child;
            walking[kept] = number;
            kept += child >= 0;
        }
    }
    for (int i = 0; i < n_trees; i++) {
        const int32_t leaf = ~nodes[i];
        add_values(trees[i], &leaf, 1, scores, n_scores);
    }
}

KERNEL void add_trees(const tl_tree *const *trees, ptrdiff_t n_trees, const uint8_t *bins,
                      ptrdiff_t stride, ptrdiff_t n_rows, float *scores, ptrdiff_t n_scores) {
    const int count = (int)n_rows;
    if (count < 8) {
        for (int row = 0; row < count; row++)
            for (ptrdiff_t first = 0; first < n_trees; first += TOGETHER)
                add_to_one_row(trees + first, (int)TL_MIN(TOGETHER, n_trees - first), bins + row,
                               stride, scores + row * n_scores, n_scores);
        return;
    }
    int32_t leaves[TL_BLOCK];
    for (ptrdiff_t i = 0; i < n_trees; i++) {
        if (trees[i]->n_splits < TL_MOST_SWEPT_LEAVES)
            sweep(trees[i], bins, stride, count, leaves);
        else if (trees[i]->n_sets)
            walk(trees[i], bins, stride, count, leaves, 1);
        else
            walk(trees[i], bins, stride, count, leaves, 0);
        add_values(trees[i], leaves, count, scores, n_scores);
    }
}
