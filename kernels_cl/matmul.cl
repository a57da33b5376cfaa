/* The product of two matrices that are both computed at run time. A work item makes four columns of TILE_ROWS rows.
 *
 * Constants: TILE_ROWS, IS_TRANSPOSED.
 * Numbers: ROWS, DEPTH, COLUMNS; LEFT_STEP and RIGHT_STEP, from one batch to the next. */
__kernel void NAME(PARAMETERS) {
    if (IS_SPARE_ITEM) return;
    const int column = 4 * ITEM(0), first_row = ITEM(1) * TILE_ROWS, batch = ITEM(2);
    SUM4 sums[TILE_ROWS];
    UNROLL for (int r = 0; r < TILE_ROWS; r++) sums[r] = (SUM4)(0);

    ROLLED for (int k = 0; k < DEPTH; k += 4) {
        FACTOR4 block[4];
        UNROLL for (int i = 0; i < 4; i++) {
#if IS_TRANSPOSED
            block[i] = READ_FACTORS(right, batch * RIGHT_STEP + min(column + i, COLUMNS - 1) * DEPTH + k);
            block[i] = FILLED(right, FACTOR, block[i], DEPTH - k, 0);
#else
            const bool inside = IS_ALIGNED(left) || k + i < DEPTH;
            block[i] = inside ? READ_FACTORS(right, batch * RIGHT_STEP + (k + i) * COLUMNS + column) : (FACTOR4)(0);
#endif
        }
#if IS_TRANSPOSED
        const PASTE(FACTOR, 16) all = (PASTE(FACTOR, 16))(block[0], block[1], block[2], block[3]);
        block[0] = all.s048c, block[1] = all.s159d, block[2] = all.s26ae, block[3] = all.s37bf;
#endif
        UNROLL for (int r = 0; r < TILE_ROWS; r++) {
            const FACTOR4 values = READ_FACTORS(left, batch * LEFT_STEP + min(first_row + r, ROWS - 1) * DEPTH + k);
            sums[r] = ACCUMULATE(sums[r], FILLED(left, FACTOR, values, DEPTH - k, 0), block, 4);
        }
    }

    UNROLL for (int r = 0; r < TILE_ROWS; r++) {
        const int at = (batch * ROWS + first_row + r) * COLUMNS + column;
        if (first_row + r < ROWS) FINISH(sums[r], at, column, COLUMNS - column);
    }
}
