/* The trees' kernels, written once. Each instruction set's file defines a few operations and then
 * includes this one; the remaining loops are written so that the compiler can vectorise them. */
#include <math.h>

#define INLINE TARGET TL_INLINE
#define KERNEL TARGET static

#include "binning.h"
#include "leaves.h"
#include "parting.h"
#include "softmax.h"

#include "round.h"
#include "gradients.h"
#include "histograms.h"
#include "growing.h"
#include "boosting.h"

#include "random_splits.h"
#include "random_tree.h"

const tl_tree_kernels KERNELS = {bin_rows, add_trees, normalise, boost, free_round, grow_random};
