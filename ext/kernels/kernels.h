/* The one distance kernel: a block of up to 64 queries against a leaf of reference rows.
 *
 * The definition of distance is a float64 sum in feature order. Everything faster only filters:
 * it may let through a row that is too far, and never holds back one that is near enough. A row
 * that passes is measured by the definition and offered to the block's collector. So no answer
 * depends on the instruction set, the leaves, or the order in which they are scanned.
 *
 * Sets of queries are 64-bit masks, one bit per lane.
 */
#ifndef TL_KERNELS_H
#define TL_KERNELS_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum {
    TL_LANES = 64,  /* queries in a block */
    TL_STRIDE = 80, /* between two features of a block; 64 would crowd a few cache sets */
    TL_PANEL = 16,  /* rows in a panel */
    TL_STRIP = 64,  /* rows whose hits are ranked together */
    TL_CHUNK = 64,  /* features that a wide row's sums take at a time */
    TL_PROJECTED = 6 /* the most rows that `project` takes at a time */
};

/* The most features and rows in a leaf that narrow.h serves, and the most neighbours that it ranks.
 * For more, a block needs shortlists. */
enum { TL_NARROW = 4, TL_NARROW_LEAF = 512, TL_RANKED = 64 };

enum {
    TL_SQUARED_EUCLIDEAN, TL_MANHATTAN, TL_CHI_SQUARED, TL_CANBERRA, TL_BRAY_CURTIS,
    TL_LIBOPF_CANBERRA, TL_LIBOPF_BRAY_CURTIS, TL_LIBOPF_CHI_SQUARED,
    TL_COSINE /* which is walked and filtered as the squared Euclidean distance of unit rows */
};

/* A C-ordered matrix of float or double. */
typedef struct {
    const void *data;
    ptrdiff_t count, width;
    int is_double;
} tl_rows;

/* The extent of some rows along one feature. */
typedef struct {
    double low, high;
    ptrdiff_t feature;
} tl_axis;

/* What the filter on codes needs to know of each row in a strip (codes.h). */
typedef struct {
    float halves[TL_STRIP], steps[TL_STRIP], norms[TL_STRIP], errors[TL_STRIP];
} tl_coded_strip;

/* Some reference rows. Features that are not among the axes must be equal in all of them. */
typedef struct {
    const int32_t *ids;
    ptrdiff_t count;
    const tl_axis *axes;
    ptrdiff_t n_axes;
    /* Set by tl_pack. Each leaf has its own centre and scale, so float32 stays sharp at any
     * offset. A panel is 16 half squared norms, then 16 values for each axis. */
    const double *centre;
    const float *panels;
    double scale, radius;
    /* Set by pack_codes, which takes the place of tl_pack; codes.h explains them. */
    const uint8_t *codes;
    const tl_coded_strip *strips;
    /* Set by tl_pack_narrow, which also does: a panel is 16 values for each feature. */
    const double *columns;
} tl_leaf;

/* Other forms of the same rows, whose squared Euclidean distances stand in for the definition's. */
typedef struct {
    tl_rows references, queries;
    const void *query[TL_LANES];
    double stretch, slack; /* how far an estimate may be off: by a factor, and by an amount */
} tl_view;

/* A lane's hits and its k smallest guesses at their distances (guesses.h). */
typedef struct {
    int32_t *lows, *ids;
    float *ranked;
    int size; /* -1 once the lane has given up */
    double given_bound;
    int sifted, kept, within; /* hits that were estimated; that may be, and are, within the bound */
} tl_guesses;

typedef struct tl_block tl_block;

/* Receives a row within the lane's bound, and may lower the bound or widen the skipped keys. */
typedef void (*tl_offer)(tl_block *block, int lane, int32_t id, double distance);

/* Receives several rows, of which some may be beyond the bound. */
typedef void (*tl_offer_many)(tl_block *block, int lane, const int32_t *ids,
                              const double *distances, int count);

struct tl_block {
    double bound[TL_LANES];                         /* farther rows are of no interest */
    double skip_low[TL_LANES], skip_high[TL_LANES]; /* nor are rows with a key in this range */
    tl_offer offer;
    tl_offer_many offer_many; /* or NULL; it only saves calls */
    void *collector;
    int nearest_first; /* worth its cost if most offers lower the bound */
    /* Unless NULL, offers wait here until `finish`, for a collector that keeps only the `wanted`
     * nearest rows: 3 * tl_shortlist_room(wanted) values for each lane in use (shortlist.h).
     * A block that `has_estimates` needs them. With `wanted` 0, they only gather rows to measure
     * together. */
    int32_t *shortlists;
    int wanted, listed[TL_LANES];
    /* Set by tl_open_block and tl_load. */
    tl_rows references, queries;
    int metric;
    double stretch, slack; /* cover the rounding of a float64 sum taken in another order */
    const void *query[TL_LANES];
    /* The tree and its filters work on the `walked` rows, which are never farther apart than the
     * rows themselves, give or take `slack`. Without estimates, they are the rows themselves. */
    tl_view walked, estimated;
    int has_estimates, is_cosine;
    int guessing;
    tl_guesses guesses[TL_LANES];
    int32_t *guess_memory;
    double slack_share;  /* of a walked query's squared norm, which adds to the slack */
    int64_t estimates;   /* how many were made */
    ptrdiff_t n_columns; /* the features that boxes and splits may ask for */
    double *columns; /* the walked queries, feature-major */
    float *centred;  /* the same, relative to the current leaf */
    void *memory;
};

typedef struct {
    const char *name;
    /* Widen `low` and `high`, one value per feature, to hold the ascending rows `ids`. */
    void (*extend)(const tl_rows *rows, const int32_t *ids, ptrdiff_t count, double *low,
                   double *high);
    /* The lanes whose value of `feature` is at most `value`. */
    uint64_t (*at_most)(const tl_block *block, uint64_t lanes, ptrdiff_t feature, double value);
    /* The lanes that do not skip all keys from `low` to `high`. */
    uint64_t (*wanting)(const tl_block *block, uint64_t lanes, double low, double high);
    /* Add each lane's distance to a box to `base`, and keep the lanes still within their bound.
     * The sums go to `sums` unless it is NULL. */
    uint64_t (*reach)(const tl_block *block, uint64_t lanes, const tl_axis *axes, ptrdiff_t n_axes,
                      const double *base, double *sums);
    /* Offer the leaf's rows. `base` is each lane's distance along the features outside the axes.
     * `keys` is NULL, or one key per row and readable for TL_STRIP more. */
    void (*scan)(tl_block *block, uint64_t lanes, const tl_leaf *leaf, const double *base,
                 const int32_t *keys);
    /* Offer what waits on the lane's shortlist. */
    void (*finish)(tl_block *block, int lane);
    /* Estimate some more of the lanes' hits; return 0 when none is left. */
    int (*sift)(tl_block *block, uint64_t lanes);
    /* Offer what a lane found by guessing, or return 0 if it must search again without. */
    int (*confirm)(tl_block *block, int lane);
    /* Fill in the rest of a leaf that has its rows, using tl_coded_size bytes of `memory`. */
    void (*pack_codes)(tl_leaf *leaf, const tl_rows *rows, void *memory);
    /* Multiply a few rows from `first` on, less `centre`, by the TL_PANEL columns of each panel;
     * return how many. `scratch` holds TL_PROJECTED rows, each TL_STRIDE floats too long. */
    int (*project)(const tl_rows *rows, ptrdiff_t first, ptrdiff_t stop, const double *centre,
                   const float *panels, ptrdiff_t n_panels, float *scratch, float *products,
                   double *norms2);
    /* Scale a row to `length`, and add one more feature, which takes that length in a zero row. */
    void (*scale_to)(const void *row, int is_double, ptrdiff_t width, const double *zeros,
                     double length, float *scaled);
    /* Run `rounds` of register-only multiply-adds and return the flops done: the machine's peak,
     * which the benchmarks hold the tile against. */
    double (*burn)(ptrdiff_t rounds);
    /* Merge the distances to `count` rows into `ranked`: `depth` arrays of TL_LANES, the smallest
     * first. `queries` holds TL_LANES values for each feature, of which `axes` are used. A row is
     * its squared norm, then -2 times its value on each axis. See ranks.h for the values' range. */
    void (*rank_whole)(const float *queries, const int32_t *axes, ptrdiff_t n_axes,
                       const float *rows, ptrdiff_t count, ptrdiff_t depth, float *ranked);
} tl_kernels;

/* The instruction sets that this processor runs, best first; NULL past the last. */
const tl_kernels *tl_supported(int rank);

/* A shortlist is cut back on reaching this length, which one strip may overshoot. */
static inline int tl_shortlist_length(int wanted) { return wanted + wanted / 2 + 8; }

static inline ptrdiff_t tl_shortlist_room(int wanted) {
    return tl_shortlist_length(wanted) + TL_STRIP + TL_PANEL;
}

static inline int tl_guess_room(int wanted) { return 2000 + 48 * wanted; }

/* The high half of a distance: a key that compares as an int, and has its sign. */
static inline int32_t tl_key_of(double distance) {
    int64_t bits;
    memcpy(&bits, &distance, sizeof bits);
    return (int32_t)(bits >> 32);
}

static inline const void *tl_row(const tl_rows *rows, ptrdiff_t id) {
    return (const char *)rows->data + id * rows->width * (rows->is_double ? 8 : 4);
}

static inline double tl_value(const void *row, int is_double, ptrdiff_t feature) {
    return is_double ? ((const double *)row)[feature] : (double)((const float *)row)[feature];
}

#endif
