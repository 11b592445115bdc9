//! `sandbox-exec`. None of this has been run on a Mac.
#![cfg_attr(target_os = "linux", expect(dead_code, reason = "there it is only type-checked"))]

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::Path;
use std::process::Command;

use super::terms::Confinement;
use crate::support::files;

const PROGRAM: &str = "/usr/bin/sandbox-exec";

/// It leaves out `kern.procargs2`, through which another process's environment is read.
const PROFILE: &str = r#"(version 1)
(deny default)
(allow process-exec process-fork file-read* ipc-posix-sem user-preference-read)
(allow signal process-info* (target same-sandbox))
(allow file-write-data (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow sysctl-read (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.") (sysctl-name-prefix "kern.os")
  (sysctl-name "kern.argmax" "kern.hostname" "kern.version" "kern.maxfilesperproc"))
"#;

const NETWORK: &str = r#"(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip))
(allow system-socket)
(allow mach-lookup (global-name "com.apple.SystemConfiguration.DNSConfiguration"
  "com.apple.SystemConfiguration.configd" "com.apple.networkd" "com.apple.SecurityServer"
  "com.apple.trustd.agent" "com.apple.ocspd"))
"#;

/// The profile does that.
pub(crate) fn hide_own_memory() {}

/// What this system keeps a confined program from, or why it cannot confine one.
pub(crate) fn enforced() -> Result<String, String> {
    if !Path::new(PROGRAM).exists() {
        return Err(format!("this system has no {PROGRAM}"));
    }
    Ok("sandbox-exec confines writes and the network, though this is untested".to_owned())
}

#[expect(clippy::unnecessary_wraps, reason = "on Linux it can fail")]
pub(crate) fn confined(program: &OsStr, terms: &Confinement) -> io::Result<Command> {
    let mut command = Command::new(PROGRAM);
    let mut profile = [PROFILE, if terms.has_network { NETWORK } else { "" }].concat();
    // As parameters, the paths need no quoting.
    for (number, place) in terms.writable().filter(|it| files::real(it) == *it).enumerate() {
        profile += &format!("(allow file-write* (subpath (param \"PLACE{number}\")))\n");
        let mut parameter = OsString::from(format!("-DPLACE{number}="));
        parameter.push(place);
        command.arg(parameter);
    }
    command.args(["-p", &profile, "--"]).arg(program);
    Ok(command)
}

/// One thread cannot be confined here.
#[expect(clippy::unnecessary_wraps, reason = "on Linux it can fail")]
pub(crate) fn within<T>(_: &Confinement, work: impl FnOnce() -> T) -> io::Result<T> {
    Ok(work())
}
