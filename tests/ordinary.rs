//! Files are read as their authors meant them, and the others are refused quickly.

use serde_json::{Value, json};

use crate::support::World;

/// The tasks that `text` stands for, in a file of that name and on stdin alike.
#[track_caller]
fn tasks(name: &str, text: impl AsRef<[u8]>, template: Option<&str>) -> Vec<Value> {
    let world = World::new();
    world.file(name, &text);
    let [named, piped] = [name, "-"].map(|file| {
        let flags = template.map(|template| format!("--template={template}"));
        let batch = world.cmd("parallel -b echo --format json -f").arg(file).stdin(&text);
        flags.into_iter().fold(batch, crate::support::Cmd::arg).ok().column("/output")
    });
    assert_eq!(named, piped);
    named
}

#[test]
fn a_pipe_is_read_only_where_the_user_names_it() {
    let world = World::new();
    let pipes = r#"subagent parallel -b echo -q -f <(echo '{"task": "[7]"}') --schema <(echo 'type: array') -a <(printf -- '---\nname: a\n---\nHi')"#;
    world.sh("bash -c \"$1\"").arg("sh").arg(pipes).ok().prints(&["[7]"]);

    world.file(".subagent/config.yaml", "schema: shape.yaml");
    world.sh("mkfifo .subagent/shape.yaml").ok();
    world.cmd("run -b echo go").refused(&["shape.yaml", "a pipe"]);
    world.sh("mv .subagent/shape.yaml .subagent/config.yaml").ok();
    world.cmd("run -b echo go").refused(&["config.yaml", "a pipe"]);
    world.sh("ln -sf /dev/null .subagent/config.yaml").ok();
    world.cmd("run -b echo go").ok();
}

#[test]
fn a_hash_before_a_word_is_text_in_a_yaml_task_or_cell() {
    let file = "- task: Review PR #42 but do not merge it
- task: Close #1 and #2  # both are stale
  timeout: 5m #long
- message: #7 is flaky
- task: Écris à Zoé\t#fr ## note
- task: 'Quoted' #note
- task: 3.10
";
    let meant = [
        "Review PR #42 but do not merge it",
        "Close #1 and #2",
        "#7 is flaky",
        "Écris à Zoé\t#fr",
        "Quoted",
        "3.10",
    ];
    assert_eq!(tasks("a.yaml", file, None), meant);
    assert_eq!(tasks("a.yaml", format!("\u{feff}{}", file.replace('\n', "\r\n")), None), meant);
    assert_eq!(tasks("a.yaml", "- {bug: x}\n- bug: see #9 # old", Some("{bug}")), ["x", "see #9"]);
}

#[test]
fn a_number_in_yaml_keeps_its_spelling_unless_it_is_passed_on_as_json() {
    let rows = "tasks:\n- v: 3.10\n  on: [3.20, 1]\n- {v: 1e3, on: 007}";
    assert_eq!(tasks("a.yaml", rows, Some("{v} {on}")), [r#"3.10 ["3.20",1]"#, "1e3 007"]);

    let world = World::new();
    world.user_config("backends: {say: {command: [sh, -c, 'echo $0 $1 $2', 3.10, 4.0, -]}}");
    world.file("a.yaml", "- {id: 1.10, task: go, retries: 2.0, schema: null}");
    let result = world.cmd("parallel -b say -f a.yaml --format json").ok().result();
    assert_eq!(json!([result["id"], result["output"]]), json!(["1.10", "3.10 4.0 -"]));
    world.file("a.yaml", "- {task: '[2]', schema: {type: array, items: {maximum: 1.50}}}");
    world.cmd("parallel -b echo -f a.yaml").exits(1);
}

#[test]
fn anchors_merge_and_each_mistake_in_yaml_has_its_line() {
    let shared = "- &first {task: one, timeout: 1m}\n- <<: *first\n  task: two\n- *first\n---\n";
    assert_eq!(tasks("a.yaml", shared, None), ["one", "two", "one"]);
    let world = World::new();
    for (text, error) in [
        ("[{task: a},\n {task: b},\n {tsak: c}]", "a.yaml:3: entry 3"),
        ("- task: a\n- task: b\n  task: c", "a.yaml:3: this is not valid YAML: `task` is given"),
        ("- task: a\n  check: ! grep x", "a.yaml:2: this is not valid YAML: a value that starts"),
        ("- task: a\n\n- task: *bold", "a.yaml:3: this is not valid YAML: `*bold` has no"),
        ("- task: a\n- task: Fix: this", "a.yaml:2: this is not valid YAML: mapping values"),
        ("- task: a\n- task: \u{1b}[1m", "a.yaml:2: this is not valid YAML: control characters"),
        ("- task: a\n---\n- task: b", "a.yaml:3: this is not valid YAML: a second document"),
    ] {
        world.file("a.yaml", text);
        world.cmd("parallel -b echo -f a.yaml").refused(&[error]);
    }
}

#[test]
fn yaml_that_would_exhaust_memory_or_time_is_refused_in_every_format() {
    let wide = format!("a: &a {}\nb: [{}]", "x".repeat(120_000), "*a,".repeat(40_000));
    let laughs: Vec<_> =
        (0..40).map(|n| format!("k{}: &k{0} [*k{n}, *k{n}, *k{n}]\n", n + 1)).collect();
    let laughs = format!("k0: &k0 []\n{}", laughs.concat());
    let deep = format!("a: {}", r#"["]","#.repeat(50_000));
    for (text, cause) in [(wide, "aliases make"), (laughs, "aliases make"), (deep, "128 levels")] {
        let world = World::new();
        let capped = |args: &str| world.sh(&format!("ulimit -v 1500000; subagent {args} -b echo"));
        world.file("a.yaml", &text);
        world.agent("bomb", &text);
        capped("run -a scout go").ok();
        capped("run -a bomb go").refused(&["bomb.md:", cause]);
        for args in ["parallel -f a.yaml", "chain -f a.yaml", "run go --schema a.yaml"] {
            capped(args).refused(&["a.yaml:", cause]);
        }
        world.file(".subagent/config.yaml", &text);
        capped("run go").refused(&["config.yaml:", cause]);
    }
}

#[test]
fn older_encodings_are_told_by_their_text() {
    use encoding_rs::{GBK, SHIFT_JIS, WINDOWS_1251, WINDOWS_1252};
    for (encoding, lines) in [
        (SHIFT_JIS, ["ログイン画面の不具合を直してください", "テストを追加する"]),
        (WINDOWS_1251, ["Исправь ошибку на странице входа", "Добавь тесты"]),
        (GBK, ["请修复登录页面的错误", "添加测试"]),
        (WINDOWS_1252, ["Prüfe die Größe – “bald”", "Répare le café"]),
        (WINDOWS_1252, ["Fix the £5 price", "Test it"]),
    ] {
        assert_eq!(tasks("a.txt", encoding.encode(&lines.join("\r\n")).0, None), lines);
    }
}

#[test]
fn items_are_read_as_git_and_find_print_them() {
    let items = |list: &[u8]| tasks("list", list, Some("{item}"));
    assert_eq!(items(b"1\x002\x003\x004\x00"), ["1", "2", "3", "4"]);
    assert_eq!(items(b" a \0\"b\\n\"\0"), [" a ", r#""b\n""#]);
    // The same bytes with line breaks between them are UTF-16.
    assert_eq!(items(b"1\x002\0\n\x003\0\n\0"), ["12", "3"]);
    let quoted = [r#""q\"x.rs""#, r#""a\tb\\\303\251""#, r#""C:\temp\new""#, r#""a" or "b\n""#];
    assert_eq!(items(quoted.join("\n").as_bytes()), ["q\"x.rs", "a\tb\\é", quoted[2], quoted[3]]);
}

#[test]
fn a_table_is_told_from_lines_that_speak_of_columns() {
    for table in [
        "| id | Task |\n|---|:-:|\n| a | one |\n| b | two |\n",
        " id | task\n----+-----\n a | one\n b | two\n",
        "Ticket,task,agent\n7,one,\n8,two,scout\n",
        "task,agent\none\ntwo\n",
        "[ {task: one},\n  {task: two} ]",
    ] {
        assert_eq!(tasks("todo", table, None), ["one", "two"], "{table}");
    }
    assert_eq!(tasks("todo", "|path|\n|-|\n|a|\n|-|", Some("{path}")), ["a", "-"]);
    let lines = ["Fix the login", "Add the columns id, task, model", "Name a, b and c", "Test it"];
    for count in 2..=4 {
        assert_eq!(tasks("todo", lines[..count].join("\n"), None), lines[..count]);
    }
    let titled = "Sprint 12\n\nid,task\na,one\n";
    World::new().cmd("parallel -b echo -f -").stdin(titled).ok().says(&["line 3 is taken for"]);
}

#[test]
fn a_template_reaches_into_a_row() {
    let rows = r#"[{"author": {"login": "ada"}, "labels": [{"v": 1.10}], "a.b": 1},
        {"author": null, "labels": [{"v": 2}], "a": {"b": 3}}]"#;
    let template = Some("{a.b}/{author.login}/{labels.0.v}");
    assert_eq!(tasks("a.json", rows, template), ["1/ada/1.10", "3//2"]);
    let world = World::new();
    let misspelt = world.cmd("parallel -b echo -f - --template {author.name}");
    misspelt.stdin(rows).refused(&["stdin:1", "{author.name} matches no column"]);
}

#[test]
fn a_description_that_is_not_yaml_swallows_no_key() {
    let world = World::new();
    for description in
        [r#""Ferry" times"#, r#""Ferry" or "boat""#, "Use when: asked\nuser: hi\nnote: it ends"]
    {
        let keys = if description.contains('\n') { "" } else { "author: me\ntags:\n  - \"hi\"\n" };
        world.file("a.md", format!("---\ndescription: {description}\n{keys}model: haiku\n---\nHi"));
        let agent = world.cmd("agents show a.md --format json").ok().json();
        assert_eq!(json!([agent["description"], agent["model"]]), json!([description, "haiku"]));
        if !keys.is_empty() {
            assert_eq!(agent["other"], json!({"author": "me", "tags": ["hi"]}));
        }
    }
}

#[test]
fn a_schema_is_taken_out_of_its_wrapper_and_a_sample_is_no_schema() {
    let world = World::with_pi(r#"message stop '{"type":"text","text":"{\"n\": 1}"}'"#);
    let run = |schema: &Value| {
        world.file("s.json", schema.to_string());
        world.cmd("run --schema s.json go")
    };
    for (required, code) in [("n", 0), ("verdict", 1)] {
        let schema = json!({"type": "object", "required": [required]});
        let named = json!({"name": "review", "strict": true, "schema": schema});
        run(&named).exits(code);
        run(&json!({"type": "json_schema", "json_schema": named})).exits(code);
        run(&json!({"name": "review", "description": "d", "input_schema": schema})).exits(code);
    }
    run(&json!({})).ok();
    run(&json!({"items": {"type": "Text"}})).refused(&["s.json", "at /items/type"]);
    run(&json!({"verdict": "approve"})).refused(&["s.json would accept any answer", "`verdict`"]);
}

#[test]
fn claude_gets_a_schema_natively_only_in_a_form_that_it_takes() {
    let world = World::new();
    world.recording("claude", "answer");
    let passed = |schema: Value| {
        world.file("s.json", schema.to_string());
        world.cmd("run --schema s.json go").spawn().wait();
        let call = world.calls().pop().unwrap();
        assert!(call.prompt.contains(&schema.to_string()));
        call.option("--json-schema").map(str::to_owned)
    };
    let draft = "https://json-schema.org/draft/2020-12/schema";
    assert_eq!(
        passed(json!({"$schema": draft, "type": "object"})).unwrap(),
        r#"{"type":"object"}"#
    );
    for inner in [json!({"prefixItems": [{}]}), json!({"items": {"x-order": 1}})] {
        assert_eq!(passed(json!({"type": "object", "properties": {"a": inner}})), None);
    }
}

#[test]
fn a_code_fence_around_a_task_file_is_no_task() {
    for inside in [
        r#"[{"task": "one"}, {"task": "two"}]"#,
        "- task: one\n- task: two",
        "id,task\na,one\nb,two",
        "one\ntwo",
    ] {
        let fenced = format!("\n```text\n{inside}\n```\n").replace('\n', "\r\n");
        assert_eq!(tasks("todo", fenced, None), ["one", "two"]);
    }
}
