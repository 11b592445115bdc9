//! What a sandbox allows besides the task's directory, and how a refusal is explained.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Sandbox {
    pub(crate) allows_network: bool,
    /// With no link on them.
    pub(crate) writable: Vec<PathBuf>,
}

const OF_WRITES: [&str; 4] = ["permission denied", "read-only file system", "eacces", "erofs"];
const OF_NETWORK: [&str; 10] = [
    "could not resolve",
    "couldn't resolve",
    "name resolution",
    "getaddrinfo",
    "eai_again",
    "dns error",
    "failed to connect",
    "couldn't connect",
    "connect to server",
    "network is unreachable",
];
/// On Linux it is a socket that is refused so, and on macOS a write too.
const OF_EITHER: [&str; 2] = ["operation not permitted", "eperm"];

impl Sandbox {
    pub(crate) const TO_WRITE: &str = "--writable DIR allows writing in another folder";
    pub(crate) const TO_CONNECT: &str = "--allow-network allows connections";

    /// Which flag may help, if a command's output reads like a refusal. The kernel does not tell us.
    pub(crate) fn advice(output: &str, has_network: bool) -> Option<String> {
        let output = output.to_lowercase();
        let has = |signs: &[&str]| signs.iter().any(|sign| output.contains(sign));
        let writes = has(&OF_WRITES) || (cfg!(target_os = "macos") && has(&OF_EITHER));
        let connects = !has_network && (has(&OF_NETWORK) || has(&OF_EITHER));
        let ways = [writes.then_some(Self::TO_WRITE), connects.then_some(Self::TO_CONNECT)];
        let ways: Vec<_> = ways.into_iter().flatten().collect();
        (!ways.is_empty())
            .then(|| format!("The sandbox may have refused this: {}.", ways.join(", and ")))
    }
}
