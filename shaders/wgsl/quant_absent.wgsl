// Stands for a matrix that project.wgsl is not given.

fn operand_sums(first_line: u32, row: u32, split: u32) -> Sums {
    return Sums();
}
