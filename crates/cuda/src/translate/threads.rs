//! Where threads meet: barriers, atomics and subgroup operations.

use naga::proc::TypeResolution;
use naga::{
    AtomicFunction, Barrier, CollectiveOperation, Direction, Expression, GatherMode, Handle,
    Scalar, Statement as S, SubgroupOperation, TypeInner,
};

use super::body::Body;
use super::formulas::{Operand, call};

pub const WARP_THREADS: u32 = 32;

impl Body<'_, '_> {
    pub fn cooperate(&mut self, statement: &S) {
        match *statement {
            S::ControlBarrier(Barrier::SUB_GROUP) => {
                let lanes = self.lanes().text;
                self.settled(&format!("__syncwarp({lanes});"));
            }
            // It orders a block's accesses to storage as well.
            S::ControlBarrier(_) => self.settled("__syncthreads();"),
            S::WorkGroupUniformLoad { pointer, result } => {
                self.settled("__syncthreads();");
                let value = self.load(pointer, self.ty(result));
                self.produce(result, value);
                self.line("__syncthreads();");
            }
            S::Atomic { pointer, fun, value, result } => self.atomic(pointer, fun, value, result),
            S::SubgroupBallot { result, predicate } => {
                let predicate = predicate.map_or("true".to_owned(), |it| self.value(it));
                let lanes = self.lanes().text;
                self.produce(result, call("subgroupBallot", &[lanes, predicate]));
            }
            S::SubgroupGather { mode, argument, result } => {
                let (name, lane) = self.gather(mode);
                self.across_lanes(name, argument, lane, result);
            }
            S::SubgroupCollectiveOperation { op, collective_op, argument, result } => {
                let scan = match collective_op {
                    CollectiveOperation::Reduce => "",
                    CollectiveOperation::InclusiveScan => "Inclusive",
                    CollectiveOperation::ExclusiveScan => "Exclusive",
                };
                let op = match op {
                    SubgroupOperation::All => "All",
                    SubgroupOperation::Any => "Any",
                    SubgroupOperation::Add => "Add",
                    SubgroupOperation::Mul => "Mul",
                    SubgroupOperation::Min => "Min",
                    SubgroupOperation::Max => "Max",
                    SubgroupOperation::And => "And",
                    SubgroupOperation::Or => "Or",
                    SubgroupOperation::Xor => "Xor",
                };
                self.across_lanes(&format!("subgroup{scan}{op}"), argument, None, result);
            }
            S::CooperativeStore { target, data } => self.store_fragment(target, data),
            S::ImageStore { .. } | S::ImageAtomic { .. } => _ = self.unit.lacks("a texture"),
            _ => _ = self.unit.lacks("this statement"),
        }
    }

    fn atomic(
        &mut self,
        pointer: Handle<Expression>,
        function: AtomicFunction,
        value: Handle<Expression>,
        result: Option<Handle<Expression>>,
    ) {
        let place = self.place(pointer);
        let ty = self.unit.type_name(self.ty(result.unwrap_or(value)));
        let mut arguments = vec![place.text.clone()];
        let name = match function {
            AtomicFunction::Add => "add",
            AtomicFunction::Subtract => "subtract",
            AtomicFunction::And => "and",
            AtomicFunction::ExclusiveOr => "xor",
            AtomicFunction::InclusiveOr => "or",
            AtomicFunction::Min => "min",
            AtomicFunction::Max => "max",
            AtomicFunction::Exchange { compare: None } => "exchange",
            AtomicFunction::Exchange { compare: Some(expected) } => {
                arguments.push(self.value(expected));
                &format!("compare_exchange<{ty}>")
            }
        };
        arguments.push(self.value(value));
        let text = call(&format!("atomic_{name}"), &arguments);
        match result {
            Some(result) => self.produce(result, place.or_zero(text, &ty)),
            None => self.settled(&place.or_nothing(text + ";")),
        }
    }

    /// The prelude's function for a gather, and its argument that says from which lane.
    fn gather(&mut self, mode: GatherMode) -> (&'static str, Option<Operand>) {
        let (name, lane) = match mode {
            GatherMode::BroadcastFirst => return ("subgroupBroadcastFirst", None),
            GatherMode::Broadcast(lane) | GatherMode::Shuffle(lane) => ("subgroupShuffle", lane),
            GatherMode::ShuffleDown(by) => ("subgroupShuffleDown", by),
            GatherMode::ShuffleUp(by) => ("subgroupShuffleUp", by),
            GatherMode::ShuffleXor(mask) => ("subgroupShuffleXor", mask),
            GatherMode::QuadBroadcast(lane) => ("quadBroadcast", lane),
            GatherMode::QuadSwap(direction) => {
                let mask = match direction {
                    Direction::X => "1u",
                    Direction::Y => "2u",
                    Direction::Diagonal => "3u",
                };
                return ("subgroupShuffleXor", Some(word(mask)));
            }
        };
        (name, Some(self.operand(lane)))
    }

    fn across_lanes(
        &mut self,
        name: &str,
        argument: Handle<Expression>,
        lane: Option<Operand>,
        result: Handle<Expression>,
    ) {
        let operands: Vec<_> =
            [self.lanes(), self.operand(argument)].into_iter().chain(lane).collect();
        let value = self.unit.componentwise(name, &operands, self.ty(result), |it| call(name, it));
        self.produce(result, value);
    }

    /// The mask of the threads that take part in a subgroup operation here. CUDA waits for all
    /// that it names, so it must not name one that is on another path.
    fn lanes(&self) -> Operand {
        word(match self.unit.checked {
            false if self.unit.threads().is_multiple_of(WARP_THREADS) => "WHOLE_WARP",
            true if !self.all_arrive => "__activemask()",
            _ => "living_lanes()",
        })
    }
}

fn word(text: &str) -> Operand {
    Operand { text: text.to_owned(), ty: TypeResolution::Value(TypeInner::Scalar(Scalar::U32)) }
}
