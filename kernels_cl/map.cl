/* Elementwise layers: an epilogue with nothing before it. A work item makes four elements of a row.
 *
 * Numbers: LENGTH, of a row along which every operand either advances or stands still. */
__kernel void NAME(PARAMETERS) {
    if (IS_SPARE_ITEM) return;
    const int first = 4 * ITEM(0);
    FINISH((int4)(0), ITEM(1) * LENGTH + first, first, LENGTH - first);
}
