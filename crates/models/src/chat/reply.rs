//! What a model says, piece by piece.

use situ::Result;

use crate::TextStream;
use crate::decoder::{Canceller, Generation, Waiting};

/// Why a [`Reply`] has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ending {
    /// The model had said all.
    Finished,
    /// The context had no room for more.
    ContextFull,
    /// It had as many tokens as [`Reply::at_most`] allows.
    Limit,
    /// It was cancelled.
    Cancelled,
}

/// The text of one reply, in whole characters. What has been taken from it joins the conversation.
pub struct Reply<'a> {
    pub(super) generation: Generation<'a>,
    pub(super) stream: TextStream<'a>,
    pub(super) ends: &'a [u32],
    pub(super) canceller: &'a Canceller,
    /// The prompt's, and then its own.
    pub(super) tokens: &'a mut Vec<u32>,
    pub(super) start: usize,
    pub(super) most: usize,
    pub(super) said: Option<&'a mut String>,
    pub(super) ending: Option<Ending>,
    pub(super) forgotten: usize,
    pub(super) reused: usize,
}

impl Reply<'_> {
    /// Ends it after this many tokens.
    pub fn at_most(self, tokens: usize) -> Self {
        Reply { most: tokens, ..self }
    }

    /// Its tokens so far, with the one that finished it.
    pub fn tokens(&self) -> &[u32] {
        self.tokens.get(self.start..).unwrap_or_default()
    }

    /// Why it has ended, once it has without an error.
    pub fn ending(&self) -> Option<Ending> {
        self.ending
    }

    /// How many old messages were forgotten to make room for it.
    pub fn forgotten(&self) -> usize {
        self.forgotten
    }

    /// How many tokens of its prompt the cache held already.
    pub fn reused(&self) -> usize {
        self.reused
    }

    /// As `next`, without blocking.
    pub async fn next_async(&mut self) -> Option<Result<String>> {
        self.advance(Waiting::Async).await
    }

    async fn advance(&mut self, waiting: Waiting) -> Option<Result<String>> {
        while self.ending.is_none() {
            if self.tokens().len() >= self.most {
                self.ending = Some(Ending::Limit);
                break;
            }
            match self.generation.advance(waiting).await {
                Ok(Some(token)) if self.ends.contains(self.tokens.push_mut(token)) => {
                    self.ending = Some(Ending::Finished);
                }
                Ok(Some(token)) => {
                    let text = self.stream.push(token);
                    if !text.is_empty() {
                        self.said.iter_mut().for_each(|said| said.push_str(&text));
                        return Some(Ok(text));
                    }
                }
                Err(error) => {
                    // The cache is of no use after a failure, so the next reply reads all again.
                    self.tokens.clear();
                    return Some(Err(error));
                }
                Ok(None) if self.tokens.is_empty() => break,
                Ok(None) if self.canceller.is_cancelled() => self.ending = Some(Ending::Cancelled),
                Ok(None) => self.ending = Some(Ending::ContextFull),
            }
        }
        None
    }
}

impl Iterator for Reply<'_> {
    type Item = Result<String>;

    fn next(&mut self) -> Option<Result<String>> {
        pollster::block_on(self.advance(Waiting::Blocking))
    }
}
