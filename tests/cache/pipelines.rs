use super::{story, world};
use crate::support::assert_has;

#[test]
fn a_step_that_gives_the_same_output_again_leaves_those_after_it_hits() {
    let world = world();
    world.file("a", "one two");
    world.file(
        "p.yaml",
        "
cache: true
steps:
  - {id: count, run: 'echo >>../ran; wc -w <a', sources: a, read_only: true}
  - {id: plain, run: 'true', read_only: true}
  - {id: say, task: 'seen=n{steps.count}'}
  - {id: post, task: 'seen=<previous>', cache: false}
",
    );
    let after = |script: &str, flags| {
        world.sh(script).ok();
        story(&world.chain(flags).ok())
    };
    assert_eq!(after("true", ""), "new; off; new; off");
    assert_eq!(after("true", "--cache"), "hit; off; hit; off");
    assert_eq!(after("echo three four >a", ""), "a changed; off; hit; off");
    assert_eq!(after("echo five >a", ""), "a changed; off; new; off");
    assert_eq!(after("true", "--refresh=count"), "--refresh was given; off; hit; off");
    assert_eq!(after("true", "--no-cache"), "off; off; off; off");
    assert_eq!(world.read("../ran").len(), 5);
}

#[test]
fn the_elements_of_a_list_are_found_wherever_they_stand() {
    let world = world();
    world.sh("mkdir src; echo B >src/b; echo C >src/c").ok();
    world.file(
        "p.yaml",
        r#"
- {id: files, run: 'ls src/*', output: lines, read_only: true}
- {id: size, each: files, run: 'wc -c <"$SUBAGENT_ITEM"', sources: '{item}', read_only: true}
- {id: audit, each: files, task: 'look {item}', sources: ['{item}']}
- {id: all, task: 'true', sources: '{steps.files}'}
"#,
    );
    world.chain("").ok();
    world.file("src/a", "A");
    let output = world.chain("--refresh=audit.3").ok();
    assert_eq!(
        story(&output),
        "off; its `env`, `stdin` or `output` changed; hit; hit; new; hit; --refresh was given; src/a is new"
    );
    assert_eq!(output.column("/output")[4..7], ["A", "B", "C"]);
}

#[test]
fn each_round_of_a_loop_is_its_own_task_and_an_approval_is_always_asked() {
    let world = world();
    world.file("n", "");
    world.file(
        "p.yaml",
        r#"
cache: true
isolation: worktree
steps:
  - max_rounds: 4
    until: steps.size == 2
    repeat:
      - {id: grow, task: 'look n; put n "${seen}x"'}
      - {id: size, run: 'wc -c <n', read_only: true}
  - {id: gate, approve: 'Go on?'}
  - {id: last, task: 'look n'}
"#,
    );
    world.commit();
    for _ in 0..2 {
        world.chain("").exits(4);
        assert_eq!(world.cmd("resume --approve gate").ok().stdout, "xx\n");
        assert_eq!(world.calls().len(), 3);
    }
}

#[test]
fn an_isolated_pipeline_builds_its_worktree_only_for_a_miss_and_on_top_of_the_hits() {
    let world = world();
    let steps = "cache: true\nisolation: worktree\nsetup: echo >>$STAND_IN/setups\nsteps:\n- task: put a 1\n- task: look a; put b $seen$seen\n";
    world.file("../p.yaml", steps);
    world.commit();
    let chain = || world.cmd("chain -f ../p.yaml --format json").ok();
    chain();
    let patch = world.cmd("runs diff").ok().stdout;
    assert_eq!(story(&chain()), "hit; hit");
    assert_eq!(
        (world.cmd("runs diff").ok().stdout, world.read("../stand-in/setups").len()),
        (patch, 1)
    );
    world.file("../p.yaml", format!("{steps}- task: look b; put a 2\n- task: look a"));
    for told in ["hit; hit; new; new", "hit; hit; hit; hit"] {
        let output = chain();
        assert_eq!(story(&output), told);
        assert_eq!(output.column("/output")[2..], ["11", "2"]);
    }
    world.cmd("runs apply").ok();
    assert_eq!([world.read("a"), world.read("b")], ["2", "11"]);
}

#[test]
fn a_step_that_goes_on_depends_on_all_that_its_conversation_has_seen() {
    let world = world();
    world.file("a", "1");
    let after = |script: &str, second: &str| {
        world.sh(script).ok();
        let first = "{id: first, task: 'remember; look a; seen=NOTED'}";
        world.file("p.yaml", format!("[{first}, {{continue: first, task: '{second}'}}]"));
        story(&world.chain("--cache").ok())
    };
    assert_eq!([after("true", "true"), after("true", "true")], ["new; new", "hit; hit"]);
    assert_eq!(after("echo 2 >a", "true"), "a changed; the conversation before it changed");
    assert_eq!(after("true", "MENDED"), "hit; new");
    assert_has(&world.calls().pop().unwrap().stdin, &["You said: NOTED", "MENDED"]);
    world.file(
        "p.yaml",
        "[{id: first, task: 'tool web_fetch {}'}, {continue: first, task: 'true'}]",
    );
    assert_has(
        &story(&world.chain("--cache").ok()),
        &["/ it goes on from step first, which is not in the cache"],
    );
}

#[test]
fn a_resume_keeps_hits_and_stores_what_it_runs() {
    let world = world();
    world.file("a", "");
    world.file(
        "p.yaml",
        r#"
- {id: build, run: 'echo >>../ran; echo 1 >out', sources: a}
- {id: one, task: 'run "echo x >>log"', cache: true}
- {id: gate, run: 'test -e ../open', read_only: true}
- {id: two, task: 'run "echo x >>log"', cache: true}
"#,
    );
    world.chain("").exits(1);
    assert_eq!(story(&world.chain("").exits(1)), "hit; hit; off; off");
    world.file("../open", "");
    let resumed = world.cmd("resume --format json").ok().says(&["Kept 2 answers"]);
    assert_has(&story(&resumed), &["hit; hit; off; the same task came earlier"]);
    world.sh("rm log out").ok();
    assert_eq!(story(&world.chain("").ok()), "hit; hit; off; hit");
    assert_eq!([world.read("log"), world.read("../ran")], ["x\nx\n", "\n"]);
}

#[test]
fn what_a_command_names_is_one_of_its_sources() {
    let world = world();
    world.file("p.yaml", "- {run: mkdir -p empty; sh script >out, sources: a}");
    world.sh("touch a; echo echo 1 >script").ok();
    let after = |script: &str| {
        world.sh(script).ok();
        story(&world.cmd("chain -f p.yaml --format json").ok())
    };
    assert_eq!(["true", "rm out"].map(after), ["new", "hit"]);
    assert_eq!(["echo echo 2 >script", "true"].map(after), ["script changed", "hit"]);
    assert_eq!((after("rmdir empty"), world.read("out")), ("empty is gone".into(), "2\n".into()));
}
