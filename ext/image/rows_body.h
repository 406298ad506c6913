/* The loops that rows.h declares; it includes this once for each instruction set. */

TARGET TL_INLINE void LOOP(convolve_with)(float *restrict out, const float *const *lines,
                                          const float *taps, const int radius, ptrdiff_t n) {
    for (ptrdiff_t i = 0; i < n; i++) {
        float sum = taps[0] * lines[0][i];
        for (int k = 1; k <= radius; k++) sum += taps[k] * (lines[-k][i] + lines[k][i]);
        out[i] = sum;
    }
}

TARGET TL_INLINE void LOOP(add_taps)(float *restrict out, const float *const *lines,
                                     const float *taps, ptrdiff_t first, const int count,
                                     ptrdiff_t n) {
    for (ptrdiff_t i = 0; i < n; i++) {
        float sum = out[i];
        for (int k = 0; k < count; k++)
            sum += taps[first + k] * (lines[-first - k][i] + lines[first + k][i]);
        out[i] = sum;
    }
}

/* A few taps at a time, since only loops of constant length are vectorised across. */
TARGET static void LOOP(convolve)(float *restrict out, const float *const *lines, const float *taps,
                                  ptrdiff_t radius, ptrdiff_t n) {
    const int few = (int)(radius < 3 ? radius : 2 + (radius - 2) % 3);
    if (few == 0) LOOP(convolve_with)(out, lines, taps, 0, n);
    else if (few == 1) LOOP(convolve_with)(out, lines, taps, 1, n);
    else if (few == 2) LOOP(convolve_with)(out, lines, taps, 2, n);
    else if (few == 3) LOOP(convolve_with)(out, lines, taps, 3, n);
    else LOOP(convolve_with)(out, lines, taps, 4, n);
    for (ptrdiff_t k = few + 1; k <= radius; k += 3) LOOP(add_taps)(out, lines, taps, k, 3, n);
}

TARGET static void LOOP(mix)(float *out, const float *a, float u, const float *b, float v,
                             ptrdiff_t n) {
    for (ptrdiff_t i = 0; i < n; i++) out[i] = a[i] * u + b[i] * v;
}

TARGET static void LOOP(add_products)(float *restrict sums, const float *a, const float *b,
                                      ptrdiff_t n) {
    for (ptrdiff_t i = 0; i < n; i++) sums[i] += a[i] * b[i];
}

TARGET TL_INLINE void LOOP(sum_runs)(float *restrict out, const float *row, const ptrdiff_t side,
                                     float gain, ptrdiff_t n_runs) {
    for (ptrdiff_t i = 0; i < n_runs; i++) {
        float sum = row[i * side];
        for (ptrdiff_t k = 1; k < side; k++) sum += row[i * side + k];
        out[i] = sum * (gain / (float)side);
    }
}

/* Here and in `stretch`, the usual sides are spelled out, since only constants are vectorised. */
TARGET static void LOOP(shrink)(float *out, const float *row, ptrdiff_t side, float gain,
                                ptrdiff_t n) {
    const ptrdiff_t whole = n / side;
    if (side == 1) LOOP(sum_runs)(out, row, 1, gain, whole);
    else if (side == 2) LOOP(sum_runs)(out, row, 2, gain, whole);
    else if (side == 4) LOOP(sum_runs)(out, row, 4, gain, whole);
    else LOOP(sum_runs)(out, row, side, gain, whole);
    if (n % side) LOOP(sum_runs)(out + whole, row + whole * side, n % side, gain, 1);
}

TARGET TL_INLINE void LOOP(fill_runs)(float *restrict out, const float *cells, const int side,
                                      ptrdiff_t n) {
    for (ptrdiff_t i = 0; i < n; i++)
        for (int k = 0; k < side; k++) {
            const float share = fabsf(((float)k + .5f) / (float)side - .5f);
            out[i * side + k] = cells[i] + share * (cells[2 * k < side ? i - 1 : i + 1] - cells[i]);
        }
}

TARGET static void LOOP(stretch)(float *out, const float *cells, ptrdiff_t side, ptrdiff_t n) {
    if (side == 1) memcpy(out, cells, n * sizeof(float));
    else if (side == 2) LOOP(fill_runs)(out, cells, 2, n);
    else if (side == 4) LOOP(fill_runs)(out, cells, 4, n);
    else LOOP(fill_runs)(out, cells, (int)side, n);
}

TARGET static void LOOP(bend)(float *restrict out, const float *a, const float *b, const float *c,
                              const float *d, float gain, ptrdiff_t n) {
    for (ptrdiff_t i = 0; i < n; i++) out[i] = gain * ((a[i] - b[i]) - (c[i] - d[i]));
}

TARGET static void LOOP(root)(float *values, ptrdiff_t n) {
    for (ptrdiff_t i = 0; i < n; i++) values[i] = sqrtf(fabsf(values[i]));
}

TARGET TL_INLINE void LOOP(eigenvalues_2)(float *restrict a, float *restrict b, const float *ab,
                                          ptrdiff_t n) {
    for (ptrdiff_t i = 0; i < n; i++) {
        const float mean = .5f * (a[i] + b[i]), half = .5f * (a[i] - b[i]);
        const float radius = sqrtf(half * half + ab[i] * ab[i]);
        a[i] = mean + radius, b[i] = mean - radius;
    }
}

/* cos(acos(r) / 3). It is smooth in the root below; the polynomial is a least-squares fit, to 2e-6. */
TARGET TL_INLINE float LOOP(trisect)(float r) {
    const float u = sqrtf(fabsf(.5f + .5f * r));
    return .5000012f +
           u * (.5772584f + u * (-.1099451f + u * (.04779904f + u * (-.01930566f + u * .004193067f))));
}

/* Smith, "Eigenvalues of a symmetric 3 x 3 matrix", 1961. */
TARGET TL_INLINE void LOOP(eigenvalues_3)(float *restrict a, float *restrict b, float *restrict c,
                                          const float *ab, const float *ac, const float *bc,
                                          ptrdiff_t n) {
    for (ptrdiff_t i = 0; i < n; i++) {
        const float mean = (a[i] + b[i] + c[i]) * (1.f / 3);
        const float x = a[i] - mean, y = b[i] - mean, z = c[i] - mean;
        const float across = ab[i] * ab[i] + ac[i] * ac[i] + bc[i] * bc[i];
        const float square = (x * x + y * y + z * z + 2 * across) * (1.f / 6), spread = sqrtf(square);
        const float determinant = x * (y * z - bc[i] * bc[i]) - ab[i] * (ab[i] * z - bc[i] * ac[i]) +
                                  ac[i] * (ab[i] * bc[i] - y * ac[i]);
        const float r = determinant / (2 * square * spread + 1e-30f);
        const float up = 2 * spread * LOOP(trisect)(r), down = 2 * spread * LOOP(trisect)(-r);
        a[i] = mean + up, b[i] = mean - up + down, c[i] = mean - down;
    }
}

TARGET static void LOOP(eigenvalues)(float *const *m, int rank, ptrdiff_t n) {
    if (rank == 2) LOOP(eigenvalues_2)(m[0], m[1], m[2], n);
    else LOOP(eigenvalues_3)(m[0], m[1], m[2], m[3], m[4], m[5], n);
}

/* From -1/8 to 9/8, in steps of 1/200. */
TARGET static void LOOP(encode_evenly)(uint8_t *restrict out, const float *values, ptrdiff_t n) {
    for (ptrdiff_t i = 0; i < n; i++) {
        const int32_t level = (int32_t)(values[i] * 200 + 28.5f);
        out[i] = (uint8_t)(level < 1 ? 1 : level > 255 ? 255 : level);
    }
}

/* The bits of a float are its logarithm, linear within each octave: 12 levels for each doubling of
 * 1 + |gain * value|. */
TARGET static void LOOP(encode)(uint8_t *restrict out, const float *values, float gain,
                                ptrdiff_t n) {
    for (ptrdiff_t i = 0; i < n; i++) {
        const float size = 1 + fabsf(values[i] * gain);
        int32_t bits, sign;
        memcpy(&bits, &size, 4), memcpy(&sign, values + i, 4);
        int32_t level = (((bits - 0x3f800000) >> 2) * 3 + (1 << 18)) >> 19;
        level = level > 127 ? 127 : level;
        out[i] = (uint8_t)(128 + (sign < 0 ? -level : level));
    }
}

/* Choose with bits: a compiler will not vectorise a branch around arithmetic that might trap. */
TARGET TL_INLINE float LOOP(either)(int is_first, float first, float second) {
    uint32_t a, b;
    memcpy(&a, &first, 4), memcpy(&b, &second, 4);
    b ^= (a ^ b) & -(uint32_t)is_first;
    memcpy(&first, &b, 4);
    return first;
}

/* sRGB's decoding. Its power of 2.4 is t * t times a least-squares fit in the root of t. */
TARGET TL_INLINE float LOOP(to_light)(float value) {
    const float t = (value + .055f) * (1 / 1.055f), u = sqrtf(fabsf(t));
    return LOOP(either)(value > .04045f, t * t * (0.060856f + u * (1.152739f + u * (-0.290597f + u * 0.077076f))),
                        value * (1 / 12.92f));
}

/* Lab's compression. Its cube root is a guess from the bits, and one step of Halley's method. */
TARGET TL_INLINE float LOOP(to_lightness)(float light) {
    int32_t bits;
    float guess;
    memcpy(&bits, &light, 4);
    bits = (int32_t)((float)bits * (1.f / 3)) + 0x2a510680;
    memcpy(&guess, &bits, 4);
    const float cube = guess * guess * guess;
    return LOOP(either)(light > .008856452f, guess * (cube + 2 * light) / (2 * cube + light),
                        light * 7.787037f + 4.f / 29);
}

/* The rows of sRGB's matrix to XYZ are divided by the white point D65. */
TARGET static void LOOP(to_lab)(float *restrict r, float *restrict g, float *restrict b,
                                ptrdiff_t n) {
    for (ptrdiff_t i = 0; i < n; i++) {
        const float red = LOOP(to_light)(r[i]), green = LOOP(to_light)(g[i]);
        const float blue = LOOP(to_light)(b[i]);
        const float x = LOOP(to_lightness)(.433953f * red + .376219f * green + .189828f * blue);
        const float y = LOOP(to_lightness)(.212671f * red + .715160f * green + .072169f * blue);
        const float z = LOOP(to_lightness)(.017758f * red + .109477f * green + .872765f * blue);
        r[i] = 1.16f * y - .16f, g[i] = 5 * (x - y), b[i] = 2 * (y - z);
    }
}

/* Swap the roles of bit and plane among eight planes, by three rounds of a butterfly. */
TARGET static void LOOP(transpose)(tl_mask *planes) {
    static const uint64_t lower[] = {0x5555555555555555u, 0x3333333333333333u, 0x0f0f0f0f0f0f0f0fu};
    TL_ROLLED for (int i = 0; i < TL_WORDS; i++) {
        uint64_t words[8];
        TL_UNROLL for (int k = 0; k < 8; k++) words[k] = planes[k].words[i];
        TL_UNROLL for (int round = 0; round < 3; round++)
            TL_UNROLL for (int k = 0; k < 8; k++) {
                const int gap = 1 << round;
                if (k & gap) continue;
                const uint64_t swapped = (words[k] >> gap ^ words[k + gap]) & lower[round];
                words[k + gap] ^= swapped, words[k] ^= swapped << gap;
            }
        TL_UNROLL for (int k = 0; k < 8; k++) planes[k].words[i] = words[k];
    }
}

/* From the lowest bit up, a byte is over the threshold if its bit is, or is level and it was. */
TARGET static int LOOP(part)(tl_mask *restrict low, tl_mask *restrict high,
                             const tl_mask *restrict bits, int threshold) {
    static const uint64_t if_clear[] = {~(uint64_t)0, 0};
    uint64_t stay = 0, move = 0;
    TL_ROLLED for (int i = 0; i < TL_WORDS; i++) {
        uint64_t over = 0;
        TL_UNROLL for (int k = 0; k < 8; k++) {
            const uint64_t bit = bits[k].words[i], clear = if_clear[threshold >> k & 1];
            over = (over & (bit | clear)) | (bit & clear);
        }
        move |= high->words[i] = low->words[i] & over;
        stay |= low->words[i] &= ~over;
    }
    return (stay != 0) | (move != 0) << 1;
}

TARGET static void LOOP(count)(tl_mask *restrict bits, const tl_mask *restrict mask) {
    TL_ROLLED for (int i = 0; i < TL_WORDS; i++) {
        uint64_t carry = mask->words[i];
        TL_UNROLL for (int k = 0; k < 8; k++) {
            const uint64_t bit = bits[k].words[i];
            bits[k].words[i] = bit ^ carry, carry &= bit;
        }
    }
}

static const tl_rows LOOP(tl_rows) = {
    LOOP(convolve), LOOP(mix), LOOP(add_products), LOOP(shrink), LOOP(stretch), LOOP(bend),
    LOOP(root), LOOP(eigenvalues), LOOP(encode_evenly), LOOP(encode), LOOP(to_lab),
    LOOP(transpose), LOOP(part), LOOP(count),
};
