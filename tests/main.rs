//! Every test here runs the binary. Those in `real` need other programs, and are ignored unless
//! `scripts/check-real` runs them.

mod agents;
mod api;
mod backends;
mod batches;
mod diagnostics;
mod docs;
mod files;
mod format_1;
mod keys;
mod layers;
mod live;
mod long_tasks;
mod mcp;
mod modes;
mod ordinary;
mod pipelines;
mod power;
mod profiles;
mod real;
mod records;
mod restrictions;
mod retries;
mod screens;
mod settings;
mod supervision;
mod support;
mod sync;
mod tools;
mod transcripts;
mod trust;
mod unjudged;
mod verdicts;
mod wires;
mod worktrees;
mod writers;
