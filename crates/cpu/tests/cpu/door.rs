//! The thread pool's hand-over, under every interleaving and memory order that loom models.

#[path = "../../src/threads/door.rs"]
mod source;

use loom::cell::UnsafeCell;
use loom::sync::Arc;
use loom::sync::atomic::AtomicUsize;

#[test]
fn no_helper_touches_a_job_once_its_owner_has_left() {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(3);
    model.check(|| {
        let job = Arc::new((source::Door::default(), [UnsafeCell::new(0), UnsafeCell::new(0)]));
        let helpers = [0, 1].map(|own| {
            let job = job.clone();
            // SAFETY: loom fails the test if two accesses to a cell are not ordered.
            loom::thread::spawn(move || job.0.visit(|| job.1[own].with_mut(|x| unsafe { *x = 1 })))
        });
        job.0.close();
        while !job.0.is_deserted() {
            loom::thread::yield_now();
        }
        // SAFETY: as above.
        job.1.iter().for_each(|cell| cell.with_mut(|x| unsafe { *x = 2 }));
        helpers.into_iter().for_each(|helper| helper.join().unwrap());
        // SAFETY: as above.
        assert!(job.1.iter().all(|cell| cell.with(|x| unsafe { *x }) == 2));
    });
}
