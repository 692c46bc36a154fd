//! Brings a file to the disk, through cut connections and damage on the way.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};

use super::Event;
use super::cache::Fingerprint;
use super::client::Client;
use super::repo::{Listener, Patience};
use super::retry::{Failure, retry};

/// How often a file that arrives damaged is fetched in all.
const PASSES: usize = 3;

pub struct Download<'a> {
    pub client: &'a Client,
    pub listener: &'a Listener,
    pub commit: &'a str,
    pub file: &'a str,
    pub wanted: &'a Fingerprint,
    /// What has arrived so far, in this run or an earlier one. It stays after a failed transfer.
    pub partial: &'a Path,
}

impl Download<'_> {
    /// Completes the partial file, and checks it.
    pub fn run(&self) -> Result<()> {
        for _ in 0..PASSES {
            let mut out = File::options()
                .append(true)
                .create(true)
                .open(self.partial)
                .with_context(|| self.unwritable())?;
            let mut furthest = self.length();
            retry(Patience::Full.tries(), self.listener, || {
                let result = self.resume(&mut out);
                (self.listener)(Event::Stopped);
                match result {
                    Err(Failure::Passing(_, None)) if self.length() > furthest => {
                        furthest = self.length();
                        Err(Failure::Interrupted)
                    }
                    result => result,
                }
            })?;
            if self.wanted.matches(self.partial)? {
                return out.sync_all().with_context(|| self.unwritable());
            }
            fs::remove_file(self.partial).with_context(|| self.unwritable())?;
        }
        bail!(
            "it arrived {PASSES} times with another size or hash than the Hub states; check any proxy or mirror"
        )
    }

    fn resume(&self, out: &mut File) -> Result<(), Failure> {
        let size = self.wanted.size;
        if size.is_some_and(|size| self.length() >= size) {
            return Ok(());
        }
        let (body, start) = self.client.get(self.commit, self.file, self.length())?;
        if let (0, Some(sent), Some(size)) = (start, body.content_length(), size)
            && sent != size
        {
            return Err(Failure::passing(anyhow!(
                "the server sends {sent} bytes, but the Hub states a size of {size}"
            )));
        }
        // Windows does not shorten a file through a handle that appends.
        let shortened =
            File::options().write(true).open(self.partial).and_then(|file| file.set_len(start));
        shortened.with_context(|| self.unwritable())?;
        // One byte too many shows that the body is something else, however long it is.
        let most = size.map_or(u64::MAX, |size| (size - start).saturating_add(1));
        let (mut body, mut piece, mut bytes) =
            (body.into_reader().take(most), vec![0; 1 << 18], start);
        let stopped =
            |cause: io::Error| Failure::passing(anyhow!("the transfer stopped part way: {cause}"));
        while let count @ 1.. = body.read(&mut piece).map_err(stopped)? {
            out.write_all(&piece[..count]).with_context(|| self.unwritable())?;
            bytes += count as u64;
            (self.listener)(Event::Progress { file: self.file, bytes, total: size });
        }
        match size.filter(|&size| self.length() < size) {
            Some(size) => Err(stopped(io::Error::other(format!("the Hub states {size} bytes")))),
            None => Ok(()),
        }
    }

    fn length(&self) -> u64 {
        fs::metadata(self.partial).map_or(0, |metadata| metadata.len())
    }

    fn unwritable(&self) -> String {
        format!("cannot write {} (HF_HOME moves the cache)", self.partial.display())
    }
}
