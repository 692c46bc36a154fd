//! Parameter groups, users' rules and schedules, complex parameters, and saving what is trained.

use situ::optim::{AdamW, Custom, LearningRate, ParamGroup, Sgd, Update, UpdateRule};
use situ::{Replay, checkpoint, files};

use super::*;

#[derive(Clone)]
struct Adamax;

impl UpdateRule for Adamax {
    const KEPT: &[&str] = &["exp_avg", "exp_inf"];

    fn update(&self, update: &mut Update) -> Result<Tensor> {
        let gradient = (update.gradient() + update.weight() * update.weight_decay(0.2))?;
        let mean = ((update.kept("exp_avg")? * 0.9)? + &gradient * 0.1)?;
        let mean = update.keep("exp_avg", mean)?;
        let peak = (update.kept("exp_inf")? * 0.999)?.maximum(gradient.abs()? + 1e-8)?;
        let peak = update.keep("exp_inf", peak)?;
        let correction = (1.0 - (update.count() * 0.9f64.ln())?.exp()?)?;
        update.weight() - ((mean / peak)? * update.learning_rate())? / correction
    }
}

fn makers(rate: LearningRate) -> [(&'static str, Box<dyn Optimizer>); 3] {
    [
        ("sgd", Box::new(Sgd::new(rate.clone()).momentum(0.9).weight_decay(0.2))),
        ("adamw", Box::new(AdamW::new(rate.clone()).weight_decay(0.2))),
        ("adamax", Box::new(Custom::new(Adamax, rate))),
    ]
}

fn falling() -> LearningRate {
    LearningRate::from_fn(|step| 0.1 / (1 + step) as f64)
}

type State = (Vec<Param>, Box<dyn Optimizer>);

/// The weights and groups of `controls.py`. The third weight is in two groups.
fn grouped(optimizer: Box<dyn Optimizer>, device: &Device) -> Result<State> {
    let weight = |phase| Param::new(&wave(&[3], phase, device)?);
    let weights: Vec<Param> = (0..4).map(weight).collect::<Result<_>>()?;
    let optimizer = optimizer
        .group(ParamGroup::matching(|name, _| name == "1" || name == "2").weight_decay(0.0))
        .group(ParamGroup::of(&weights[2]).rate_factor(0.1))
        .group(ParamGroup::of(&weights[3]).learning_rate(0.03));
    Ok((weights, optimizer))
}

fn step((weights, optimizer): &mut State, [shift]: &[Tensor; 1]) -> Result<[Tensor; 0]> {
    let part = |w: &Param| ((w * w)? + shift)?.abs()?.sin()?.sum(..);
    let loss = Tensor::stack(weights.iter().map(part).collect::<Result<Vec<_>>>()?, 0)?.sum(..)?;
    optimizer.step(weights, &loss.backward()?).map(|()| [])
}

fn shift(turn: usize, device: &Device) -> Result<[Tensor; 1]> {
    Ok([Tensor::new([turn as f32])?.to(device)?])
}

#[test]
fn groups_schedules_and_a_users_rule_give_pytorchs_weights_plainly_and_replayed() -> Result<()> {
    for device in &test_devices() {
        for (name, optimizer) in makers(falling()) {
            let mut replay = Replay::new(grouped(optimizer, device)?, step);
            (0..6).try_for_each(|turn| replay.run(shift(turn, device)?.each_ref()).map(drop))?;
            let weights = Tensor::cat(replay.state().0.iter().map(|w| w.detach()), 0)?;
            assert_close(&weights, &numbers(&format!("/optimizers/{name}/groups")), 1e-5);
        }
    }
    Ok(())
}

#[test]
fn complex_parameters_are_stepped_as_pairs_and_resume() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.safetensors");
    for device in &test_devices() {
        for which in 0..3 {
            let fresh = || {
                let (name, optimizer) = makers(0.1.into()).into_iter().nth(which).unwrap();
                let weight = Param::new(&wave(&[3, 2], 0, device)?.view_as_complex()?)?;
                Result::Ok((name, (vec![weight], optimizer)))
            };
            let (name, mut state) = fresh()?;
            for turn in 0..6 {
                step(&mut state, &shift(turn, device)?)?;
                if turn == 2 {
                    checkpoint::save(&path, &state.0, &*state.1)?;
                    state = fresh()?.1;
                    checkpoint::load(&path, &mut state.0, &mut *state.1)?;
                }
            }
            let want = numbers(&format!("/optimizers/{name}/complex"));
            assert_close(&state.0[0].view_as_real()?, &want, 1e-5);
        }
    }
    Ok(())
}

#[test]
fn a_users_rule_is_one_dispatch_is_replayed_and_skips_a_bad_batch() {
    alone(&[], || {
        for device in &[Device::cpu(), gpu()] {
            let fresh = || grouped(Box::new(Custom::new(Adamax, falling())), device);
            let (mut plain, mut replay) = (fresh()?, Replay::new(fresh()?, step));
            for turn in 0..6 {
                step(&mut plain, &shift(turn, device)?)?;
                replay.run(shift(turn, device)?.each_ref())?;
                let bad = shift(0, device)?[0].index_select(0, &Tensor::new([5])?)?;
                assert_fails(
                    step(&mut plain, &[bad]).and_then(|_| plain.sync()),
                    ErrorKind::Index,
                    &[],
                );
            }
            assert_eq!((bits(replay.state())?, replay.replays()), (bits(&plain)?, 3));

            let mut weight = Param::new(&wave(&[3], 0, device)?)?;
            let (gradients, mut optimizer) =
                (weight.sin()?.sum(..)?.backward()?, Custom::new(Adamax, 0.1));
            let work = cost(device, || optimizer.step(&mut weight, &gradients))?;
            // The other works out its correction, which is one number.
            assert!(work.dispatches <= 2, "{work:?}");
        }
        Ok(())
    });
}

#[test]
fn groups_follow_tied_names_and_deep_clones() -> Result<()> {
    let weight = Param::new(&Tensor::ones([1], "cpu")?)?;
    let optimizer = Sgd::new(1.0)
        .group(ParamGroup::of(&weight).rate_factor(0.5))
        .group(ParamGroup::matching(|name, _| name == "1").learning_rate(0.5));
    let (mut model, mut optimizer) = ([weight.clone(), weight], optimizer).deep_clone();
    optimizer.set_learning_rate(9.0);
    let gradients = model[0].sum(..)?.backward()?;
    optimizer.step(&mut model, &gradients)?;
    assert_close(&model[0], &[0.75], 0.0);
    Ok(())
}

/// A rule that makes one mistake.
struct Wrong<const KIND: usize>;

impl<const KIND: usize> UpdateRule for Wrong<KIND> {
    const KEPT: &[&str] = if KIND == 0 { &["step"] } else { &["sum"] };

    fn update(&self, update: &mut Update) -> Result<Tensor> {
        match KIND {
            1 => update.kept("some").cloned(),
            2 => update.keep("sum", update.gradient().sum(..)?),
            _ => update.weight().unsqueeze(0),
        }
    }
}

#[test]
fn mistakes_are_named_and_change_nothing() -> Result<()> {
    let mut weight = Param::new(&Tensor::ones([2], "cpu")?)?;
    let (gradients, all) = (weight.sum(..)?.backward()?, || ParamGroup::matching(|_, _| true));
    let with = |group| Box::new(Sgd::new(0.1).group(group));
    let cases: [(Box<dyn Optimizer>, ErrorKind, &str); 9] = [
        (with(ParamGroup::matching(|name, _| name == "bias")), ErrorKind::Argument, "group 1"),
        (with(all().rate_factor(-1.0)), ErrorKind::Argument, "rate factor"),
        (with(all().weight_decay(f64::NAN)), ErrorKind::Argument, "weight decay"),
        (with(all().learning_rate(-1.0)), ErrorKind::Argument, "learning rate"),
        (
            Box::new(Sgd::new(LearningRate::from_fn(|_| f64::NAN))),
            ErrorKind::Argument,
            "learning rate",
        ),
        (Box::new(Custom::new(Wrong::<0>, 0.1)), ErrorKind::Argument, "taken"),
        (Box::new(Custom::new(Wrong::<1>, 0.1)), ErrorKind::Argument, "KEPT"),
        (Box::new(Custom::new(Wrong::<2>, 0.1)), ErrorKind::Shape, "sum"),
        (Box::new(Custom::new(Wrong::<3>, 0.1)), ErrorKind::Shape, "new weight"),
    ];
    for (mut optimizer, kind, words) in cases {
        assert_fails(optimizer.step(&mut weight, &gradients), kind, &["step", words]);
        assert_eq!((values(&weight)?, optimizer.steps()), (vec![1.0; 2], 0));
    }
    Ok(())
}

#[test]
fn a_checkpoint_of_what_is_trainable_resumes_the_whole_model() -> Result<()> {
    let (folder, cpu) = (tempfile::tempdir().unwrap(), Device::cpu());
    let path = folder.path().join("head.safetensors");
    let fresh = || {
        let mut model = [layer(2, 2, 0, &cpu)?, layer(2, 1, 1, &cpu)?];
        model[0].move_to("nograd").map(|()| (model, AdamW::new(0.1)))
    };
    let step = |(model, optimizer): &mut ([Linear; 2], AdamW)| {
        let y = model[1].forward(&model[0].forward(&wave(&[2], 0, &cpu)?)?)?;
        optimizer.step(model, &y.sin()?.backward()?)
    };
    let (mut first, mut second) = (fresh()?, fresh()?);
    step(&mut first)?;
    checkpoint::save(&path, &first.0.trainable(), &first.1)?;
    assert!(files::load(&path, "cpu")?.keys().all(|name| !name.contains("0.weight")));
    checkpoint::load(&path, &mut second.0.trainable(), &mut second.1)?;
    step(&mut first)?;
    step(&mut second)?;
    assert_eq!(bits(&second)?, bits(&first)?);
    Ok(())
}
