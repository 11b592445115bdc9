//! Landlock for files and signals, seccomp for sockets, and no capabilities.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, RulesetError, RulesetStatus, Scope,
};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use rustix::process::{DumpableBehavior, set_dumpable_behavior};
use rustix::thread::{CapabilitySet, CapabilitySets};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule,
};

use super::terms::Confinement;

const DEVICES: [&str; 3] = ["/dev/null", "/dev/zero", "/dev/full"];
/// On x86-64, the same call has a second number with this bit.
const X32: i64 = 0x4000_0000;

/// Keeps a program of the same user from reading the keys in this process's environment.
pub(crate) fn hide_own_memory() {
    let _ = set_dumpable_behavior(DumpableBehavior::NotDumpable);
}

fn can(ask: impl FnOnce(Ruleset) -> Result<Ruleset, RulesetError>) -> bool {
    ask(Ruleset::default().set_compatibility(CompatLevel::HardRequirement)).is_ok()
}

/// What this system keeps a confined program from, or why it cannot confine one.
pub(crate) fn enforced() -> Result<String, String> {
    // The first version would refuse every move from one folder to another.
    if !can(|rules| rules.handle_access(AccessFs::Refer)) {
        return Err("this kernel has no Landlock, or one from before Linux 5.19".to_owned());
    }
    // A container may refuse a step. Each holds only for the thread that takes it.
    let (rules, filter) = (ruleset(&[]), filter(false, false));
    let probe = std::thread::Builder::new().spawn(move || enter(rules?, &filter?));
    match probe.map(std::thread::JoinHandle::join) {
        Ok(Ok(Ok(()))) => {}
        Ok(Ok(Err(error))) | Err(error) => return Err(format!("this system refuses it: {error}")),
        Ok(Err(_)) => return Err("it cannot be set up".to_owned()),
    }
    let signals = if can(|rules| rules.scope(Scope::Signal)) {
        "and signals"
    } else {
        "but not signals, which takes Linux 6.12"
    };
    Ok(format!(
        "Landlock and seccomp confine writes, sockets and the reading of other processes, {signals}"
    ))
}

/// The command for `program`. It must be started by a process that has one thread.
#[expect(unsafe_code, reason = "only `pre_exec` can confine a child and not its parent")]
pub(crate) fn confined(program: &OsStr, terms: &Confinement) -> io::Result<Command> {
    let mut rules = Some(ruleset(&terms.writable().collect::<Vec<_>>())?);
    let filter = filter(terms.has_network, !can(|rules| rules.handle_access(AccessFs::Truncate)))?;
    let mut command = Command::new(program);
    let confine = move || {
        enter(rules.take().ok_or(io::ErrorKind::InvalidInput)?, &filter)?;
        // A file that the user's shell has left open would be a way out.
        // SAFETY: It closes nothing, but only marks descriptors to be closed by the `exec`.
        match unsafe {
            libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC)
        } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    };
    // SAFETY: A keeper has one thread, so its child inherits no lock that is held.
    unsafe { command.pre_exec(confine) };
    Ok(command)
}

/// Does work of our own where a confined program could have put a link in its way.
pub(crate) fn within<T: Send>(
    terms: &Confinement,
    work: impl FnOnce() -> T + Send,
) -> io::Result<T> {
    let rules = ruleset(&terms.writable().collect::<Vec<_>>())?;
    std::thread::scope(|threads| {
        let confined = || restrict(rules).map(|()| work());
        let thread = std::thread::Builder::new().spawn_scoped(threads, confined)?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn ruleset(writable: &[&Path]) -> io::Result<RulesetCreated> {
    let access = AccessFs::from_write(ABI::V3);
    let build = || {
        let rules = Ruleset::default().handle_access(access)?.scope(Scope::from_all(ABI::V6))?;
        let places = writable.iter().copied().chain(DEVICES.map(Path::new));
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let open = |path| openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS).ok();
        let mut opened = places.filter_map(open);
        opened.try_fold(rules.create()?, |rules, it| rules.add_rule(PathBeneath::new(it, access)))
    };
    build().map_err(io::Error::other)
}

fn restrict(rules: RulesetCreated) -> io::Result<()> {
    match rules.restrict_self().map_err(io::Error::other)?.ruleset {
        RulesetStatus::NotEnforced => Err(io::ErrorKind::Unsupported.into()),
        _ => Ok(()),
    }
}

fn enter(rules: RulesetCreated, filter: &BpfProgram) -> io::Result<()> {
    rustix::thread::set_no_new_privs(true)?;
    restrict(rules)?;
    // With them, root could still read the runner's environment.
    let none = CapabilitySet::empty();
    let sets = CapabilitySets { effective: none, permitted: none, inheritable: none };
    rustix::thread::set_capabilities(None, sets)?;
    seccompiler::apply_filter(filter).map_err(io::Error::other)
}

fn filter(has_network: bool, guards_truncation: bool) -> io::Result<BpfProgram> {
    let build = || -> Result<BpfProgram, BackendError> {
        let mut refused = sockets(has_network)?;
        if guards_truncation {
            refused.extend(truncations()?);
        }
        if cfg!(target_arch = "x86_64") {
            refused.extend(refused.clone().into_iter().map(|(call, rules)| (call | X32, rules)));
        }
        let (refusal, processor) = (libc::EPERM.unsigned_abs(), std::env::consts::ARCH.try_into()?);
        SeccompFilter::new(refused, SeccompAction::Allow, SeccompAction::Errno(refusal), processor)?
            .try_into()
    };
    build().map_err(io::Error::other)
}

/// By the number of a call. Without a rule, it is always refused.
type Refused = BTreeMap<i64, Vec<SeccompRule>>;

fn rule(argument: u8, test: &SeccompCmpOp, values: &[i32]) -> Result<SeccompRule, BackendError> {
    let condition = |value: &i32| {
        let value = value.unsigned_abs().into();
        SeccompCondition::new(argument, SeccompCmpArgLen::Dword, test.clone(), value)
    };
    SeccompRule::new(values.iter().map(condition).collect::<Result<_, _>>()?)
}

/// A Unix socket stays refused with the network, since a container daemon or the session bus would
/// run things outside. Runtimes need a pair of streams for their child processes.
fn sockets(has_network: bool) -> Result<Refused, BackendError> {
    let families = [libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];
    let others = has_network.then(|| rule(0, &SeccompCmpOp::Ne, &families)).transpose()?;
    let of_type = |kind| rule(1, &SeccompCmpOp::MaskedEq(0xf), &[kind]);
    Ok(Refused::from([
        (libc::SYS_socket, Vec::from_iter(others)),
        (libc::SYS_socketpair, vec![of_type(libc::SOCK_DGRAM)?, of_type(libc::SOCK_RAW)?]),
        (libc::SYS_io_uring_setup, Vec::new()),
    ]))
}

/// The ways to empty a file without leave to write it, which Landlock sees only from Linux 6.2 on.
fn truncations() -> Result<Refused, BackendError> {
    let test = SeccompCmpOp::MaskedEq((libc::O_TRUNC | libc::O_ACCMODE).unsigned_abs().into());
    let unwritten = |flags| {
        let modes = [libc::O_RDONLY, libc::O_ACCMODE].into_iter();
        modes.map(|mode| rule(flags, &test, &[libc::O_TRUNC | mode])).collect::<Result<_, _>>()
    };
    Ok(Refused::from([
        (libc::SYS_truncate, Vec::new()),
        (libc::SYS_openat2, Vec::new()),
        (libc::SYS_openat, unwritten(2)?),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_open, unwritten(1)?),
    ]))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn the_filter_for_an_older_kernel_refuses_only_truncation_without_writing() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, "kept").unwrap();
        let path = file.path().to_owned();
        let confined = move || {
            rustix::thread::set_no_new_privs(true).unwrap();
            seccompiler::apply_filter(&filter(true, true).unwrap()).unwrap();
            let emptied = rustix::fs::open(&path, OFlags::RDONLY | OFlags::TRUNC, Mode::empty());
            assert_eq!(emptied.err(), Some(rustix::io::Errno::PERM));
            assert_eq!(fs::read_to_string(&path).unwrap(), "kept");
            fs::write(&path, "new").unwrap();
        };
        std::thread::spawn(confined).join().unwrap();
    }
}
