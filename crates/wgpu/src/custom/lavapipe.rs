//! Lavapipe keeps 80 nested conditions, and past those it gives wrong values with no error.

use wgpu::naga::{Block, Statement};

/// wgpu's checks take some of the 80.
const MAX_NESTING: usize = 72;

/// Why `device` must not run `source`, if it is lavapipe and that nests too deep.
pub fn complaint(device: &wgpu::Device, source: &str) -> Option<String> {
    if !device.adapter_info().name.starts_with("llvmpipe") {
        return None;
    }
    let module = wgpu::naga::front::wgsl::parse_str(source).ok()?;
    let mut callees = Vec::new();
    for (_, function) in module.functions.iter() {
        callees.push(nesting(&function.body, &callees).depth);
    }
    let main = module.entry_points.iter().find(|entry| entry.name == "main")?;
    (nesting(&main.function.body, &callees).depth > MAX_NESTING).then(|| {
        format!(
            "lavapipe gives wrong results for branches and loops that nest over {MAX_NESTING} \
             deep, counting each `else if`, early `return` and `continue`; use `switch`, or \
             another device"
        )
    })
}

#[derive(Default)]
struct Nesting {
    depth: usize,
    returns: bool,
    continues: bool,
}

/// How a block nests once calls are inlined. `callees` has the depth of each function.
fn nesting(block: &Block, callees: &[usize]) -> Nesting {
    let (mut whole, mut exits) = (Nesting::default(), 0);
    for statement in block {
        let is_loop = matches!(statement, Statement::Loop { .. });
        let mut own = Nesting {
            depth: 0,
            returns: matches!(statement, Statement::Return { .. }),
            continues: matches!(statement, Statement::Continue),
        };
        let (levels, blocks) = match statement {
            Statement::Block(inner) => (0, vec![inner]),
            Statement::If { accept, reject, .. } => (1, vec![accept, reject]),
            Statement::Loop { body, continuing, .. } => (1, vec![body, continuing]),
            Statement::Switch { cases, .. } => (1, cases.iter().map(|case| &case.body).collect()),
            Statement::Call { function, .. } => (callees[function.index()], Vec::new()),
            _ => (0, Vec::new()),
        };
        for inner in blocks.into_iter().map(|block| nesting(block, callees)) {
            own.depth = own.depth.max(inner.depth);
            own.returns |= inner.returns;
            own.continues |= inner.continues && !is_loop;
        }
        whole.depth = whole.depth.max(exits + levels + own.depth);
        whole.returns |= own.returns;
        whole.continues |= own.continues;
        // What follows an early exit becomes a branch.
        exits += usize::from(own.returns || own.continues);
    }
    whole
}
