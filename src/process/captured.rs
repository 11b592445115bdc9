//! The output of a program that is run to its end, within a limit.

use std::collections::VecDeque;

use super::{Exit, Program, Scope};
use crate::support::secrets::{after_cut, before_cut};

/// The start and end of an output of any length.
#[derive(Clone)]
pub(crate) struct Clipped {
    head: Vec<u8>,
    head_limit: usize,
    tail: VecDeque<u8>,
    tail_limit: usize,
    omitted: usize,
}

impl Clipped {
    pub(crate) fn new(head_limit: usize, tail_limit: usize) -> Self {
        Self { head: Vec::new(), head_limit, tail: VecDeque::new(), tail_limit, omitted: 0 }
    }

    /// The start and the end of `text`.
    pub(crate) fn of(text: &str, head_limit: usize, tail_limit: usize) -> String {
        let mut clipped = Self::new(head_limit, tail_limit);
        clipped.push(text.as_bytes());
        clipped.into_text()
    }

    /// The same with equal parts, of `limit` bytes in all.
    pub(crate) fn within(text: &str, limit: usize) -> String {
        if text.len() <= limit { text.to_owned() } else { Self::of(text, limit / 2, limit / 2) }
    }

    pub(crate) fn push(&mut self, bytes: &[u8]) {
        let (head, rest) = bytes.split_at(bytes.len().min(self.head_limit - self.head.len()));
        self.head.extend_from_slice(head);
        let (skipped, kept) = rest.split_at(rest.len().saturating_sub(self.tail_limit));
        let displaced = (self.tail.len() + kept.len()).saturating_sub(self.tail_limit);
        self.tail.drain(..displaced);
        self.tail.extend(kept);
        self.omitted += skipped.len() + displaced;
    }

    pub(crate) fn is_cut(&self) -> bool {
        self.omitted > 0
    }

    /// The text, with a line that says how much was cut.
    pub(crate) fn into_text(mut self) -> String {
        if self.omitted == 0 {
            self.head.extend(self.tail);
            return String::from_utf8_lossy(&self.head).into_owned();
        }
        let [head, tail] =
            [&self.head[..], self.tail.make_contiguous()].map(String::from_utf8_lossy);
        let (start, end) = (before_cut(&head), after_cut(&tail));
        let omitted = self.omitted + (head.len() - start.len()) + (tail.len() - end.len());
        format!("{start}\n[{omitted} bytes cut]\n{end}")
    }
}

pub(crate) struct Captured {
    pub(crate) exit: Exit,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Captured {
    /// Both outputs as one text.
    pub(crate) fn output(&self) -> String {
        let parts = [self.stdout.trim_end(), self.stderr.trim_end()];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
    }
}

impl Scope<'_> {
    /// Runs `program` to its end, keeping at most `limit` bytes of each output.
    pub(crate) async fn capture(&self, program: Program, input: &[u8], limit: usize) -> Captured {
        let mut outputs = [(); 2].map(|()| Clipped::new(limit / 2, limit / 2));
        let exit = self.capture_into(program, input, &mut outputs).await;
        let [stdout, stderr] = outputs.map(Clipped::into_text);
        Captured { exit, stdout, stderr }
    }

    /// The same, for a caller that wants the outputs even if it gives up waiting.
    pub(crate) async fn capture_into(
        &self,
        program: Program,
        input: &[u8],
        [stdout, stderr]: &mut [Clipped; 2],
    ) -> Exit {
        match self.spawn(program).await {
            Ok((child, pipes)) => {
                let (out, err) =
                    (|bytes: &[u8]| stdout.push(bytes), |bytes: &[u8]| stderr.push(bytes));
                child.exchange(pipes, &[input], out, err).await
            }
            Err(error) => Exit::NotStarted(error.to_string()),
        }
    }
}
