/* The working memory of a boosting round.
 *
 * A round copies a sample of the rows, and grows one tree for all classes on it. Gradients and
 * Hessians are whole numbers (Shi et al. 2022), so their sums do not depend on the order. A pair is
 * one of each in 64 bits, the Hessian below; a cell is a pair for each lane. Two classes have one
 * lane, up to eight have a lane each, and more share the eight with random signs, which is a sketch
 * in the sense of Iosipoi and Vakhrushev (2022).
 *
 * Threads share a round in one of two ways, with the same result. Where histograms are large, each
 * takes some columns. Where they are small, each takes a shard of the rows and sums histograms of
 * its own, since memory that passes between cores costs more than the arithmetic. */

enum { MOST_SHARDS = 8, MOST_LANES = 8, GROUP = 8, BUCKETS = 16, MOST_CANDIDATES = GROUP * 2 * TL_BINS };

enum { AHEAD = 16 }; /* rows whose memory is asked for before it is needed */

typedef uint64_t pair;

INLINE pair pair_of(int32_t gradient, int32_t hessian) {
    return (pair)(uint32_t)gradient << 32 | (uint32_t)hessian;
}
INLINE int32_t gradient_of(pair sums) { return (int32_t)(sums >> 32); }
INLINE int32_t hessian_of(pair sums) { return (int32_t)sums; }

INLINE void add_cells(pair *to, const pair *a, const pair *b, int n_lanes) {
    if (n_lanes == 1) *to = *a + *b;
    for (int k = 0; k + 4 <= n_lanes; k += 4) quad_store(to + k, quad_add(quad_load(a + k), quad_load(b + k)));
}

/* A column as one tree sees it. Neighbouring bins of a number are merged, differently for each tree,
 * which makes histograms small and still lets the model use every edge. The outermost few stay
 * apart, since a rare class may lie in them. */
typedef struct {
    const tl_column *source;
    int32_t number, n_bins, first_cell;
    int32_t slope;       /* the sign that it must have, or 0 */
    int32_t step, shift; /* bins in a merged bin, and how many fewer the first has */
    uint8_t n_outer, n_inner; /* bins at each end that are not merged, and those between */
    uint16_t reciprocal; /* of the step, times 2^16, rounded up */
} tree_column;

/* For a step of 2 to 128. Gaps keep bin 0 to themselves. */
INLINE uint8_t merged_bin(const tree_column *column, uint8_t bin) {
    const uint8_t later = (uint8_t)(TL_MAX(bin, column->n_outer) - column->n_outer);
    const uint8_t inner = TL_MIN(later, column->n_inner);
    const uint16_t shifted = (uint16_t)(inner + column->shift + column->step - 1);
    const uint8_t merged = (uint8_t)((uint32_t)shifted * column->reciprocal >> 16);
    return (uint8_t)(bin - inner + TL_MIN(merged, inner));
}

/* The highest of the table's bins in a merged one. */
INLINE int unmerged_bin(const tree_column *column, int merged) {
    if (column->step == 1 || merged <= column->n_outer) return merged;
    const int last_inner = column->n_outer + column->n_inner;
    const int beyond = merged - merged_bin(column, (uint8_t)last_inner);
    return beyond >= 0 ? last_inner + beyond
                       : column->n_outer + (merged - column->n_outer) * column->step - column->shift;
}

/* The best split of a leaf among some columns; there is none if the gain is 0. */
typedef struct {
    float gain, merit; /* the gain with its noise, by which columns are compared */
    int32_t column, low, high;
    int32_t has_gaps;
    tl_set set, seen; /* for categories */
    pair passing[MOST_LANES];
} proposal;

/* The rows that a leaf has in one shard, as a part of `order`. */
typedef struct {
    int32_t start, count;
} span;

typedef struct {
    ptrdiff_t count; /* of its rows in the sample */
    int32_t *link;   /* its parent's child */
    pair *histogram;
    pair total[MOST_LANES];
    int32_t depth;
    float step[MOST_LANES]; /* Newton's, before the learning rate */
    float lowest, highest;  /* the bounds that monotonic constraints put on the first */
    proposal best;
} leaf;

/* A leaf that is being split. It keeps the rows that pass, and `other` takes the rest. */
typedef struct {
    leaf *own, *other;
    leaf *smaller; /* the side whose rows are summed; NULL if neither will be split */
    tl_split *split;
    tl_set *set;
} division;

typedef struct {
    double error;            /* the sum of its rows' */
    ptrdiff_t start, count; /* of its rows in the sample */
    pair total[MOST_LANES];
    int64_t squares;        /* of their gradients, but for rows of outlying weight */
    int64_t outlying;       /* the Hessians of those rows */
} block_sums;

typedef struct {
    pair passing[MOST_CANDIDATES * MOST_LANES + 8];
    float terms[MOST_CANDIDATES * MOST_LANES + 8], gains[MOST_CANDIDATES + 8];
} scan_space;

enum {
    ERRORS, BLOCKS, HELD_LOSSES, ODDS, SCANS, COLUMNS, LANES, CELLS, ALL_PAIRS, REPRESENTED, BINS,
    ORDER, SPARE, HISTOGRAMS, PARTIALS, PROPOSALS, N_BUFFERS
};

typedef struct tl_round {
    tl_booster *booster;
    tl_team *team;
    tl_buffer buffers[N_BUFFERS];
    uint64_t seed;
    int n_lanes;
    tl_scored *scored; /* the rows that are being brought up to `n_wanted` trees */
    ptrdiff_t n_wanted;
    float *odds;       /* two blocks' worth for each seat */
    scan_space *scans; /* one for each seat */
    double *held_losses;

    /* A row's error is its weight times the probability of a wrong class. */
    float *errors;
    block_sums *blocks;
    double sure_error; /* from which a row is always sampled; 0 if all are */
    double scale;     /* whole numbers to a unit of gradient */
    float l2, noise;  /* in those whole numbers; `noise` is the gain that chance gives a lane */
    float least_gain;
    double caution; /* a factor on the settings that guard against noise */
    ptrdiff_t max_leaves;
    float smoothing[MOST_LANES]; /* the Hessian of `path_smoothing` rows */

    /* The sample has room for `capacity` rows, of which `order` lists those that are there. */
    ptrdiff_t capacity;
    pair *cells;
    pair *all_pairs;    /* of every class, where lanes are shared */
    int32_t *lane_of;   /* twice each class's lane, plus 1 if its sign is turned */
    float *represented; /* the weight that each sampled row stands for */
    uint8_t *bins;      /* [group][row][GROUP] */
    int32_t *order, *spare;

    /* Columns are summed a group at a time, and searched for splits a set at a time. */
    tree_column *columns;
    ptrdiff_t n_columns, n_groups, group_size, n_searches, search_size, n_cells;

    int n_shards;
    ptrdiff_t histogram_size, most_divisions;
    pair *partials; /* [shard][division], histograms of the smaller sides */
    span spans[MOST_SHARDS][TL_MOST_SWEPT_LEAVES];

    leaf leaves[TL_MOST_SWEPT_LEAVES];
    division divisions[TL_MOST_SWEPT_LEAVES];
    tl_split splits[TL_MOST_SWEPT_LEAVES];
    tl_set sets[TL_MOST_SWEPT_LEAVES];
    float gains[TL_MOST_SWEPT_LEAVES];
    pair *unused_histograms[TL_MOST_SWEPT_LEAVES];
    proposal *proposals; /* [search][division][side] */
    int n_leaves, n_divisions, n_sets, n_unused;
    tl_tree *tree;
} tl_round;

/* Point a field at room for `count` items, on a line of the cache; false if there is no memory. */
#define RESERVE(round, field, buffer, count) \
    ((round)->field = reserve_aligned((round)->buffers + (buffer), (size_t)(count) * sizeof *(round)->field))

INLINE void *reserve_aligned(tl_buffer *buffer, size_t size) {
    if (size + 64 > buffer->size) { /* its contents are not worth copying */
        free(buffer->data);
        *buffer = (tl_buffer){NULL, 0};
    }
    char *memory = tl_reserve(buffer, size + 64);
    return memory ? memory + (0 - (uintptr_t)memory) % 64 : NULL;
}

INLINE int rows_in_block(const tl_table *table, ptrdiff_t block) {
    return (int)TL_MIN(TL_BLOCK, table->n_rows - block * TL_BLOCK);
}

INLINE int columns_in_group(const tl_round *round, ptrdiff_t group) {
    return (int)TL_MIN(round->group_size, round->n_columns - group * round->group_size);
}

/* Ask at once for memory that another core has written, of which each line would be a long wait. */
INLINE void prefetch(const void *start, size_t size) {
    for (size_t at = 0; at < size; at += 64) tl_prefetch((const char *)start + at);
}

INLINE span span_of(const tl_round *round, ptrdiff_t shard, const leaf *node) {
    return round->spans[shard][node - round->leaves];
}

typedef struct {
    tl_task task;
    tl_round *round;
    ptrdiff_t count, n_runs;
} task_runs;

KERNEL void do_run(void *context, ptrdiff_t run, int seat) {
    const task_runs runs = *(const task_runs *)context;
    for (ptrdiff_t i = run * runs.count / runs.n_runs; i < (run + 1) * runs.count / runs.n_runs; i++)
        runs.task(runs.round, i, seat);
}

/* Share tasks in equal runs of up to `longest`, since claiming one can cost as much as doing it. */
KERNEL int share_runs(tl_round *round, tl_task task, ptrdiff_t count, ptrdiff_t longest, int may_stop) {
    const ptrdiff_t n_seats = round->team->n_seats, n_turns = (count - 1) / (longest * n_seats) + 1;
    task_runs runs = {task, round, count, TL_MIN(count, n_turns * n_seats)};
    return tl_share(round->team, do_run, &runs, runs.n_runs, may_stop);
}

/* A run of blocks holds some ten thousand scores or bins. */
KERNEL int share_blocks(tl_round *round, tl_task task, const tl_table *table, int may_stop) {
    const ptrdiff_t width = round->booster->n_scores + round->booster->n_columns / 16;
    return share_runs(round, task, tl_count_blocks(table->n_rows), 1 + 32 / width, may_stop);
}

KERNEL void free_round(tl_booster *booster) {
    for (int i = 0; booster->round && i < N_BUFFERS; i++) free(booster->round->buffers[i].data);
    free(booster->round);
    booster->round = NULL;
}
