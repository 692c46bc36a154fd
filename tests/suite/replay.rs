//! A replayed step against the same step as plain code.

use proptest::prelude::*;
use situ::nn::{BatchNorm, Dropout, Linear, Param};
use situ::optim::{Adam, AdamW, Schedule, Sgd};
use situ::prelude::*;
use situ::{Kernel, Replay};
use situ_tests::{WEBGPU_LIMITS, alone, assert_close, assert_fails, cost, gpu};
use situ_tests::{on_every_device, seeded, seeded_cases, values};

#[derive(Clone, Place)]
struct Net {
    first: Linear,
    norm: BatchNorm,
    dropout: Dropout,
    last: Linear,
}

type Training = (Net, Box<dyn Optimizer>);

fn training(device: &Device, dtype: &str, rule: usize) -> Result<Training> {
    device.set_seed(3);
    let net = Net {
        first: Linear::new(6, 12, (device, dtype))?,
        norm: BatchNorm::new(12, (device, dtype))?,
        dropout: Dropout::new(0.25)?,
        last: Linear::new(12, 4, (device, dtype))?,
    };
    let schedule = Schedule::cosine(0.05, 12).warmup(5);
    Ok(match rule {
        0 => (net, Box::new(AdamW::new(schedule))),
        1 => (net, Box::new(Sgd::new(schedule).momentum(0.9))),
        _ => (net, Box::new(Sgd::new(schedule))),
    })
}

fn descend((net, optimizer): &mut Training, [x, labels]: &[Tensor; 2]) -> Result<[Tensor; 1]> {
    let hidden = net.norm.forward(&net.first.forward(&x.to(net.first.weight.dtype())?)?)?;
    let logits = net.last.forward(&net.dropout.forward(&hidden.gelu()?)?)?;
    let loss = logits.cross_entropy(labels, ())?;
    optimizer.step(net, &loss.backward()?)?;
    Ok([loss])
}

fn batch(device: &Device, rows: usize, seed: usize) -> Result<[Tensor; 2]> {
    let x = Tensor::from_vec(seeded(rows * 6, seed as u64), [rows, 6])?;
    let labels = Tensor::from_vec((0..rows).map(|row| ((row + seed) % 4) as i64).collect(), rows)?;
    Ok([x.to(device)?, labels.to(device)?])
}

fn bits(state: &impl Place) -> Result<Vec<Vec<u8>>> {
    state.named_tensors().values().map(Tensor::to_bytes).collect()
}

/// Trains on batches of these sizes both ways, and gives how many steps were replays.
/// `meddle` gets a clone of the model before each step.
fn compare(
    make: impl Fn() -> Result<Training>,
    sizes: &[usize],
    meddle: impl Fn(usize, &mut Net) -> Result<()>,
) -> Result<u64> {
    let train = |mut net: Net, step: &mut dyn FnMut([Tensor; 2]) -> Result<[Tensor; 1]>| {
        let device = net.first.weight.device().clone();
        let each = |(turn, &rows): (usize, &usize)| {
            meddle(turn, &mut net)?;
            step(batch(&device, rows, turn)?)
        };
        // They are read only now, so that later steps have had the chance to spoil them.
        let losses: Vec<_> = sizes.iter().enumerate().map(each).collect::<Result<_>>()?;
        losses.iter().map(|[loss]| loss.to_bytes()).collect::<Result<Vec<_>>>()
    };
    let mut plain = make()?;
    let wanted = train(plain.0.clone(), &mut |batch| descend(&mut plain, &batch))?;
    let mut replay = Replay::new(make()?, descend);
    let losses = train(replay.state().0.clone(), &mut |batch| replay.run(batch.each_ref()))?;
    assert_eq!(losses, wanted);
    assert_eq!(bits(replay.state())?, bits(&plain)?);
    assert_eq!(replay.state().1.steps(), sizes.len() as u64);
    Ok(replay.replays())
}

fn trains_to_the_same_bits(devices: &[Device]) -> Result<()> {
    for device in devices {
        for (dtype, rule, replays) in [("f32", 0, 9), ("f32", 1, 9), ("f32", 2, 10), ("bf16", 0, 9)]
        {
            assert_eq!(
                compare(|| training(device, dtype, rule), &[8; 12], |_, _| Ok(()))?,
                replays
            );
        }
    }
    Ok(())
}

#[test]
fn training_with_dropout_and_a_schedule_gives_the_same_bits() {
    alone(&[], || trains_to_the_same_bits(&[Device::cpu(), gpu()]));
}

#[test]
fn training_gives_the_same_bits_under_the_limits_of_webgpu() {
    alone(WEBGPU_LIMITS, || trains_to_the_same_bits(&[gpu()]));
}

#[cfg(target_os = "linux")]
#[test]
fn on_cuda_a_step_is_launched_as_graphs_and_gives_the_same_bits() {
    use situ_tests::cuda::{calls, is_real, on_cuda};
    on_cuda(|| {
        let device = Device::cuda(0)?;
        assert_eq!(compare(|| training(&device, "f32", 0), &[8; 12], |_, _| Ok(()))?, 9);
        let (built, launched) = (calls("cuGraphInstantiateWithFlags"), calls("cuGraphLaunch"));
        assert!(is_real() || built > 0 && launched == 8 * built, "{launched} runs of {built}");
        Ok(())
    });
}

#[test]
fn any_batch_sizes_and_changes_through_a_clone_give_the_same_bits() {
    alone(&[], || {
        let turns = prop::collection::vec((prop::sample::select(vec![4, 4, 4, 7]), 0..14), 25..40);
        proptest!(seeded_cases(24), |(turns in turns, rule in 0..3usize, is_half: bool)| {
            let meddle = |turn: usize, net: &mut Net| match turns[turn].1 {
                0 => net.last.weight.set(&Tensor::full([4, 12], turn as f64 / 64.0, "cpu")?),
                1 => net.first.move_to("nograd"),
                2 => net.first.move_to("grad"),
                _ => Ok(()),
            };
            let sizes = Vec::from_iter(turns.iter().map(|turn| turn.0));
            let dtype = if is_half { "f16" } else { "f32" };
            prop_assert!(compare(|| training(&Device::cpu(), dtype, rule), &sizes, meddle)? > 0);
        });
        Ok(())
    });
}

#[test]
fn a_bad_label_costs_a_replay_one_step() {
    alone(&[], || {
        for device in [Device::cpu(), gpu()] {
            let step = |(w, optimizer): &mut (Param, Adam), [labels]: &[Tensor; 1]| {
                let gradients = w.cross_entropy(labels, ())?.backward()?;
                optimizer.step(w, &gradients).map(|()| [])
            };
            let make = || {
                let optimizer = Adam::new(Schedule::cosine(0.1, 10));
                Result::Ok((Param::new(&Tensor::zeros([1, 3], &device)?)?, optimizer))
            };
            let (mut plain, mut replay, mut faults) =
                (make()?, Replay::new(make()?, step), Vec::new());
            for label in [0, 1, 2, 0, 1, 99, 2, 0] {
                let labels = [Tensor::new([label])?.to(&device)?];
                faults.extend(replay.run(labels.each_ref()).err());
                if label != 99 {
                    step(&mut plain, &labels)?;
                }
            }
            faults.extend(device.sync().err());
            assert_eq!(Vec::from_iter(faults.iter().map(Error::kind)), [ErrorKind::Index]);
            assert_eq!(bits(replay.state())?, bits(&plain)?);
            assert_eq!((replay.state().1.steps(), replay.replays()), (7, 5));
        }
        Ok(())
    });
}

#[test]
fn a_cache_is_written_in_place_unless_something_else_holds_it() {
    alone(&[], || {
        for device in [Device::cpu(), gpu()] {
            let state =
                (Tensor::zeros([4096, 64], &device)?, Tensor::zeros([1], (&device, "i64"))?);
            let mut decode = Replay::new(state, |(cache, position), [row]| {
                *cache = cache.index_add(0, position, row)?;
                *position = (&*position + 1)?;
                Ok([cache.sum(..)?])
            });
            let row = Tensor::ones([1, 64], &device)?;
            (0..4).try_for_each(|_| decode.run([&row]).map(drop))?;
            device.sync()?;
            device.empty_cache();
            let in_place = cost(&device, || decode.run([&row]))?;
            assert!(in_place.cached_bytes < 1 << 19, "{in_place:?}");

            let held = decode.state().0.clone();
            let copied = cost(&device, || decode.run([&row]))?;
            assert_eq!(copied.dispatches, in_place.dispatches + 1);
            assert_close(&held.sum(..)?, &[5.0 * 64.0], 0.0);
            assert_close(&decode.run([&row])?[0], &[7.0 * 64.0], 0.0);
            assert_close(&decode.state().0.i((5..8, 0))?, &[1.0, 1.0, 0.0], 0.0);
            assert_eq!(decode.replays(), 5);
        }
        Ok(())
    });
}

#[test]
fn a_users_kernel_is_replayed() -> Result<()> {
    #[derive(Place)]
    struct Doubler(#[place(skip)] Kernel);
    let source = "@compute @workgroup_size(4) fn main(@builtin(global_invocation_id) id: vec3u) {
        y[id.x] = 2.0 * x[id.x];
    }";
    let kernel = Kernel::builder("double", source).input("x", "f32").output("y", "f32").build()?;
    let mut double = Replay::new(Doubler(kernel), |kernel, [x]| {
        kernel.0.call([x]).output([4]).workgroups(1).run()
    });
    for level in 0..5 {
        let [y]: [Tensor; 1] = double.run([&Tensor::full([4], f64::from(level), gpu())?])?;
        assert_close(&y, &[f64::from(2 * level); 4], 0.0);
    }
    assert_eq!(double.replays(), 3);
    Ok(())
}

#[derive(Place)]
struct Hiding {
    turns: usize,
    #[place(skip)]
    hidden: Param,
}

on_every_device! {
    fn slices_tables_and_aliases_are_told_apart(device) {
        let mut step = Replay::new((), |(), [a, b]| Ok([((a * 10.0)? + b * Tensor::new([1.0, 2.0])?.to(a.dtype())?)?, a.clone()]));
        let data = Tensor::arange(20, (device, "f32"))?;
        let twice = Tensor::new([1.0, 1.0])?.to(device)?;
        for at in 0..9 {
            let [y, _] = step.run([&twice, &twice])?;
            assert_close(&y, &[11.0, 12.0], 0.0);
            let [y, same] = step.run([&data.i(at..at + 2)?, &twice])?;
            let at = f64::from(at);
            assert_close(&y, &[10.0 * at + 1.0, 10.0 * at + 12.0], 0.0);
            assert_eq!(values(&same)?, [at, at + 1.0]);
        }
    }

    fn a_read_in_a_step_is_an_error(device) {
        let mut step = Replay::new((), |(), [x]| Ok([(x * f64::from(x.sum(..)?.item::<f32>()?))?]));
        let x = Tensor::ones([3], device)?;
        assert_fails(step.run([&x]), ErrorKind::Argument, &["reads a tensor", "return"]);
        assert_close(&x, &[1.0; 3], 0.0);
    }

    fn what_a_replay_could_not_follow_stays_plain_code(device) {
        let hidden = Param::new(&Tensor::zeros((), device)?)?;
        let hiding = || Hiding { turns: 0, hidden: hidden.clone() };
        let mut counting = Replay::new(hiding(), |state, [x]| {
            state.turns += 1;
            Ok([(x * state.turns as f64)?])
        });
        let mut peeking = Replay::new(hiding(), |state, [x]| Ok([(x * &state.hidden)?]));
        let one = Tensor::ones((), device)?;
        for turn in (1..6).map(f64::from) {
            hidden.clone().set(&Tensor::full((), turn, device)?)?;
            hidden.block_until_ready()?;
            assert_close(&counting.run([&one])?[0], &[turn], 0.0);
            assert_close(&peeking.run([&one])?[0], &[turn], 0.0);
        }
        assert_eq!((counting.replays(), peeking.replays()), (0, 0));
        assert!(counting.obstacle().unwrap().to_string().contains("number on the host"));
        assert!(peeking.obstacle().unwrap().to_string().contains("not given"));
    }

    fn a_step_that_reads_the_count_of_steps_stays_plain_code(device) {
        let weight = Param::new(&Tensor::zeros((), device)?)?;
        let mut train = Replay::new((weight.clone(), Sgd::new(1.0)), |(weight, optimizer), []| {
            let scale = if optimizer.steps() < 6 { 1.0 } else { 100.0 };
            let gradients = (&*weight * scale)?.backward()?;
            optimizer.step(weight, &gradients).map(|()| [])
        });
        for _ in 0..8 {
            train.run([])?;
        }
        assert_close(&weight, &[-206.0], 0.0);
        assert!(train.obstacle().unwrap().to_string().contains("count of steps"));
    }

    fn a_step_that_leaves_something_behind_stays_plain_code(device) {
        let hiding = || Result::Ok(Hiding { turns: 0, hidden: Param::new(&Tensor::zeros((), device)?)? });
        let mut totalling = Replay::new(hiding()?, |state, [x]| {
            let total = (state.hidden.detach() + x)?;
            state.hidden.set(&total).map(|()| [x.clone()])
        });
        let mut every_fourth = Replay::new(hiding()?, |state, [x]| {
            state.turns += 1;
            Ok([if state.turns % 4 == 0 { x.neg()? } else { x.clone() }])
        });
        let mut scaling = Replay::new(hiding()?, |state, [x]| Ok([(x + &state.hidden)?]));
        let one = Tensor::ones((), device)?;
        for turn in 1..9 {
            totalling.run([&one])?;
            scaling.run([&one])?;
            assert_close(&every_fourth.run([&one])?[0], &[if turn % 4 == 0 { -1.0 } else { 1.0 }], 0.0);
        }
        assert_close(&totalling.state().hidden, &[8.0], 0.0);
        scaling.state().hidden.clone().set(&one)?;
        assert_close(&scaling.run([&one])?[0], &[2.0], 0.0);
    }

    fn a_gradient_follows_the_history_of_each_input(device) {
        let table = Param::new(&Tensor::zeros([2], device)?)?;
        let mut train = Replay::new((table.clone(), Sgd::new(1.0)), |(table, optimizer), [entry]| {
            optimizer.step(table, &entry.backward()?).map(|()| [])
        });
        for entry in [0, 0, 0, 0, 1] {
            train.run([&table.i(entry)?])?;
        }
        assert_close(&table, &[-4.0, -1.0], 0.0);
        assert!(train.obstacle().unwrap().to_string().contains("history"));
    }

    fn clipping_an_average_and_a_passing_rate_are_replayed(device) {
        let param = || Param::new(&Tensor::zeros([1], device)?);
        let mut train = Replay::new((param()?, param()?, Sgd::new(0.0)), |(w, average, optimizer), []| {
            let mut gradients = (&*w * 8.0)?.backward()?;
            gradients.clip_norm(1.0)?;
            optimizer.set_learning_rate(2.0);
            optimizer.step(w, &gradients)?;
            optimizer.set_learning_rate(0.0);
            average.set(&((average.detach() + w.detach())? * 0.5)?).map(|()| [])
        });
        (0..5).try_for_each(|_| train.run([]).map(drop))?;
        assert_close(&train.state().0, &[-10.0], 1e-5);
        assert_close(&train.state().1, &[-8.0625], 1e-5);
        assert_eq!(train.replays(), 3);
    }

    fn a_change_of_the_state_is_recorded_again(device) {
        let mut scale = Replay::new(2.0, |factor, [x]| Ok([(x * *factor)?]));
        let one = Tensor::ones((), device)?;
        for factor in [2.0, 3.0] {
            *scale.state_mut() = factor;
            for _ in 0..4 {
                assert_close(&scale.run([&one])?[0], &[factor], 0.0);
            }
        }
        assert_eq!(scale.replays(), 4);
    }
}
