//! The numbers in buffers: how to read and write them, and the files that give them.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use naga::{Scalar, ScalarKind};
use situ::files::Reader;
use situ::{DType, Tensor, f16};

use super::layout::{self, Slot};
use super::options::Setting;

/// The word of `--input` that is no file.
const ZEROS: &str = "zeros";

/// The tensors that `--input` or `--expect` gives, by their buffer's name. `None` is zeros.
#[derive(Default)]
pub struct Given(BTreeMap<String, Option<Tensor>>);

impl Given {
    /// `names` are the buffers that could be meant.
    pub fn read(flag: &str, settings: &[Setting], names: &[&str]) -> Result<Given> {
        let mut given = Given::default();
        for Setting { name, value } in settings {
            let added = given.add(name, value, names);
            let equals = if name.is_empty() { "" } else { "=" };
            added.with_context(|| format!("{flag} {name}{equals}{value}"))?;
        }
        Ok(given)
    }

    fn add(&mut self, name: &str, path: &str, names: &[&str]) -> Result<()> {
        let all = names.join(", ");
        ensure!(name.is_empty() || names.contains(&name), "that is none of the buffers: {all}");
        if path == ZEROS && !name.is_empty() {
            self.0.insert(name.into(), None);
            return Ok(());
        }
        let file = Reader::open(path)?;
        let stored: Vec<&str> = file.names().collect();
        let wanted = if name.is_empty() { names } else { &[name] };
        let matching = wanted.iter().filter(|name| stored.contains(name));
        let mut pairs: Vec<(&str, &str)> = matching.map(|&name| (name, name)).collect();
        match (&pairs[..], wanted, &stored[..]) {
            ([], &[name], &[only]) => pairs.push((name, only)),
            ([], _, [_]) => bail!("say which buffer it is for, as NAME={path}: {all}"),
            ([], ..) => {
                bail!("it has no tensor called {}, only {}", wanted.join(" or "), stored.join(", "))
            }
            _ => {}
        }
        for (name, stored) in pairs {
            self.0.insert(name.into(), Some(file.get(stored, "cpu")?));
        }
        Ok(())
    }

    pub fn get(&self, name: &str) -> Option<Option<&Tensor>> {
        self.0.get(name).map(Option::as_ref)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }
}

impl Slot {
    fn range(self) -> std::ops::Range<usize> {
        self.offset..self.offset + usize::from(self.scalar.width)
    }

    pub fn is_float(self) -> bool {
        self.scalar.kind == ScalarKind::Float
    }

    pub fn bits(self, bytes: &[u8]) -> u64 {
        bytes[self.range()].iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte))
    }

    pub fn read(self, bytes: &[u8]) -> f64 {
        let (bits, unused) = (self.bits(bytes), 64 - 8 * self.scalar.width);
        match self.scalar {
            Scalar::F16 => f16::from_bits(bits as u16).into(),
            Scalar::F32 => f32::from_bits(bits as u32).into(),
            Scalar::F64 => f64::from_bits(bits),
            Scalar { kind: ScalarKind::Sint, .. } => ((bits << unused) as i64 >> unused) as f64,
            _ => bits as f64,
        }
    }

    pub fn write_bits(self, bytes: &mut [u8], bits: u64) {
        let range = self.range();
        bytes[range.clone()].copy_from_slice(&bits.to_le_bytes()[..range.len()]);
    }

    /// Floats are rounded, but an integer must fit.
    pub fn write(self, bytes: &mut [u8], value: f64) -> Result<()> {
        let bits = match self.scalar {
            Scalar::F16 => f16::from_f64(value).to_bits().into(),
            Scalar::F32 => (value as f32).to_bits().into(),
            Scalar::F64 => value.to_bits(),
            _ => value as i128 as u64,
        };
        self.write_bits(bytes, bits);
        let fits = self.is_float() || self.read(bytes) == value;
        ensure!(fits, "{value} does not fit {}", layout::name(self.scalar));
        Ok(())
    }
}

/// Writes a tensor's elements, in row-major order, to as many slots.
pub fn fill(bytes: &mut [u8], slots: impl Iterator<Item = Slot>, tensor: &Tensor) -> Result<()> {
    let (dtype, mut slots) = (tensor.dtype(), slots.peekable());
    let first = slots.peek().map(|slot| slot.scalar);
    if let Some(word @ (Scalar::U32 | Scalar::I32)) = first.filter(|_| dtype.size() < 4) {
        bail!(
            "it holds {dtype} but the array {}; convert it, or if it is packed, view it as uint32",
            layout::name(word)
        );
    }
    if dtype == DType::I64 && first.is_some_and(|x| x.width == 8 && x.kind != ScalarKind::Float) {
        // An f64 would round these.
        for (slot, value) in slots.zip(tensor.to_vec::<i64>()?) {
            match slot.scalar {
                Scalar::I64 | Scalar::U64 => slot.write_bits(bytes, value as u64),
                _ => slot.write(bytes, value as f64)?,
            }
        }
        return Ok(());
    }
    let values = tensor.to(DType::F64)?.to_vec::<f64>()?;
    slots.zip(values).try_for_each(|(slot, value)| slot.write(bytes, value))
}
