use serde_json::{Value, json};

use crate::support::{World, assert_has, files_below};

const BATCH: &str = "parallel -b echo --format json";

#[test]
fn rows_read_the_same_however_they_were_saved() {
    let world = World::new();
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    for (name, bytes) in [
        ("a.csv", "path,note\ncafé.rs,\"a, b\"\nb.rs,c\n".as_bytes().to_vec()),
        ("a.csv", "\u{feff}PATH;Note\r\n;\r\ncafé.rs;a, b\r\n\r\nb.rs;c\r\n".into()),
        ("a.csv", "Files by path, 2026\n\npath\nsep=;\n Path ; note ;\ncafé.rs; a, b ;\nb.rs;c;\n".into()),
        ("a.csv", b"path,note\rcaf\xe9.rs,\"a, b\"\rb.rs,c".to_vec()),
        ("a.txt", utf16("\u{feff}path\tnote\r\ncafé.rs\ta, b\r\nb.rs\tc\r\n")),
        ("a.tsv", utf16("note\tpath\na, b\tcafé.rs\nc\tb.rs\n")),
        ("a.jsonl", "{\"path\":\"café.rs\",\"note\":\"a, b\"}\r\n\r\n{\"Path\":\"b.rs\",\"note\":\"c\"}".into()),
        ("a.JSON", "\u{feff}[{\"path\":\"café.rs\",\"note\":\"a, b\"}, {\"path\":\"b.rs\",\"note\":\"c\"}]".into()),
        ("a.yml", "# files\n- path: café.rs\n  note: a, b\n- {path: b.rs, note: c}\n".into()),
    ] {
        world.file(name, &bytes);
        for file in [name, "-"] {
            let output = world.cmd(&format!("{BATCH} --template '{{path}}|{{note}}' -f {file}")).stdin(&bytes).ok();
            assert_eq!(output.column("/output"), ["café.rs|a, b", "b.rs|c"], "{}", String::from_utf8_lossy(&bytes));
        }
    }
}

#[test]
fn plain_lines_are_items_or_tasks_and_data_is_never_scanned() {
    let world = World::new();
    let template = r#"--template 'Review {item} as {"a":1} {{item}} {{name}} { x }'"#;
    let output = world
        .cmd(&format!("{BATCH} -a reviewer -f - {template}"))
        .stdin("[id].tsx\n\na,b <previous> {item}\n")
        .ok();
    assert_eq!(
        output.column("/output"),
        ["[id].tsx", "a,b <previous> {item}"]
            .map(|item| format!(r#"Review {item} as {{"a":1}} {{item}} {{name}} {{ x }}"#))
    );
    assert_eq!(output.column("/agent"), ["reviewer", "reviewer"]);
    assert_eq!(
        world.cmd(BATCH).arg("-f-").stdin("first, task\nsecond\n").ok().column("/output"),
        ["first, task", "second"]
    );

    world.file("tasks.csv", "Agent,Task,Timeout,Owner\nscout,\"two\nlines\",,me\n,plain,1m,\n");
    let output = world.cmd(BATCH).arg("-ftasks.csv").ok().says(&["`Owner` is no task setting"]);
    assert_eq!(
        json!([output.column("/agent"), output.column("/output")]),
        json!([["scout", null], ["two\nlines", "plain"]])
    );
}

#[test]
fn data_reaches_the_task_as_it_was_typed() {
    let world = World::new();
    for (text, template, task) in [
        ("v,Size (KB)\n1.10, \"x, y\"\n", "{v} {Size (KB)}", "1.10 x, y"),
        ("v,Sprint 12\n\nn,v\n1,2\n", "{v}", "2"),
        (
            "{\"v\": 1.10, \"n\": 12345678901234567890123}",
            "{v} {n}",
            "1.10 12345678901234567890123",
        ),
        ("- {v: 1.10, n: 0x1F}", "{v} {n}", "1.10 0x1F"),
        ("\"caf\\303\\251.rs\"\n", "{item}", "café.rs"),
        ("two\nlines\0", "{item}", "two\nlines"),
    ] {
        assert_eq!(
            world
                .cmd(BATCH)
                .arg("-f-")
                .arg("--template")
                .arg(template)
                .stdin(text)
                .ok()
                .column("/output"),
            [task]
        );
    }
}

#[test]
fn what_is_ambiguous_is_refused_with_its_cause() {
    let world = World::with_pi("answer ok");
    for (name, text, template, cause) in [
        (
            "a.csv",
            "path,n\na,1\n",
            "{paht}",
            "matches no column of a.csv, which has: path, n\nhint: Did you mean `path`",
        ),
        ("a.csv", "path,n\na,1\n\nb,c,2\n", "{path}", "a.csv:4: this row has 3 cells"),
        ("a.csv", "path,n\n\"a,1\nb,2\n", "{path}", "a.csv:2: a quoted cell is not closed"),
        ("a.csv", "path,Path\na,b\n", "{path}", "several columns"),
        ("a.csv", "path,n\n,1\n", "{path}", "`path` is empty"),
        ("a.csv", "File,Type\na,code\nb,path\nc,doc\n", "{path}", "which has: File, Type"),
        ("a.csv", "path,\na, and b\n", "{path}", "a.csv:2: this row has 2 cells"),
        ("a.csv", "path,n\n", "{path}", "no tasks"),
        ("a.csv", "PK\u{3}\u{4}\0\0", "{path}", "not a text file"),
        ("a.jsonl", "{\"path\":\"a\"}\n{\"file\":\"b\"}\n", "{path}", "a.jsonl:2: entry 2"),
        ("a.jsonl", "{\"path\":\"a\"}\n{path}\n", "{path}", "a.jsonl:2: this is not valid JSON"),
        ("list", "a\nb\n", "{path}", "{path} matches no column"),
        ("list", "a\nb\n", "same", "no placeholder"),
    ] {
        world.file(name, text);
        world.cmd(&format!("parallel -f {name} --template {template}")).refused(&[cause]);
    }
    world.cmd("parallel -f - --template {item} --skip-empty").ok();
    assert!(world.calls().is_empty());
}

#[test]
fn four_shards_merged_equal_one_run() {
    let world =
        World::with_pi("[ \"$task\" = 5 ] && fail '400 no' && exit; answer \"about $task\"");
    let comparable = |mut document: Value| {
        document["run_id"].take();
        document["results"]
            .as_array_mut()
            .unwrap()
            .iter_mut()
            .for_each(|result| drop(result["duration_ms"].take()));
        document
    };
    for (tasks, code) in [("1\n2\n3\n", 0), ("1\n2\n3\n4\n5\n6\n7\n8\n9\n", 1)] {
        world.file("tasks", tasks);
        for shard in 1..=4 {
            let format = if shard == 2 { "jsonl" } else { "json" };
            world.file(
                &format!("{shard}.json"),
                world
                    .cmd(&format!("parallel -f tasks --shard {shard}/4 --format {format}"))
                    .spawn()
                    .wait()
                    .stdout,
            );
        }
        let whole = |format: &str| world.cmd("parallel -f tasks --format").arg(format).exits(code);
        let merged = |format: &str| {
            world.cmd("runs merge 3.json 1.json 4.json 2.json --format").arg(format).exits(code)
        };
        assert_eq!(comparable(merged("json").json()), comparable(whole("json").json()));
        assert_eq!(merged("text").stdout, whole("text").stdout);
    }
    world.cmd("runs merge 1.json 2.json 4.json").refused(&["shard 3/4 is missing"]);
    world.cmd("runs merge 1.json 2.json 3.json 4.json 2.json").refused(&["shard 2/4 is repeated"]);
    world.file("tasks", "a\nb\nc\nd\ne\nf\ng\nh\ni\n");
    world.sh("subagent parallel -f tasks --shard 4/4 --format json >4.json; subagent runs merge ?.json").refused(&["different batches"]);
    world.cmd("parallel -f tasks --shard 0/4").refused(&["from 1 to N"]);
}

#[test]
fn reports_keep_an_agents_text_as_text() {
    let world = World::with_pi(
        r#"[ "$task" = bad ] && fail '400 <b>&' && exit
        message stop '{"type":"text","text":"]]></system-out> \u0000\u001b ```` <img src=x>\n# Fake"}'"#,
    );
    world.file(
        "tasks.yaml",
        "- {id: ../up, description: 'a | <b>', task: good}\n- {id: Up, task: good}\n- {task: bad}",
    );
    world.cmd("parallel -f tasks.yaml --junit tasks.yaml/x.xml").refused(&["cannot write"]);
    assert!(world.calls().is_empty());
    world.cmd("parallel -f tasks.yaml --junit out/report.xml --summary out/summary.md --output-dir answers").exits(1);

    let xml = world.read("out/report.xml");
    assert_has(
        &xml,
        &["tests=\"3\"", "failures=\"1\"", "]]&gt;&lt;/system-out&gt;", "400 &lt;b&gt;&amp;"],
    );
    assert!(!xml.contains(['\0', '\x1b']));
    let markdown = world.read("out/summary.md");
    let events: Vec<_> = pulldown_cmark::Parser::new(&markdown).collect();
    assert!(!events.iter().any(|event| matches!(
        event,
        pulldown_cmark::Event::Html(_) | pulldown_cmark::Event::InlineHtml(_)
    )));
    assert_has(&markdown, &["parallel 2/3 tasks", "a \\| &lt;b&gt;", "\n> #### Fake\n"]);
    assert_eq!(
        files_below(&world.path("answers")),
        ["answers/Up_.md", "answers/up.md"].map(|path| world.path(path))
    );
    assert!(world.read("answers/up.md").starts_with("]]></system-out> \0"));
}

#[test]
fn a_column_that_is_run_is_named_before_anything_starts() {
    let world = World::new();
    world.file("todo.csv", "Task,Check\none,true\ntwo,\nthree,x\n");
    for mode in ["parallel", "chain"] {
        let said = world.cmd(&format!("{mode} -b echo -f todo.csv")).exits(1).stderr;
        assert_has(
            said.lines().next().unwrap(),
            &["column `Check` is run as a shell command: `true`, `x`"],
        );
    }
}

#[test]
fn the_summary_shows_an_answers_markdown_without_its_links_or_tags() {
    let world = World::new();
    let answer = "## Findings\n\n1. **Bad** `a < b` in [a.rs](http://x/a), @bob\n   - ![i](u) <img src=x>\n\n```rs\nlet a;\n```\n\n| a | b |\n|-|-|\n| `x\\|y` | z |";
    world.cmd("run -b echo --summary out.md").stdin(answer).ok();
    let quoted: Vec<_> = world
        .read("out.md")
        .lines()
        .filter_map(|it| it.strip_prefix("> "))
        .map(|it| it.trim_end().to_owned())
        .collect();
    let expected = "#### Findings\n\n1. **Bad** `a < b` in a.rs (http://x/a), \\@bob\n\n   - i (u) &lt;img src=x&gt;\n\n```text\nlet a;\n```\n\n| a | b |\n|---|---|\n| x\\|y | z |";
    assert_eq!(quoted.join("\n"), expected);
}
