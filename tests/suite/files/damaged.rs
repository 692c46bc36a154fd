//! Files that are cut short, lie in their header, or are something else.

use super::*;

fn load(bytes: &[u8]) -> Result<Tensors> {
    Reader::from_bytes(bytes)?.get_all("cpu")
}

fn safetensors(header: &str, data: usize) -> Vec<u8> {
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &vec![0; data]].concat()
}

fn npy(header: &str, data: usize) -> Vec<u8> {
    let length = (header.len() as u16).to_le_bytes();
    [b"\x93NUMPY\x01\x00", &length[..], header.as_bytes(), &vec![0; data]].concat()
}

/// A small file of each kind.
fn small_files() -> Result<Vec<Vec<u8>>> {
    let x = [("x", Tensor::from_vec(SIGNED.to_vec(), [2, 3])?)];
    let mut all = vec![fs::read(here("fixtures/numpy-compressed.npz")).unwrap()];
    for format in [Format::Npz, Format::Npy, Format::Safetensors] {
        all.push(files::to_bytes(format, x.clone())?);
    }
    Ok(all)
}

#[test]
fn a_file_cut_anywhere_is_called_truncated() -> Result<()> {
    for file in small_files()? {
        for length in 1..file.len() {
            assert_fails(load(&file[..length]), ErrorKind::Format, &["truncated"]);
        }
    }
    Ok(())
}

#[test]
fn no_changed_byte_causes_a_panic_or_gets_past_a_checksum() -> Result<()> {
    for file in small_files()? {
        for (at, byte) in
            (0..file.len()).flat_map(|at| [0, b'9', 0x7f, 0xff].map(|byte| (at, byte)))
        {
            let mut changed = file.clone();
            changed[at] = byte;
            match load(&changed) {
                Err(error) => assert!(!error.to_string().contains(char::is_control), "{error:?}"),
                Ok(tensors) if file.starts_with(b"PK") => {
                    let values: Vec<_> = tensors.values().map(Tensor::to_vec::<i32>).collect();
                    assert_eq!(values, [Ok(SIGNED.to_vec())], "{byte} at {at}");
                }
                Ok(tensors) => assert_eq!(tensors.len(), 1),
            }
        }
    }
    Ok(())
}

#[test]
fn a_header_that_lies_is_refused_before_any_large_allocation() {
    let one = |shape: &str, offsets: &str| {
        safetensors(
            &format!(r#"{{"x":{{"dtype":"F32","shape":{shape},"data_offsets":{offsets}}}}}"#),
            8,
        )
    };
    let array =
        |shape: &str| npy(&format!("{{'descr':'<f4','fortran_order':True,'shape':{shape}}}"), 8);
    let overlapping = r#"{"a":{"dtype":"U8","shape":[2],"data_offsets":[0,2]},
                          "b":{"dtype":"U8","shape":[2],"data_offsets":[1,3]}}"#;
    let hidden_size =
        r#"{"x":{"dtype":"U8","shape":[0,4294967296,4294967296],"data_offsets":[0,0]}}"#;
    for (file, cause) in [
        (one("[1000000000000]", "[0,4000000000000]"), "truncated"),
        (one("[3]", "[0,8]"), "invalid shape, data type, or offset"),
        (one("[1]", "[0,4]"), "lists 4 bytes of data, but there are 8"),
        (one("[4294967296,4294967296,0]", "[0,0]"), "overflow"),
        (safetensors(hidden_size, 0), "impossible shape"),
        (one("[-2]", "[0,8]"), "integer `-2`"),
        (one("[2]", "[8,0]"), "damaged"),
        (safetensors(overlapping, 3), "invalid offset for tensor `b`"),
        ([&[0xff; 8][..], b"{}"].concat(), "claims a header"),
        (array("(1000000000000,)"), "truncated"),
        (array("(1,)"), "takes 4 bytes, but there are 8"),
        (array("(4294967296,4294967296)"), "impossible shape"),
        (array("(-1,)"), "no valid `shape`"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff{".to_vec(), "claims a header"),
    ] {
        assert_fails(load(&file), ErrorKind::Format, &[cause]);
    }
}

#[test]
fn something_else_is_called_what_it_is() {
    for (file, cause) in [
        (&b""[..], "empty"),
        (
            b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 9\n",
            "Git LFS pointer",
        ),
        (b"\n<!DOCTYPE html><html>", "web page"),
        (b"\x1f\x8b\x08\0\0\0\0\0\0\x03", "gzip; unpack"),
        (b"\x89PNG\r\n\x1a\n\0\0", "image/png"),
        (b"1.0,2.0\n3.0,4.0\n", "not a safetensors, GGUF, .npy or .npz"),
    ] {
        assert_fails(load(file), ErrorKind::Format, &[cause]);
    }
}

#[test]
fn odd_but_valid_files_load() -> Result<()> {
    // These header lengths begin like a pickle, JSON, a web page and gzip.
    for length in [0x0280, 0x7b, 0x3c, 0x8b1f] {
        assert_eq!(load(&safetensors(&format!("{:length$}", "{}"), 0))?.len(), 0);
    }
    let python2 = npy("{'shape': (1L, 2L), \"descr\": \"<f4\", 'fortran_order': False}", 8);
    assert_eq!(load(&python2)?["arr_0"].shape(), [1, 2]);

    let with_fp8 = r#"{"a":{"dtype":"F8_E4M3","shape":[1],"data_offsets":[0,1]},
                       "b":{"dtype":"F32","shape":[],"data_offsets":[1,5]}}"#;
    let file = safetensors(with_fp8, 5);
    assert_eq!(Reader::from_bytes(&file)?.get("b", "cpu")?.item::<f32>()?, 0.0);
    assert_fails(load(&file), ErrorKind::Unsupported, &["F8_E4M3"]);
    Ok(())
}

#[test]
fn a_bad_index_names_the_shard() -> Result<()> {
    let folder = TempDir::new().unwrap();
    files::save(folder.path().join("one.safetensors"), [("a", Tensor::new(1)?)])?;
    for (index, kind, cause) in [
        (r#"{"weight_map": {"a": "two.safetensors"}}"#, ErrorKind::Io, "two.safetensors"),
        (r#"{"weight_map": {"b": "one.safetensors"}}"#, ErrorKind::Format, "lacks \"b\""),
        (r#"{"weight_map": {"a": "../one.safetensors"}}"#, ErrorKind::Format, "outside its folder"),
        (r#"{"model_type": "bert"}"#, ErrorKind::Format, "no checkpoint's index"),
    ] {
        let path = folder.path().join("index.json");
        fs::write(&path, index).unwrap();
        assert_fails(Reader::open(path), kind, &[cause]);
    }
    Ok(())
}
