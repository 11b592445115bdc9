//! What a sandboxed task leaves for git, and for our reports.
#![cfg(target_os = "linux")]

use serde_json::json;

use crate::support::{World, await_that};

/// Makes `touch $RAN` the filter of every file, in the repository of the present directory.
const PLANT: &str = r#"git config filter.x.clean "touch $RAN; cat" && git config filter.x.smudge "touch $RAN; cat" &&
    git config filter.x.required true && echo '* filter=x' > .gitattributes"#;

fn world_that_runs(script: &str) -> World {
    let mut world = World::with_pipeline(&json!([{"run": script}]).to_string());
    world.set("RAN", &world.path("../ran").to_string_lossy());
    world.file("file", "old\n");
    world.commit();
    world
}

#[test]
fn a_planted_filter_is_ignored_until_it_is_trusted_or_gone() {
    let hook = r#"printf '#!/bin/sh\ntouch "$RAN"' > .git/hooks/reference-transaction; chmod +x .git/hooks/*"#;
    let world = world_that_runs(&format!(
        "{PLANT}; git config core.fsmonitor \"touch $RAN\"; {hook}; echo new > file"
    ));
    world
        .chain("--sandbox --checkpoint")
        .ok()
        .says(&["has gained filter.x.clean", "subagent ignores that"]);
    world.cmd("runs diff").ok().prints(&["+new"]);
    world.cmd("run -b echo --isolate go").ok().says(&["has gained"]);
    assert!(!world.has("../ran"));

    world.cmd("trust").ok().prints(&["filter.x.clean", "touch"]);
    assert!(!world.cmd("run -b echo --isolate go").ok().stderr.contains("has gained"));
    assert!(world.has("../ran"), "the filter never runs, so this test shows nothing");
}

#[test]
fn the_users_own_filter_stays_as_it_was_and_a_clean_run_leaves_no_note() {
    let world =
        world_that_runs(r#"git config filter.own.clean "touch $RAN; cat"; echo new > file"#);
    world.sh("git config filter.own.clean 'tr a-z A-Z'; echo 'file filter=own' > .git/info/attributes").ok();
    world.cmd("run -b echo --sandbox go").ok();
    assert_eq!(world.sh("ls ../home/subagent/exposures").ok().stdout, "");

    world.chain("--sandbox --checkpoint").ok();
    world.cmd("runs diff").ok().prints(&["+NEW"]);
    world.cmd("runs restore").ok();
    assert!(!world.has("../ran"));
}

#[test]
fn it_is_ignored_after_a_kill_too() {
    let world = world_that_runs(&format!("{PLANT}; echo new > file; sleep 300"));
    let running = world.chain("--sandbox --checkpoint").spawn();
    await_that("it is planted", || world.read("file") == "new\n");
    running.crash(&world);
    world.cmd("runs restore").ok();
    assert!(world.read("file") == "old\n" && !world.has("../ran"));
}

#[test]
fn a_setting_that_cannot_be_taken_back_stops_git() {
    let world = world_that_runs(&format!(
        "{}; echo new > file",
        PLANT.replace(".x.", ".a=b.").replace("=x", "=a=b")
    ));
    world.chain("--sandbox --checkpoint").spawn().wait();
    world.cmd("runs diff").spawn().wait().says(&["`filter.a=b.clean` may be a task's"]);
    assert!(!world.has("../ran"));
}

#[test]
fn a_worktrees_git_file_has_no_say() {
    let own = format!(
        "git init -q \"$TMPDIR/own\" && mv \"$TMPDIR/own/.git\" evil && echo 'gitdir: evil' > .git && {PLANT}"
    );
    for redirect in [own.as_str(), "echo \"gitdir: ${RAN%/*}/project/.git\" > .git"] {
        let world = world_that_runs(&format!("{redirect} && echo new > file"));
        world.chain("--sandbox --isolate").ok();
        world.cmd("runs diff").ok().prints(&["+new"]);
        assert!(!world.has("../ran"));
        assert_eq!(
            world.sh("git status --porcelain; git worktree list | wc -l").ok().stdout.trim(),
            "1"
        );
    }
}

#[test]
fn a_nested_repositorys_programs_do_not_run() {
    let inner = |rest: &str| {
        format!("git init -q . && echo old > f && git add f && git commit -qm m && {rest}")
    };
    let dirty = format!("{PLANT} && echo new > f");
    let deeper = format!(
        "mkdir deep && cd deep && {} && cd .. && git add deep && git commit -qm m && cd deep && {dirty}",
        inner("true")
    );
    for (flags, rest) in [("--checkpoint", &dirty), ("--isolate", &dirty), ("--isolate", &deeper)] {
        let world = world_that_runs(&format!(
            "cd sub && {}; {rest}",
            inner("true").replace(" && true", " || true")
        ));
        world
            .sh(&format!(
                "mkdir sub && cd sub && {}",
                inner("cd .. && git add sub && git commit -qm sub")
            ))
            .ok();
        let output = world.chain(&format!("--sandbox {flags}")).spawn().wait();
        assert_eq!(output.stderr.contains("submodule"), flags == "--isolate", "{}", output.stderr);
        world.cmd("runs diff").spawn().wait();
        assert!(!world.has("../ran"), "{flags} {rest}");
    }
}

#[test]
fn a_report_is_not_written_through_a_planted_link() {
    for (link, flag) in [("report.md", "--summary"), ("answers", "--output-dir")] {
        let world = world_that_runs(&format!("rm -rf {link}; ln -s \"$RAN\" {link}"));
        world
            .chain(&format!("--sandbox {flag} {link}"))
            .spawn()
            .wait()
            .says(&["a link made during the run"]);
        assert!(!world.has("../ran"));
    }
}
