//! The cache on disk: sharing it, damage to it, and its size.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{run, story, world};
use crate::support::{World, assert_has, files_below};

const SHARED: &str = "--sources a --cache-dir ../common";

fn entries(world: &World) -> Vec<PathBuf> {
    let mut files = files_below(&world.path("../common"));
    files.retain(|path| !path.ends_with(".gitignore"));
    files
}

#[test]
fn another_clone_gets_the_answers_and_the_changes() {
    let world = world();
    world.file("a", "A");
    world.commit();
    world.sh("git clone -q . ../clone").ok();
    let again = |folder: &str, flags: &str| {
        let place = world.path(folder).display().to_string();
        let task = format!(
            "look $PWD/a; put b B; seen=\"see $PWD/b.\" # in {}",
            place.trim_end_matches('/')
        );
        let home = world.path(&format!("../home-of-{}", folder.len())).display().to_string();
        run(&world, &format!("{SHARED} -C {place} {flags}"), &task).env("SUBAGENT_HOME", &home).ok()
    };
    for flags in ["--isolate", ""] {
        again("", flags);
        let hit = again("../clone", flags);
        assert_eq!(story(&hit), "hit");
        assert_eq!(hit.result()["output"], format!("see {}.", world.path("../clone/b").display()));
    }
    assert_eq!(world.read("../clone/b"), "B");
    for entry in entries(&world) {
        let text = fs::read_to_string(entry).unwrap();
        assert!(!text.contains(&*world.root.to_string_lossy()), "{text}");
    }
}

#[test]
fn shards_fill_one_folder_at_once() {
    let world = world();
    world.file("a", "");
    world.file(
        "t.txt",
        (0..24).fold(String::new(), |all, number| all + &format!("seen={number}\n")),
    );
    let batch = |flags: &str| {
        world.cmd(&format!("parallel -f t.txt --read-only --format json {SHARED} {flags}"))
    };
    let running =
        ["--shard 1/3", "--shard 2/3", "--shard 3/3", ""].map(|flags| batch(flags).spawn());
    drop(running.map(|it| it.exits(0)));
    assert_eq!(entries(&world).len(), 24);
    for shard in ["1", "2"] {
        world.file(&format!("../{shard}.json"), batch(&format!("--shard {shard}/2")).ok().stdout);
    }
    let merged =
        world.cmd("runs merge ../1.json ../2.json --format json").ok().says(&["reused 24 of 24"]);
    assert_eq!(
        (&merged.json()["saved_usd"], &merged.column("/output")[23]),
        (&json!(0.24), &json!("23"))
    );
}

#[test]
fn an_entry_that_is_torn_damaged_or_newer_is_a_miss() {
    let world = world();
    world.file("a", "ANSWER");
    run(&world, SHARED, "look a").ok();
    let entry = entries(&world).remove(0);
    let whole = fs::read_to_string(&entry).unwrap();
    let damages = [
        String::new(),
        whole[..whole.len() / 2].to_owned(),
        whole[..whole.len() - 1].to_owned(),
        whole.replace("ANSWER", "ANSWEr"),
        whole.replace("subagent-cache 1", "subagent-cache 2"),
        "\0".repeat(whole.len()),
    ];
    for damaged in damages {
        fs::write(&entry, damaged).unwrap();
        let output = run(&world, SHARED, "look a").ok();
        assert_has(&story(&output), &["damaged, or from another version"]);
        assert_eq!(
            (output.result()["output"].take(), fs::read_to_string(&entry).unwrap()),
            ("ANSWER".into(), whole.clone())
        );
    }
    world.sh(&format!("rm {0}; mkfifo {0}", entry.display())).ok();
    assert_has(&story(&run(&world, SHARED, "look a").ok()), &["damaged"]);
    world.sh("rm -r ../common/answers; touch ../common/answers").ok();
    assert_has(&story(&run(&world, SHARED, "look a").ok()), &["new / cannot write"]);
    run(&world, "--cache --cache-dir a", "true").refused(&["which is no folder"]);
}

#[test]
fn stored_changes_cannot_leave_the_project() {
    let world = world();
    world.file("a", "");
    world.sh("ln -s .. up").ok();
    world.commit();
    let task = "once first && put b PLANTED";
    run(&world, SHARED, task).ok();
    let entry = entries(&world).remove(0);
    let whole = fs::read_to_string(&entry).unwrap();
    let [_, json, parts, content] = whole.splitn(4, '\n').collect::<Vec<_>>()[..] else {
        panic!("{whole}")
    };
    let outside = world.path("../planted").display().to_string();
    for (path, is_made) in [
        ("../planted", false),
        (&outside, false),
        ("up/planted", false),
        (".git/planted", false),
        (".GIT/planted", false),
        ("x/../../planted", false),
        ("planted", true),
    ] {
        let mut forged: Value = json.parse().unwrap();
        forged["changes"][0]["path"] = path.into();
        let body = format!("{forged}\n{parts}\n{content}");
        let sum = Sha256::digest(format!("{}{body}", entry.file_name().unwrap().display()));
        for other in entries(&world) {
            fs::remove_file(other).unwrap();
        }
        fs::write(&entry, format!("subagent-cache 1 {sum:x}\n{body}")).unwrap();
        assert_eq!(story(&run(&world, SHARED, task).ok()) == "hit", is_made, "{path}");
        assert_eq!(
            (world.has("../planted"), world.has(".git/planted"), world.has("planted")),
            (false, false, is_made)
        );
    }
}

#[test]
fn the_least_recently_used_go_first() {
    let world = world();
    world.file("a", "");
    world.file("../common/notes.txt", "mine");
    let tell = |name: &str| {
        let task = format!("seen={name}$(seq -s '' 1 8000)");
        story(&run(&world, &format!("{SHARED} --cache-size 110kB"), &task).ok())
    };
    for (name, age) in [("a", 3), ("b", 2), ("c", 1)] {
        tell(name);
        world
            .sh(&format!("find ../common -type f -mmin -5 -exec touch -d '{age} days ago' {{}} +"))
            .ok();
    }
    assert_eq!(["a", "d", "a", "c", "d"].map(tell), ["hit", "new", "hit", "hit", "hit"]);
    assert_eq!(entries(&world).len(), 4);

    let prune = |flags: &str| world.cmd(&format!("cache prune --cache-dir ../common {flags}")).ok();
    prune("").prints(&["Deleted 0 entries", "kept 3 entries"]);
    world.sh("touch -d '9 days ago' $(grep -rl '\"c12' ../common)").ok();
    prune("--older-than 8d").prints(&["Deleted 1 entry"]);
    prune("--cache-size 40kB --dry-run").prints(&["Would delete 1 entry"]);
    prune("--all").prints(&["Deleted 2 entries", "kept 0"]);
    assert_eq!(entries(&world), [world.path("../common/notes.txt")]);
    world.cmd("cache prune --cache-size lots").refused(&["500MB"]);
}

#[test]
fn a_project_needs_trust_to_choose_the_folder() {
    let world = world();
    world.file(".subagent/config.yaml", "cache_dir: ../answers");
    run(&world, "", "true").ok();
    run(&world, "--cache", "true").refused(&["cache_dir", "needs your trust"]);
    run(&world, "--cache --cache-dir ../common", "true").ok();
    world.cmd("trust").ok();
    run(&world, "--cache", "true").ok();
    assert!(world.has("answers/answers"));
}
