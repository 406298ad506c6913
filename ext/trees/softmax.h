/* From scores to probabilities, by arithmetic that every instruction set rounds alike.
 *
 * Two classes have one score, the log odds of the second. More have a score each, padded to 4 or to
 * a multiple of 8 with scores so low that they count for nothing. */

INLINE int32_t bits_of_float(float x) {
    int32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

INLINE float float_of_bits(int32_t bits) {
    float x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

/* e^x to five digits, with x held to [-40, 40] so that sums and products stay normal numbers. */
INLINE float exponential(float x) {
    const int32_t bits = bits_of_float(x), size = bits & INT32_MAX, most = bits_of_float(40);
    const float power = float_of_bits((bits & INT32_MIN) | TL_MIN(size, most)) * 1.44269504f;
    const int32_t biased = (int32_t)(power + 127.5f);
    const float r = (power - (float)(biased - 127)) * 0.69314718f;
    const float tail = 1 / 6.f + r * (1 / 24.f + r * (1 / 120.f));
    return (1 + r * (1 + r * (0.5f + r * tail))) * float_of_bits(biased << 23);
}

/* The logarithm of x >= 1, by the series of artanh on its mantissa. */
INLINE float logarithm(float x) {
    const int32_t power = (bits_of_float(x) - bits_of_float(0.70710678f)) >> 23;
    const float mantissa = float_of_bits(bits_of_float(x) - (power << 23));
    const float t = (mantissa - 1) / (mantissa + 1), square = t * t;
    return (float)power * 0.69314718f + t * (2 + square * (2 / 3.f + square * (2 / 5.f)));
}

/* Sum each of `count` runs of 4 or 8 terms, in a fixed order. */
INLINE void sum_runs(const float *restrict terms, ptrdiff_t count, int length, float *restrict sums) {
    for (ptrdiff_t i = 0; i < count; i++) {
        const float *t = terms + i * length;
        const float first = (t[0] + t[1]) + (t[2] + t[3]);
        sums[i] = length == 4 ? first : first + ((t[4] + t[5]) + (t[6] + t[7]));
    }
}

INLINE double sum_of(const float *terms, int count) {
    float lanes[8] = {0}, sum;
    int i = 0;
    for (; i + 8 <= count; i += 8)
        for (int k = 0; k < 8; k++) lanes[k] += terms[i + k];
    for (; i < count; i++) lanes[0] += terms[i];
    sum_runs(lanes, 1, 8, &sum);
    return sum;
}

INLINE void odds_of_rows(const float *scores, const int32_t *labels, const int32_t *rows, int count,
                         ptrdiff_t n_scores, float *restrict odds, float *restrict against) {
    for (int i = 0; i < count; i++) {
        const int32_t row = rows ? rows[i] : i;
        const float *own = scores + row * n_scores;
        fill_floats(odds + i * n_scores, -own[labels[row]], n_scores);
        add_floats(odds + i * n_scores, own, n_scores);
        odds[i * n_scores + labels[row]] = -INFINITY;
    }
    for (ptrdiff_t i = 0; i < count * n_scores; i++) odds[i] = exponential(odds[i]);
    if (n_scores <= 8)
        sum_runs(odds, count, (int)n_scores, against);
    else
        for (int i = 0; i < count; i++) against[i] = (float)sum_of(odds + i * n_scores, (int)n_scores);
}

/* For some `rows` of a block, or else the first, find the odds against the right class. With
 * several scores, also find each wrong class's part of those `odds`. */
KERNEL void find_odds(const float *scores, const int32_t *labels, const int32_t *rows, int count,
                      ptrdiff_t n_scores, float *restrict odds, float *restrict against) {
    if (n_scores == 1) {
        if (rows)
            for (int i = 0; i < count; i++) against[i] = scores[rows[i]] * (float)(1 - 2 * labels[rows[i]]);
        else
            for (int i = 0; i < count; i++) against[i] = scores[i] * (float)(1 - 2 * labels[i]);
        for (int i = 0; i < count; i++) against[i] = exponential(against[i]);
    } else if (n_scores == 4) {
        odds_of_rows(scores, labels, rows, count, 4, odds, against);
    } else if (n_scores == 8) {
        odds_of_rows(scores, labels, rows, count, 8, odds, against);
    } else {
        odds_of_rows(scores, labels, rows, count, n_scores, odds, against);
    }
}

KERNEL void normalise(const float *restrict scores, ptrdiff_t count, ptrdiff_t n_scores,
                      ptrdiff_t n_classes, int are_votes, double *restrict probabilities) {
    if (!are_votes && n_scores < n_classes) {
        for (ptrdiff_t i = 0; i < count; i++) {
            const double odds = exponential(scores[i]), first = 1 / (1 + odds);
            probabilities[2 * i] = first;
            probabilities[2 * i + 1] = odds / (1 + odds);
        }
        return;
    }
    for (ptrdiff_t i = 0; i < count; i++, scores += n_scores, probabilities += n_classes) {
        if (are_votes) {
            for (ptrdiff_t k = 0; k < n_classes; k++) probabilities[k] = scores[k];
        } else {
            float highest = scores[0];
            for (ptrdiff_t k = 1; k < n_classes; k++) highest = TL_MAX(highest, scores[k]);
            for (ptrdiff_t k = 0; k < n_classes; k++) probabilities[k] = exponential(scores[k] - highest);
        }
        double total = 0;
        for (ptrdiff_t k = 0; k < n_classes; k++) total += probabilities[k];
        for (ptrdiff_t k = 0; k < n_classes; k++) probabilities[k] /= total;
    }
}
