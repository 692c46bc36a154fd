//! What tuning tries for a kernel, and which kernels share a winner.

use situ_core::{Along, Kernel, Primitive, ReduceOp, Rows, View};

use crate::planner::loaded_lane;
use crate::{Choice, Plan, Target, plan};

/// No shader of a product comes in more tiles.
const TILES: usize = 4;
const SLICES: [usize; 7] = [0, 1, 2, 4, 8, 16, 64];
/// Past this many partial results a product fills any device without further slices.
const MAX_PARTIALS: usize = 1 << 22;
const TEAMS: [usize; 7] = [0, 1, 8, 32, 64, 128, 256];

/// Names the kernels that are tuned as one: an op, a dtype, layouts, and sizes rounded up to powers
/// of two. `None` if the op has nothing to tune.
pub fn class(kernel: &Kernel) -> Option<String> {
    let rows = |op: &str, rows: usize, len: usize| {
        let [rows, len] = [rows, len].map(usize::next_power_of_two);
        format!("{op} {} {rows}x{len}", loaded_lane(kernel).dtype())
    };
    let product = |op: &str| {
        let [a, b] = [0, 1].map(|place| &kernel.operands[place]);
        let mixed = if a.dtype == b.dtype { String::new() } else { format!(" by {}", b.dtype) };
        format!("{op} {}{mixed} {} {}", a.dtype, operand(a), operand(b))
    };
    Some(match kernel.op {
        Primitive::Matmul => product("matmul"),
        Primitive::Conv(conv) => {
            let format = if conv.channels_last { "nhwc" } else { "nchw" };
            product(&format!("conv {format} step {}x{}", conv.stride[0], conv.stride[1]))
        }
        Primitive::Reduce(op, Along { outer, len, inner: 1 }) => {
            let is_arg = matches!(op, ReduceOp::ArgMax | ReduceOp::ArgMin);
            rows(if is_arg { "arg" } else { "reduce" }, outer, len)
        }
        Primitive::Softmax { rows: Rows { rows: count, cols }, .. } => rows("softmax", count, cols),
        Primitive::Normalize { rows: Rows { rows: count, cols }, .. } => rows("norm", count, cols),
        _ => return None,
    })
}

/// The rounded sizes, with a mark on an axis that is repeated (`*`) or can be read in quads (`v`).
fn operand(view: &View) -> String {
    let axis = |(size, stride): (usize, usize)| {
        let mark = match stride {
            0 if size > 1 => "*",
            1 if size.is_multiple_of(4) => "v",
            _ => "",
        };
        format!("{}{mark}", size.next_power_of_two())
    };
    view.layout.axes().map(axis).collect::<Vec<_>>().join("x")
}

/// The distinct plans for a kernel that has a [`class`], beginning with the planner's own.
pub fn candidates(kernel: &Kernel, target: &Target) -> Vec<(Choice, Plan)> {
    let mut found: Vec<(Choice, Plan)> = Vec::new();
    for choice in choices(kernel) {
        if let Ok(plan) = plan(kernel, &Target { choice, ..target.clone() })
            && !found.iter().any(|(_, other)| is_same(&plan, other))
        {
            found.push((choice, plan));
        }
    }
    found
}

fn choices(kernel: &Kernel) -> Vec<Choice> {
    if !matches!(kernel.op, Primitive::Matmul | Primitive::Conv(_)) {
        return TEAMS.map(|team| Choice { team, ..Choice::PLANNER }).to_vec();
    }
    let outputs = kernel.output.layout.numel();
    let is_modest = |&slices: &usize| slices <= 1 || outputs <= MAX_PARTIALS / slices;
    let mut choices = Vec::new();
    for slices in SLICES.into_iter().filter(is_modest) {
        for tile in 0..=TILES {
            choices.extend([false, true].map(|halves| Choice { tile, slices, halves, team: 0 }));
        }
    }
    choices
}

fn is_same(a: &Plan, b: &Plan) -> bool {
    let [a, b] = [a, b].map(|plan| plan.dispatches.iter().map(|x| (&x.shader, &x.params)));
    a.eq(b)
}
