//! The keys and values that a decoder has seen.

use situ_core::ensure;

use crate::{AttentionOptions, IntoOptions, Place, Result, Tensor, Visitor, VisitorMut, site};

const OP: &str = "KvCache";

/// One layer's keys and values. Its memory is taken once, and written in place.
///
/// ```
/// # use situ::{nn::KvCache, prelude::*};
/// let mut cache = KvCache::new([1, 2, 100, 8], "f16")?;
/// for count in [5, 1, 1] {
///     let (q, kv) = (Tensor::randn([1, 4, count, 8], ())?, Tensor::randn([1, 2, count, 8], ())?);
///     assert_eq!(cache.attend(&q, &kv, &kv, ())?.shape(), q.shape());
/// }
/// assert_eq!(cache.len(), 7);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct KvCache {
    /// The keys, then the values.
    memory: Tensor,
    len: usize,
}

impl KvCache {
    /// An empty cache of `[batch, heads, capacity, size]`, with the device and dtype of `options`.
    pub fn new(shape: [usize; 4], options: impl IntoOptions) -> Result<KvCache> {
        let memory = Tensor::zeros([&[2], &shape[..]].concat(), options)?.detach();
        memory.require_float(OP)?;
        memory.value.start()?;
        Ok(KvCache { memory, len: 0 })
    }

    /// The positions that it holds.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it holds none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The positions that it has room for.
    pub fn capacity(&self) -> usize {
        self.memory.shape()[3]
    }

    /// Forgets all but the first `len` positions. Keys whose computation has failed make all later
    /// attention fail, until the cache is emptied.
    pub fn truncate(&mut self, len: usize) {
        if len == 0 && self.len > 0 {
            self.memory = self.memory.constant(0, self.memory.dtype(), self.memory.shape());
        }
        self.len = self.len.min(len);
    }

    /// The keys and the values so far, `[batch, heads, len, size]`. While one of these views is
    /// held, the next [`append`](KvCache::append) has to copy the cache.
    pub fn contents(&self) -> [Tensor; 2] {
        [0, 1].map(|half| self.memory.part(0, half, 1).without(&[0]).part(2, 0, self.len))
    }

    /// Adds `[batch, heads, count, size]` of each, in one kernel. No gradient flows into the cache.
    #[track_caller]
    pub fn append(&mut self, keys: &Tensor, values: &Tensor) -> Result<()> {
        let [memory, keys, values] = site::gather(OP, [&self.memory, keys, values])?;
        keys.require_rank(OP, "keys", &["batch", "heads", "count", "size"])?;
        let (count, len, capacity) = (keys.shape()[2], self.len, self.capacity());
        ensure!(
            count <= capacity - len,
            Argument,
            "{OP}: {count} more do not fit after {len} of {capacity}; `truncate` it, or make a larger one"
        );
        let shape = [2, memory.shape()[1], memory.shape()[2], count, memory.shape()[4]];
        for (role, x) in [("keys", &keys), ("values", &values)] {
            x.require_float(OP)?;
            x.require_shape(OP, role, &shape[1..])?;
        }
        let is_key = keys.positions(2 * keys.numel()).lt(keys.numel())?.reshaped(&shape);
        let [keys, values] = [keys, values].map(|x| x.with(x.value.detached().spread(&shape)));
        let both = is_key.where_cond(keys, values)?.converted(memory.dtype());
        self.memory = memory.formatted(OP, crate::MemoryFormat::Contiguous)?;
        drop(memory);
        let region = self.memory.value.layout().sliced(3, len, count, 1);
        self.memory.value.overwrite(region, &both.value);
        self.len += count;
        Ok(())
    }

    /// Appends the keys and values, and gives the causal [attention](Tensor::attention) of their
    /// `queries` to all that it then holds. Fewer queries than keys stand for the last positions.
    #[track_caller]
    pub fn attend(
        &mut self,
        queries: &Tensor,
        keys: &Tensor,
        values: &Tensor,
        options: impl Into<AttentionOptions>,
    ) -> Result<Tensor> {
        queries.require_rank(OP, "queries", &["batch", "heads", "count", "size"])?;
        keys.require_rank(OP, "keys", &["batch", "heads", "count", "size"])?;
        let (before, [asked, count]) = (self.len, [queries, keys].map(|x| x.shape()[2]));
        ensure!(asked <= count, Shape, "{OP}: {asked} queries need as many keys, not {count}");
        self.append(keys, values)?;
        let [keys, values] = self.contents();
        let options = options.into().causal(true).position(self.len - asked);
        queries.attention(&keys, &values, options).inspect_err(|_| self.len = before)
    }
}

/// A checkpoint holds only tensors. So the length is in the name, and no cache of another takes them.
impl Place for KvCache {
    fn visit(&self, visitor: &mut Visitor<'_>) {
        visitor.member(format_args!("holding_{}", self.len), &self.memory);
        visitor.member("len", &self.len);
    }

    fn visit_mut(&mut self, visitor: &mut VisitorMut<'_>) {
        visitor.member("", &mut self.memory);
    }
}
