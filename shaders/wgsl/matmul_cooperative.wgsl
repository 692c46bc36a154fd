// A product of f16 matrices on a GPU's matrix units, which sum in f32.
//
// Work:    2 x 4 subgroups each keep 4 x 2 fragments of results, of SIDE x SIDE elements. Tiles pass
//          through workgroup memory as in matmul_tiles.wgsl; a thread brings in one block of each.
// Prelude: SIDE, LANES (of a subgroup), DEEP (the fragments along a tile's depth), the three kinds
//          of fragment, a_LAYOUT, b_LAYOUT, matmul.wgsl, matmul_staging.wgsl, a matmul_pieces file,
//          SCALED, peaks_read
// Numerics: if SCALED, `a` is wider than f16. A power of two brings each row's peak near HEADROOM,
//          so that nothing overflows, and little vanishes.

const THREADS = 8u * LANES;
const DEPTH = DEEP * SIDE;
// The quads across a fragment and across a tile. Padding spreads a tile's rows over the banks.
const SPAN = SIDE / 4u;
const QUADS = 8u * SPAN;
const STRIDE = QUADS + 2u;

var<workgroup> a_tile: array<HalfPiece, DEPTH * STRIDE * PIECES>;
var<workgroup> b_tile: array<HalfPiece, DEPTH * STRIDE * PIECES>;
var<workgroup> results: array<Piece, 8u * SIDE * SPAN * PIECES>;

const HEADROOM = 4096.0;

fn row_unit(tile: Tile, row: u32) -> f32 {
    return f32_unit(peaks_read(tile.batch * params.a_side + min(row, params.a_side - 1u)));
}

// The first piece of a quad of a tile.
fn place(depth: u32, quad: u32) -> u32 {
    return (depth * STRIDE + quad) * PIECES;
}

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) id: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
    @builtin(subgroup_id) team: u32,
    @builtin(subgroup_invocation_id) lane: u32,
) {
    // naga allows no return before a cooperative matrix, so a spare group only stores nothing.
    let wanted = group_index(id) < params.groups;
    let tile = tile_of(min(group_index(id), params.groups - 1u), 4u * QUADS, 4u * QUADS);
    let own = vec2(team % 4u * 2u, team / 4u * 4u);
    let a_place = staged(thread, QUADS, a_LAYOUT);
    let b_place = staged(thread, QUADS, b_LAYOUT);
    let rows = a_open(tile.batch, tile.m + 4u * a_place.x);
    let columns = b_open(tile.batch, tile.n + 4u * b_place.x);

    let row = tile.m + 4u * a_place.x;
    let units = T4(row_unit(tile, row), row_unit(tile, row + 1u), row_unit(tile, row + 2u), row_unit(tile, row + 3u));

    var a_next = a_block(rows, within(tile, tile.first_k + a_place.y));
    var b_next = b_block(columns, within(tile, tile.first_k + b_place.y));
    var sums: array<FragmentC, 8>;
    for (var k = tile.first_k; k < tile.end_k; k += DEPTH) {
        let a_now = before(tile.end_k, a_next, k + a_place.y);
        let b_now = before(tile.end_k, b_next, k + b_place.y);
        for (var d = 0u; d < 4u; d++) { // unrolled
            for (var p = 0u; p < PIECES; p++) { // unrolled
                a_tile[place(a_place.y + d, a_place.x) + p] = piece(select(a_now[d], a_now[d] * units * HEADROOM, SCALED), p);
                b_tile[place(b_place.y + d, b_place.x) + p] = piece(b_now[d], p);
            }
        }
        workgroupBarrier();
        a_next = a_block(rows, within(tile, k + DEPTH + a_place.y));
        b_next = b_block(columns, within(tile, k + DEPTH + b_place.y));
        for (var d = 0u; d < DEEP; d++) { // unrolled
            let left = coopLoadT<FragmentB>(&b_tile[place(d * SIDE, own.x * SPAN)], STRIDE * PIECES);
            let right = coopLoadT<FragmentB>(&b_tile[place(d * SIDE, (own.x + 1u) * SPAN)], STRIDE * PIECES);
            for (var i = 0u; i < 4u; i++) { // unrolled
                let a = coopLoad<FragmentA>(&a_tile[place(d * SIDE, (own.y + i) * SPAN)], STRIDE * PIECES);
                sums[2u * i] = coopMultiplyAdd(a, left, sums[2u * i]);
                sums[2u * i + 1u] = coopMultiplyAdd(a, right, sums[2u * i + 1u]);
            }
        }
        workgroupBarrier();
    }

    // Only memory tells which element of a fragment is which, so each passes through `results`.
    let first = team * SIDE * SPAN;
    for (var number = 0u; number < 8u; number++) {
        var fragment = sums[0];
        for (var i = 0u; i < 7u; i++) { // unrolled
            sums[i] = sums[i + 1u];
        }
        if TRANSPOSE {
            coopStore(fragment, &results[first * PIECES], SPAN * PIECES);
        } else {
            coopStoreT(fragment, &results[first * PIECES], SPAN * PIECES);
        }
        workgroupBarrier();
        let corner = vec2(tile.m, tile.n) + (own.yx + vec2(number / 2u, number % 2u)) * SIDE;
        for (var q = lane; wanted && q < SIDE * SPAN; q += LANES) {
            let start = corner + select(vec2(0u, q % SPAN * 4u), vec2(q % SPAN * 4u, 0u), TRANSPOSE);
            var quad = result_quad(first + q);
            if SCALED {
                quad = quad / HEADROOM * f32_unit(row_unit(tile, start.x + q / SPAN));
            }
            emit(tile, start.x, start.y, q / SPAN, quad);
        }
        workgroupBarrier();
    }
}
