//! A fault that only the device finds costs one step, and nothing else.

use situ::checkpoint;
use situ::nn::BatchNorm;
use situ::optim::{Adam, AdamW, Schedule, Sgd};
use situ::parallel::Group;

use super::*;

const CLASSES: usize = 3;
/// So many that the CPU queues the work, and does not find the fault at once.
const ROWS: usize = 8 << 10;

#[derive(Clone, Place)]
struct Net {
    words: Embedding,
    head: Linear,
}

impl Net {
    fn new([first, second]: [&str; 2]) -> Result<Net> {
        let mut net =
            Net { words: Embedding::new(5, 2, first)?, head: Linear::new(2, CLASSES, second)? };
        let seeded_like = |(name, x): (String, Tensor)| {
            Ok((name, Tensor::from_vec(seeded(x.numel(), 1), x.shape())?))
        };
        net.load_tensors(net.named_tensors().into_iter().map(seeded_like).collect::<Result<_>>()?)?;
        Ok(net)
    }

    /// A batch of one word and one label, either of which may be out of range.
    fn gradients(&self, (word, label): (i32, i32)) -> Result<situ::Gradients> {
        let [words, labels] = [word, label].map(|x| Tensor::from_vec(vec![x; ROWS], [ROWS]));
        let hidden = self.words.forward(&words?)?.to(&*self.head.weight)?;
        self.head.forward(&hidden)?.cross_entropy(&labels?, ())?.backward()
    }
}

const BATCHES: [(i32, i32); 8] = [(9, 0), (0, 0), (1, 1), (2, 7), (-1, 2), (2, 2), (3, 3), (4, 0)];

fn is_sound(&(word, label): &(i32, i32)) -> bool {
    (0..5).contains(&word) && label < CLASSES as i32
}

/// A run through all the batches must end as one through the sound ones does, bit for bit.
fn skips_only_the_bad_batches(
    places: [&str; 2],
    optimizer: impl Optimizer + Clone,
    syncs: bool,
) -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let run = |batches: &[(i32, i32)]| -> Result<_> {
        let (mut net, mut optimizer, mut faults) =
            (Net::new(places)?, optimizer.clone(), Vec::new());
        for &batch in batches {
            let step = net.gradients(batch).and_then(|mut gradients| {
                gradients.clip_norm(0.5)?;
                optimizer.step(&mut net, &gradients)
            });
            faults.extend(step.err());
            faults.extend(syncs.then(|| net.sync().err()).flatten());
        }
        let path = folder.path().join("run.safetensors");
        checkpoint::save(&path, &net, &optimizer)?;
        faults.extend(net.sync().err());
        net.sync()?;
        assert!(faults.iter().all(|fault| fault.kind() == ErrorKind::Index), "{faults:?}");
        let mut saved = situ::files::load(&path, "cpu")?;
        saved.retain(|name, _| !name.starts_with("situ.generator"));
        Ok(((snapshot(&saved)?, optimizer.steps()), faults))
    };
    let sound: Vec<_> = BATCHES.into_iter().filter(is_sound).collect();
    let ((want, none), (got, faults)) = (run(&sound)?, run(&BATCHES)?);
    assert_eq!((&got, none.len()), (&want, 0), "{places:?}");
    assert_eq!(got.1, 4);
    let skipped = |fault: &Error| fault.to_string().split(' ').next().unwrap().parse().unwrap_or(1);
    assert_eq!(faults.iter().map(skipped).sum::<usize>(), 4, "{places:?}: {faults:?}");
    Ok(())
}

fn adam() -> AdamW {
    AdamW::new(Schedule::cosine(0.1, 6).warmup(2))
}

on_every_device! {
    fn a_bad_label_or_word_costs_one_step(device) {
        let (whole, half) = (device.to_string(), format!("{device} bf16"));
        skips_only_the_bad_batches([&whole, &whole], adam(), false)?;
        skips_only_the_bad_batches([&whole, &whole], adam(), true)?;
        skips_only_the_bad_batches([&half, &whole], Sgd::new(0.1).momentum(0.9), false)?;
    }

    fn a_bad_batch_leaves_running_statistics_alone(device) {
        let (norm, rows) = (BatchNorm::new(1, device)?.momentum(0.5), Tensor::new([[6.0], [10.0]])?.to(device)?);
        let batch = |last: i32| rows.index_select(0, &Tensor::from_vec([0, last].repeat(ROWS), -1)?);
        let results = [1, 2, 1].map(|last| norm.forward(&batch(last)?));
        assert_fails(results[1].clone().and_then(|x| values(&x)), ErrorKind::Index, &[]);
        assert_close(&norm.running_mean(), &[6.0], 1e-5);
        assert_eq!(norm.named_tensors()["num_batches_tracked"].item::<i64>()?, 2);
    }
}

#[test]
fn a_first_step_that_is_skipped_is_reported_once_and_leaves_no_state() {
    alone(&[], || {
        let (mut net, mut optimizer) = (Net::new(["gpu"; 2])?, adam());
        let (before, gradients) = (snapshot(&net)?, net.gradients((0, 7))?);
        optimizer.step(&mut net, &gradients)?;
        assert_fails(gpu().sync(), ErrorKind::Index, &["skipped", "cross_entropy", "0..3"]);
        gpu().sync()?;
        assert_eq!(
            (snapshot(&net)?, snapshot(&optimizer)?, optimizer.steps()),
            (before, vec![], 0)
        );
        assert_fails(optimizer.step(&mut net, &gradients), ErrorKind::Index, &["cross_entropy"]);
        Ok(())
    });
}

#[test]
fn a_fault_on_one_device_stops_the_step_on_the_other() {
    alone(TWO_GPUS, || {
        let places = [["cpu", "gpu:0"], ["gpu:0", "gpu:1"]];
        places.into_iter().try_for_each(|places| skips_only_the_bad_batches(places, adam(), false))
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_fault_crosses_between_cuda_cards_with_the_data() {
    cuda::on_cuda(|| {
        let (table, mut weight) = (
            Tensor::new([2.0])?.to("cuda:0")?,
            situ::nn::Param::new(&Tensor::new([1.0])?.to("cuda:1")?)?,
        );
        let mut optimizer = Sgd::new(0.25);
        let mut step = |at: i32| {
            let x = table.gather(0, &Tensor::new([at])?)?.to("cuda:1")?;
            let gradients = (&weight * x)?.sum(..)?.backward()?;
            optimizer.step(&mut weight, &gradients)
        };
        let outcomes = [step(0), step(1), step(0), Device::cuda(1)?.sync()];
        assert_eq!(outcomes.iter().filter(|outcome| outcome.is_err()).count(), 1, "{outcomes:?}");
        assert_close(&weight, &[0.0], 0.0);
        Ok(())
    });
}

#[test]
fn a_bad_label_in_one_replica_costs_all_one_step() {
    alone(&[], || {
        let group = Group::new(["cpu", "gpu"])?;
        let (mut replicas, mut optimizer) =
            (group.replicate(&Net::new(["cpu"; 2])?)?, Adam::new(0.1));
        let mut snapshots = Vec::new();
        for labels in [[0, 1], [0, 7], [7, 0], [1, 1]] {
            let each = [0, 1].map(|i| replicas[i].gradients((0, labels[i])));
            let mean = group.average(&replicas, each.into_iter().collect::<Result<Vec<_>>>()?);
            let stepped = mean.and_then(|mean| optimizer.step(&mut replicas, &mean));
            assert_eq!(stepped.and(replicas.sync()).is_err(), labels.contains(&7));
            snapshots.push((snapshot(&replicas)?, snapshot(&optimizer)?, optimizer.steps()));
        }
        assert_eq!([&snapshots[1], &snapshots[2]], [&snapshots[0]; 2]);
        assert_ne!(snapshots[3].0, snapshots[0].0);
        Ok(())
    });
}

#[test]
fn a_step_in_doubt_neither_waits_nor_reads_and_keeps_one_dispatch_a_parameter() {
    alone(&[], || {
        let (mut net, mut optimizer) = (Net::new(["gpu"; 2])?, Adam::new(0.1));
        let mut warm = None;
        for round in 0..6 {
            gpu().sync()?;
            let (gradients, before) = (net.gradients((0, 0))?, gpu().stats());
            optimizer.step(&mut net, &gradients)?;
            let after = gpu().stats();
            assert_eq!((after.submits, after.bytes_out), (before.submits, before.bytes_out));
            if round > 1 {
                // The other two are the verdict and the count of steps.
                assert_eq!(after.dispatches - before.dispatches, 3 + 2);
                let made = (after.allocations, after.pipelines);
                assert_eq!(*warm.get_or_insert(made), made);
            }
        }
        Ok(())
    });
}

#[test]
fn setting_faulty_values_keeps_the_old_ones() -> Result<()> {
    for device in ["cpu", "gpu"] {
        let mut net = Net::new([device; 2])?;
        let before = net.head.weight.to_vec::<f32>()?;
        let descend = |net: &mut Net, batch| {
            let slope = net.gradients(batch)?.get(&net.head.weight)?;
            let next = (net.head.weight.detach() - slope)?;
            net.head.weight.set(&next).and_then(|()| net.sync())
        };
        assert_eq!(descend(&mut net, (1, 7)).unwrap_err().kind(), ErrorKind::Index);
        assert_eq!(net.head.weight.to_vec::<f32>()?, before);
        descend(&mut net, (1, 1))?;
        assert_ne!(net.head.weight.to_vec::<f32>()?, before);
    }
    Ok(())
}
