//! Safetensors, GGUF, `.npy` and `.npz`: against Python's libraries, and with damaged input.

mod damaged;
mod gguf;
mod sharing;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use situ::files::{self, Format, Reader};
use situ::prelude::*;
use situ_tests::{assert_fails, test_devices};
use tempfile::TempDir;

type Tensors = BTreeMap<String, Tensor>;

const SIGNED: [i32; 6] = [0, 1, -2, 3, -4, 100];

/// What `samples` in peer.py makes: each dtype but bf16, and awkward shapes and names.
fn samples() -> Result<Tensors> {
    let signed = Tensor::from_vec(SIGNED.to_vec(), [2, 3])?.to("cpu")?;
    let mut tensors = Tensors::new();
    for name in ["bool", "u8", "i8", "i32", "u32", "i64", "f16", "f32", "f64"] {
        let values = if name.starts_with('u') { signed.abs()? } else { signed.clone() };
        tensors.insert(name.into(), values.to(name)?);
    }
    tensors.insert("scalar".into(), Tensor::new(2.5)?);
    tensors.insert("empty".into(), Tensor::zeros([2, 0, 3], ())?);
    tensors.insert("layer/größe.0".into(), Tensor::new([7])?);
    Ok(tensors)
}

#[track_caller]
fn assert_same(got: &Tensors, want: &Tensors, context: impl std::fmt::Debug) {
    let facts = |tensors: &Tensors| -> Vec<_> {
        let facts = |x: &Tensor| (x.dtype(), x.shape().to_vec(), x.to_bytes().unwrap());
        tensors.iter().map(|(name, tensor)| (name.clone(), facts(tensor))).collect()
    };
    assert_eq!(facts(got), facts(want), "{context:?}");
}

fn here(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn run_python(task: &str, folder: &TempDir) {
    let script = if task.starts_with("gguf") { "gguf_peer.py" } else { "peer.py" };
    situ_tests::python(&format!("suite/files/{script}"), task, folder.path());
}

fn written_by_python() -> TempDir {
    let folder = TempDir::new().unwrap();
    run_python("write", &folder);
    folder
}

#[test]
fn python_reads_what_situ_writes() -> Result<()> {
    let (folder, tensors) = (TempDir::new().unwrap(), samples()?);
    let path = |name: &str| folder.path().join(name);
    files::save(path("all.safetensors"), &tensors)?;
    files::save(path("all.npz"), &tensors)?;
    files::save(path("bf16.safetensors"), [("x", tensors["f32"].to("bf16")?)])?;
    for (name, tensor) in &tensors {
        files::save_npy(path(&format!("{}.npy", name.replace('/', "_"))), tensor)?;
    }
    run_python("read", &folder);
    Ok(())
}

#[test]
fn situ_reads_what_python_writes_onto_any_device() -> Result<()> {
    let folder = written_by_python();
    for device in test_devices() {
        let mut want = samples()?;
        want.retain(|_, tensor| device.supports(tensor.dtype()));
        for file in ["all.safetensors", "index.json", "all.npz", "compressed.npz", "foreign.npz"] {
            let reader = Reader::open(folder.path().join(file))?;
            assert!(reader.names().eq(samples()?.keys()), "{file}");
            let load = |name: &String| Ok((name.clone(), reader.get(name, &device)?));
            let got: Tensors = want.keys().map(load).collect::<Result<_>>()?;
            assert_same(&got, &want, (file, &device));
            assert!(got.values().all(|x| x.is_committed() && *x.device() == device));
            let narrowed = reader.get("f64", (&device, DType::F32))?;
            assert_eq!(narrowed.to_vec::<f32>()?, SIGNED.map(|value| value as f32));
        }
        for file in ["fortran.npy", "version1.npy", "version2.npy", "version3.npy"] {
            let cube = files::load_npy(folder.path().join(file), &device)?;
            assert_eq!(cube.shape(), [2, 3, 4]);
            assert!(cube.to_vec::<f32>()?.into_iter().eq((0..24u8).map(f32::from)), "{file}");
        }
    }
    Ok(())
}

#[test]
fn complex_numbers_load_in_any_byte_order_and_memory_order() -> Result<()> {
    let folder = written_by_python();
    for file in ["complex.safetensors", "complex.npz"] {
        for (name, z) in files::load(folder.path().join(file), "cpu")? {
            assert_eq!(z.dtype().to_string(), name);
            let want = SIGNED.map(|value| situ::Complex::new(value.into(), 0.5));
            assert_eq!(z.to("c128")?.to_vec::<situ::Complex<f64>>()?, want, "{file}");
        }
    }
    Ok(())
}

#[test]
fn integer_types_that_situ_lacks_widen_exactly() -> Result<()> {
    let folder = written_by_python();
    for file in ["wide.safetensors", "wide.npz"] {
        let wide = files::load(folder.path().join(file), "cpu")?;
        assert_eq!(wide["i16"].to_vec::<i32>()?, SIGNED.map(|value| value * 300));
        assert_eq!(wide["u16"].to_vec::<i32>()?, SIGNED.map(|value| value.abs() * 600));
        assert_eq!(wide["u64"].to_vec::<i64>()?, SIGNED.map(|value| i64::from(value.abs()) << 56));
    }
    Ok(())
}

#[test]
fn other_things_that_python_saves_are_refused_by_name() {
    let folder = written_by_python();
    for (file, kind, cause) in [
        ("huge_u64.npy", ErrorKind::Unsupported, "too large for i64"),
        ("objects.npy", ErrorKind::Unsupported, "pickled Python objects"),
        ("text.npy", ErrorKind::Unsupported, "text"),
        ("records.npy", ErrorKind::Unsupported, "structured array"),
        ("old.pt", ErrorKind::Format, "Python pickle"),
        ("new.pt", ErrorKind::Format, "Python pickle"),
        ("other.zip", ErrorKind::Format, "without .npy files"),
        ("missing.npy", ErrorKind::Io, "missing.npy"),
        (".", ErrorKind::Io, "folder"),
    ] {
        assert_fails(files::load(folder.path().join(file), "cpu"), kind, &[cause]);
    }
    assert_fails(files::load_npy(folder.path().join("all.npz"), ()), ErrorKind::Format, &["named"]);
}

/// Never rewrite these: they stand for the files that users have.
#[test]
fn files_from_version_0_1_still_load() -> Result<()> {
    let want = samples()?;
    for file in ["fixtures/0.1.safetensors", "fixtures/0.1.npz"] {
        assert_same(&files::load(here(file), "cpu")?, &want, file);
    }
    assert_eq!(files::load_npy(here("fixtures/0.1.npy"), "cpu")?.to_vec::<i32>()?, SIGNED);
    Ok(())
}

#[test]
fn views_round_trip_through_bytes_at_any_alignment() -> Result<()> {
    for device in test_devices() {
        let view = Tensor::new([[1i64, 2, 3], [4, 5, 6]])?.to(&device)?.transpose(0, 1)?;
        for format in [Format::Safetensors, Format::Npy, Format::Npz] {
            let file = files::to_bytes(format, [("arr_0", &view)])?;
            for shift in 0..4 {
                let shifted = [&vec![0; shift], &file[..]].concat();
                let loaded = Reader::from_bytes(&shifted[shift..])?.get("arr_0", &device)?;
                assert_eq!(loaded.shape(), [3, 2]);
                assert_eq!(loaded.to_vec::<i64>()?, [1, 4, 2, 5, 3, 6], "{format:?} on {device}");
            }
        }
    }
    for format in [Format::Safetensors, Format::Npz] {
        let nothing = files::to_bytes(format, Tensors::new())?;
        assert_eq!(Reader::from_bytes(&nothing)?.names().len(), 0);
    }
    Ok(())
}

#[test]
fn an_archive_keeps_a_leading_slash_but_no_way_up() -> Result<()> {
    let x = Tensor::new([1, 2])?;
    let bytes = files::to_bytes(Format::Npz, [("/head/Add_output_0", &x)])?;
    assert_eq!(
        Reader::from_bytes(&bytes)?.get("/head/Add_output_0", "cpu")?.to_vec::<i32>()?,
        [1, 2]
    );
    assert_fails(files::to_bytes(Format::Npz, [("/../x", &x)]), ErrorKind::Argument, &["rename"]);
    Ok(())
}

#[test]
fn raw_elements_are_read_in_pieces_and_must_all_be_there() -> Result<()> {
    let bytes = Vec::from_iter((0..600_001_u32).flat_map(u32::to_le_bytes));
    let x = Tensor::from_reader(&bytes[..], DType::U32, [600_001], "gpu")?;
    assert!(x.to_vec::<u32>()?.into_iter().eq(0..600_001));
    let short = Tensor::from_reader(&bytes[..7], DType::U32, [2], "cpu");
    assert_fails(short, ErrorKind::Format, &["truncated"]);
    Ok(())
}

#[test]
fn a_dtype_for_a_whole_file_leaves_integers_alone() -> Result<()> {
    let file = files::to_bytes(Format::Safetensors, samples()?)?;
    let reader = Reader::from_bytes(&file)?;
    let all = reader.get_all("cpu f16")?;
    let dtypes = ["f64", "i64", "bool"].map(|name| all[name].dtype());
    assert_eq!(dtypes, [DType::F16, DType::I64, DType::Bool]);
    assert_eq!(reader.get("i64", "cpu f16")?.dtype(), DType::F16);
    assert_fails(reader.get("weight", ()), ErrorKind::Argument, &["no tensor \"weight\""]);
    Ok(())
}

#[test]
#[cfg(target_os = "linux")]
fn an_open_file_is_no_second_copy_of_its_tensors() {
    situ_tests::alone(&[("SITU_DEVICE", "cpu")], || {
        const MIB: u64 = 1 << 20;
        let folder = TempDir::new().unwrap();
        let (path, part) = (folder.path().join("x.safetensors"), Tensor::ones(MIB as usize, ())?);
        files::save(&path, (0..16).map(|index| (index.to_string(), &part)))?;

        let (reader, before) = (Reader::open(&path)?, situ_tests::resident_bytes());
        let tensors = reader.get_all("cpu")?;
        let grown = situ_tests::resident_bytes().saturating_sub(before);
        assert!(grown < 96 * MIB, "64 MiB of tensors took {} MiB", grown / MIB);
        assert_eq!(reader.get("7", "cpu")?.to_bytes()?, tensors["7"].to_bytes()?);
        Ok(())
    });
}

#[test]
fn a_failed_save_leaves_the_old_file_and_nothing_else() -> Result<()> {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("x.NPZ");
    let x = Tensor::new([1.0, 2.0])?;
    files::save(&path, [("x", &x)])?;
    let before = fs::read(&path).unwrap();

    let brain = x.to("bf16")?;
    assert_fails(files::save(&path, [("a", &x), ("b", &brain)]), ErrorKind::DType, &["no bf16"]);
    assert_fails(files::save(&path, [("a", &x), ("a", &x)]), ErrorKind::Argument, &["two tensors"]);
    assert_fails(files::save(&path, [("../a", &x)]), ErrorKind::Argument, &["rename"]);
    let beside = |name: &str| files::save(folder.path().join(name), [("a", &x), ("b", &x)]);
    assert_fails(beside("x.npy"), ErrorKind::Argument, &["one tensor"]);
    assert_fails(beside("x.pt"), ErrorKind::Argument, &[".safetensors"]);
    assert_fails(beside("missing/x.npz"), ErrorKind::Io, &["x.npz"]);
    assert_eq!(fs::read(&path).unwrap(), before);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);

    // A reader keeps the file that it opened, and a tensor needs no file.
    let reader = Reader::open(&path)?;
    files::save(&path, [("x", Tensor::new([3.0])?)])?;
    let old = reader.get("x", "cpu")?;
    drop((reader, folder));
    assert_eq!(old.to_vec::<f32>()?, [1.0, 2.0]);
    Ok(())
}
