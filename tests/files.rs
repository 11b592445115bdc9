//! Whatever a run, an apply or a restore meets, the user's own files are neither lost nor changed.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;

use crate::support::git::{User, for_each_user};
use crate::support::{World, assert_has, await_that};

/// `z.txt` has an uncommitted line.
fn repository(user: User) -> World {
    let world = user.shell_world();
    world.file("a.txt", "a\n");
    world.file("z.txt", "z\n");
    world.file(".gitignore", "node_modules/\n*.log\n");
    world.commit();
    world.file("z.txt", "mine\nz\n");
    world
}

/// Every file's name, kind, mode and content.
fn everything(world: &World) -> String {
    let find = "find . -name .git -prune -o";
    let script = format!(
        "{find} -exec ls -ld {{}} + | awk '{{print $1, $NF}}' | sort; {find} -type f -exec cksum {{}} + | sort"
    );
    world.sh(&script).ok().stdout
}

fn mode(world: &World, path: &str) -> u32 {
    world.path(path).metadata().unwrap().permissions().mode() & 0o777
}

fn isolated(world: &World, tasks: &[&str]) {
    world.cmd("parallel --isolate -f - --file-format lines").stdin(tasks.join("\n")).ok();
}

fn checkpointed(world: &World, task: &str) {
    world.cmd("run --checkpoint").arg(task).ok();
}

fn filter(world: &World, files: &str, clean: &str, smudge: &str) {
    world.file(".gitattributes", format!("{files} filter=test\n"));
    for (key, command) in [("clean", clean), ("smudge", smudge), ("required", "true")] {
        world.sh("git config filter.test.$0 \"$1\"").arg(key).arg(command).ok();
    }
}

fn an_apply_that_meets_an_obstacle_changes_nothing(user: User) {
    for (task, obstacle) in [
        ("ln -s ../node_modules node_modules", "node_modules/left-pad.js is in the way"),
        ("mkdir run.log; touch run.log/x; git add -f run.log", "run.log is in the way"),
        ("echo theirs >run.log; git add -f run.log", "conflicts in run.log"),
        ("mkdir link.log; touch link.log/x; git add -f link.log", "link.log is in the way"),
    ] {
        let world = repository(user);
        world.file("node_modules/left-pad.js", "pad");
        world.file("run.log", "ignored, and mine");
        world.sh("ln -s ../home link.log").ok();
        isolated(&world, &[&format!("{task}; echo x >>a.txt; echo x >>z.txt")]);
        let before = everything(&world);
        world.cmd("runs apply").exits(1).says(&["nothing was applied", obstacle]);
        assert_eq!(everything(&world), before);
    }
}

fn an_apply_or_restore_without_room_changes_nothing(user: User) {
    let world = repository(user);
    let task = "echo x >>a.txt; seq 40000 | sed s/.*/many/ >m.txt; echo x >>z.txt";
    let without_room = |command: &str| world.sh(&format!("ulimit -f 100; subagent runs {command}"));
    isolated(&world, &[task]);
    let before = everything(&world);
    without_room("apply").exits(1).says(&["nothing was applied"]);
    assert_eq!(everything(&world), before);
    world.cmd("runs apply").ok().prints(&["3 files changed", "before-apply-001"]);
    let saved = "git cat-file blob $(git for-each-ref --format='%(refname)' refs/subagent):z.txt";
    assert_eq!(world.sh(saved).ok().stdout, "mine\nz\n");

    checkpointed(&world, "rm a.txt m.txt z.txt");
    let before = everything(&world);
    without_room("restore").exits(2).says(&["nothing was restored", "cannot write m.txt"]);
    assert_eq!(everything(&world), before);
    world.cmd("runs prune --older-than 0").ok();
    assert_eq!(world.sh("git for-each-ref refs/subagent").ok().stdout, "");
}

#[test]
fn an_apply_into_a_folder_that_cannot_be_written_changes_nothing() {
    let world = repository(User::Plain);
    world.file("locked/m.txt", "m\n");
    isolated(&world, &["echo x >>a.txt; rm locked/m.txt; echo x >>z.txt"]);
    world.sh("chmod a-w locked").ok();
    let before = everything(&world);
    // Root may write anywhere, unless it is in a user namespace that maps nobody.
    let powerless = if rustix::process::geteuid().is_root() { "unshare --user" } else { "" };
    if world.sh(&format!("{powerless} sh -c true")).spawn().wait().code == Some(0) {
        let apply = world.sh(&format!("{powerless} subagent runs apply"));
        apply.exits(1).says(&["nothing was applied", "locked/m.txt", "permission denied"]);
        assert_eq!(everything(&world), before);
    }
    world.sh("chmod u+w locked").ok();
    world.cmd("runs apply").ok();
    assert!(!world.has("locked"));
}

#[test]
fn an_apply_that_is_interrupted_or_killed_is_taken_back() {
    let world = repository(User::Plain);
    isolated(&world, &["echo x >>a.txt; mkdir many; cd many; touch $(seq 3000)"]);
    let before = everything(&world);
    let log = world.path(".git/subagent-staging.json");
    for signal in [Signal::INT, Signal::KILL] {
        let running = world.cmd("runs apply").spawn();
        await_that("files are being written", || log.exists());
        running.signal(signal);
        assert_eq!(running.wait().code, None);
        if signal == Signal::KILL {
            checkpointed(&world, "true");
        }
        assert_eq!(everything(&world), before);
    }
}

fn tasks_that_agree_do_not_conflict_and_others_leave_no_trace(user: User) {
    let world = repository(user);
    let before = everything(&world);
    for (first, second, place) in [
        ("echo 1 >new.txt", "echo 2 >new.txt", "new.txt"),
        ("echo 1 >new", "mkdir new; echo 2 >new/x", "new/x"),
        ("rm a.txt", "echo 2 >>a.txt", "a.txt"),
        ("echo 1 >>a.txt", "echo 2 >>a.txt", "a.txt"),
    ] {
        isolated(&world, &[first, second]);
        world
            .cmd("runs apply")
            .exits(1)
            .says(&[&format!("task 2 does not fit: it conflicts in {place}")]);
        assert_eq!(everything(&world), before);
    }
    let same = "echo 1 >new.txt; rm a.txt; echo x >>z.txt";
    isolated(&world, &[same, same, same, "chmod +x z.txt"]);
    world.cmd("runs apply").ok().prints(&["3 files changed"]);
    world.cmd("runs apply").ok().prints(&["no files changed"]);
    assert_eq!([world.read("new.txt"), world.read("z.txt")], ["1\n", "mine\nz\nx\n"]);
    assert!(!world.has("a.txt") && mode(&world, "z.txt") & 0o100 != 0);
}

fn a_patch_applies_after_git_has_pruned_its_base(user: User) {
    let world = repository(user);
    world.file("long.txt", "1\n2\n3\n4\n5\n6\n");
    isolated(&world, &["echo 7 >>long.txt"]);
    world.file("long.txt", "one\n2\n3\n4\n5\n6\n");
    world.sh("git gc -q --prune=now").ok();
    world.cmd("runs apply").ok();
    assert_eq!(world.read("long.txt"), "one\n2\n3\n4\n5\n6\n7\n");
}

fn an_edit_in_a_submodule_is_left_alone(user: User) {
    let world = repository(user);
    world.sh("git init -q ../lib && cd ../lib && echo 1 >f && git add f && git commit -qm f").ok();
    world
        .sh("git -c protocol.file.allow=always submodule add -q ../lib && git commit -qm lib")
        .ok();
    world.sh("git config submodule.recurse true; echo uncommitted >>lib/f").ok();
    let before = everything(&world);
    checkpointed(&world, "echo x >>a.txt");
    world.cmd("runs restore").ok();
    assert_eq!(everything(&world), before);
    isolated(&world, &["echo x >>z.txt"]);
    world.cmd("runs apply").ok();
    assert_eq!([world.read("lib/f"), world.read("z.txt")], ["1\nuncommitted\n", "mine\nz\nx\n"]);
}

/// Files of which a commit would not keep all.
fn lossy_repository(user: User) -> World {
    let world = repository(user);
    filter(&world, "* text=auto\n*.nb", "sed /^out/d", "cat");
    world.file("crlf.txt", "one\r\ntwo\r\n");
    world.file("mixed.txt", "one\r\ntwo\nthree\r\nfour");
    world.file("book.nb", "in 1\nout 1\nin 2\nout 2\n");
    world.file("private/key", "one\n");
    world.sh("chmod 600 private/key; chmod 700 private; chmod 444 a.txt; ln -s a.txt link").ok();
    world.commit();
    world
}

fn a_restore_gives_back_the_same_bytes_and_modes(user: User) {
    let world = lossy_repository(user);
    world.file("odd \"name\n.txt", "odd\r\n");
    let before = everything(&world);
    for task in [
        "rm -rf private *.txt *.nb link .gitattributes; mkdir a.txt; touch a.txt/x link ':(top)y'",
        "chmod 644 private/key; printf 'one\\ntwo\\n' >crlf.txt; echo 'out 3' >>book.nb",
    ] {
        checkpointed(&world, task);
        let after = everything(&world);
        world.sh("git gc -q --prune=now").ok();
        world.cmd("runs restore").ok();
        assert_eq!(everything(&world), before);
        world.cmd("runs restore --undo").ok();
        assert_eq!(everything(&world), after);
        world.cmd("runs restore").ok();
        world.cmd("runs restore").ok().prints(&["Nothing to restore"]);
    }
}

fn an_apply_changes_only_what_the_task_changed(user: User) {
    let world = lossy_repository(user);
    let edit = "for f in crlf.txt mixed.txt book.nb private/key; do sed 's/one/1/; s/in 2/in 3/' $f >t; cat t >$f; done";
    isolated(&world, &[&format!("{edit}; rm t; echo three >>crlf.txt; chmod +x private/key")]);
    world.cmd("runs apply").ok();
    assert_eq!(
        ["crlf.txt", "mixed.txt", "book.nb", "private/key"].map(|path| world.read(path)),
        ["1\r\ntwo\r\nthree\r\n", "1\r\ntwo\nthree\r\nfour", "in 1\nout 1\nin 3\nout 2\n", "1\n"]
    );
    assert_eq!(mode(&world, "private/key"), 0o700);

    isolated(&world, &["echo other >book.nb; echo x >>z.txt"]);
    let before = everything(&world);
    world.cmd("runs apply").exits(1).says(&["nothing was applied", "filter hides", "book.nb"]);
    assert_eq!(everything(&world), before);
}

fn a_moved_file_keeps_its_mode_and_what_git_does_not_see(user: User) {
    let world = lossy_repository(user);
    isolated(
        &world,
        &["mv private/key key; mv crlf.txt dos.txt; mv book.nb b.nb; echo 'in 3' >>b.nb"],
    );
    world.cmd("runs apply").ok();
    assert_eq!(
        ["dos.txt", "b.nb"].map(|path| world.read(path)),
        ["one\r\ntwo\r\n", "in 1\nout 1\nin 2\nout 2\nin 3\n"]
    );
    assert_eq!(mode(&world, "key"), 0o600);
}

fn an_output_never_moves_to_another_cell(user: User) {
    let cell =
        |(source, output): &(&str, &str)| format!("{{\nout [{output}]\nsource\n{source}\n}}\n");
    let book = |cells: &[(&str, &str)]| cells.iter().map(cell).collect::<String>();
    let (a, b, new) = (("a", "1"), ("b", "2"), ("new", ""));
    for (edited, is_clear) in [
        (&[a, b, new][..], true),
        (&[("A", "1"), b], true),
        (&[new, a, b], false),
        (&[a, new, ("B", "2")], false),
        (&[b], false),
    ] {
        let world = repository(user);
        filter(&world, "*.nb", "sed 's/^out .*/out []/'", "cat");
        world.file("book.nb", book(&[a, b]));
        world.commit();
        world.file("../edited", book(edited));
        isolated(&world, &[&format!("cat {} >book.nb", world.path("../edited").display())]);
        world.cmd("runs apply").exits(i32::from(!is_clear));
        assert_eq!(world.read("book.nb"), if is_clear { book(edited) } else { book(&[a, b]) });
    }
}

fn a_restore_deletes_nothing_that_the_checkpoint_left_out(user: User) {
    for task in [
        "git add -f data/db",
        "rm data/.gitignore",
        ": >.git/info/exclude",
        "rm .gitignore",
        "rm -rf vendor/.git unborn/.git; git rm -q --cached vendor",
    ] {
        let world = repository(user);
        world.file("vendor/f", "mine");
        world.sh("cd vendor; git init -q; git add f; git -c user.name=t -c user.email=t@t commit -qm f").ok();
        world.commit();
        world.sh("git init -q unborn").ok();
        world.file("data/.gitignore", "*\n");
        world.file(".git/info/exclude", "notes\n");
        let mine =
            ["data/db", "notes", "node_modules/a/b.js", "logs/a.log", "unborn/f", "vendor/f"];
        for path in mine {
            world.file(path, "mine");
        }
        checkpointed(&world, &format!("{task}; touch logs/new"));
        world.cmd("runs restore").ok();
        assert!(mine.iter().all(|path| world.has(path)) && !world.has("logs/new"), "{task}");
    }
}

fn files_are_called_untouched_only_after_a_look(user: User) {
    let world = repository(user);
    let run =
        |task: &str| world.cmd("run --isolate").arg(format!("echo x >>a.txt; {task}")).ok().stderr;
    assert_has(&run("true"), &["Your files are untouched"]);
    let project = world.project.display();
    for (task, file) in [
        (format!("echo x >>{project}/z.txt"), "z.txt"),
        (format!("touch {project}/new.txt"), "new.txt"),
        (format!("tool write '{{\"path\":\"{project}/my.log\"}}' >&3"), "my.log"),
    ] {
        world.stand_in("pi", "exec 3>&1; eval \"$task\"; answer done");
        let said = run(&task);
        assert_has(&said, &[&format!("changed since the run began: {file}."), "runs apply"]);
        assert!(!said.contains("untouched"));
    }
    world.sh("subagent parallel --isolate --task '' 'echo x >>a.txt' >out.txt 2>&1").ok();
    assert_has(&world.read("out.txt"), &["Your files are untouched"]);
}

/// Runs `task` both ways, and returns to the state before in between.
fn runs_isolated_and_checkpointed(world: &World, task: &str) {
    let before = everything(world);
    checkpointed(world, task);
    let after = everything(world);
    world.cmd("runs restore").ok();
    assert_eq!(everything(world), before);
    isolated(world, &[task]);
    world.cmd("runs apply").ok();
    assert_eq!(everything(world), after);
}

fn a_sparse_checkout_runs(user: User) {
    let world = repository(user);
    world.file("in/x", "x\n");
    world.file("out/left", "left out\n");
    world.commit();
    world.sh("git sparse-checkout set --sparse-index in").ok();
    world.file("out/untracked", "mine\n");
    runs_isolated_and_checkpointed(&world, "mkdir far; cp out/untracked far/new; echo y >>in/x");
    assert!(world.read("far/new") == "mine\n" && !world.has("out/left"));
    for edit in [
        "git sparse-checkout add out; echo more >>out/left",
        "git sparse-checkout add out; rm out/left",
    ] {
        world.sh("git sparse-checkout set in").ok();
        checkpointed(&world, edit);
        world.cmd("runs restore").ok();
        assert_eq!(world.read("out/left"), "left out\n");
    }
}

fn encrypted_files_run_and_are_never_stored_in_the_clear(user: User) {
    let world = repository(user);
    // Like git-crypt, it needs a key from the folder of the very worktree that it runs in.
    let cipher = "test -f \"$(git rev-parse --git-dir)/git-crypt/key\" && tr a-z n-za-m";
    world.file(".git/git-crypt/key", "");
    filter(&world, "*.secret", cipher, cipher);
    world.file("db.secret", "tangerine\n");
    world.commit();
    runs_isolated_and_checkpointed(&world, "cat db.secret >new.secret; echo more >>db.secret");
    assert_eq!(world.read("new.secret"), "tangerine\n");
    assert!(world.has(".git/git-crypt/key"));
    world.sh("git cat-file --batch-all-objects --batch | grep -a tangerine").exits(1);
}

fn nested_repositories_and_text_that_looks_like_one_run(user: User) {
    let world = repository(user);
    world.sh("git init -q empty; git init -q unborn; echo mine >unborn/f").ok();
    runs_isolated_and_checkpointed(&world, "echo 'Subproject commit 1234' >>a.txt");
    isolated(&world, &["git init -q fresh; echo x >>a.txt"]);
    let lost = "git init -q fresh; echo paid >fresh/f";
    world.cmd("run --isolate").arg(lost).exits(1).says(&["nested repository"]);
}

fn a_file_that_vanishes_during_the_snapshot_is_left_out(user: User) {
    let world = repository(user);
    filter(&world, "*.first", "rm -f b.tmp z.txt; cat", "cat");
    for flag in ["--isolate", "--checkpoint"] {
        for name in ["a.first", "b.tmp", "z.txt"] {
            world.file(name, flag);
        }
        world.cmd("run 'test ! -e b.tmp'").arg(flag).ok();
    }
}

#[test]
fn only_a_real_repository_is_a_projects_root() {
    let world = World::with_pi("answer ok");
    world.file("../.subagent/config.yaml", "backend: echo");
    let backend = || world.cmd("run --format json go").ok().result()["backend"].take();
    fs::create_dir(world.path("../.git")).unwrap();
    assert_eq!(backend(), "pi");
    world.cmd("run --isolate go").refused(&["project is not in a git repository"]);
    fs::remove_dir(world.path("../.git")).unwrap();
    world.file("../.git", "");
    assert_eq!(backend(), "pi");
    world.sh("rm ../.git; git init -q --separate-git-dir ../home/git ..; mkdir .git").ok();
    assert_eq!(backend(), "echo");
}

#[test]
fn a_checkpoint_without_a_manifest_is_restored() {
    let world = lossy_repository(User::Plain);
    let before = everything(&world);
    checkpointed(
        &world,
        "printf 'three\\r\\n' >>crlf.txt; echo x >>private/key; rm z.txt; touch new",
    );
    // Format 1 pinned a commit with no parent.
    world.sh("ref=$(git for-each-ref --format='%(refname)' refs/subagent); git update-ref $ref $(git commit-tree -m old $ref^{tree})").ok();
    world.cmd("runs restore").ok();
    assert_eq!(everything(&world), before);
}

for_each_user!(
    an_apply_that_meets_an_obstacle_changes_nothing,
    an_apply_or_restore_without_room_changes_nothing,
    tasks_that_agree_do_not_conflict_and_others_leave_no_trace,
    a_patch_applies_after_git_has_pruned_its_base,
    an_edit_in_a_submodule_is_left_alone,
    a_restore_gives_back_the_same_bytes_and_modes,
    an_apply_changes_only_what_the_task_changed,
    a_moved_file_keeps_its_mode_and_what_git_does_not_see,
    an_output_never_moves_to_another_cell,
    a_restore_deletes_nothing_that_the_checkpoint_left_out,
    files_are_called_untouched_only_after_a_look,
    a_sparse_checkout_runs,
    encrypted_files_run_and_are_never_stored_in_the_clear,
    nested_repositories_and_text_that_looks_like_one_run,
    a_file_that_vanishes_during_the_snapshot_is_left_out,
);
