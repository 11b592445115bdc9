//! The signals that a run reacts to.

use std::io;
use std::task::Poll;

use tokio::signal::unix::{self, SignalKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Signal {
    Interrupt,
    Terminate,
    Hangup,
    Quit,
    Suspend,
}

pub(crate) struct Signals(Vec<(Signal, unix::Signal)>);

impl Signals {
    pub(crate) fn listen() -> io::Result<Self> {
        [
            (Signal::Interrupt, libc::SIGINT),
            (Signal::Terminate, libc::SIGTERM),
            (Signal::Hangup, libc::SIGHUP),
            (Signal::Quit, libc::SIGQUIT),
            (Signal::Suspend, libc::SIGTSTP),
        ]
        .into_iter()
        .filter(|(signal, _)| *signal != Signal::Hangup || !under_nohup())
        .map(|(signal, number)| Ok((signal, unix::signal(SignalKind::from_raw(number))?)))
        .collect::<io::Result<_>>()
        .map(Self)
    }

    pub(crate) async fn next(&mut self) -> Signal {
        std::future::poll_fn(|context| {
            let mut listeners = self.0.iter_mut();
            let arrived = listeners.find_map(|(signal, stream)| {
                stream.poll_recv(context).is_ready().then_some(*signal)
            });
            arrived.map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }
}

/// Makes a write past `ulimit -f` fail instead of killing the process.
pub(crate) fn survive_file_size_limit() {
    let _ = signal_hook::flag::register(libc::SIGXFSZ, std::sync::Arc::default());
}

#[expect(unsafe_code, reason = "no safe API reads a signal's disposition")]
fn under_nohup() -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and with a null new action the call only fills it.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &raw mut current) == 0
            && current.sa_sigaction == libc::SIG_IGN
    }
}
