//! Files that are read once, from start to end, as they arrive.

use std::io::{self, BufReader, Read};

use situ_core::ensure;

use super::content::{Content, Listing};
use super::detect::{self, Kind};
use super::gguf::{self, Described};
use super::reader::{Entry, Header, ONE_OF_SEVERAL};
use super::{Reader, io_error, read_error, within};
use crate::{IntoOptions, Options, Result};

/// A tensor this small may be a setting, which a browser could not wait to read back from a GPU.
const SETTING_BYTES: u64 = 1024;
/// Enough for the header of a small vocabulary.
const FIRST_BYTES: u64 = 2 << 20;

impl Reader<'static> {
    /// Reads a file that cannot be searched, such as a download, to its end.
    ///
    /// The tensors of a GGUF file go to the device of `options` as they arrive, so the host never
    /// holds the file; those of 1 KiB or less wait until they are asked for. Any other format is held in memory.
    ///
    /// # Errors
    ///
    /// Those of [`Reader::open`] and [`Reader::get`].
    pub fn from_stream(stream: impl Read, options: impl IntoOptions) -> Result<Self> {
        let (mut reader, mut stream) = (Reader::empty(), BufReader::new(stream));
        let options = options.into_options()?.device_only();
        let mut read = || {
            let mut bytes = Vec::new();
            (&mut stream).take(detect::HEAD_BYTES).read_to_end(&mut bytes).map_err(io_error)?;
            let kind = detect::kind_of(&bytes)?;
            if kind == Kind::Gguf {
                let stream = &mut bytes.chain(&mut stream);
                let mut arrivals = Arrivals::new(gguf::parse(stream, u64::MAX)?, &options)?;
                while arrivals.needs().is_some() {
                    arrivals.take(stream)?;
                }
                reader = arrivals.finish();
                return Ok(());
            }
            stream.read_to_end(&mut bytes).map_err(io_error)?;
            reader.add_alone("the stream", Content::Memory(bytes.into()), kind)
        };
        read().map_err(|error| within("cannot load the stream", error))?;
        Ok(reader)
    }

    /// As [`from_stream`](Reader::from_stream) for a GGUF file, where reading must not block.
    /// `next(count)` waits for the next `count` bytes, or for as many as are left, and gives them.
    ///
    /// ```no_run
    /// # async fn load(mut download: &[u8]) -> situ::Result<()> {
    /// let next = async |count| Ok(download.split_off(..download.len().min(count as usize)).unwrap());
    /// let file = situ::files::Reader::from_gguf_async(next, "gpu").await?;
    /// # Ok(()) }
    /// ```
    pub async fn from_gguf_async<R: Read>(
        mut next: impl AsyncFnMut(u64) -> Result<R>,
        options: impl IntoOptions,
    ) -> Result<Self> {
        let (options, mut start) = (options.into_options()?.device_only(), Vec::new());
        // Nothing tells a header's length, so it is parsed again whenever it runs past what is here.
        let (header, mut rest) = loop {
            let wanted = FIRST_BYTES.max(3 * start.len() as u64);
            let got = next(wanted).await?.read_to_end(&mut start).map_err(io_error)?;
            ensure!(start.starts_with(gguf::MAGIC), Format, "it is not a GGUF file");
            let mut rest = &start[..];
            match gguf::parse(&mut rest, u64::MAX) {
                Err(_) if rest.is_empty() && got as u64 == wanted => {}
                parsed => break (parsed?, rest),
            }
        };
        let mut arrivals = Arrivals::new(header, &options)?;
        while let Some(count) = arrivals.needs() {
            let more = next(count.saturating_sub(rest.len() as u64)).await?;
            arrivals.take(&mut (&mut rest).chain(more))?;
        }
        Ok(arrivals.finish())
    }
}

/// The tensors of a GGUF file, on their way to a device.
struct Arrivals<'a> {
    reader: Reader<'static>,
    /// From the last.
    awaited: Listing<Result<Described>>,
    position: u64,
    settings: Vec<u8>,
    options: &'a Options,
}

impl<'a> Arrivals<'a> {
    fn new(header: gguf::Header, options: &'a Options) -> Result<Self> {
        ensure!(header.parts() == 1, Format, "{ONE_OF_SEVERAL}");
        let reader = Reader { metadata: header.metadata, ..Reader::empty() };
        let awaited = header.tensors.into_iter().rev().collect();
        Ok(Arrivals { reader, awaited, position: header.len, settings: Vec::new(), options })
    }

    /// The bytes up to the end of the next tensor, unless all have come.
    fn needs(&self) -> Option<u64> {
        self.awaited.last().map(|(.., bytes)| bytes.end - self.position)
    }

    fn take(&mut self, stream: &mut dyn Read) -> Result<()> {
        let Some((name, described, mut bytes)) = self.awaited.pop() else { return Ok(()) };
        let gap = bytes.start - std::mem::replace(&mut self.position, bytes.end);
        io::copy(&mut stream.take(gap), &mut io::sink()).map_err(io_error)?;
        let len = bytes.end - bytes.start;
        let header = described.and_then(|it| {
            if len > SETTING_BYTES {
                let loaded = it.load(&mut stream.take(len), self.options, it.fills_tiles());
                return loaded.map(Header::Arrived);
            }
            let start = self.settings.len();
            bytes = start as u64..start as u64 + len;
            self.settings.resize(start + len as usize, 0);
            stream.read_exact(&mut self.settings[start..]).map_err(read_error)?;
            Ok(Header::Plain(Ok(it)))
        });
        let header = header.map_err(|error| within(format_args!("{name:?}"), error))?;
        self.reader.entries.insert(name, Entry { file: 0, bytes, header });
        Ok(())
    }

    fn finish(mut self) -> Reader<'static> {
        self.reader.files.push(("the stream".into(), Content::Memory(self.settings.into())));
        self.reader
    }
}
