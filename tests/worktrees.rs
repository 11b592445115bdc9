//! What an isolated task finds in its worktree, and what becomes of the worktree.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::git::{User, for_each_user};
use crate::support::{Cmd, World, files_below};

/// The agent runs its task as a shell command.
fn repository(user: User) -> World {
    let world = user.shell_world();
    for (path, text) in
        [("a.txt", "one\n"), ("dir/b.txt", "two\n"), (".gitignore", "*.log\ndeps/\n")]
    {
        world.file(path, text);
    }
    world.sh("ln -s a.txt link && echo : >run.sh && chmod +x run.sh").ok();
    world.commit();
    world.sh("echo edit >>a.txt && echo new >new.txt").ok();
    world
}

/// Runs the tasks one after another, each isolated.
fn in_turn(world: &World, tasks: &[&str], flags: &str) -> Cmd {
    let tasks: Vec<_> = tasks.iter().map(|task| json!({"task": task})).collect();
    world.file("../tasks.json", json!(tasks).to_string());
    world.cmd(&format!("parallel -f ../tasks.json -j1 --isolate --format json {flags}"))
}

fn changed_paths(document: &Value) -> Vec<Vec<&str>> {
    let results = document["results"].as_array().unwrap().iter();
    let changes = results.map(|result| result["changes"].as_array().unwrap().iter());
    changes.map(|files| files.map(|file| file["path"].as_str().unwrap()).collect()).collect()
}

#[track_caller]
fn assert_no_worktree(world: &World) {
    assert_eq!(files_below(&world.path("../home/subagent/worktrees")).len(), 1);
    assert_eq!(world.sh("git worktree list").ok().stdout.lines().count(), 1);
    world.assert_clean();
}

fn a_slots_worktree_goes_from_task_to_task_and_keeps_nothing(user: User) {
    let world = repository(user);
    let look = "(pwd; ls -AR; ls -lL a.txt run.sh | awk '{print $1}'; ls -ld dir | awk '{print $1}'; cat a.txt dir/b.txt link
        git rev-parse HEAD; git branch --show-current; git status --short; git diff-files --name-only
        ls $(git rev-parse --git-dir) | grep -v sharedindex) >>$STAND_IN/look.$SUBAGENT_TASK_ID";
    let (messes, expected): (Vec<_>, Vec<&[&str]>) = [
        ("echo two >dir/b.txt.new; echo TWO >dir/b.txt; rm dir/b.txt.new", &["dir/b.txt"][..]),
        ("cp -p a.txt t.log; echo ONE | dd of=a.txt conv=notrunc; touch -r t.log a.txt", &["a.txt"]),
        ("mkdir -p deps/x empty/inner; touch deps/x/y out.log; mkfifo pipe; chmod 500 deps/x dir", &[]),
        ("rm -r dir link; ln -s $STAND_IN dir; mkdir link; touch link/x", &["dir", "dir/b.txt", "link", "link/x"]),
        ("chmod +x a.txt; chmod -x run.sh; rm new.txt", &["a.txt", "new.txt", "run.sh"]),
        ("git checkout -qb work; touch c f.log; git add -f c f.log; git commit -qm c; git bisect start", &["c", "f.log"]),
        ("git init -q deps/inner; git rm -q --cached dir/b.txt", &[]),
    ]
    .into_iter()
    .unzip();
    let tasks: Vec<_> = messes.iter().flat_map(|mess| [look, mess]).chain([look]).collect();
    let document = in_turn(&world, &tasks, "").ok().says(&["deps/, out.log"]).json();
    let changed = changed_paths(&document);
    assert_eq!(changed.iter().skip(1).step_by(2).collect::<Vec<_>>(), expected);
    for task in (3..=tasks.len()).step_by(2) {
        let looks = [1, task].map(|task| world.read(&format!("../stand-in/look.{task}")));
        assert_eq!(looks[0], looks[1], "after `{}`", tasks[task - 2]);
    }
    assert!(!world.sh("git branch").ok().stdout.contains("work"));
    assert_no_worktree(&world);
}

fn what_is_included_or_set_up_stays_and_is_in_no_patch(user: User) {
    let world = repository(user);
    world.file(".worktreeinclude", "\u{feff}# keys\r\nsecret.log\r\ndeps/kept/\r\n");
    for path in ["secret.log", "other.log", "deps/kept/lib", "deps/not/lib"] {
        world.file(path, "mine\n");
    }
    let setup = "echo >>$STAND_IN/setups; echo built >deps/built; echo made >made.txt; echo lock >>dir/b.txt";
    let sees = "grep -q mine secret.log && grep -q mine deps/kept/lib && grep -qx built deps/built
        [ $? = 0 -a -e made.txt -a ! -e other.log -a ! -e deps/not -a ! -e deps/cache ]";
    let tasks = [sees, "echo x >>a.txt; touch deps/cache", sees];
    let document = in_turn(&world, &tasks, "--setup").arg(setup).ok().json();
    assert_eq!(changed_paths(&document), [&[][..], &["a.txt"], &[]]);
    assert_eq!(world.read("../stand-in/setups"), "\n");

    // A worktree whose furnishings were spoilt is replaced.
    let tasks = ["echo x >deps/built", sees, "rm secret.log", sees, "echo x >>made.txt", sees];
    let document = in_turn(&world, &tasks, "--setup").arg(setup).ok().json();
    assert_eq!(changed_paths(&document).concat(), ["made.txt"]);
    assert_eq!(world.read("../stand-in/setups").len(), 1 + 4);
    assert!(world.read("secret.log") == "mine\n" && !world.has("made.txt"));
    assert_no_worktree(&world);
}

fn a_checks_new_files_are_in_no_patch_but_its_edits_are(user: User) {
    let world = repository(user);
    let check = "echo r >>report.xml; echo tidy >>a.txt; echo tidy >>mine.txt; [ $(wc -l <report.xml) -gt 1 ]";
    world.stand_in("pi", "echo x >>mine.txt; answer done");
    for command in ["run go", "chain --step '' go"] {
        let run = world.cmd(&format!("{command} --isolate --check-rounds 1 --format json --check"));
        assert_eq!(changed_paths(&run.arg(check).ok().json()), [["a.txt", "mine.txt"]]);
    }
    world.cmd("runs apply").ok();
    assert_eq!(world.read("mine.txt"), "x\ntidy\nx\ntidy\n");
}

fn a_killed_tasks_patch_holds_its_work_and_not_the_setups(user: User) {
    let world = repository(user);
    let command = world.cmd("run --isolate --setup 'touch made.txt; echo lock >>a.txt'");
    let running = command.arg("touch work.txt; ! once a || hang; test -e made.txt").spawn();
    world.await_hanging(1);
    running.crash(&world);
    let diff = world.cmd("runs diff").ok().stdout;
    assert!(diff.contains("work.txt") && !diff.contains("made.txt") && !diff.contains("lock"));
    world.cmd("resume").ok();
    assert_no_worktree(&world);
}

fn each_killed_worktree_is_recovered_alone(user: User) {
    let world = repository(user);
    let tasks = [
        "git init -q in; touch in/x; hang",
        "mkdir ro; touch ro/y; chmod 500 ro; hang",
        "touch z; hang",
    ];
    world.file("../tasks", tasks.join("\n"));
    let running = world.cmd("parallel -f ../tasks --isolate").spawn();
    world.await_hanging(3);
    running.crash(&world);
    world.cmd("runs diff").ok().says(&["task 1", "unsaved"]).prints(&["ro/y", "b/z"]);
    assert_eq!(world.cmd("runs list").ok().stderr, "");
    let kept = files_below(&world.path("../home/subagent/runs"));
    assert!(kept.iter().any(|path| path.ends_with("in/x")));
    assert_no_worktree(&world);
}

fn an_attempt_that_was_replaced_is_never_applied(user: User) {
    let world = repository(user);
    let task = "if once a; then echo first >first.txt; git init -q in; touch in/x; else echo second >second.txt; fi";
    world.cmd("run --isolate").arg(task).exits(1).says(&["nested repository"]);
    world.cmd("resume").ok();
    world.sh("rm -rf $SUBAGENT_HOME/worktrees/*/*/in").ok();
    world.cmd("runs apply").ok().says(&["has run again"]);
    assert!(world.has("second.txt") && !world.has("first.txt"));
    assert_no_worktree(&world);
}

for_each_user!(
    a_slots_worktree_goes_from_task_to_task_and_keeps_nothing,
    what_is_included_or_set_up_stays_and_is_in_no_patch,
    a_checks_new_files_are_in_no_patch_but_its_edits_are,
    a_killed_tasks_patch_holds_its_work_and_not_the_setups,
    each_killed_worktree_is_recovered_alone,
    an_attempt_that_was_replaced_is_never_applied,
);

#[test]
fn a_setup_that_fails_or_hangs_starts_no_agent() {
    let world = repository(User::Plain);
    world
        .cmd("run --isolate --setup 'echo no network; false' true")
        .exits(1)
        .says(&["the setup", "no network"]);
    world.cmd("run --isolate --setup 'sleep 60' --timeout 2s true").exits(124).says(&["the setup"]);
    world.cmd("run --setup true true").refused(&["--isolate"]);
    assert!(world.calls().is_empty());
    assert_no_worktree(&world);
}

#[test]
fn each_task_gets_its_own_setup_and_a_chain_all_of_them() {
    let world = repository(User::Plain);
    let task = |setup: &str, task: &str| json!({"setup": setup, "task": task});
    let (x, y) = (task("touch x", "[ -e x -a ! -e y ]"), task("touch y", "[ -e y -a ! -e x ]"));
    world.file("../tasks.json", json!([x, y, x]).to_string());
    world.cmd("parallel -f ../tasks.json -j1 --isolate").ok();
    world.file(
        "../tasks.json",
        json!([task("touch x", "[ -e y ]"), task("touch y", "[ -e x ]")]).to_string(),
    );
    world.cmd("chain -f ../tasks.json --isolate").ok();
    world.file("../tasks.csv", "task,setup\n[ ! -e x ],touch x\n");
    world.cmd("parallel -f ../tasks.csv --isolate").ok().says(&["`setup` is no task setting"]);
    assert_no_worktree(&world);
}

#[test]
fn a_projects_setup_needs_trust_and_voids_no_older_trust() {
    let world = repository(User::Plain);
    world.file(".subagent/config.yaml", "check: 'true'");
    world.agent("w", "setup: touch made");
    world.agent("other", "setup: [pip, npm]");
    world.cmd("run -a w --check true --isolate true").refused(&["`setup`", "subagent trust"]);
    world.cmd("run -a w --check true true").ok();
    world.cmd("trust").ok().prints(&["touch made"]);
    world.cmd("run -a w --isolate 'test -e made'").ok();

    world.agent("w", "setup: touch made other");
    world.cmd("run -a w --isolate true").refused(&["has changed"]);
    world.sh("sed -i.old 's/\"edition\": [0-9]*/\"edition\": 1/' $SUBAGENT_HOME/trust/*.json").ok();
    world.cmd("run -a w --isolate 'test ! -e made'").ok().says(&["`setup`", "is ignored"]);
    world.cmd("run -a other --isolate true").ok();
}

/// Every checkout of `a.txt` hangs.
fn with_hanging_filter() -> World {
    let world = repository(User::Plain);
    world.file(".gitattributes", "a.txt filter=slow\n");
    world.sh("git config filter.slow.smudge 'touch $STAND_IN/hanging.$$; sleep 60'").ok();
    world
}

#[test]
fn git_is_timed_and_stopped_like_an_agent() {
    let world = with_hanging_filter();
    world.cmd("run --isolate --timeout 2s true").exits(124).says(&["git timed out"]);
    assert_no_worktree(&world);
    for signal in [Signal::INT, Signal::KILL] {
        let world = with_hanging_filter();
        let running = world.cmd("run --isolate true").spawn();
        world.await_hanging(1);
        running.end(signal, &world);
        world.cmd("runs list").ok();
        assert_no_worktree(&world);
    }
}

#[test]
fn several_isolated_runs_share_a_repository() {
    let world = repository(User::Plain);
    world.file("../tasks", "touch x\n".repeat(4));
    let runs: Vec<_> =
        (0..6).map(|_| world.cmd("parallel -f ../tasks --isolate").spawn()).collect();
    for run in runs {
        run.exits(0);
    }
    assert_no_worktree(&world);
}

#[test]
fn a_resume_puts_earlier_edits_on_top_of_the_setup() {
    let world = repository(User::Plain);
    let first = "echo first >>made.txt; rm -r dir; echo file >dir; echo x >>a.txt";
    let second = "mkdir $STAND_IN/tried && exit 1; cat dir >>made.txt";
    world.file("../steps.json", json!([{"task": first}, {"task": second}]).to_string());
    let setup = "echo setup >made.txt; echo setup >>a.txt";
    world.cmd("chain --file ../steps.json --isolate --setup").arg(setup).exits(1);
    world.cmd("resume").ok();
    // The files are that way already the second time, whatever the steps did in between.
    for _ in 0..2 {
        world.cmd("runs apply").ok();
        assert_eq!(world.read("made.txt"), "setup\nfirst\nfile\n");
        assert_eq!(world.read("a.txt"), "one\nedit\nsetup\nx\n");
    }
    assert_no_worktree(&world);
}

#[test]
fn a_check_that_renames_a_file_loses_no_work() {
    let world = repository(User::Plain);
    for (task, check, changed) in [
        ("echo paid >x.js", "mv x.js x.ts", &["x.ts"][..]),
        ("echo paid >>a.txt", "mv a.txt b.txt", &["a.txt", "b.txt"]),
        ("echo paid >x.js; touch x.log", "rm x.log; touch report", &["x.js"]),
    ] {
        let document = in_turn(&world, &[task], &format!("--check '{check}'")).ok().json();
        assert_eq!(changed_paths(&document), [changed], "{check}");
    }
}

#[test]
fn a_change_to_what_all_worktrees_share_is_named() {
    let world = repository(User::Plain);
    world.sh("git branch mine").ok();
    let task = "git config user.email secret@example.com; git tag v1; echo x >>$(git rev-parse --git-path info/exclude)
        git checkout -q mine; git commit -qm more; echo done";
    let output = in_turn(&world, &[task, "echo calm"], "").ok();
    let output = output.says(&["the branch mine, the tag v1, info/exclude"]);
    assert_eq!(output.stderr.matches("changed meanwhile").count(), 1);
    assert!(!output.stderr.contains("secret@"));
    in_turn(&world, &["git config user.name other; echo done"], "")
        .ok()
        .says(&["meanwhile: user.name"]);
}

#[test]
fn a_submodule_that_the_setup_brings_in_is_set_up_once_and_is_no_tasks_work() {
    let world = repository(User::Plain);
    world.file("../library/code", "code\n");
    world
        .sh("git config --global protocol.file.allow always
        (cd ../library && git init -q && git add . && git commit -qm code)
        git submodule -q add \"$PWD/../library\" sub && git commit -qm sub")
        .ok();
    let tasks = [
        "git status; git -C sub status",
        "git status; echo x >>a.txt; git init -q deps/x",
        "git status",
    ];
    let setup =
        "--setup 'git submodule -q update --init; echo x >sub/built; echo x >>$STAND_IN/setups'";
    let document = in_turn(&world, &tasks, setup).ok().json();
    assert_eq!(changed_paths(&document), [&[][..], &["a.txt"], &[]]);
    assert_eq!(world.read("../stand-in/setups"), "x\n");
}

#[test]
fn a_file_that_was_brought_in_is_no_work_when_git_writes_it_again() {
    let world = repository(User::Plain);
    world.file("secret/.gitignore", "*\n");
    world.file("secret/key", "KEY=1\n");
    world.file(".worktreeinclude", "secret/key\n");
    let task = "git add -A; git commit -qm all; git checkout -q HEAD~; git checkout -q -; cp secret/key $STAND_IN";
    let output = in_turn(&world, &[task], "--setup 'echo setup >>a.txt; echo x >made'").ok();
    assert_eq!(world.read("../stand-in/key"), "KEY=1\n");
    assert!(changed_paths(&output.json())[0].is_empty(), "{}", output.stdout);
}

#[test]
fn an_included_link_leads_to_the_same_file_or_to_the_worktrees_own() {
    let world = repository(User::Plain);
    world.file("../outside", "outside\n");
    world.file("deps/own", "own\n");
    world.file(".worktreeinclude", "deps/\n");
    world.sh("cd deps; ln -s ../../outside far; ln -s own near; ln -s $PWD/own whole").ok();
    in_turn(&world, &["echo task >>deps/whole; cat deps/far deps/near >$STAND_IN/seen"], "").ok();
    assert_eq!(world.read("../stand-in/seen"), "outside\nown\ntask\n");
    assert_eq!(world.read("deps/own"), "own\n");
}

#[test]
fn what_builds_on_a_misfit_or_meets_an_obstacle_is_left_out() {
    let world = repository(User::Plain);
    let steps = ["echo x >first", "echo task >a.txt; echo x >library", "cp library user"];
    world.file("../steps.json", json!(steps.map(|task| json!({"task": task}))).to_string());
    world.cmd("chain --file ../steps.json --isolate").ok();
    world.file("a.txt", "mine\n");
    let said =
        ["task 2 was left out: it conflicts in a.txt", "task 3 was left out: it builds on task 2"];
    world.cmd("runs apply --skip-conflicts").exits(1).says(&said);
    assert_eq!(["first", "library", "user"].map(|path| world.has(path)), [true, false, false]);

    in_turn(&world, &["mkdir out; echo x >out/file", "echo x >second"], "").ok();
    world.sh("echo out >>.git/info/exclude; echo mine >out").ok();
    world.cmd("runs apply 2").refused(&["`2` is a task", "hint: write `latest 2`"]);
    world
        .cmd("runs apply --skip-conflicts")
        .exits(1)
        .says(&["task 1 was left out: out is in the way"]);
    assert_eq!([world.read("out"), world.read("second")], ["mine\n", "x\n"]);
}

#[test]
fn an_undo_lets_nobody_run_a_file_who_could_not_before() {
    let world = repository(User::Plain);
    world.sh("chmod 744 run.sh").ok();
    in_turn(&world, &["chmod -x run.sh"], "").ok();
    world
        .sh("subagent runs apply && subagent runs apply --undo && ls -l run.sh")
        .ok()
        .prints(&["-rwxr--r--"]);
}
