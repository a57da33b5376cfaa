/* Choosing the best elements of rows. A unit of work is a row; scratch holds a heap of positions, 4 bytes each. */
#ifndef CROSSNN_KERNELS_RANKING_H
#define CROSSNN_KERNELS_RANKING_H

#include "kernels_c/elements.h"

typedef struct ranking_terms {
    size_t length, count;
    element_type type, index_type;
    int is_largest;
} ranking_terms;

/* Positions count from the start of the whole tensor. The best of them is at the root. */
typedef struct position_heap {
    uint32_t *positions;
    size_t size;
} position_heap;

KERNEL double ranking_real(ranking_terms r, const void *keys, size_t index) {
    return r.type == TYPE_FLOAT64 ? ((const double *)keys)[index] : load_float(keys, index, r.type);
}

/* Ties keep their order, and NaN comes last. */
KERNEL int ranks_before(ranking_terms r, const void *keys, uint32_t a, uint32_t b) {
    if (is_real(r.type)) {
        const double x = ranking_real(r, keys, a), y = ranking_real(r, keys, b);
        if (x < y || x > y) return (x > y) == r.is_largest;
        return (x != x) == (y != y) ? a < b : y != y;
    }
    const int64_t x = load_integer(keys, a, r.type), y = load_integer(keys, b, r.type);
    return x == y ? a < b : (r.type == TYPE_UINT64 ? (uint64_t)x > (uint64_t)y : x > y) == r.is_largest;
}

KERNEL void sift_down(ranking_terms r, const void *keys, position_heap heap, size_t at) {
    const uint32_t sinking = heap.positions[at];
    for (size_t child; (child = 2 * at + 1) < heap.size; at = child) {
        child += child + 1 < heap.size && ranks_before(r, keys, heap.positions[child + 1], heap.positions[child]);
        if (!ranks_before(r, keys, heap.positions[child], sinking)) break;
        heap.positions[at] = heap.positions[child];
    }
    heap.positions[at] = sinking;
}

KERNEL void order_heap(ranking_terms r, const void *keys, position_heap heap) {
    UNROLL_NONE for (size_t parent = heap.size / 2; parent > 0; parent--) sift_down(r, keys, heap, parent - 1);
}

KERNEL uint32_t take_best(ranking_terms r, const void *keys, position_heap *heap) {
    const uint32_t best = heap->positions[0];
    heap->positions[0] = heap->positions[--heap->size];
    sift_down(r, keys, *heap, 0);
    return best;
}

KERNEL void portable_top_k(ranking_terms r, const void *input, void *output, size_t begin, size_t end, void *scratch) {
    for (size_t row = begin; row < end; row++) {
        const size_t first = row * r.length;
        position_heap heap = {scratch, r.length};
        for (size_t i = 0; i < r.length; i++) heap.positions[i] = (uint32_t)(first + i);
        order_heap(r, input, heap);
        UNROLL_NONE for (size_t i = 0; i < r.count; i++) {
            store_integer(output, row * r.count + i, r.index_type, (int64_t)(take_best(r, input, &heap) - first));
        }
    }
}

typedef struct thresholds {
    float score, overlap;
} thresholds;

typedef struct box {
    float top, left, bottom, right;
} box;

KERNEL float shared_length(float low_a, float high_a, float low_b, float high_b) {
    const float length = (high_a < high_b ? high_a : high_b) - (low_a > low_b ? low_a : low_b);
    return length > 0.0f ? length : 0.0f;
}

KERNEL float intersection_over_union(box a, box b) {
    const float area_a = (a.bottom - a.top) * (a.right - a.left), area_b = (b.bottom - b.top) * (b.right - b.left);
    if (area_a <= 0.0f || area_b <= 0.0f) return 0.0f;
    const float shared =
        shared_length(a.top, a.bottom, b.top, b.bottom) * shared_length(a.left, a.right, b.left, b.right);
    return shared / (area_a + area_b - shared);
}

KERNEL void portable_suppress(ranking_terms r, thresholds t, const box *boxes, const float *scores, int32_t *output,
                              size_t begin, size_t end, void *scratch) {
    for (size_t row = begin; row < end; row++) {
        const size_t first = row * r.length;
        position_heap heap = {scratch, 0};
        UNROLL_NONE for (size_t i = first; i < first + r.length; i++) {
            if (scores[i] >= t.score) heap.positions[heap.size++] = (uint32_t)i;
        }
        order_heap(r, scores, heap);
        int32_t *taken = output + row * r.count;
        size_t count = 0;
        while (heap.size && count < r.count) {
            const size_t candidate = take_best(r, scores, &heap) - first;
            size_t apart = 0;
            while (apart < count && !(intersection_over_union(boxes[taken[apart]], boxes[candidate]) > t.overlap))
                apart++;
            if (apart == count) taken[count++] = (int32_t)candidate;
        }
        while (count < r.count) taken[count++] = -1;
    }
}

#endif
