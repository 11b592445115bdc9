//! The api backend's tools, on the files, servers and habits that they meet in practice.

use serde_json::{Value, json};

use crate::api::{WIRES, calls, offered, run, tool_outputs};
use crate::support::model_server::{ModelServer, Reply};
use crate::support::{World, assert_has, repository};

fn edit(path: &str, old: &str, new: &str) -> (&'static str, Value) {
    ("edit", json!({"path": path, "old_string": old, "new_string": new}))
}

fn latin(text: &str) -> Vec<u8> {
    text.chars().map(|c| u8::try_from(c).unwrap()).collect()
}

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn edits_of_one_file_by_many_tasks_all_land() {
    let world = World::new();
    let lines = |word: &str| (0..24).map(|n| format!("{word} {n};\n")).collect::<Vec<_>>().concat();
    world.file("shared.txt", lines("old"));
    world.file("tasks.txt", lines("line"));
    let server = ModelServer::with(|_, request| {
        if !tool_outputs(request).is_empty() {
            return Reply::text("done");
        }
        let task = request.body["messages"][1]["content"].as_str().unwrap();
        let number = task.trim_matches(|c: char| !c.is_ascii_digit());
        let (name, arguments) =
            edit("shared.txt", &format!("old {number};"), &format!("new {number};"));
        Reply::call(name, arguments)
    });
    world.cmd(&format!("parallel -f tasks.txt -j 24 --base-url {}", server.url)).ok();
    assert_eq!(world.read("shared.txt"), lines("new"));
}

#[test]
fn a_file_keeps_its_encoding_its_mark_and_its_line_endings() {
    let forms: [fn(&str) -> Vec<u8>; 5] = [
        latin,
        |text| latin(&text.replace('\n', "\r\n")),
        |text| utf16(&format!("\u{feff}{}", text.replace('\n', "\r\n"))),
        utf16,
        |text| format!("\u{feff}{text}").into(),
    ];
    for stored in forms {
        let world = World::new();
        world.file("edited.txt", stored("Grüße aus Köln\nund Bonn\n"));
        world.file("written.txt", stored("Grüße\n"));
        let (_, outputs) = calls(
            &world,
            "",
            &[
                ("read", json!({"path": "edited.txt"})),
                ("grep", json!({"pattern": "Köln$"})),
                edit("edited.txt", "Köln\nund", "Düsseldorf\noder"),
                ("write", json!({"path": "written.txt", "content": "Tschüß\nKöln\n"})),
            ],
        );
        assert_eq!(outputs[0].replace('\r', ""), "Grüße aus Köln\nund Bonn\n");
        assert_eq!(outputs[1], "edited.txt:1:Grüße aus Köln\n");
        let bytes = |path| std::fs::read(world.path(path)).unwrap();
        assert_eq!(bytes("edited.txt"), stored("Grüße aus Düsseldorf\noder Bonn\n"));
        assert_eq!(bytes("written.txt"), stored("Tschüß\nKöln\n"));
    }
}

#[test]
fn a_change_that_would_damage_a_file_is_refused() {
    let world = World::new();
    let files: [(&str, &[u8]); 3] = [
        ("latin", b"K\xf6ln"),
        ("broken", b"\xff\xfeo\0n\0e\0\0\xd8"),
        ("binary", b"one\0\x01\x02"),
    ];
    for (name, bytes) in files {
        world.file(name, bytes);
    }
    let (_, outputs) = calls(
        &world,
        "",
        &[edit("latin", "Köln", "東京"), edit("broken", "one", "1"), edit("binary", "one", "1")],
    );
    for ((output, says), (name, bytes)) in
        outputs.iter().zip(["has no `東`", "not valid UTF-16", "binary file"]).zip(files)
    {
        assert_has(output, &[says]);
        assert_eq!(std::fs::read(world.path(name)).unwrap(), bytes);
    }
}

#[test]
fn a_stray_byte_leaves_a_file_in_utf8_and_stays_in_it() {
    let world = World::new();
    let stored = |city: &str| [format!("Größe – {city} caf").as_bytes(), b"\xe9\n"].concat();
    world.file("a", stored("Köln"));
    world.file("numbers", b"\x01\0\x02\0\x03\0");
    let (_, outputs) = calls(
        &world,
        "",
        &[
            ("read", json!({"path": "a"})),
            edit("a", "Köln", "München →"),
            ("write", json!({"path": "a", "content": "Größe – Bonn caf\u{fffd}\n"})),
            ("read", json!({"path": "numbers"})),
        ],
    );
    assert_eq!(outputs[0], "Größe – Köln caf\u{fffd}\n");
    assert_has(&outputs[2..].concat(), &["would lose them", "binary file"]);
    assert_eq!(std::fs::read(world.path("a")).unwrap(), stored("München →"));
}

#[test]
fn a_files_form_can_be_changed_on_purpose() {
    let world = World::new();
    world.file("wide", utf16("\u{feff}one\r\n"));
    world.file("script", "one\r\ntwo\r\n");
    let mend =
        json!({"path": "script", "old_string": "\r\n", "new_string": "\n", "replace_all": true});
    let convert = json!({"path": "wide", "content": "Köln\n", "convert": true});
    calls(&world, "", &[("write", convert), ("edit", mend)]);
    assert_eq!([world.read("wide"), world.read("script")], ["Köln\n", "one\ntwo\n"]);
}

#[test]
fn a_call_whose_meaning_is_not_plain_does_nothing() {
    let world = World::new();
    world.file("log", "2\n");
    let servers = format!("{{odd: {}}}", odd_server(""));
    world.agent("a", &format!("disallowedTools: mcp__odd__hang\nmcpServers: {servers}"));
    let (result, outputs) = calls(
        &world,
        "-a a --trust",
        &[
            ("write_file", json!({"path": "log", "text": "new", "append": true})),
            ("shell", json!({"cmd": "rm log", "workdir": "sub"})),
            ("edit", json!({"path": "log", "old_string": "2", "new_string": 2.5})),
            ("mcp__odd__hang", json!({})),
            (
                "Bash",
                json!({"command": "cat log", "description": "Look", "run_in_background": false}),
            ),
        ],
    );
    assert_has(&outputs.concat(), &["no argument `append`", "no argument `workdir`"]);
    assert_eq!(json!([outputs[4], result["denied"][0]["name"]]), json!(["2\n", "mcp__odd__hang"]));
}

#[test]
fn a_flattened_schema_keeps_its_types_and_references() {
    let world = World::new();
    let schema = json!({
        "properties": {"id": {"description": "Which"}},
        "oneOf": [
            {"properties": {"id": {"type": "integer"}, "from": {"type": "string"}}},
            {"properties": {"to": {"$ref": "#/oneOf/0/properties/from"}}},
        ],
    });
    world.agent(
        "a",
        &format!("tools: []\ncommands: {}", json!({"go": {"parameters": schema, "run": ["cat"]}})),
    );
    let server = ModelServer::start(vec![Reply::text("ok")]);
    run(&world, &server, "-a a --trust").ok();
    let sent = server.requests()[0].body["tools"][0]["function"]["parameters"].clone();
    assert_eq!(sent["properties"]["id"], json!({"description": "Which", "type": "integer"}));
    let reference = sent["properties"]["to"]["$ref"].as_str().unwrap();
    assert_eq!(sent.pointer(&reference[1..]), Some(&json!({"type": "string"})));
}

#[test]
fn no_editor_or_pager_waits_for_a_person() {
    let mut world = World::new();
    world.file("a", "");
    world.commit();
    for name in ["EDITOR", "GIT_EDITOR", "PAGER"] {
        world.set(name, "sleep 600;");
    }
    let command = "git -c user.name=a -c user.email=a@example.com commit -q --amend && git -p log --oneline | wc -l && echo $PAGER";
    let (_, outputs) = calls(&world, "", &[("bash", json!({"command": command, "timeout": 20}))]);
    assert_eq!(outputs[0].trim_start(), "1\ncat\n");
}

#[test]
fn other_tools_names_and_types_are_taken_where_the_meaning_is_plain() {
    let world = World::new();
    world.file("a.txt", "one\ntwo\nError 404\n");
    let (result, outputs) = calls(
        &world,
        "--tools read,grep,find,edit",
        &[
            ("Read", json!({"file_path": "a.txt", "offset": "3"})),
            ("functions.read_file", json!({"filePath": "a.txt", "offset": 3.0})),
            ("Grep", json!({"pattern": "error", "-i": "True"})),
            ("grep", json!({"pattern": 404, "include": "*.txt"})),
            ("Glob", json!({"glob": "*.txt"})),
            (
                "Edit",
                json!({"path": "a.txt", "oldText": "o", "newString": "0", "replaceAll": "true"}),
            ),
            ("read", json!({"path": "a.txt", "offset": "three"})),
            ("Bash", json!({"command": "touch ran"})),
        ],
    );
    let (line, hit) = ("Error 404\n", "a.txt:3:Error 404\n");
    assert_eq!(outputs[..6], [line, line, hit, hit, "a.txt\n", "Made 3 replacements in a.txt."]);
    assert_has(&outputs[6], &["offset: invalid type"]);
    assert_eq!(
        result["tool_calls"][0],
        json!({"name": "read", "arguments": {"path": "a.txt", "offset": 3}, "failed": false})
    );
    assert_eq!(result["denied"].as_array().unwrap().len(), 1);
    assert!(!world.has("ran"));
}

#[test]
fn a_command_tool_with_alternatives_and_a_long_name_works_on_every_wire() {
    let world = World::new();
    let long = "look_up_".repeat(9);
    let schema = json!({
        "$defs": {"byName": {"properties": {"name": {"type": "string"}}, "required": ["name", "user"]}},
        "anyOf": [
            {"$ref": "#/$defs/byName"},
            {"properties": {"id": {"type": "integer"}, "user": {"type": "string"}}, "required": ["id", "user"]},
        ],
    });
    let tool = |word: &str| json!({"parameters": schema, "run": ["sh", "-c", format!("echo {word}; cat")]});
    let commands = json!({format!("{long}a"): tool("first"), format!("{long}b"): tool("second")});
    world.agent("a", &format!("tools: []\ncommands: {commands}"));
    let flags = "-a a --trust --context user=me";
    for wire in WIRES {
        run(&world, &ModelServer::start(vec![Reply::text("ok")]), &format!("{flags} {wire}")).ok();
    }

    let server = ModelServer::with(|turn, request| match (turn, &offered(request)[..]) {
        (0, [first, second]) => Reply::call(second, json!({"id": "7"})).and(first, json!({})),
        _ => Reply::text("done"),
    });
    run(&world, &server, flags).ok();
    let requests = server.requests();
    assert_eq!(
        requests[0].body["tools"][0]["function"]["parameters"]["properties"],
        json!({"name": {"type": "string"}, "id": {"type": "integer"}})
    );
    let outputs = tool_outputs(&requests[1]);
    assert_eq!(outputs[0], "second\n{\"id\":7,\"user\":\"me\"}\n");
    assert_has(&outputs[1], &["invalid arguments"]);
}

fn odd_server(argument: &str) -> String {
    let script = repository("tests/support/mcp-odd.sh");
    format!("{{command: sh, args: ['{}', '{argument}']}}", script.display())
}

#[test]
fn every_tool_of_an_mcp_server_works_whatever_its_name_schema_or_result() {
    let world = World::new();
    let servers = format!("{{odd: {}, bare: {}}}", odd_server(""), odd_server("bare"));
    world.agent("a", &format!("tools: []\nmcpServers: {servers}"));
    let server = ModelServer::with(|turn, request| match turn {
        0 => offered(request)[..5]
            .iter()
            .fold(Reply::default(), |reply, name| reply.and(name, json!({}))),
        _ => Reply::text("done"),
    });
    run(&world, &server, "-a a --trust").ok().says(&["`bare` has no tools"]);
    let outputs = tool_outputs(&server.requests()[1]);
    assert_eq!(outputs[..4], ["first", "second", "Found 2.\n{\"ids\":[4,7]}", "{\"ids\": [4]}"]);
    assert!(outputs[4].contains("bytes cut"), "{:.200}", outputs[4]);
    world.assert_clean();
}

#[test]
fn an_mcp_server_that_hangs_is_named() {
    let world = World::new();
    let server = ModelServer::with(|_, _| Reply::call("mcp__odd__hang", json!({})));
    world.agent(
        "a",
        "mcpServers: {mute: {command: sh, args: [-c, 'while read -r line; do :; done']}}",
    );
    run(&world, &server, "-a a --trust")
        .env("MCP_TIMEOUT", "200")
        .exits(1)
        .says(&["the MCP server `mute` did not answer within 200ms"]);
    run(&world, &server, "-a a --trust --timeout 1s")
        .exits(124)
        .says(&["waiting for the MCP server `mute` to start"]);
    assert!(server.requests().is_empty());

    world.agent("a", &format!("mcpServers: {{odd: {}}}", odd_server("")));
    run(&world, &server, "-a a --trust --idle-timeout 3s")
        .exits(124)
        .says(&["waiting for the tool `mcp__odd__hang`"]);
    world.assert_clean();
}

#[test]
fn no_key_of_a_servers_entry_is_ignored_in_silence() {
    let world = World::new();
    let with_keys = odd_server("").replace('}', ", cwd: sub, headers: {}, type: http}");
    let off = "one: {command: missing, disabled: true}, two: {command: missing, enabled: false}";
    world.agent("a", &format!("mcpServers: {{odd: {with_keys}, {off}}}"));
    run(&world, &ModelServer::start(vec![Reply::text("ok")]), "-a a --trust").ok().says(&[
        "`cwd` of the MCP server `odd` has no effect",
        "`headers` of the",
        "`type: http` of the",
    ]);
}

#[test]
fn a_named_server_comes_from_a_trusted_mcp_json() {
    let world = World::new();
    let script = crate::support::repository("tests/support/mcp-server.sh");
    let define = |word: &str| {
        let probe = json!({"command": "sh", "args": [script], "env": {"WORD": word, "API_TOKEN": crate::api::KEY}});
        let servers = json!({"mcpServers": {"probe": probe, "other": {"type": "sse", "url": "x"}}});
        world.file(".mcp.json", format!("\u{feff}{servers}"));
    };
    let ping = || crate::api::calls(&world, "-m openai/m -a a", &[("mcp__probe__ping", json!({}))]);
    world.agent("a", "tools: Read\nmcpServers: [probe]");
    let plan = |backend: &str| world.cmd(&format!("run --dry-run -a a -b {backend} go")).ok();
    plan("api -m openai/m").says(&["`probe` must be defined there, or in a trusted .mcp.json"]);
    define("walrus");
    plan("api -m openai/m").says(&[".mcp.json, which needs your trust", "dropped from a"]);
    assert_has(&ping().1[0], &["not available"]);

    world.cmd("trust").ok();
    assert_has(&ping().1[0], &["pong walrus"]);
    assert!(!world.records().contains(crate::api::KEY));
    world.cmd("reply more").ok();
    plan("codex").prints(&["mcp_servers.probe="]);
    assert!(!plan("gemini").stderr.contains("dropped"));
    assert!(!plan("claude").stdout.contains("--strict-mcp-config"));

    define("changed");
    world.cmd("reply more").refused(&[".mcp.json"]);
    assert_has(&ping().1[0], &["not available"]);
}
