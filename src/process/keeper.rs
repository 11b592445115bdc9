//! The keeper: runs one program at a time for the runner, and leaves nothing of it behind.
//!
//! It learns of the runner's death from the end of their socket, which no signal can suppress.

use std::ffi::OsString;
use std::io::{self, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, FdFlags, fcntl_setfd};
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};
use rustix::process::{self, Pid, Signal, WaitOptions};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM};

use super::confine::confined;
use super::protocol::{Exit, Program, Reply, Request};
use super::{descriptors, tree};

/// The first argument that makes this binary a keeper. The second is the open-file limit to restore.
pub(crate) const ARGUMENT: &str = "__keeper";

/// Processes that are still there when their program has exited by itself get this long to end,
/// as a wrapper's `tee` needs, and as long again after SIGTERM.
const LEFTOVER_GRACE: Duration = Duration::from_millis(500);
/// Once the runner is dead nobody records the work, so this only lets programs drop their locks.
const ORPHAN_GRACE: Duration = Duration::from_millis(200);
/// An agent that saw its tool's command die before its own signal would pay for one more request.
const HEAD_START: Duration = Duration::from_millis(500);
const KILL_INTERVAL: Duration = Duration::from_millis(5);
/// A process that belongs to another user or is stuck in the kernel cannot be killed.
const KILL_PATIENCE: Duration = Duration::from_secs(5);

pub(crate) fn serve(open_files: Option<u64>) -> io::Result<()> {
    // A session of its own shields the keeper from signals to the runner's group, and keeps
    // programs away from the terminal.
    let _ = process::setsid();
    #[cfg(target_os = "linux")]
    let _ = rustix::thread::set_name(c"agent-keeper");
    tree::adopt_orphans();
    descriptors::restore_limit(open_files);

    let (wakeups, waker) = UnixStream::pair()?;
    let dismissed = Arc::new(AtomicBool::new(false));
    for signal in [SIGHUP, SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(&dismissed))?;
        signal_hook::low_level::pipe::register(signal, waker.try_clone()?)?;
    }
    signal_hook::low_level::pipe::register(SIGCHLD, waker)?;

    let runner = Some(UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?));
    let mut keeper = Keeper { runner, wakeups, job: None, scratch: None };
    while keeper.runner.is_some() || keeper.job.is_some() {
        keeper.step();
        if dismissed.swap(false, Ordering::Relaxed) {
            keeper.scratch = None;
            keeper.leave();
        }
    }
    if let Some(scratch) = keeper.scratch {
        let _ = std::fs::remove_dir_all(scratch);
    }
    Ok(())
}

struct Keeper {
    runner: Option<UnixStream>,
    wakeups: UnixStream,
    job: Option<Job>,
    scratch: Option<OsString>,
}

impl Keeper {
    fn step(&mut self) {
        let (request_waits, woken) = self.wait();
        if woken {
            let _ = self.wakeups.read(&mut [0; 64]);
        }
        if request_waits {
            match self.runner.as_mut().and_then(receive) {
                Some((request, streams)) => self.obey(request, streams),
                None => self.leave(),
            }
        }
        if let Some(exit) = self.job.as_mut().and_then(Job::advance) {
            self.job = None;
            self.reply(&Reply::Ended(exit));
        } else if self.job.as_mut().is_some_and(Job::has_just_succeeded) {
            self.reply(&Reply::Succeeded);
        }
    }

    fn wait(&self) -> (bool, bool) {
        let timeout = self.job.as_ref().and_then(Job::next_deadline).and_then(|at| {
            Timespec::try_from(at.saturating_duration_since(Instant::now()).max(KILL_INTERVAL)).ok()
        });
        let mut sources = vec![PollFd::new(&self.wakeups, PollFlags::IN)];
        sources.extend(self.runner.as_ref().map(|runner| PollFd::new(runner, PollFlags::IN)));
        let _ = poll(&mut sources, timeout.as_ref());
        let ready =
            |index: usize| sources.get(index).is_some_and(|source| !source.revents().is_empty());
        (ready(1), ready(0))
    }

    fn obey(&mut self, request: Request, streams: Vec<OwnedFd>) {
        match (request, &mut self.job) {
            (Request::Spawn { program, scratch }, _) => {
                self.scratch = scratch;
                match Job::start(&program, streams) {
                    Ok(job) => self.job = Some(job),
                    Err(error) => self.reply(&Reply::Ended(Exit::NotStarted(error.to_string()))),
                }
            }
            (Request::Close, _) => {
                self.scratch = None;
                self.leave();
            }
            (Request::Terminate { grace }, Some(job)) => job.terminate(grace),
            (Request::Pause, Some(_)) => drop(tree::signal(&tree::descendants(), Signal::STOP)),
            (Request::Resume, Some(_)) => drop(tree::signal(&tree::descendants(), Signal::CONT)),
            // The program ended while the request was on its way.
            (_, None) => {}
        }
    }

    fn leave(&mut self) {
        self.runner = None;
        if let Some(job) = &mut self.job {
            job.terminate(ORPHAN_GRACE);
        }
    }

    fn reply(&mut self, reply: &Reply) {
        let mut line = serde_json::to_vec(reply).unwrap_or_default();
        line.push(b'\n');
        if self.runner.as_mut().is_some_and(|runner| runner.write_all(&line).is_err()) {
            self.leave();
        }
    }
}

fn receive(runner: &mut UnixStream) -> Option<(Request, Vec<OwnedFd>)> {
    let mut length = [0; 4];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
    let mut ancillary = RecvAncillaryBuffer::new(&mut space);
    let received = rustix::io::retry_on_intr(|| {
        recvmsg(&*runner, &mut [IoSliceMut::new(&mut length)], &mut ancillary, RecvFlags::empty())
    });
    runner.read_exact(&mut length[received.ok()?.bytes..]).ok()?;
    let mut streams = Vec::new();
    for message in ancillary.drain() {
        if let RecvAncillaryMessage::ScmRights(descriptors) = message {
            streams.extend(descriptors);
        }
    }
    let mut body = vec![0; u32::from_le_bytes(length) as usize];
    runner.read_exact(&mut body).ok()?;
    Some((serde_json::from_slice(&body).ok()?, streams))
}

/// A stopped process would not see the request.
fn ask_to_stop(pids: &[Pid]) {
    tree::signal(pids, Signal::TERM);
    tree::signal(pids, Signal::CONT);
}

struct Job {
    leader: Pid,
    exit: Option<Exit>,
    is_success_told: bool,
    terminate_at: Option<Instant>,
    /// When the processes outside the program's group are asked to stop, if they have not been.
    others_at: Option<Instant>,
    kill_at: Option<Instant>,
    /// Without a subreaper, the descendants that could be traced when the stop began.
    traced: Vec<Pid>,
}

impl Job {
    fn start(program: &Program, streams: Vec<OwnedFd>) -> io::Result<Self> {
        for stream in &streams {
            fcntl_setfd(stream, FdFlags::CLOEXEC)?;
        }
        let [stdin, stdout, stderr] = <[OwnedFd; 3]>::try_from(streams)
            .map_err(|_| io::Error::other("too many open files; lower --jobs"))?;
        let mut command = match &program.confinement {
            Some(terms) => program.complete(confined(&program.path, terms)?),
            None => program.command(),
        };
        let child = command.stdin(stdin).stdout(stdout).stderr(stderr).process_group(0).spawn()?;
        Ok(Self {
            leader: Pid::from_child(&child),
            exit: None,
            is_success_told: false,
            terminate_at: None,
            others_at: None,
            kill_at: None,
            traced: Vec::new(),
        })
    }

    fn has_just_succeeded(&mut self) -> bool {
        self.exit.as_ref().is_some_and(Exit::success)
            && !std::mem::replace(&mut self.is_success_told, true)
    }

    fn next_deadline(&self) -> Option<Instant> {
        self.others_at.into_iter().chain(self.kill_at).min().or(self.terminate_at)
    }

    /// Asks everything to stop, the program's own group first. A later call can only bring the
    /// deadline forward.
    fn terminate(&mut self, grace: Duration) {
        let now = Instant::now();
        if self.kill_at.is_none() {
            let descendants = tree::descendants();
            if self.exit.is_none() {
                for signal in [Signal::TERM, Signal::CONT] {
                    let _ = process::kill_process_group(self.leader, signal);
                }
                self.others_at = Some(now + HEAD_START.min(grace / 2));
            } else {
                ask_to_stop(&descendants);
            }
            if !tree::ADOPTS_ORPHANS {
                self.traced = descendants;
            }
        }
        self.kill_at = self.kill_at.into_iter().chain([now + grace]).min();
    }

    /// Reaps and kills as far as is due. Returns the exit once nothing is left.
    fn advance(&mut self) -> Option<Exit> {
        let children_remain = self.reap();
        self.traced.retain(|pid| process::test_kill_process(*pid).is_ok());
        if !children_remain && self.traced.is_empty() {
            if !tree::ADOPTS_ORPHANS {
                let _ = process::kill_process_group(self.leader, Signal::KILL);
            }
            return Some(self.exit.take().unwrap_or(Exit::KeeperLost));
        }
        let is_group_gone = || process::test_kill_process_group(self.leader).is_err();
        if self.others_at.is_some_and(|due| due <= Instant::now() || is_group_gone()) {
            self.others_at = None;
            let mut others = [tree::descendants(), self.traced.clone()].concat();
            others.sort_by_key(|pid| pid.as_raw_nonzero());
            others.dedup();
            others.retain(|pid| process::getpgid(Some(*pid)) != Ok(self.leader));
            ask_to_stop(&others);
        }
        match self.kill_at {
            None if self.exit.is_some() => {
                let now = Instant::now();
                if *self.terminate_at.get_or_insert(now + LEFTOVER_GRACE) <= now {
                    self.terminate(LEFTOVER_GRACE);
                }
            }
            Some(due) if due <= Instant::now() => {
                if self.exit.is_none() {
                    let _ = process::kill_process_group(self.leader, Signal::KILL);
                }
                // Only children: their ids cannot be reused before this process reaps them.
                // Each one that dies hands its own children up for the next round.
                tree::signal(&tree::children(), Signal::KILL);
                tree::signal(&std::mem::take(&mut self.traced), Signal::KILL);
                if due.elapsed() > KILL_PATIENCE {
                    return Some(self.exit.take().unwrap_or(Exit::Signal(Signal::KILL.as_raw())));
                }
            }
            _ => {}
        }
        None
    }

    /// Collects the children that have ended, and says whether others remain.
    fn reap(&mut self) -> bool {
        loop {
            match process::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid == self.leader => {
                    let signalled = status.terminating_signal().map(Exit::Signal);
                    self.exit = status.exit_status().map(Exit::Code).or(signalled);
                }
                Ok(Some(_)) | Err(Errno::INTR) => {}
                Ok(None) => return true,
                Err(_) => return false,
            }
        }
    }
}
