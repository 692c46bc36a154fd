//! The stand-in catches the mistakes that it is there to catch.

use super::*;

/// Calls a function of the stand-in's driver. Each of its parameters fits a word.
fn call(name: &str, words: &[usize]) -> u32 {
    type Function = unsafe extern "C" fn(usize, usize, usize, usize) -> u32;
    let word = |i: usize| words.get(i).copied().unwrap_or(0);
    // SAFETY: words travel in registers, where a function ignores those that it does not take.
    unsafe { standin_function::<Function>(name)(word(0), word(1), word(2), word(3)) }
}

fn made_by(name: &str, words: &[usize]) -> usize {
    let mut handle = 0usize;
    assert_eq!(call(name, &[&[(&raw mut handle) as usize], words].concat()), 0, "{name}");
    handle
}

#[test]
fn it_defers_work_and_refuses_the_other_cards_memory() {
    if is_real() {
        return;
    }
    let mut command = command_on_cuda(|| {
        made_by("cuCtxCreate_v2", &[0, 0]);
        let foreign = made_by("cuMemAlloc_v2", &[16]);
        made_by("cuCtxCreate_v2", &[0, 1]);
        let (own, stream) = (made_by("cuMemAlloc_v2", &[16]), made_by("cuStreamCreate", &[1]));
        let mut word = 0u32;
        let host = &raw mut word;
        assert_eq!(call("cuMemHostRegister_v2", &[host as usize, 4]), 0);
        assert_eq!(call("cuMemsetD32Async", &[foreign, 7, 1, stream]), 1);
        assert_eq!(call("cuMemsetD32Async", &[own, 7, 1, stream]), 0);
        assert_eq!(call("cuMemcpyDtoHAsync_v2", &[host as usize, own, 4, stream]), 0);
        // SAFETY: the word is alive, and the stand-in writes it only within a call.
        let read = || unsafe { host.read_volatile() };
        assert_eq!([read(), call("cuCtxSynchronize", &[]), read()], [0, 0, 7]);
        Ok(())
    });
    assert!(assert_passes(&mut command, 1).contains("stand-in: cuMemsetD32Async needs"));
}
