//! What people see, whole. After a deliberate change, `INSTA_UPDATE=always cargo test screens`
//! rewrites the files in `snapshots/`.

use crate::support::{Terminal, World};

/// It writes all at once, so that its events always come in one order.
const AGENT: &str = r#"case $task in
    *broken*) tool bash '{"command":"make test"}'; fail "400 the model does not exist";;
    list*) answer '["a.rs", "b.rs"]';;
    edit*) tool write "{\"path\":\"${task##* }\"}"; echo "$task" >>"${task##* }"; answer "Edited.";;
    *) tool read '{"path":"src/auth.rs"}'; answer "It is in **src/auth.rs**.";;
esac >"$call/out"; cat "$call/out""#;

/// Commands as they were typed, each with what it left on a terminal of 80 columns.
struct Session {
    world: World,
    text: String,
}

impl Session {
    fn new() -> Self {
        Self { world: World::with_pi(AGENT), text: String::new() }
    }

    fn run(mut self, args: &str) -> Self {
        let terminal = Terminal::run(self.world.cmd(args), 80, "");
        let (screen, code) = (terminal.replay().0, terminal.code.unwrap());
        self.text += &format!("$ subagent {args}\n{screen}\n[exit {code}]\n\n");
        self
    }

    fn piped(mut self, args: &str) -> Self {
        let output = self.world.cmd(args).spawn().wait();
        let (stdout, stderr, code) = (output.stdout, output.stderr, output.code.unwrap());
        self.text +=
            &format!("$ subagent {args}\n[stdout]\n{stdout}[stderr]\n{stderr}[exit {code}]\n\n");
        self
    }

    #[track_caller]
    fn matches(self, name: &str) {
        let text = self.text.replace(&*self.world.root.to_string_lossy(), "/WORLD");
        let filters = vec![
            (r"\d{8}-\d{6}-\w{7}", "RUN"),
            (r"\d{4}-\d\d-\d\dT[\d:.]+Z", "TIME"),
            (r"\b\d+(\.\d)?s\b", "0.0s"),
            (r#""duration_ms":\d+"#, r#""duration_ms":0"#),
        ];
        insta::with_settings!({filters => filters, omit_expression => true, prepend_module_to_snapshot => false}, {
            insta::assert_snapshot!(name, text);
        });
    }
}

#[test]
fn one_task() {
    Session::new()
        .run("run -a scout 'where is auth handled?'")
        .piped("run -a scout 'where is auth handled?'")
        .run("run -a worker broken")
        .matches("one_task");
}

#[test]
fn a_batch_and_its_resume() {
    Session::new()
        .run("parallel -j1 --task scout models --task scout broken --task scout routes")
        .run("resume")
        .run("runs show")
        .piped("resume")
        .matches("batch");
}

#[test]
fn a_pipeline() {
    let session = Session::new();
    session.world.file(
        "audit.yaml",
        "steps:
  - {id: files, agent: scout, task: list the files}
  - {id: review, agent: scout, each: files, task: 'review {item}'}
  - {id: merge, agent: scout, task: 'broken <previous>'}
  - {id: report, agent: scout, task: 'report <previous>'}",
    );
    session.run("chain -j1 --file audit.yaml").matches("pipeline");
}

#[test]
fn a_pipeline_with_a_loop_and_an_approval() {
    let session = Session::new();
    session.world.file(
        "ship.yaml",
        "steps:
  - {id: files, run: echo a.txt, output: lines, read_only: true}
  - {id: audit, agent: scout, each: files, task: 'review {item}'}
  - {id: build, agent: worker, task: edit a.txt}
  - {id: docs, if: steps.files.0 == README, agent: worker, task: edit README}
  - id: rounds
    max_rounds: 3
    until: status.tests == ok
    repeat:
      - {id: tests, run: 'cat b.txt 2>/dev/null || ! echo no b', may_fail: true}
      - {id: mend, agent: worker, task: edit b.txt}
  - {id: gate, needs: [audit, rounds], approve: Ship it?}
  - {id: ship, run: echo shipped}",
    );
    session.world.commit();
    let plan = session.world.cmd("chain -f ship.yaml --dry-run").ok().stdout;
    let text = format!(
        "$ subagent chain -f ship.yaml --dry-run\n{}\n",
        plan.split("\n[audit]").next().unwrap()
    );
    Session { text, ..session }
        .piped("chain -j1 -f ship.yaml")
        .run("resume --approve gate")
        .matches("loop_and_approval");
}

#[test]
fn isolated_writers() {
    let session = Session::new();
    session.world.file("a.txt", "a\n");
    session.world.commit();
    session
        .run("parallel -j1 --isolate --task worker 'edit a.txt' --task worker 'edit b.txt'")
        .run("runs diff --stat")
        .run("runs apply")
        .run("runs apply --undo")
        .matches("writers");
}

#[test]
fn refusals() {
    let session = Session::new();
    session.world.file("steps.yaml", "steps:\n  - {id: plan, task: a}\n  - task: '{steps.pln}'\n");
    session.world.file("tasks.yaml", "- task: a\n- {task: b, timout: 5m}\n");
    session
        .run("run -a scuot hello")
        .run("run -b claud hello")
        .piped("run --isolate hello")
        .run("chain --file steps.yaml")
        .run("parallel --file tasks.yaml")
        .run("resume")
        .matches("refusals");
}

#[test]
fn events() {
    Session::new().piped("run -q --format jsonl hello").matches("events");
}
