// Products of small matrices, which stay in the cache and so need no packing.
#pragma once

#include "simd.h"

// The rows of a matrix lie `stride` floats apart.
struct Matrix {
    float* data;
    Index stride;

    INLINE float* operator[](Index row) const { return data + row * stride; }
    INLINE Matrix from(Index row) const { return {data + row * stride, stride}; }
};

// A left factor is read one entry at a time, so it may be any view of a matrix.
struct View {
    const float* data;
    Index row_stride, column_stride;

    View(const float* data, Index row_stride, Index column_stride)
        : data(data), row_stride(row_stride), column_stride(column_stride) {}
    View(Matrix x) : View(x.data, x.stride, 1) {}
};

INLINE View transposed(Matrix x) { return {x.data, 1, x.stride}; }

// A block of a product, held in registers. Only its last vector may be short, with `last` floats.
template <int ROWS, int WIDTH>
struct Tile {
    const Index row, column, last;
    Vec total[ROWS][WIDTH] = {};

    // Adds the terms `from` to `to` of left times right.
    INLINE void add(View left, Matrix right, Index from, Index to) {
        const float* entry = left.data + row * left.row_stride + from * left.column_stride;
        const float* line = right[from] + column;
        for (Index n = from; n < to; n++, entry += left.column_stride, line += right.stride) {
            Vec factor[WIDTH];
            UNROLL for (int w = 0; w < WIDTH; w++) factor[w] = load(line + w * LANES, count(w));
            UNROLL for (int i = 0; i < ROWS; i++)
                UNROLL for (int w = 0; w < WIDTH; w++) total[i][w] += entry[i * left.row_stride] * factor[w];
        }
    }

    INLINE void read(Matrix from, float factor = 1) {
        UNROLL for (int i = 0; i < ROWS; i++)
            UNROLL for (int w = 0; w < WIDTH; w++)
                total[i][w] = factor * load(from[row + i] + column + w * LANES, count(w));
    }

    INLINE void write(Matrix to) const {
        UNROLL for (int i = 0; i < ROWS; i++)
            UNROLL for (int w = 0; w < WIDTH; w++) store(to[row + i] + column + w * LANES, total[i][w], count(w));
    }

    INLINE Index count(int w) const { return w + 1 < WIDTH ? LANES : last; }
};

// Calls run(tile) for tiles that cover a matrix of that size.
template <class Run>
INLINE void for_tiles(Index rows, Index columns, Run run) {
    Index column = 0;
    auto strip = [&](auto constant, Index last) INLINE_LAMBDA {
        constexpr int WIDTH = constant, ROWS = std::min(8, REGISTERS / 2 / WIDTH);  // sums to hide the latency
        Index row = 0;
        if constexpr (REGISTERS == 16 && WIDTH == 2)  // eight sums only just do that, and there is room for twelve
            for (; row + 6 + ROWS <= rows; row += 6) run(Tile<6, WIDTH>{row, column, last});
        for (; row + ROWS <= rows; row += ROWS) run(Tile<ROWS, WIDTH>{row, column, last});
        for (Index left = rows - row; left > 0; left--) run(Tile<1, WIDTH>{rows - left, column, last});
        column += WIDTH * LANES;
    };
    if constexpr (REGISTERS >= 32)
        while (column + 4 * LANES <= columns) strip(std::integral_constant<int, 4>{}, LANES);
    while (column + 2 * LANES <= columns) strip(std::integral_constant<int, 2>{}, LANES);
    while (column < columns) strip(std::integral_constant<int, 1>{}, columns - column);
}

// out [rows,columns] = left [rows,inner] times right [inner,columns], plus what it held if `accumulate`.
inline void multiply(Matrix out, View left, Matrix right, Index rows, Index inner, Index columns, bool accumulate) {
    for_tiles(rows, columns, [&](auto&& tile) INLINE_LAMBDA {
        if (accumulate) tile.read(out);
        tile.add(left, right, 0, inner);
        tile.write(out);
    });
}

// Writes the transpose of `from` [rows,columns].
inline void transpose(Matrix to, Matrix from, Index rows, Index columns) {
    for (Index row = 0; row < rows; row += LANES)
        for (Index column = 0; column < columns; column += LANES) {
            Vec block[LANES];
            UNROLL for (int i = 0; i < LANES; i++)
                block[i] = row + i < rows ? load(from[row + i] + column, columns - column) : Vec{};
            transpose(block);
            UNROLL for (int i = 0; i < LANES; i++)
                if (column + i < columns) store(to[column + i] + row, block[i], rows - row);
        }
}
