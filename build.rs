//! Links the binary at a fixed address on Linux, unless `SUBAGENT_BUILD_PIE` is set.
//!
//! Otherwise the loader rewrites a megabyte of pointers at each start, in every keeper too.
//! `docs/install.md` weighs that against address randomisation.

use std::env;

fn main() {
    println!("cargo::rerun-if-env-changed=SUBAGENT_BUILD_PIE");
    let target = |key: &str| env::var(format!("CARGO_CFG_TARGET_{key}")).unwrap_or_default();
    // A static build has start files of its own, which the flag does not fit.
    let is_dynamic_glibc = target("OS") == "linux"
        && target("ENV") == "gnu"
        && !target("FEATURE").contains("crt-static");
    if is_dynamic_glibc && env::var_os("SUBAGENT_BUILD_PIE").is_none() {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}
