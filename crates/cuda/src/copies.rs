//! Copies to the device, from it, and between two devices.

use std::ops::Range;
use std::sync::Arc;
use std::thread;

use cudarc::driver::sys::{CUdeviceptr, CUstream};
use situ_core::{Buffer, Download, Event, Result, ensure, lock};

use crate::Cuda;
use crate::context::Entered;
use crate::marker::{Kind, Marker};
use crate::memory::Memory;
use crate::pinned::{Block, TensorBlock};
use crate::stream::{Stream, Turn};

/// The driver puts an upload of up to this size in the stream itself, and does not wait.
const INLINE_BYTES: usize = 64 << 10;
/// Pageable memory passes through pinned pieces of this size. One is filled while another travels.
const PIECE_BYTES: usize = 4 << 20;
/// One thread fills pieces more slowly than the bus takes them, so this many share an upload.
const UPLOAD_THREADS: usize = 4;

impl Stream {
    pub fn upload(&self, buffer: &Buffer, offset: usize, bytes: &[u8]) -> Result<Event> {
        let target =
            Memory::locate(&self.context, buffer, offset..offset.saturating_add(bytes.len()))?;
        if let Some(tensor) = TensorBlock::holding(bytes) {
            return self.queue(None, |turn| {
                turn.batch.held.push(tensor);
                // SAFETY: the batch holds the bytes, which never change.
                unsafe { copy_in(turn, target, bytes) }
            });
        }
        if bytes.len() <= INLINE_BYTES {
            // SAFETY: the driver has read pageable memory by the time that it returns.
            return self.queue(None, |turn| unsafe { copy_in(turn, target, bytes) });
        }
        let threads = match bytes.len() / (2 * PIECE_BYTES) {
            0 | 1 => 1,
            most => thread::available_parallelism().map_or(1, usize::from).min(most),
        };
        let share = bytes.len().div_ceil(threads.min(UPLOAD_THREADS)).next_multiple_of(PIECE_BYTES);
        let stage = |start: usize| {
            let part = &bytes[start..bytes.len().min(start + share)];
            self.stage(target + start as CUdeviceptr, part)
        };
        thread::scope(|scope| {
            let spawn =
                |start| (start, thread::Builder::new().spawn_scoped(scope, move || stage(start)));
            let helpers: Vec<_> = (share..bytes.len()).step_by(share).map(spawn).collect();
            stage(0)?;
            helpers.into_iter().try_for_each(|(start, helper)| {
                helper.ok().and_then(|helper| helper.join().ok()).unwrap_or_else(|| stage(start))
            })
        })?;
        // Events resolve in order, so this one stands for all the pieces.
        self.queue(None, |_| Ok(()))
    }

    fn stage(&self, target: CUdeviceptr, bytes: &[u8]) -> Result<()> {
        for (target, piece) in (target..).step_by(PIECE_BYTES).zip(bytes.chunks(PIECE_BYTES)) {
            let block = Arc::new(self.pinned.take(piece.len())?);
            // SAFETY: the block is ours alone.
            unsafe { block.write(0, piece) };
            self.queue(None, |turn| {
                turn.batch.staged_bytes += piece.len();
                turn.batch.held.push(block.clone());
                // SAFETY: the batch holds the block, and nothing writes it again.
                unsafe { copy_in(turn, target, block.bytes()) }
            })?;
        }
        Ok(())
    }

    /// Queues a copy to `target`, which `holder` keeps alive and which has room for `source`.
    fn download_to(&self, target: &Block, holder: Buffer, source: Range<u64>) -> Result<Event> {
        self.queue(None, |turn| {
            turn.batch.held.push(holder);
            // SAFETY: the batch holds the target, and nothing reads it before the event.
            unsafe { copy_out(turn.cuda, turn.stream, target, source) }
        })
    }
}

/// # Safety
///
/// The target must have room, and pinned `bytes` must stay as they are until the batch lands.
unsafe fn copy_in(turn: &Turn, target: CUdeviceptr, bytes: &[u8]) -> Result<()> {
    let (cuda, source) = (turn.cuda, bytes.as_ptr().cast());
    // SAFETY: the caller vouches for both ranges.
    let status = unsafe { (cuda.cuMemcpyHtoDAsync_v2)(target, source, bytes.len(), turn.stream) };
    cuda.check("an upload", status)
}

/// # Safety
///
/// The source must exist, and `target` must live unused until the stream has passed the copy.
unsafe fn copy_out(cuda: &Entered, on: CUstream, target: &Block, source: Range<u64>) -> Result<()> {
    let len = (source.end - source.start) as usize;
    ensure!(len <= target.len(), Argument, "{len} bytes do not fit their pinned memory");
    // SAFETY: the target has room, and the caller vouches for the rest.
    let status =
        unsafe { (cuda.cuMemcpyDtoHAsync_v2)(target.start().cast(), source.start, len, on) };
    cuda.check("a download", status)
}

/// A download to pageable memory. Only its first piece is queued. The buffer stays as it is, so
/// `read` fetches each further one while its caller takes the one before.
struct Readback {
    event: Event,
    /// `None` if the bytes go straight to a pinned tensor.
    first: Option<Arc<Block>>,
    rest: Range<CUdeviceptr>,
    stream: Arc<Stream>,
    _buffer: Buffer,
}

impl Cuda {
    /// Queues a copy of `bytes` to the host: straight into `tensor`, if there is one.
    pub(crate) fn read_back(
        &self,
        buffer: &Buffer,
        bytes: Range<usize>,
        tensor: Option<Arc<TensorBlock>>,
    ) -> Result<Box<dyn Download>> {
        let stream = self.stream.clone();
        let start = Memory::locate(&stream.context, buffer, bytes.clone())?;
        let end = start + bytes.len() as CUdeviceptr;
        let (event, first, rest) = match tensor {
            Some(tensor) => {
                (stream.download_to(&tensor.0, tensor.clone(), start..end)?, None, end..end)
            }
            None => {
                let first = Arc::new(stream.pinned.take(bytes.len().min(PIECE_BYTES))?);
                let cut = start + first.len() as CUdeviceptr;
                (stream.download_to(&first, first.clone(), start..cut)?, Some(first), cut..end)
            }
        };
        Ok(Box::new(Readback { event, first, rest, stream, _buffer: buffer.clone() }))
    }

    /// Queues a copy from a buffer of `source` on this device's stream. Neither host waits.
    pub(crate) fn fetch_from(
        &self,
        source: &Cuda,
        buffer: &Buffer,
        bytes: Range<usize>,
        target: &Buffer,
    ) -> Result<Event> {
        let (ours, theirs, len) = (&self.stream, &source.stream, bytes.len());
        let from = Memory::locate(&theirs.context, buffer, bytes)?;
        let to = Memory::locate(&ours.context, target, 0..len)?;
        let (peer, written) = (theirs.context.enter()?, theirs.submit());
        let is_new_peer = lock(&self.peers).insert(peer.raw().addr());
        let mut read = None;
        let event = ours.queue(None, |Turn { cuda, stream, batch, .. }| {
            // SAFETY: both contexts exist while they are entered, and both ranges were checked.
            unsafe {
                if is_new_peer {
                    // Where the cards cannot reach each other, the driver goes through the host.
                    _ = (cuda.cuCtxEnablePeerAccess)(peer.raw(), 0);
                }
                if let Some(Some(marker)) = written.as_ref().map(|flight| &flight.marker) {
                    cuda.check("a copy", (cuda.cuStreamWaitEvent)(*stream, marker.raw(), 0))?;
                }
                let copy = (cuda.cuMemcpyPeerAsync)(to, cuda.raw(), from, peer.raw(), len, *stream);
                cuda.check("a copy", copy)?;
            }
            batch
                .after
                .extend(written.iter().map(|flight| (theirs.flights.clone(), flight.serial)));
            read = Some(ours.markers.record(cuda, *stream, Kind::Spinning)?);
            Ok(())
        })?;
        // The source's pool may hand the buffer out at once, so its stream must wait for the copy.
        let _still_exists = ours.context.enter()?;
        theirs.queue(None, |Turn { cuda, stream, .. }| {
            // SAFETY: the marker's context exists, and a wait keeps to what it marks now.
            let wait = |read: &Marker| unsafe { (cuda.cuStreamWaitEvent)(*stream, read.raw(), 0) };
            read.iter().try_for_each(|read| cuda.insist(wait(read)))
        })?;
        Ok(event)
    }
}

impl Download for Readback {
    fn event(&self) -> Event {
        self.event.clone()
    }

    fn read(&self, sink: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let is_done = matches!(self.event.outcome(), Some(Ok(())));
        ensure!(is_done, WouldBlock, "a download was read before its event");
        let Some(mut arrived) = self.first.clone() else { return Ok(()) };
        let Stream { context, markers, pinned, side, .. } = &*self.stream;
        for start in self.rest.clone().step_by(PIECE_BYTES) {
            let source = start..self.rest.end.min(start + PIECE_BYTES as CUdeviceptr);
            let next = pinned.take((source.end - start) as usize)?;
            let cuda = context.enter()?;
            // SAFETY: the buffer is held, and `next` is left alone until the wait below.
            unsafe { copy_out(&cuda, side.0, &next, source)? };
            let marker = markers.record(&cuda, side.0, Kind::Spinning)?;
            drop(cuda);
            // SAFETY: the copy to this block is done.
            let taken = sink(unsafe { arrived.bytes() });
            marker.wait().and(taken)?;
            arrived = Arc::new(next);
        }
        // SAFETY: as above.
        sink(unsafe { arrived.bytes() })
    }
}
