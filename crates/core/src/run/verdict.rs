//! Lets the device itself decide what a fault may change, so that the host need not wait for it.
//!
//! A launch that can meet a bad index has a *witness*: a word on the device that it sets if it
//! does. A *verdict* reads the witnesses behind some values. An update can then choose between its
//! new and its old elements, and so has nothing to fear from those faults.

use std::sync::Arc;

use rustc_hash::FxHashSet;
use smallvec::smallvec;

use crate::device::{Event, Witness, now_or_never};
use crate::graph::{Callee, Causes, Engine, Node, Op, Recipe, State, Stored, Value, Verdict};
use crate::kernel::{BinaryOp, DType, Instruction, Kernel, Lane, Layout, Program, View};
use crate::{ErrorKind, Result, error};

/// A kernel reads this many words, whatever their number, so that there are few shaders.
const WORDS_A_KERNEL: usize = 6;

impl Verdict {
    /// Whether the values were sound, or else their fault, if that is known by now.
    pub fn outcome(&self) -> Option<Result<()>> {
        now_or_never(self.0.get()?.outcome())
    }
}

impl Value {
    /// What `values` are made from that may yet turn out faulty, or the fault if one is known.
    pub fn suspects<'a>(values: impl IntoIterator<Item = &'a Value>) -> Result<Vec<Value>> {
        let mut stack: Vec<_> = values.into_iter().map(|value| value.node.current()).collect();
        let (mut seen, mut suspects) = (FxHashSet::default(), Vec::new());
        while let Some(node) = stack.pop() {
            if seen.insert(node.id) && is_suspect(&node, &mut stack)? {
                suspects.push(Value { layout: Layout::contiguous(&[node.len]), node, tape: None });
            }
        }
        Ok(suspects)
    }

    /// One bool that is true if all of `suspects`, which are on `engine`, are sound. It carries
    /// none of their faults.
    pub fn verdict(engine: &Arc<Engine>, suspects: Vec<Value>) -> (Value, Arc<Verdict>) {
        let verdict = Arc::<Verdict>::default();
        let op = Op::Verdict(verdict.clone());
        (Value::pending(engine, op, suspects.into(), DType::Bool, &[]), verdict)
    }

    /// This value, rid of the faults that a verdict sees. The caller has made it equal to `old`
    /// whenever that verdict is false. Both are dense, with one layout.
    pub fn acquitted(&self, old: &Value) -> Value {
        let (inputs, len) = (smallvec![self.whole_node(), old.whole_node()], self.node.len);
        Value::pending(self.engine(), Op::Acquittal, inputs, self.dtype(), &[len])
            .with_layout(self.layout.clone())
    }
}

/// If that depends on its inputs alone, they go on `stack`.
fn is_suspect(node: &Node, stack: &mut Vec<Arc<Node>>) -> Result<bool> {
    Ok(match node.state() {
        State::Pending(Recipe { op, inputs }) => match op {
            Op::Primitive(op) if op.indexed_axis().is_some() => true,
            Op::InPlace(op) if op.0.indexed_axis().is_some() => true,
            // What lies behind the last two has had its own verdict.
            Op::Call(call) if matches!(call.callee, Callee::Custom(_)) => true,
            Op::Acquittal => true,
            Op::Verdict(_) => false,
            _ => {
                stack.extend(inputs.into_iter().map(|input| input.node));
                false
            }
        },
        State::Host(_) => false,
        State::Arriving(_) => true,
        State::Stored(stored) => !sift(&stored.causes)?.witnessed.is_empty(),
        State::Failed(error) => return Err(error),
    })
}

/// The causes that have not resolved.
#[derive(Default)]
struct Sifted {
    witnessed: Vec<(Event, Vec<Witness>)>,
    others: Causes,
}

/// Fails if one of `causes` has.
fn sift(causes: &Causes) -> Result<Sifted> {
    let mut sifted = Sifted::default();
    for event in causes.iter() {
        // An event lets go of its witnesses only after it has its outcome, so this order is safe.
        let witnesses = event.witnesses();
        match event.outcome() {
            Some(outcome) => outcome.clone()?,
            None if witnesses.is_empty() => sifted.others.add(event),
            None => sifted.witnessed.push((event.clone(), witnesses)),
        }
    }
    Ok(sifted)
}

/// A lack of room is no fault of a value, as it can be asked for again.
fn unless_short_of_room(stored: Result<Stored>) -> Result<Result<Stored>> {
    match stored {
        Err(error) if matches!(error.kind(), ErrorKind::OutOfMemory | ErrorKind::WouldBlock) => {
            Err(error)
        }
        stored => Ok(stored),
    }
}

/// Computes an [`Op::Acquittal`], or gives `None` if `new` is known to be faulty.
pub(crate) fn acquit(new: Result<Stored>, old: &Stored) -> Result<Option<Stored>> {
    let Ok(new) = unless_short_of_room(new)? else { return Ok(None) };
    Ok(sift(&new.causes).ok().map(|Sifted { others: mut causes, .. }| {
        causes.inherit(&old.causes);
        Stored { causes, ..new }
    }))
}

/// Computes an [`Op::Verdict`].
pub(crate) fn judge(
    engine: &Engine,
    verdict: &Verdict,
    suspects: impl Iterator<Item = Result<Stored>>,
) -> Result<Stored> {
    let mut causes = Causes::default();
    for suspect in suspects {
        match unless_short_of_room(suspect)? {
            Ok(stored) => causes.inherit(&stored.causes),
            Err(fault) => causes.add(&Event::resolved(Err(fault))),
        }
    }
    let sifted = sift(&causes);
    let (mut words, mut held, mut heard) = (Vec::new(), Vec::new(), Causes::default());
    for (event, witnesses) in sifted.iter().flat_map(|sifted| &sifted.witnessed) {
        heard.add(event);
        for witness in witnesses {
            words.push(summon(engine, witness, &mut held)?);
        }
    }
    while words.len() > WORDS_A_KERNEL {
        let some = words.split_off(words.len() - WORDS_A_KERNEL);
        let any = combine(engine, &some, None)?;
        words.push(word(&any, DType::U32));
        held.push(any);
    }
    let mut is_sound = combine(engine, &words, Some(sifted.is_err()))?;
    held.iter().for_each(|stored| is_sound.causes.inherit(&stored.causes));
    sifted.err().inspect(|fault| heard.add(&Event::resolved(Err(fault.clone()))));
    verdict.0.get_or_init(|| heard);
    Ok(is_sound)
}

/// The witness's word on `engine`. A copy from another device is kept in `held`.
fn summon(engine: &Engine, witness: &Witness, held: &mut Vec<Stored>) -> Result<View> {
    let Witness { buffer, offset, backend } = witness;
    let own = |backend: &Arc<_>| std::ptr::addr_eq(Arc::as_ptr(backend), engine.backend());
    let Some(source) = backend.as_ref().and_then(|x| x.upgrade()).filter(|x| !own(x)) else {
        let layout = Layout { offset: offset / 4, ..Layout::contiguous(&[1]) };
        return Ok(View { buffer: buffer.clone(), dtype: DType::U32, layout });
    };
    // Only a direct copy brings unresolved causes across, so this one is possible too.
    let mut copy = engine.allocate(4)?;
    let fetched =
        engine.backend().fetch(&*source, buffer, *offset..offset + 4, &copy.storage.buffer);
    let refusal = || error!(Transfer, "a fault word cannot reach {}", engine.name());
    copy.causes.add(&fetched.ok_or_else(refusal)??);
    Ok(word(held.push_mut(copy), DType::U32))
}

fn word(stored: &Stored, dtype: DType) -> View {
    View { buffer: stored.storage.buffer.clone(), dtype, layout: Layout::contiguous(&[1]) }
}

/// The `or` of `words`. With `is_faulty`, which the host knows, it is whether all are clear.
fn combine(engine: &Engine, words: &[View], is_faulty: Option<bool>) -> Result<Stored> {
    let inputs: Vec<View> = words.iter().cycle().take(WORDS_A_KERNEL).cloned().collect();
    let mut store = Program::default();
    let mut any = store.push(Instruction::Constant(0), Lane::U32);
    for input in 0..inputs.len() as u16 {
        let word = store.push(Instruction::Input(input), Lane::U32);
        any = store.push(Instruction::Binary(BinaryOp::Or, any, word), Lane::U32);
    }
    if is_faulty.is_some() {
        let zero = store.push(Instruction::Constant(1), Lane::U32);
        store.push(Instruction::Binary(BinaryOp::Eq, any, zero), Lane::Bool);
    }
    let mut result = engine.allocate(4)?;
    let output = word(&result, if is_faulty.is_some() { DType::Bool } else { DType::U32 });
    let constants = vec![u64::from(is_faulty == Some(true)), 0];
    result.causes.add(&engine.launch(Kernel { constants, ..Kernel::map(store, inputs, output) })?);
    Ok(result)
}
