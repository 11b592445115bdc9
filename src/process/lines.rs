//! Splits a byte stream into lines, however it was split into reads.

use memchr::memchr_iter;

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct LineTooLong;

/// Splits on LF only: JSON lines hold raw U+2028, and a CR belongs to the text.
pub(crate) struct Lines {
    partial: Vec<u8>,
    limit: usize,
}

impl Lines {
    pub(crate) fn new(limit: usize) -> Self {
        Self { partial: Vec::new(), limit }
    }

    pub(crate) fn push(
        &mut self,
        chunk: &[u8],
        mut each: impl FnMut(&[u8]),
    ) -> Result<(), LineTooLong> {
        let mut start = 0;
        for end in memchr_iter(b'\n', chunk) {
            let piece = &chunk[start..end];
            start = end + 1;
            if self.partial.is_empty() && piece.len() <= self.limit {
                each(piece);
            } else {
                self.hold(piece)?;
                each(&std::mem::take(&mut self.partial));
            }
        }
        self.hold(&chunk[start..])
    }

    /// The last line, if the stream did not end it.
    pub(crate) fn finish(&mut self) -> Option<Vec<u8>> {
        Some(std::mem::take(&mut self.partial)).filter(|line| !line.is_empty())
    }

    fn hold(&mut self, piece: &[u8]) -> Result<(), LineTooLong> {
        if self.partial.len() + piece.len() > self.limit {
            self.partial = Vec::new();
            return Err(LineTooLong);
        }
        self.partial.extend_from_slice(piece);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::support::seeded())]

        #[test]
        fn the_size_of_reads_does_not_matter(text in "[a€\u{2028}\r\n]{0,60}", size in 1..20usize, limit in 0..40usize) {
            let mut lines = Lines::new(limit);
            let mut seen = Vec::new();
            let pushed = text.as_bytes().chunks(size).try_for_each(|chunk| lines.push(chunk, |line| seen.push(line.to_vec())));
            seen.extend(lines.finish());

            let all: Vec<_> = text.split_terminator('\n').map(str::as_bytes).collect();
            let fitting: Vec<_> = all.iter().copied().take_while(|line| line.len() <= limit).collect();
            prop_assert_eq!(pushed.is_ok(), fitting.len() == all.len());
            prop_assert_eq!(seen, fitting);
        }
    }
}
