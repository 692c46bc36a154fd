use situ_core::{DTYPES, DType, ErrorKind, IndexedAxis, Kernel, Layout, Primitive, View};
use situ_shaders::Target;

use super::rig::{Rig, strided};

/// Whole, unaligned, repeated, ragged and transposed views.
fn layouts() -> Vec<Layout> {
    let runs = [1, 3, 4, 7, 4099].map(|len| Layout::contiguous(&[len]));
    let views = [
        strided(&[9], &[1], 3),
        strided(&[9], &[0], 301),
        strided(&[5, 8], &[12, 1], 4),
        strided(&[5, 8], &[1, 0], 0),
        strided(&[7, 3], &[0, 1], 1),
        strided(&[33, 2], &[1, 40], 0),
        strided(&[36, 68], &[1, 36], 0),
        strided(&[301, 19], &[1, 301], 2),
    ];
    runs.into_iter().chain(views).collect()
}

fn copy(rig: &Rig, dtype: DType, layout: Layout) {
    let data = rig.seeded(dtype, layout, 1);
    let want = data.values();
    rig.check(rig.kernel(Primitive::Map, &[&data.view], dtype, want.len()), &want, 0.0);
}

fn write(rig: &Rig, dtype: DType, region: Layout) {
    let count = region.numel();
    let (target, data) =
        (rig.seeded(dtype, region, 2), rig.seeded(dtype, Layout::contiguous(&[count]), 3));
    let mut want = target.buffer.clone();
    (0..count).for_each(|i| want[target.view.layout.position(i)] = data.at(i));
    let kernel = rig.kernel(Primitive::Write, &[&data.view], dtype, 1);
    rig.check(Kernel { output: target.view, ..kernel }, &want, 0.0);
}

/// Looks up `rows` of a `[size, width]` table.
fn lookup(
    rig: &Rig,
    dtypes: [DType; 2],
    size: usize,
    width: usize,
    rows: &[f64],
) -> (Kernel, Vec<f64>) {
    let table = rig.seeded(dtypes[0], Layout::contiguous(&[size, width]), 4);
    let index = rig.upload(dtypes[1], strided(&[rows.len(), width], &[1, 0], 0), rows.to_vec());
    let source = View { layout: strided(&[rows.len(), width], &[0, 1], 0), ..table.view.clone() };
    let op = Primitive::Gather(IndexedAxis { op: "lookup", size, stride: width, refusal: None });
    let found = rows.iter().filter_map(|&row| table.buffer.chunks(width).nth(row as usize));
    let kernel = rig.kernel(op, &[&source, &index.view], dtypes[0], rows.len() * width);
    (kernel, found.flatten().copied().collect())
}

#[test]
fn a_copy_is_exact_for_every_dtype_and_layout() {
    for rig in [Rig::software(), Rig::plain()] {
        for dtype in DTYPES.into_iter().filter(|&dtype| rig.has(dtype)) {
            layouts().into_iter().for_each(|layout| copy(&rig, dtype, layout));
        }
        copy(&rig, DType::F32, strided(&[3, 5, 2, 6], &[1, 3, 0, 15], 1));
        copy(&rig, DType::F32, Layout::contiguous(&[700_001]));
    }
}

#[test]
fn a_write_keeps_the_neighbours_of_its_elements() {
    let rig = Rig::plain();
    for dtype in [DType::U8, DType::F16, DType::F32, DType::I64] {
        write(&rig, dtype, strided(&[7, 8], &[12, 1], 4));
        write(&rig, dtype, strided(&[700, 3], &[5, 1], 1));
        write(&rig, dtype, strided(&[9, 30], &[1, 11], 0));
        write(&rig, dtype, strided(&[6], &[1], 0));
    }
}

#[test]
fn no_size_of_a_tensor_or_its_bias_compiles_another_pipeline() {
    let rig = Rig::software();
    for (rows, width) in [(4, 8), (1, 1), (1, 8), (5, 1), (3, 7), (100, 1001)] {
        let data = rig.seeded(DType::F32, Layout::contiguous(&[rows * width]), 1);
        let mut kernel = rig.kernel(Primitive::Map, &[&data.view], DType::F32, rows * width);
        let mut want = data.values();
        rig.add_bias(&mut kernel, &mut want, width);
        rig.check(kernel, &want, 0.0);
    }
    assert_eq!((rig.pipelines(), rig.dispatches()), (1, 6));
}

#[test]
fn a_lookup_finds_its_rows_and_reports_a_bad_index() {
    for rig in [Rig::software(), Rig::plain()] {
        for dtypes in
            [[DType::F32, DType::I64], [DType::BF16, DType::I32], [DType::I64, DType::I64]]
        {
            for width in [1, 7, 1200] {
                let (kernel, want) = lookup(&rig, dtypes, 5, width, &[4.0, 0.0, 2.0, 2.0, 1.0]);
                rig.check(kernel, &want, 0.0);
            }
            let beyond_a_word = if dtypes[1] == DType::I64 { 4294967297.0 } else { 6.0 };
            for bad in [5.0, -1.0, beyond_a_word] {
                let (kernel, _) = lookup(&rig, dtypes, 5, 3, &[0.0, bad]);
                assert_eq!(rig.run(kernel).unwrap_err().kind(), ErrorKind::Index);
            }
        }
    }
}

#[test]
fn views_larger_than_a_binding_work_through_windows() {
    let rig = Rig::new("windows", |target| Target { binding_bytes: 1024, bindings: 8, ..target });
    for dtype in [DType::U8, DType::F16, DType::F32, DType::I64] {
        let window = 1024 / dtype.size();
        copy(&rig, dtype, strided(&[3 * window - 5], &[1], 4));
        copy(&rig, dtype, strided(&[16, window / 6], &[1, 16], 40 * window + 1));
        write(&rig, dtype, strided(&[window], &[2], window + 3));
        let (kernel, want) =
            lookup(&rig, [dtype, DType::I32], window / 2, 7, &[(window / 2 - 1) as f64, 0.0, 40.0]);
        rig.check(kernel, &want, 0.0);
    }
    let data = rig.seeded(DType::F32, Layout::contiguous(&[2000]), 1);
    let error = rig.run(rig.kernel(Primitive::Map, &[&data.view], DType::F32, 2000)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    assert!(error.to_string().contains("16 storage bindings of up to 1024 bytes"), "{error}");
}
