//! The scripts of the GitHub Action, on a release that is a folder. They need curl and tar.

use serde_json::Value;

use crate::support::{BINARY, Cmd, World, assert_has, repository};

/// It publishes a script that starts the binary under test, as the latest release and as v1.2.3.
fn published() -> World {
    let mut world = World::new();
    world.set("PATH", "/usr/bin:/bin");
    world.file("top/bin/subagent", format!("#!/bin/sh\nexec '{BINARY}' \"$@\"\n"));
    let pack = "chmod +x top/bin/subagent
        for release in latest/download download/v1.2.3; do
            folder=own/subagent/releases/$release && mkdir -p $folder
            for target in x86_64-unknown-linux-gnu aarch64-unknown-linux-gnu; do
                tar -czf $folder/subagent-$target.tar.gz top
            done
            (cd $folder && sha256sum *.gz >SHA256SUMS)
        done";
    world.sh(pack).ok();
    for name in ["GITHUB_ENV", "GITHUB_PATH", "GITHUB_OUTPUT", "RUNNER_TEMP"] {
        world.set(name, &world.path(name).to_string_lossy());
    }
    world.set("GITHUB_SERVER_URL", &format!("file://{}", world.path("").display()));
    world.set("GITHUB_ACTION_PATH", &repository("").to_string_lossy());
    for (name, value) in
        [("REPOSITORY", "own/subagent"), ("CACHE", "true"), ("GITHUB_EVENT_NAME", "push")]
    {
        world.set(name, value);
    }
    world
}

fn step(world: &World, name: &str) -> Cmd {
    let action: Value =
        serde_yaml::from_slice(&std::fs::read(repository("action.yml")).unwrap()).unwrap();
    let step = action["runs"]["steps"].as_array().unwrap().iter().find(|it| it["name"] == name);
    world.sh("exec bash -eo pipefail -c \"$0\"").arg(step.unwrap()["run"].as_str().unwrap())
}

#[test]
#[ignore = "needs curl"]
fn it_installs_a_release_whose_runs_fill_the_cache_even_if_the_job_fails() {
    let mut world = published();
    step(&world, "Install subagent").env("ACTION_REF", "main").ok().prints(&["Installed subagent"]);
    assert_has(&world.read("GITHUB_OUTPUT"), &["save="]);
    let (path, variable) = (world.read("GITHUB_PATH"), world.read("GITHUB_ENV"));
    world.set("PATH", &format!("{}:/usr/bin:/bin", path.trim()));
    let (name, folder) = variable.trim().split_once('=').unwrap();
    world.set(name, folder);
    let commands = "subagent run -b echo --sources top hello; false | cat; echo too far";
    let run = || step(&world, "Run").env("COMMANDS", commands).exits(1);
    assert_eq!(run().stdout, "hello\n");
    assert!(world.has("../home/.cache/subagent/answers"));
    run().says(&["reused 1 of 1"]);
}

#[test]
#[ignore = "needs curl"]
fn it_takes_the_version_of_its_tag_and_refuses_a_changed_archive() {
    let world = published();
    let install = |name, value| step(&world, "Install subagent").env(name, value);
    install("ACTION_REF", "v9.9.9").exits(1).says(&["download/v9.9.9/SHA256SUMS"]);
    world.sh("for it in own/subagent/releases/latest/download/*.gz; do echo >>$it; done").ok();
    install("VERSION", "latest").exits(1).says(&["does not match its checksum"]);
    assert!(!world.has("RUNNER_TEMP"));
    world
        .sh("mkdir -p RUNNER_TEMP/subagent mine && ln -s ../../mine RUNNER_TEMP/subagent/bin")
        .ok();
    install("VERSION", "1.2.3").env("ACTION_REF", "v9.9.9").ok();
    assert!(world.has("mine/subagent"), "a folder that is a link stays one");
}

#[test]
#[ignore = "needs curl"]
fn it_saves_no_cache_where_a_stranger_could_fill_it_or_it_is_told_not_to() {
    let world = published();
    for (name, value) in
        [("GITHUB_EVENT_NAME", "pull_request_target"), ("CACHE", "restore"), ("CACHE", "false")]
    {
        step(&world, "Install subagent").env(name, value).ok();
        assert!(!world.has("GITHUB_OUTPUT"), "{value}");
    }
    step(&world, "Install subagent").env("CACHE", "yes").exits(2);
}
