//! Files that other programs change, link to, or save beside.

use std::fs::File;
use std::io::{Seek, SeekFrom, Write};

use super::*;

/// More than is read at once, and more than one piece of an upload.
const LARGE: usize = 600_001;

fn file_of(format: Format, len: usize, value: f32) -> Result<Vec<u8>> {
    files::to_bytes(format, [("arr_0", Tensor::full([len], value, "cpu")?)])
}

fn value_in(path: impl AsRef<Path>) -> Result<i32> {
    files::load_npy(path, "cpu")?.item()
}

fn names_in(folder: impl AsRef<Path>) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    let mut names: Vec<_> =
        entries.map(|x| x.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn a_file_changed_while_open_gives_its_old_values_or_an_error() -> Result<()> {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("x");
    let open = || File::options().write(true).open(&path).unwrap();
    for (format, len) in
        [Format::Safetensors, Format::Npy, Format::Npz].map(|x| [(x, 9), (x, LARGE)]).concat()
    {
        let (old, new) = (file_of(format, len, 1.0)?, file_of(format, len, 2.0)?);
        let changes: [&dyn Fn(); 4] = [
            &|| open().set_len(0).unwrap(),
            &|| open().set_len(old.len() as u64 / 2).unwrap(),
            &|| fs::write(&path, &new).unwrap(),
            &|| {
                let mut file = open();
                file.seek(SeekFrom::Start(new.len() as u64 / 2)).unwrap();
                file.write_all(&new[new.len() / 2..]).unwrap();
            },
        ];
        for change in changes {
            fs::write(&path, &old).unwrap();
            let reader = Reader::open(&path)?;
            let loaded = reader.get("arr_0", "cpu")?;
            change();
            match reader.get("arr_0", "cpu") {
                Ok(again) => assert!(again.to_vec::<f32>()? == vec![1.0; len], "{format:?}"),
                failed => assert_fails(failed, ErrorKind::Io, &["changed while it was open"]),
            }
            assert!(loaded.to_vec::<f32>()? == vec![1.0; len], "{format:?}");
        }
    }
    Ok(())
}

#[test]
fn a_large_file_that_is_moved_replaced_or_deleted_still_loads_on_every_device() -> Result<()> {
    let folder = TempDir::new().unwrap();
    let want: Vec<i32> = (0..LARGE as i32).collect();
    let bytes: Vec<u8> = (0..4 * LARGE + 1).map(|at| (at % 251) as u8).collect();
    for name in ["x.safetensors", "x.npz"] {
        let (path, moved) = (folder.path().join(name), folder.path().join("moved"));
        let (x, odd) =
            (Tensor::from_vec(want.clone(), [LARGE])?, Tensor::from_vec(bytes.clone(), [-1])?);
        files::save(&path, [("x", x), ("odd", odd)])?;
        let reader = Reader::open(&path)?;
        fs::rename(&path, &moved).unwrap();
        fs::rename(&moved, &path).unwrap();
        files::save(&path, [("x", Tensor::new(0)?)])?;
        fs::remove_file(&path).unwrap();
        for device in test_devices() {
            assert!(reader.get("x", &device)?.to_vec::<i32>()? == want, "{name} on {device}");
            assert!(reader.get("odd", &device)?.to_vec::<u8>()? == bytes, "{name} on {device}");
        }
    }
    Ok(())
}

#[test]
fn a_save_clears_what_killed_saves_left_and_nothing_else() -> Result<()> {
    let folder = TempDir::new().unwrap();
    let path = |name: &str| folder.path().join(name);
    let kept = [".situ-my notes.partial", ".situ-runs00.partial", "x.partial"];
    for name in [".situ-0.partial", ".situ-17.partial", ".situ-aB3dE6.partial"].iter().chain(&kept)
    {
        fs::write(path(name), "half").unwrap();
    }
    let running = File::open(path(kept[1])).unwrap();
    running.lock().unwrap();
    files::save_npy(path("y.npy"), &Tensor::new(1)?)?;
    assert_eq!(names_in(&folder), [&kept[..], &["y.npy"]].concat());
    Ok(())
}

#[test]
fn saves_side_by_side_all_succeed() {
    let folder = TempDir::new().unwrap();
    std::thread::scope(|scope| {
        for name in ["a.npy", "a.npy", "b.npy", "c.npy"] {
            let (path, x) = (folder.path().join(name), Tensor::new(7).unwrap());
            scope.spawn(move || {
                for _ in 0..25 {
                    files::save_npy(&path, &x).unwrap();
                    assert_eq!(value_in(&path), Ok(7));
                }
            });
        }
    });
    assert_eq!(names_in(&folder), ["a.npy", "b.npy", "c.npy"]);
}

#[cfg(unix)]
mod unix {
    use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};

    use super::*;

    #[test]
    fn a_save_follows_links_and_keeps_permissions() -> Result<()> {
        let folder = TempDir::new().unwrap();
        let path = |name: &str| folder.path().join(name);
        fs::create_dir_all(path("far/deep")).unwrap();
        symlink(path("far/deep"), path("short")).unwrap();
        // A relative link starts from where it really is, and this one leads to no file yet.
        symlink("../real", path("far/deep/second")).unwrap();
        symlink("short/second", path("first.npy")).unwrap();
        files::save_npy(path("first.npy"), &Tensor::new(1)?)?;
        assert_eq!(value_in(path("far/real"))?, 1);

        fs::set_permissions(path("far/real"), fs::Permissions::from_mode(0o640)).unwrap();
        fs::write(path("far/.situ-0.partial"), "half").unwrap();
        files::save(path("first.npy"), [("x", Tensor::new(2)?)])?;
        assert_eq!(value_in(path("far/real"))?, 2);
        assert_eq!(fs::metadata(path("far/real")).unwrap().permissions().mode() & 0o777, 0o640);
        assert!(path("first.npy").is_symlink() && path("far/deep/second").is_symlink());
        assert_eq!(names_in(path("far")), ["deep", "real"]);

        symlink("loop.npy", path("loop.npy")).unwrap();
        assert_fails(
            files::save_npy(path("loop.npy"), &Tensor::new(1)?),
            ErrorKind::Io,
            &["links"],
        );
        assert!(path("loop.npy").is_symlink());
        Ok(())
    }

    #[test]
    fn a_pipe_is_written_and_read_in_place_and_may_close_early() -> Result<()> {
        let folder = TempDir::new().unwrap();
        let pipe = folder.path().join("pipe.npy");
        assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
        let x = Tensor::from_vec(vec![3; LARGE], [LARGE])?;
        std::thread::scope(|scope| {
            scope.spawn(|| files::save_npy(&pipe, &x).unwrap());
            assert!(files::load_npy(&pipe, "cpu").unwrap().to_vec() == Ok(vec![3; LARGE]));
        });
        std::thread::scope(|scope| {
            scope.spawn(|| drop(File::open(&pipe)));
            assert_fails(files::save_npy(&pipe, &x), ErrorKind::Io, &["pipe"]);
        });
        assert!(fs::metadata(&pipe).unwrap().file_type().is_fifo());
        assert_fails(Reader::open("/dev/zero"), ErrorKind::Format, &["not a safetensors"]);
        Ok(())
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_partial_file_without_a_lock_stays_while_its_writer_lives() -> Result<()> {
        let folder = TempDir::new().unwrap();
        let (partial, path) = (folder.path().join(".situ-0.partial"), folder.path().join("x.npy"));
        let (input, output) = (std::process::Stdio::piped(), File::create(&partial).unwrap());
        let mut writer =
            std::process::Command::new("cat").stdin(input).stdout(output).spawn().unwrap();
        let saved = Tensor::new(1).and_then(|x| files::save_npy(&path, &x));
        assert!(partial.exists());
        writer.wait().unwrap();
        saved?;
        files::save_npy(&path, &Tensor::new(1)?)?;
        assert!(!partial.exists());
        Ok(())
    }
}
