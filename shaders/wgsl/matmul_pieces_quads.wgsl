
// Fragments pass through arrays of quads, which SPIR-V allows, and which move fastest.
//
// Prelude: PIECES (1), matmul_cooperative.wgsl

alias HalfPiece = vec4<f16>;
alias Piece = T4;

fn piece(quad: T4, number: u32) -> HalfPiece {
    return HalfPiece(quad);
}

fn result_quad(q: u32) -> T4 {
    return results[q];
}
