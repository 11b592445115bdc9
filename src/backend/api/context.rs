//! How full the model's context window is, and the ways to free it that cost nothing.

use super::history::Message;
use crate::backend::prices::context_window;
use crate::process::Clipped;

const TRIMMED: &str =
    "[This output was removed to save space. Call the tool again if you need it.]";
/// On the low side, since code and JSON take more tokens than prose.
const BYTES_PER_TOKEN: usize = 3;
const DEFAULT_WINDOW: u64 = 128_000;
/// Below this no listed model is near its limit, so the table need not be loaded.
const SMALL_CONVERSATION: usize = 18_000;
/// Less of an output would be of no use.
const MIN_CLIPPED_BYTES: usize = 600;

/// Sizes here are bytes, into which a count of tokens is converted.
pub(super) struct Window<'a> {
    model: &'a str,
    size: Option<usize>,
    /// Counted up to the last reply, and estimated after it.
    used: usize,
}

fn bytes(tokens: u64) -> usize {
    usize::try_from(tokens).unwrap_or(usize::MAX).saturating_mul(BYTES_PER_TOKEN)
}

impl<'a> Window<'a> {
    pub(super) fn new(model: &'a str, tokens: Option<u64>) -> Self {
        Self { model, size: tokens.map(bytes), used: 0 }
    }

    pub(super) fn add(&mut self, bytes: usize) {
        self.used = self.used.saturating_add(bytes);
    }

    pub(super) fn free(&mut self, bytes: usize) {
        self.used = self.used.saturating_sub(bytes);
    }

    pub(super) fn correct(&mut self, counted: Option<u64>) {
        self.used = counted.map_or(self.used, bytes);
    }

    /// Takes the size that the server itself has stated.
    pub(super) fn limit(&mut self, tokens: u64) {
        self.size = Some(self.size.unwrap_or(usize::MAX).min(bytes(tokens)));
    }

    /// After a refusal, which shows that the window is smaller than what was sent.
    pub(super) fn lower(&mut self) {
        self.size = Some(self.size.map_or(self.used, |size| self.used.min(size / 4 * 3)));
    }

    pub(super) fn percent(&mut self, percent: usize) -> usize {
        let listed = || bytes(context_window(self.model).unwrap_or(DEFAULT_WINDOW));
        *self.size.get_or_insert_with(listed) / 100 * percent
    }

    pub(super) fn is_over(&mut self, percent: usize) -> bool {
        (self.size.is_some() || self.used >= SMALL_CONVERSATION)
            && self.used > self.percent(percent)
    }

    /// Removes tool output, oldest first, and returns how many went. It frees half of the window
    /// if it can, since each trim breaks the provider's cache.
    pub(super) fn trim(&mut self, messages: &mut [Message]) -> usize {
        let mut trimmed = 0;
        for message in messages {
            match message {
                Message::Results(results) => {
                    for result in results {
                        if result.size() > TRIMMED.len() && self.is_over(50) {
                            self.free(result.size() - TRIMMED.len());
                            // A new string, since the old one would keep its memory.
                            (result.text, result.image) = (TRIMMED.into(), None);
                            trimmed += 1;
                        }
                    }
                }
                Message::Reply(reply) => reply.is_unbound |= trimmed > 0,
                Message::User(_) => {}
            }
        }
        trimmed
    }

    /// Cuts the middle out of outputs that the model has yet to see, and returns out of how many.
    pub(super) fn clip(&mut self, latest: &mut Message) -> usize {
        let size = latest.size();
        let Message::Results(results) = latest else { return 0 };
        let room = size.saturating_sub(self.used.saturating_sub(self.percent(70)));
        let each = (room / results.len().max(1)).max(MIN_CLIPPED_BYTES);
        let mut clipped = 0;
        for result in results.iter_mut().filter(|result| result.text.len() > each + TRIMMED.len()) {
            let short = Clipped::of(&result.text, each / 2, each / 2);
            self.free(result.text.len().saturating_sub(short.len()));
            result.text = short;
            clipped += 1;
        }
        clipped
    }
}
