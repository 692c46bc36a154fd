//! A tensor that is replaced in place: a parameter, or a module's own statistics.

use std::ops::Deref;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use situ_core::{lock, next_tape_id};

use crate::Tensor;

/// A handle to one tensor. What is stored through any clone, all clones show.
#[derive(Clone)]
pub(crate) struct Variable(Arc<Cell>);

struct Cell {
    family: Arc<Family>,
    first: Face,
    /// The place in the list of the face that is shown.
    shown: AtomicUsize,
}

/// The replicas of one variable. They hold the same values, each on its own device.
struct Family {
    id: u64,
    /// Locked while any of them is stored to.
    cells: Mutex<Vec<Weak<Cell>>>,
}

/// The variable on one device, in one dtype and layout, frozen or not.
///
/// A handle lends out a `&Tensor` while another stores, so a face lives as long as the variable.
/// Its elements do not: it only follows them.
struct Face {
    tensor: Tensor,
    next: OnceLock<Box<Face>>,
}

impl Face {
    fn of(tensor: &Tensor) -> Face {
        Face { tensor: tensor.with(tensor.value.follower()), next: OnceLock::new() }
    }
}

impl Family {
    /// `tensor` as the family holds it. It stays trainable if it is.
    fn adopt(&self, tensor: &Tensor) -> Tensor {
        match tensor.requires_grad() {
            true => tensor.leaf(self.id),
            false => tensor.with(tensor.value.dense().keep()),
        }
    }
}

impl Variable {
    /// A variable that is tied to no other. It is a leaf if `tensor` requires a gradient.
    pub fn new(tensor: &Tensor) -> Variable {
        Variable::joining(&Arc::new(Family { id: next_tape_id(), cells: Mutex::default() }), tensor)
    }

    /// A variable with the same id and values, which can be placed elsewhere.
    pub fn replica(&self, tensor: &Tensor) -> Variable {
        Variable::joining(&self.0.family, tensor)
    }

    fn joining(family: &Arc<Family>, tensor: &Tensor) -> Variable {
        let first = Face::of(&family.adopt(tensor));
        let cell = Arc::new(Cell { family: family.clone(), first, shown: AtomicUsize::new(0) });
        let mut cells = lock(&family.cells);
        cells.retain(|cell| cell.strong_count() > 0);
        cells.push(Arc::downgrade(&cell));
        Variable(cell)
    }

    /// Equal for its clones and replicas.
    pub fn id(&self) -> u64 {
        self.0.family.id
    }

    /// Equal for its clones alone.
    pub fn address(&self) -> u64 {
        Arc::as_ptr(&self.0).addr() as u64
    }

    /// This variable and all its replicas.
    pub fn replicas(&self) -> Vec<Variable> {
        lock(&self.0.family.cells).iter().filter_map(Weak::upgrade).map(Variable).collect()
    }

    /// Replaces the tensor. The caller gives new values to every replica, but they are frozen and
    /// thawed together here.
    pub fn store(&self, tensor: &Tensor) {
        let (family, is_trained) = (&self.0.family, tensor.requires_grad());
        let (adopted, cells) = (family.adopt(tensor), lock(&family.cells));
        self.show(&adopted);
        for replica in cells.iter().filter_map(Weak::upgrade).map(Variable) {
            if replica.requires_grad() != is_trained {
                replica.show(&if is_trained { replica.leaf(family.id) } else { replica.detach() });
            }
        }
    }

    fn show(&self, tensor: &Tensor) {
        let is_alike = |face: &Face| {
            let own = &face.tensor;
            (own.committed, own.requires_grad()) == (tensor.committed, tensor.requires_grad())
                && own.value.fits(&tensor.value)
        };
        let (mut face, mut place) = (&self.0.first, 0);
        while !is_alike(face) {
            (face, place) = (face.next.get_or_init(|| Box::new(Face::of(tensor))), place + 1);
        }
        // The face is filled before it is shown, and the others are emptied after.
        face.tensor.value.follow(&tensor.value);
        self.0.shown.store(place, Ordering::Release);
        self.faces().for_each(|face| face.tensor.value.follow(&tensor.value));
    }

    fn faces(&self) -> impl Iterator<Item = &Face> {
        std::iter::successors(Some(&self.0.first), |face| face.next.get().map(|next| &**next))
    }
}

impl Deref for Variable {
    type Target = Tensor;

    fn deref(&self) -> &Tensor {
        &self.faces().nth(self.0.shown.load(Ordering::Acquire)).unwrap_or(&self.0.first).tensor
    }
}

impl std::fmt::Debug for Variable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        Tensor::fmt(self, f)
    }
}
