
// Fragments pass through arrays of single elements, as Metal requires.
//
// Prelude: PIECES (4), matmul_cooperative.wgsl

alias HalfPiece = f16;
alias Piece = T;

fn piece(quad: T4, number: u32) -> HalfPiece {
    return HalfPiece(quad[number]);
}

fn result_quad(q: u32) -> T4 {
    return T4(results[4u * q], results[4u * q + 1u], results[4u * q + 2u], results[4u * q + 3u]);
}
