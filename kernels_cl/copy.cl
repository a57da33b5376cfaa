/* One piece of a transpose, slice, concatenation or padding. A work item moves four elements of a row.
 *
 * Constants: VALUE4; RANK, at least 3; and SIZES, FROM_STEPS and TO_STEPS, which list numbers, innermost axis first.
 * Numbers: FROM and TO, where the piece starts. */
__kernel void NAME(PARAMETERS) {
    if (IS_SPARE_ITEM) return;
    const int sizes[] = {SIZES}, from_steps[] = {FROM_STEPS}, to_steps[] = {TO_STEPS};
    const int first = 4 * ITEM(0), lanes = min(sizes[0] - first, 4);
    int from = FROM + first * from_steps[0] + ITEM(1) * from_steps[1];
    int to = TO + first * to_steps[0] + ITEM(1) * to_steps[1];
    int rest = ITEM(2);
    UNROLL for (int axis = 2; axis < RANK; axis++) {
        const int outer = axis == RANK - 1 ? 0 : rest / sizes[axis], position = rest - outer * sizes[axis];
        from += position * from_steps[axis];
        to += position * to_steps[axis];
        rest = outer;
    }

    VALUE4 values;
    if (from_steps[0] == 1) {
        values = READ4(input, from);
    } else {
        const int4 at = from + min(LANE_NUMBERS, (int4)(lanes - 1)) * from_steps[0];
        values = (VALUE4)(READ(input, at.s0), READ(input, at.s1), READ(input, at.s2), READ(input, at.s3));
    }
    if (to_steps[0] == 1) {
        WRITE4(output, to, lanes, values)
    } else {
        WRITE(output, to, values.s0);
        if (lanes > 1) WRITE(output, to + to_steps[0], values.s1);
        if (lanes > 2) WRITE(output, to + 2 * to_steps[0], values.s2);
        if (lanes > 3) WRITE(output, to + 3 * to_steps[0], values.s3);
    }
}
