
// What the matrix products share. They multiply operands `a` and `b`, which give 4x4 blocks.
//
// Prelude: T, RAGGED (the depth is no multiple of 4), TRIMMED (then 4, or else 0), TRANSPOSE,
//          multiply_add, store4, and for each operand:
//          open(batch, first) -> Cursor, block(cursor, k) -> Block

// Element [d][l] is at depth d of line l. A line is a row of `a`, or a column of `b`.
alias Block = array<T4, 4>;

// How an operand lies in memory, if it is not scattered.
const QUADS_ALONG_DEPTH = 1u;
const QUADS_ALONG_SIDE = 2u;

// A workgroup's share: a tile of one batch's product, over one slice of the depth.
struct Tile { batch: u32, matrix: u32, m: u32, n: u32, first_k: u32, end_k: u32 }

fn tile_of(group: u32, rows: u32, columns: u32) -> Tile {
    let strip = quotient(group, params.tiles_down);
    let matrix = quotient(strip, params.tiles_across);
    let first_k = quotient(matrix, params.batches) * params.slice_depth;
    return Tile(
        remainder(matrix, params.batches),
        matrix,
        remainder(group, params.tiles_down) * rows,
        remainder(strip, params.tiles_across) * columns,
        first_k,
        min(first_k + params.slice_depth, params.depth),
    );
}

fn depths(k: u32) -> vec4<u32> {
    let depths = k + vec4(0u, 1u, 2u, 3u);
    return select(depths, min(depths, vec4(params.depth - 1u)), RAGGED);
}

fn transposed(b: Block) -> Block {
    return Block(
        T4(b[0][0], b[1][0], b[2][0], b[3][0]),
        T4(b[0][1], b[1][1], b[2][1], b[3][1]),
        T4(b[0][2], b[1][2], b[2][2], b[3][2]),
        T4(b[0][3], b[1][3], b[2][3], b[3][3]),
    );
}

// `block` with zeros past the last depth. Both operands need it, since 0 * inf is NaN.
fn trimmed(block: Block, k: u32) -> Block {
    var kept = block;
    // A loop of no turns leaves no text. A dead branch here would slow compiling by a quarter.
    for (var d = 0u; d < TRIMMED; d++) { // unrolled
        for (var l = 0u; l < 4u; l++) { // unrolled
            kept[d][l] = select(T(), block[d][l], k + d < params.depth);
        }
    }
    return kept;
}

// Arranges four rows of four results as `emit` takes them.
fn arranged(rows: Block) -> Block {
    if TRANSPOSE {
        return transposed(rows);
    }
    return rows;
}

// Stores quad `number` of the arranged block at (m, n), as far as it lies within the product.
fn emit(tile: Tile, m: u32, n: u32, number: u32, quad: T4) {
    let line = select(m, n, TRANSPOSE) + number;
    let along = select(n, m, TRANSPOSE);
    if line < params.lines && along < params.line_len {
        let start = product_position(tile.matrix) + line * params.line_stride;
        store4(start + along, min(params.line_len - along, 4u), quad);
    }
}
