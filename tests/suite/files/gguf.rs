//! GGUF files as the gguf package writes them, whole and damaged.

use situ_tests::{alone, assert_close};

use super::*;

fn written() -> TempDir {
    let folder = TempDir::new().unwrap();
    run_python("gguf-files", &folder);
    folder
}

fn small() -> Vec<u8> {
    fs::read(written().path().join("small.gguf")).unwrap()
}

fn check(file: &Reader<'_>, device: &Device) -> Result<()> {
    assert_eq!(file.metadata("u8")?, Some(200));
    assert_eq!(file.metadata("i16")?, Some(-300));
    assert_eq!(file.metadata("u64")?, Some(1u64 << 40));
    assert_eq!(file.metadata("f32")?, Some(0.25));
    assert_eq!(file.metadata("bool")?, Some(true));
    assert_eq!(file.metadata::<String>("text")?.unwrap(), "größe");
    assert_eq!(file.metadata::<Vec<String>>("words")?.unwrap(), ["a", "", "東京"]);
    assert_eq!(file.metadata("nested")?, Some(vec![vec![1, 2], vec![3]]));
    assert_eq!(file.metadata::<u8>("absent")?, None);
    assert_fails(file.metadata::<u8>("i16"), ErrorKind::Format, &["`i16`", "-300"]);

    use DType::*;
    for (name, dtype) in [("i1", I8), ("i4", I32), ("i8", I64), ("f2", F16), ("f4", F32)] {
        let x = file.get(name, device)?;
        assert_eq!((x.dtype(), x.shape(), x.device()), (dtype, &[2, 3][..], device));
        assert_close(&x, &SIGNED.map(f64::from), 0.0);
    }
    let steps = file.get("steps", device)?;
    assert_eq!(steps.shape(), [2, 1, 32]);
    assert_close(&steps, &(0..64).map(|i| f64::from(i % 16 - 8)).collect::<Vec<_>>(), 0.0);
    assert_close(&file.get_quantized("f2", device)?.dequantize()?, &SIGNED.map(f64::from), 0.0);
    assert_fails(file.get_quantized("steps", device), ErrorKind::Shape, &["no matrix"]);
    assert_fails(file.get_quantized("i4", device), ErrorKind::DType, &["`get`"]);
    Ok(())
}

/// Gives a few bytes at a time, as a download does.
struct Trickle<'a>(&'a [u8]);

impl std::io::Read for Trickle<'_> {
    fn read(&mut self, to: &mut [u8]) -> std::io::Result<usize> {
        let len = to.len().min(7);
        self.0.read(&mut to[..len])
    }
}

#[test]
fn a_path_bytes_a_stream_and_any_part_give_the_same() -> Result<()> {
    let folder = written();
    for device in test_devices() {
        for name in ["small.gguf", "aligned.gguf"] {
            let path = folder.path().join(name);
            let bytes = fs::read(&path).unwrap();
            check(&Reader::open(path)?, &device)?;
            check(&Reader::from_bytes(&bytes)?, &device)?;
            check(&Reader::from_stream(Trickle(&bytes), &device)?, &device)?;
        }
        for name in ["split-00001-of-00003.gguf", "split-00003-of-00003.gguf"] {
            check(&Reader::open(folder.path().join(name))?, &device)?;
        }
    }
    Ok(())
}

#[test]
fn a_missing_or_foreign_part_is_named() {
    let folder = written();
    let part = |number| folder.path().join(format!("split-0000{number}-of-00003.gguf"));
    assert_fails(
        Reader::from_bytes(&fs::read(part(1)).unwrap()),
        ErrorKind::Format,
        &["by its path"],
    );
    fs::copy(part(3), part(2)).unwrap();
    assert_fails(Reader::open(part(1)), ErrorKind::Format, &["00002-of", "another part"]);
    fs::remove_file(part(2)).unwrap();
    assert_fails(Reader::open(part(1)), ErrorKind::Io, &["00002-of"]);
    let renamed = folder.path().join("model.gguf");
    fs::rename(part(1), &renamed).unwrap();
    assert_fails(Reader::open(renamed), ErrorKind::Format, &["-00001-of-00003.gguf"]);
}

#[test]
fn what_situ_lacks_is_refused_by_name() -> Result<()> {
    let folder = written();
    let rare = Reader::open(folder.path().join("rare.gguf"))?;
    check(&rare, &Device::cpu())?;
    assert_fails(rare.get("rare", "cpu"), ErrorKind::Unsupported, &["\"rare\"", "IQ2_XXS"]);
    let swapped = Reader::open(folder.path().join("big_endian.gguf"));
    assert_fails(swapped, ErrorKind::Format, &["big-endian"]);
    let mut first_version = small();
    first_version[4] = 1;
    assert_fails(Reader::from_bytes(&first_version), ErrorKind::Format, &["version 1"]);
    Ok(())
}

#[test]
fn a_file_cut_anywhere_is_called_truncated() {
    let file = small();
    // The last tensor has 36 bytes, and the rest is padding.
    for length in 1..file.len() - 64 + 36 {
        let cut = &file[..length];
        assert_fails(Reader::from_bytes(cut), ErrorKind::Format, &["truncated"]);
        assert_fails(Reader::from_stream(cut, "cpu"), ErrorKind::Format, &["truncated"]);
    }
}

#[test]
fn no_changed_byte_causes_a_panic_or_a_large_allocation() {
    alone(&[], || {
        let (file, cpu) = (small(), Device::cpu());
        // A stream does not tell its length, so there one shard is taken on trust.
        for (is_stream, most) in [(false, 1 << 20), (true, 129 << 20)] {
            for (at, byte) in (0..file.len()).flat_map(|at| [0, 1, 9, 0x7f, 0xff].map(|x| (at, x)))
            {
                let mut changed = file.clone();
                changed[at] = byte;
                let file = match is_stream {
                    true => Reader::from_stream(&changed[..], &cpu),
                    false => Reader::from_bytes(&changed),
                };
                if let Err(error) = file.and_then(|file| file.get_all(&cpu)) {
                    assert!(!error.to_string().contains(char::is_control), "{error:?}");
                    assert_ne!(error.kind(), ErrorKind::OutOfMemory, "{byte} at {at}: {error}");
                }
            }
            assert!(cpu.stats().peak_bytes < most, "{:?}", cpu.stats());
        }
        Ok(())
    });
}
