use super::{AGENT, interrupted, run, story, world};
use crate::support::assert_has;
use crate::support::git::{User, for_each_user};

for_each_user!(
    a_writer_is_up_to_date_or_has_its_changes_made_again,
    an_isolated_hit_is_a_patch_and_needs_no_worktree,
    a_hit_that_fails_its_check_is_taken_back
);

const WORK: &str = "look a; put a new; run 'rm b; ln -s a link; echo x >tool; chmod +x tool'";
const FILES: &str = "cat a tool; ls; stat -c '%A %N' link tool";

fn a_writer_is_up_to_date_or_has_its_changes_made_again(user: User) {
    let world = user.world(AGENT);
    world.sh("echo old >a; echo old >b; chmod 600 a").ok();
    world.commit();
    for flags in ["--sources a", "--cache"] {
        let again = || run(&world, flags, WORK).ok();
        world.sh("git checkout -q . && git clean -qf && chmod 600 a").ok();
        again();
        let (left, paid) = (world.sh(FILES).ok().stdout, world.calls().len());
        assert_eq!(again().result()["reason"], "its files are up to date");
        world.sh("git checkout -q . && git clean -qf && chmod 600 a").ok();
        assert_eq!(
            again().result()["reason"],
            "its stored changes were made again: a, b, link, tool"
        );
        assert_eq!((world.sh(FILES).ok().stdout, world.calls().len()), (left, paid));
        assert_eq!(world.sh("stat -c %a a").ok().stdout, "600\n");
        world.sh("echo mine >b; rm link").ok();
        assert_eq!(story(&again()), "b is new, link is gone");
    }
}

fn an_isolated_hit_is_a_patch_and_needs_no_worktree(user: User) {
    let world = user.world(AGENT);
    world.sh("echo old >a; echo old >b").ok();
    world.commit();
    let flags = "--isolate --sources a --setup 'echo >>$STAND_IN/setups'";
    let first = run(&world, flags, WORK).ok().result();
    let patch = world.cmd("runs diff").ok().stdout;
    let hit = run(&world, flags, WORK).ok();
    assert_eq!((story(&hit), &hit.result()["changes"]), ("hit".into(), &first["changes"]));
    assert_eq!(
        (world.cmd("runs diff").ok().stdout, world.read("../stand-in/setups")),
        (patch.clone(), "\n".into())
    );

    assert_eq!(story(&run(&world, &format!("{flags} --check 'test -x tool'"), WORK).ok()), "hit");
    assert_eq!((world.cmd("runs diff").ok().stdout, world.read("a")), (patch, "old\n".into()));
    world.cmd("runs apply").ok();
    let applied = run(&world, flags, WORK).ok().result();
    assert_eq!((&applied["cached"], applied["changes"].to_string()), (&true.into(), "[]".into()));
    assert_eq!(world.calls().len(), 1);
    world.assert_clean();
}

fn a_hit_that_fails_its_check_is_taken_back(user: User) {
    let world = user.world(AGENT);
    world.file("a", "old");
    world.commit();
    for flags in ["--isolate", ""] {
        let task = "look a; put a $(cat $STAND_IN/word)";
        world.file("../stand-in/word", "first");
        run(&world, &format!("--sources a {flags}"), task).ok();
        world.file("a", "old");
        world.file("../stand-in/word", "second");
        let output =
            run(&world, &format!("--sources a {flags} --check 'grep second a'"), task).ok();
        assert_eq!(story(&output), "the stored answer failed its check");
        assert_eq!(output.result()["output"], "old");
        world.file("a", "old");
        assert_eq!(story(&run(&world, &format!("--sources a {flags}"), task).ok()), "hit");
        let left =
            if flags.is_empty() { world.read("a") } else { world.cmd("runs diff").ok().stdout };
        assert_has(&left, &["second"]);
    }
}

#[test]
fn what_a_writer_made_must_still_be_there_even_if_it_is_ignored_or_was_the_same() {
    let world = world();
    world.file(".gitignore", "out\n__pycache__");
    world.file("same", "1\n");
    world.commit();
    let task =
        "run 'mkdir -p out __pycache__; echo built >out/x; touch __pycache__/y; echo 1 >same'";
    let after = |script: &str| {
        world.sh(script).ok();
        story(&run(&world, "--sources .gitignore", task).ok())
    };
    assert_eq!(["true", "rm -r __pycache__", "rm -r out"].map(after), ["new", "hit", "hit"]);
    assert_eq!(world.read("out/x"), "built\n");
    assert_eq!(["echo other >out/x", "rm same"].map(after), ["out/x changed", "same is gone"]);
}

#[test]
fn writers_in_one_tree_are_stored_only_if_their_changes_can_be_told_apart() {
    let world = world();
    let meet =
        "touch $STAND_IN/$1.$$; until [ $(ls $STAND_IN/$1.* | wc -l) = 2 ]; do sleep 0.02; done";
    world.stand_in("pi", &format!("meet() {{ {meet}; }}\n{AGENT}"));
    world.file("s", "");
    let tasks = |round: u32, works: [&str; 2]| {
        works.map(|work| format!("meet a{round}; {work}; meet b{round}"))
    };
    let together = |round, works| {
        let [first, second] = tasks(round, works);
        let batch = world
            .cmd("parallel --sources s --format json --task ''")
            .arg(first)
            .arg("--task")
            .arg("")
            .arg(second);
        story(&batch.ok())
    };
    let crowded = "new / its changes cannot be told from those of another task that wrote at the same time; use --isolate or --jobs 1";
    assert_eq!(together(1, ["put a 1", "put b 1"]), "new; new");
    assert_eq!(together(2, ["run ls", "run 'ls -a'"]), "new; new");
    assert_eq!(together(3, ["put c 1", "put c 2"]), [crowded; 2].join("; "));
    assert_eq!(together(4, ["put d 1", "run 'touch e'"]), [crowded; 2].join("; "));
    let shards = tasks(5, ["run 'touch f'", "run 'touch g'"])
        .map(|task| run(&world, "--sources s", &task).spawn());
    assert_eq!(shards.map(|shard| story(&shard.exits(0))), [crowded; 2]);
}

#[test]
fn an_edit_of_a_source_during_a_command_is_not_taken_for_the_tasks_own() {
    let world = world();
    world.sh("mkdir src; echo 1 >src/a; echo 1 >src/b; touch other").ok();
    world.commit();
    let doubt = "new / src/a changed while the task ran; if it did that itself, use --isolate";
    let agent = run(&world, "--sources src", "run 'pause; ls src'");
    assert_eq!(interrupted(&world, agent, "echo 2 >src/a"), doubt);
    let wait = "touch $STAND_IN/hanging.$$; until [ -e $STAND_IN/go ]; do sleep 0.02; done";
    world.file("p.yaml", format!("steps:\n- run: {wait}; cat src/a\n  sources: src"));
    let step = world.cmd("chain -f p.yaml --format json");
    assert_eq!(interrupted(&world, step, "echo 3 >src/a"), doubt);
    let deleting = run(&world, "--sources src", "run 'touch src/c'; pause");
    assert_eq!(interrupted(&world, deleting, "rm other"), "new / other changed while the task ran");

    for (task, changes) in
        [("run 'sed -i s/^/x/ src/*'", "src/a, src/b"), ("run 'rm -r src'", "src/a, src/b, src/c")]
    {
        let told = run(&world, "--sources src", task).ok().result()["reason"].take();
        assert_has(told.as_str().unwrap(), &["stored with its changes: ", changes]);
    }
}

#[test]
fn a_private_file_is_made_again_as_private() {
    let world = world();
    for told in ["new", "hit"] {
        world.sh("rm -f key").ok();
        assert_eq!(story(&run(&world, "--cache", "run 'umask 77; echo 1 >key'").ok()), told);
        assert_eq!(world.sh("stat -c %a key").ok().stdout, "600\n");
    }
}

#[test]
fn a_writer_that_commits_or_writes_elsewhere_is_not_stored() {
    let world = world();
    world.commit();
    let tell = |task| story(&run(&world, "--cache", task).ok());
    assert_eq!(
        tell("run 'git commit -q --allow-empty -m x'"),
        "new / HEAD changed while the task ran"
    );
    assert_eq!(tell("put ../x 1"), "new / it wrote outside the project");
}

#[test]
fn a_hit_is_made_again_after_a_restore_and_outside_a_repository() {
    let world = world();
    world.file("a", "old");
    run(&world, "--sources a", "put deep/a new").ok();
    world.sh("rm -r deep").ok();
    assert_eq!(
        (story(&run(&world, "--sources a", "put deep/a new").ok()), world.read("deep/a")),
        ("hit".into(), "new".into())
    );
    world.sh("rm -r deep").ok();
    world.commit();
    assert_eq!(story(&run(&world, "--sources a --checkpoint", "put deep/a new").ok()), "hit");
    world.cmd("runs restore").ok();
    assert!(!world.has("deep/a"));
    world.cmd("resume latest").ok();
    assert_eq!((world.read("deep/a"), world.calls().len()), ("new".into(), 1));
}
