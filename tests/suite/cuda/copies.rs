//! Uploads, downloads, pinned memory and copies between cards.

use situ_core::{Instruction, Kernel, Lane, Layout, Primitive, Program, View};

use super::*;

fn is_pinned(x: &Tensor) -> bool {
    x.options().pinned == Some(true)
}

fn bytes_of(len: usize) -> Vec<u8> {
    let mut bytes = (0..251).collect::<Vec<u8>>().repeat(len / 251 + 1);
    bytes.truncate(len);
    bytes
}

#[test]
fn bytes_of_any_length_make_the_round_trip() {
    on_cuda(|| {
        for len in [1, 15, (64 << 10) + 1, 4 << 20, (4 << 20) + 1, (50 << 20) + 3] {
            let bytes = bytes_of(len);
            let x = Tensor::from_bytes(&bytes, DType::U8, -1, "cuda:0")?;
            assert!(x.to("cuda:1")?.to_bytes()? == bytes, "{len}");
            assert!(x.i(len / 3..)?.to("cpu")?.to_bytes()? == bytes[len / 3..], "{len}");
        }
        assert!(calls("pageable copy") <= 2, "only the two small uploads are not staged");
        Ok(())
    });
}

#[test]
fn copies_work_where_no_memory_can_be_pinned() {
    let mut command = command_on_cuda(|| {
        let bytes = bytes_of(9 << 20);
        let x = Tensor::from_bytes(&bytes, DType::U8, -1, "cuda")?.to("cpu pinned")?;
        assert!(x.to_bytes()? == bytes && is_pinned(&x) == is_real());
        Ok(())
    });
    assert_passes(command.env("SITU_STANDIN_NO_PINNING", "1"), 1);
}

#[test]
fn p16_cuda_grants_pinned_on_the_cpu_and_it_is_kept_where_it_applies() {
    on_cuda(|| {
        let want = [1.0, 4.0, 2.0, 5.0, 3.0, 6.0];
        for source in ["cpu", "gpu", "cuda:1", "strided"] {
            let x = Tensor::new([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]])?.to(source)?.t()?;
            let pinned = x.to("cpu pinned")?;
            assert!(is_pinned(&pinned) && is_pinned(&pinned.i(1)?) && !is_pinned(&x));
            assert_eq!(pinned.to("cpu pinned")?.storage_id(), pinned.storage_id());
            for (y, stays) in [
                (pinned.to("f64")?, true),
                (pinned.copy_to(())?, true),
                (x.to("cpu pinned f16 contiguous")?, true),
                (pinned.to("unpinned")?, false),
                (pinned.to("cuda pinned")?, false),
                ((&pinned + 0.0)?, false),
            ] {
                assert_eq!(is_pinned(&y), stays, "{y:?} from {source}");
                assert_close(&y, &want, 0.0);
            }
        }
        for shape in [[0], [3]] {
            let ones = Tensor::ones(shape, "cpu pinned")?;
            assert!(is_pinned(&ones) && ones.to_vec::<f32>()? == vec![1.0; shape[0]]);
        }
        let leaf = Tensor::new([3.0])?.to("cuda grad")?;
        assert_eq!(
            (leaf.to("cpu pinned")? * 2.0)?.sum(..)?.backward()?.get(&leaf)?.item::<f32>()?,
            2.0
        );
        let huge = Tensor::zeros([1i64 << 42], "cpu pinned").and_then(|x| x.block_until_ready());
        assert_fails(huge, ErrorKind::OutOfMemory, &[]);
        Ok(())
    });
}

#[test]
fn pinned_copies_go_straight_and_outlive_their_sources() {
    on_cuda(|| {
        let (device, bytes) = (Device::cuda(0)?, bytes_of(20 << 20));
        let pinned = Tensor::from_bytes(&bytes, DType::U8, -1, "cpu pinned")?;
        pinned.block_until_ready()?;
        let traffic =
            || ["cuMemcpyHtoDAsync_v2", "cuMemcpyDtoHAsync_v2", "pageable copy"].map(calls);
        let x = pinned.to(&device)?;
        assert_eq!((device.stats().bytes_in, calls("cuEventSynchronize")), (20 << 20, 0));
        drop(pinned);
        // This would take over the source's memory if the upload had let go of it.
        Tensor::zeros([20 << 20], "cpu pinned u8")?.block_until_ready()?;
        let back = x.to("cpu pinned")?;
        drop(x);
        assert!(back.to_bytes()? == bytes);
        assert!(is_real() || traffic() == [1, 1, 0], "{:?}", traffic());
        Ok(())
    });
}

#[test]
fn a_copy_between_cards_skips_the_host_and_its_source_may_be_reused_at_once() {
    on_cuda(|| {
        let [first, second] = two_cudas()?;
        let mut x = Tensor::new([0.0, 1.0])?.to(&first)?;
        for (from, to) in [(&first, &second), (&second, &first)].repeat(100) {
            x = (&x + 1.0)?.to(to)?;
            // This takes the source's buffer, and the source's device is the first to run.
            (Tensor::new([-9.0, -9.0])?.to(from)? + 1.0)?.block_until_ready()?;
        }
        assert_eq!(calls("cuMemcpyDtoHAsync_v2"), 0);
        assert_eq!(x.to_vec::<f32>()?, [200.0, 201.0]);
        Ok(())
    });
}

#[test]
fn a_kernel_and_a_copy_reach_past_four_gibibytes() {
    on_cuda(|| {
        // Through the back end, so that only three elements of the buffer are ever touched.
        let engine = situ::__private::engine(&Device::cuda(0)?)?;
        let (cuda, step) = (engine.backend(), (1 << 29) + 4);
        let (huge, small) = (cuda.allocate(8 * step + 16)?, cuda.allocate(16)?);
        for (i, value) in [7u8, 8, 9].into_iter().enumerate() {
            cuda.upload(&huge, 4 * i * step, &[value; 4])?;
        }
        let view = |buffer, strides: &[usize]| {
            let layout = Layout { strides: strides.into(), ..Layout::contiguous(&[3]) };
            View { buffer, dtype: DType::I32, layout }
        };
        let mut store = Program::default();
        store.push(Instruction::Input(0), Lane::I32);
        let copy = Kernel {
            op: Primitive::Map,
            operands: Vec::new(),
            load: Program::default(),
            store,
            inputs: vec![view(huge.clone(), &[step])],
            maps: Vec::new(),
            constants: Vec::new(),
            output: view(small.clone(), &[1]),
            extras: Vec::new(),
        };
        cuda.launch(copy, &mut |_| unreachable!())?;
        let mut bytes = Vec::new();
        for download in
            [cuda.download(&small, 0..12)?, cuda.download(&huge, 8 * step..8 * step + 4)?]
        {
            pollster::block_on(cuda.submit())?;
            download.read(&mut |piece| {
                bytes.extend_from_slice(piece);
                Ok(())
            })?;
        }
        assert_eq!(bytes, [[7; 4], [8; 4], [9; 4], [9; 4]].concat());
        drop(huge);

        if is_real() {
            let len = (1 << 30) + 1000;
            let x = Tensor::arange(len, "cuda i32")?;
            x.block_until_ready()?;
            assert_eq!(x.sum(..)?.item::<i64>()?, len * (len - 1) / 2);
            assert_eq!(x.i(-2..)?.to_vec::<i32>()?, [len as i32 - 2, len as i32 - 1]);
        }
        Ok(())
    });
}
