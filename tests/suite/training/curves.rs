//! Training follows PyTorch's loss curves, wherever the model, the optimizer and the batch are.

use std::ops::Range;

use situ::optim::{AdamW, Sgd};
use situ::parallel::Group;
use situ::{checkpoint, files};

use super::*;

#[derive(Clone, Place)]
struct Mlp {
    fc1: Linear,
    fc2: Linear,
}

impl Module for Mlp {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        let hidden = self.fc1.forward(&x.to(self.fc1.weight.device())?)?.relu()?;
        self.fc2.forward(&hidden.to(self.fc2.weight.device())?)
    }
}

impl Mlp {
    fn loss(&self, x: &Tensor, labels: &Tensor) -> Result<Tensor> {
        let logits = self.forward(x)?;
        logits.cross_entropy(&labels.to(logits.device())?, ())
    }
}

struct Run {
    name: &'static str,
    model: Mlp,
    optimizer: Box<dyn Optimizer>,
    data: [Tensor; 2],
    reference: serde_json::Value,
}

fn runs(device: &str) -> Result<[Run; 2]> {
    let digits = files::load(in_tests("data/digits.safetensors"), "cpu")?;
    let data = [(&digits["pixels"] / 16.0)?, digits["labels"].to("i64")?];
    let mut model = Mlp { fc1: Linear::new(64, 32, device)?, fc2: Linear::new(32, 10, device)? };
    model.load_tensors(files::load(in_tests("data/mlp_init.safetensors"), ())?)?;
    let text = std::fs::read(in_tests("data/mlp_training.json")).unwrap();
    let json: serde_json::Value = serde_json::from_slice(&text).unwrap();
    let run = |name, optimizer: Box<dyn Optimizer>| {
        let reference = json[name].clone();
        Run { name, model: model.deep_clone(), optimizer, data: data.clone(), reference }
    };
    Ok([
        run("sgd_momentum", Box::new(Sgd::new(0.1).momentum(0.9))),
        run("adamw", Box::new(AdamW::new(0.01).weight_decay(0.1))),
    ])
}

impl Run {
    fn batch(&self, step: usize) -> Result<[Tensor; 2]> {
        let [x, labels] = self.data.each_ref().map(|all| all.narrow(0, step * 50 % 1500, 50));
        Ok([x?, labels?])
    }

    fn check_loss(&self, step: usize, loss: f32) {
        let want = self.reference["losses"][step].as_f64().unwrap();
        assert!((f64::from(loss) - want).abs() < 1e-4, "{} {step}: {loss}, not {want}", self.name);
    }

    fn train(&mut self, steps: Range<usize>) -> Result<()> {
        for step in steps {
            let [x, labels] = self.batch(step)?;
            let loss = self.model.loss(&x, &labels)?;
            self.optimizer.step(&mut self.model, &loss.backward()?)?;
            self.check_loss(step, loss.item()?);
        }
        Ok(())
    }

    fn train_in(&mut self, group: &Group) -> Result<()> {
        let mut replicas = group.replicate(&self.model)?;
        for step in 0..100 {
            let [x, labels] = self.batch(step)?;
            let parts = group.split(&x)?.into_iter().zip(group.split(&labels)?);
            let (mut gradients, mut total) = (Vec::new(), 0.0);
            for (replica, (x, labels)) in replicas.iter().zip(parts) {
                assert_eq!((x.shape()[0], x.device()), (25, replica.fc1.weight.device()));
                let loss = replica.loss(&x, &labels)?;
                gradients.push(loss.backward()?);
                total += loss.item::<f32>()?;
            }
            // A rank sees only its own half's loss, so it takes the whole batch's anew.
            let is_whole = replicas.len() == group.size();
            let loss =
                if is_whole { total / 2.0 } else { replicas[0].loss(&x, &labels)?.item()? };
            self.check_loss(step, loss);
            let mean = group.average(&replicas, gradients)?;
            self.optimizer.step(&mut replicas, &mean)?;
        }
        self.model = replicas.swap_remove(0);
        self.check_accuracy()
    }

    fn check_accuracy(&self) -> Result<()> {
        let guesses = self.model.forward(&self.data[0].i(1500..)?)?.to("cpu")?.argmax(1)?;
        let correct: i64 = guesses.eq(self.data[1].i(1500..)?)?.sum(..)?.item()?;
        assert!((correct - self.reference["test_correct"].as_i64().unwrap()).abs() <= 1);
        Ok(())
    }

    fn finish(mut self) -> Result<()> {
        self.train(self.optimizer.steps() as usize..100)?;
        self.check_accuracy()
    }
}

#[test]
fn both_curves_match_on_the_cpu_and_the_gpu() -> Result<()> {
    [runs("cpu")?, runs("gpu")?].into_iter().flatten().try_for_each(Run::finish)
}

#[test]
fn they_match_when_model_and_optimizer_move_in_mid_run() {
    alone(TWO_GPUS, || {
        for mut run in runs("cpu")? {
            for (steps, device) in [(0..33, Device::gpu(0)?), (33..66, Device::gpu(1)?)] {
                run.train(steps)?;
                (&mut run.model, &mut run.optimizer).move_to(&device)?;
                assert!(is_on(&run.model, &device) && is_on(&run.optimizer, &device));
            }
            run.finish()?;
        }
        Ok(())
    });
}

#[test]
fn they_match_when_resumed_in_a_new_process_on_another_device() -> Result<()> {
    let folder = (!is_alone()).then(|| tempfile::tempdir().unwrap());
    let file = |folder: &Path, run: &Run| folder.join(run.name).with_extension("safetensors");
    let path = folder.as_ref().map_or(Path::new(""), |folder| folder.path());
    if !is_alone() {
        for (mut run, device) in runs("cpu")?.into_iter().zip(["gpu", "cpu"]) {
            run.model.move_to(device)?;
            run.train(0..50)?;
            checkpoint::save(file(path, &run), &run.model, &run.optimizer)?;
        }
    }
    alone(&[("SITU_TEST_FOLDER", path.to_str().unwrap())], || {
        let folder = PathBuf::from(std::env::var_os("SITU_TEST_FOLDER").unwrap());
        for (mut run, device) in runs("cpu")?.into_iter().zip(["cpu", "gpu"]) {
            run.model.move_to(device)?;
            checkpoint::load(file(&folder, &run), &mut run.model, &mut run.optimizer)?;
            assert_eq!(run.optimizer.steps(), 50);
            assert!(is_on(&(&mut run.model, &mut run.optimizer), &device.parse()?));
            run.finish()?;
        }
        Ok(())
    });
    Ok(())
}

#[test]
fn they_match_with_the_layers_on_different_devices() {
    alone(TWO_GPUS, || {
        for (mut run, (first, second)) in
            runs("cpu")?.into_iter().zip([("gpu:0", "gpu:1"), ("cpu", "gpu:0")])
        {
            run.model.fc1.move_to(first)?;
            run.model.fc2.move_to(second)?;
            run.train(0..1)?;
            for (name, device) in run.optimizer.devices() {
                assert_eq!(device.to_string(), if name.as_str() < "fc2" { first } else { second });
            }
            run.finish()?;
        }
        Ok(())
    });
}

#[test]
fn they_match_with_each_batch_split_over_two_gpus() {
    alone(TWO_GPUS, || {
        let group = Group::new(["gpu:0", "gpu:1"])?;
        assert_fails(group.split(&Tensor::ones([3], ())?), ErrorKind::Shape, &["2 equal parts"]);
        assert_fails(group.average(&(), []), ErrorKind::Argument, &["0 sets", "2 devices"]);
        runs("cpu")?.iter_mut().try_for_each(|run| run.train_in(&group))
    });
}

#[cfg(feature = "mpi")]
#[test]
fn they_match_over_two_mpi_ranks_and_no_rank_is_left_waiting() {
    use std::os::unix::fs::MetadataExt;

    let mut launcher: Vec<&str> = "mpirun -n 2 --oversubscribe --bind-to none --timeout 300 \
        --mca plm isolated --mca pml ob1 --mca btl self,vader --mca oob_tcp_if_include 127.0.0.0/8 \
        --mca btl_vader_single_copy_mechanism none --mca mpi_yield_when_idle 1"
        .split_whitespace()
        .collect();
    if tempfile::tempfile().unwrap().metadata().unwrap().uid() == 0 {
        launcher.push("--allow-run-as-root");
    }
    let mut command = command_for(&launcher, || {
        let is_first = std::env::var("OMPI_COMM_WORLD_RANK").unwrap() == "0";
        let group = Group::mpi([if is_first { "cpu" } else { "gpu" }])?;
        assert_eq!((group.size(), group.rank()), (2, usize::from(!is_first)));
        for mut run in runs("cpu")? {
            if !is_first {
                run.model.fc1.weight.set(&Tensor::zeros([32, 64], ())?)?;
            }
            run.train_in(&group)?;
        }
        let unlike = Linear::new(2, 1 + group.rank(), ())?;
        assert_fails(group.replicate(&unlike), ErrorKind::Argument, &["differ in the model"]);
        for _ in (0..2).filter(|_| is_first) {
            assert_fails(group.replicate(&unlike), ErrorKind::Transfer, &["has left"]);
        }
        Ok(())
    });
    assert_passes(&mut command, 2);
}
