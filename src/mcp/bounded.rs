//! Bounds a message on stdio. The SDK would read a line of any length into memory.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, ReadBuf};

use crate::support::files::MIB;

const MAX_MESSAGE_BYTES: usize = 64 * MIB;
const TOO_LONG: &str = "a message is over the limit of 64 MiB; pass large data in a file";

/// Why reading stopped, which the SDK reports only as a closed transport.
pub(super) type Overflow = Arc<OnceLock<&'static str>>;

pub(super) struct Bounded<Reader> {
    reader: Reader,
    line_length: usize,
    overflow: Overflow,
}

impl<Reader> Bounded<Reader> {
    pub(super) fn new(reader: Reader, overflow: &Overflow) -> Self {
        Self { reader, line_length: 0, overflow: Arc::clone(overflow) }
    }
}

impl<Reader: AsyncRead + Unpin> AsyncRead for Bounded<Reader> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.line_length > MAX_MESSAGE_BYTES {
            return Poll::Ready(Err(io::Error::other(*self.overflow.get_or_init(|| TOO_LONG))));
        }
        let before = buffer.filled().len();
        std::task::ready!(Pin::new(&mut self.reader).poll_read(context, buffer))?;
        let new = &buffer.filled()[before..];
        self.line_length = memchr::memrchr(b'\n', new)
            .map_or(self.line_length + new.len(), |end| new.len() - end - 1);
        Poll::Ready(Ok(()))
    }
}
