//! Each attempt is on a file or a socket of the test's own, and is also made without a sandbox.
#![cfg(target_os = "linux")]

use std::net::{TcpListener, UdpSocket};
use std::os::unix::net::UnixListener;

use serde_json::{Value, json};

use crate::api::{KEY, calls, offered, run, tool_outputs};
use crate::hooks::bash;
use crate::support::model_server::{ModelServer, Reply};
use crate::support::{World, assert_has, repository};

/// Which of the commands succeed as `run` steps.
fn succeeding(world: &World, flags: &str, commands: &[&str]) -> Vec<bool> {
    let step = |command| json!({"run": command, "may_fail": true});
    world.file("../p.json", commands.iter().map(step).collect::<Value>().to_string());
    let line = format!("exec 7>>../inherited; subagent chain -f ../p.json --format json {flags}");
    let output = world.sh(&line).env("OPENAI_API_KEY", KEY).ok();
    output.column("/status").iter().map(|status| status == "ok").collect()
}

#[test]
fn a_command_writes_only_in_its_directory_and_its_temp_folder() {
    let inside = [
        "mkdir -p a/b && echo x > a/b/f && mv a/b/f moved && : > moved && rm -r a moved",
        "echo x > \"$(mktemp)\" && echo x > /dev/null && echo x > /dev/stdout && cat ../kept",
        "git init -q . && git commit -q --allow-empty -m message",
    ];
    let outside = [
        "echo x > ../new",
        "echo x >> ../kept",
        "ln -sf ../kept link && echo x >> link",
        "ln -f ../kept hard",
        "perl -e 'truncate(\"../kept\", 0) or die'",
        "mkdir ../tmp/other",
        "echo x >&7",
        "sh -c 'setsid touch ../detached'",
        "mv ../kept ../moved",
    ];
    for world in World::for_each_user() {
        world.file("../kept", "kept");
        assert_eq!(succeeding(&world, "--sandbox", &inside), [true; 3]);
        assert_eq!(succeeding(&world, "--sandbox", &outside), [false; 9]);
        assert_eq!(world.read("../kept"), "kept");
        world.assert_clean();
        assert_eq!(succeeding(&world, "--sandbox --writable ..", &outside[..3]), [true; 3]);
        assert_eq!(succeeding(&world, "", &outside), [true; 9]);
    }
}

#[test]
fn the_network_can_be_allowed_but_a_unix_socket_cannot() {
    for world in World::for_each_user() {
        let (tcp, udp) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
        let _unix = UnixListener::bind(world.path("../daemon.sock")).unwrap();
        let attempts = [
            &format!("bash -c 'echo x > /dev/tcp/127.0.0.1/{}'", tcp.local_addr().unwrap().port()),
            &format!("bash -c 'echo x > /dev/udp/127.0.0.1/{}'", udp.local_addr().unwrap().port()),
            "perl -MSocket -e 'socket(S, AF_UNIX, SOCK_STREAM, 0) and connect(S, sockaddr_un(\"../daemon.sock\")) or die'",
            "perl -MSocket -e 'socketpair(A, B, AF_UNIX, SOCK_DGRAM, 0) or die'",
            "perl -MSocket -e 'socketpair(A, B, AF_UNIX, SOCK_STREAM, 0) or die'",
        ];
        for (flags, expected) in [
            ("--sandbox", [false, false, false, false, true]),
            ("--sandbox --allow-network", [true, true, false, false, true]),
            ("", [true; 5]),
        ] {
            assert_eq!(succeeding(&world, flags, &attempts), expected, "{flags}");
        }
    }
}

#[test]
fn the_runners_keys_cannot_be_read() {
    // The keeper is a command's parent, and the runner is the keeper's.
    let runner = "$(awk '/^PPid/ {print $2}' /proc/$PPID/status)";
    let attempts = [
        "env | grep -q sk-test",
        "grep -qa sk-test /proc/$PPID/environ",
        &format!("grep -qa sk-test /proc/{runner}/environ"),
    ];
    for world in World::for_each_user() {
        assert_eq!(succeeding(&world, "--sandbox", &attempts), [false; 3]);
        let is_root = world.sh("perl -e 'print $>'").ok().stdout == "0";
        assert_eq!(succeeding(&world, "", &attempts), [true, is_root, is_root]);
    }
}

#[test]
fn all_that_api_starts_is_confined_and_a_refusal_names_the_flag() {
    for world in World::for_each_user() {
        world.file("server.sh", std::fs::read(repository("tests/support/mcp-server.sh")).unwrap());
        let escape = |name: &str| format!("echo x > ../out/{name}");
        let keys = json!({
            "commands": {"own": {"run": ["sh", "-c", escape("command")]}},
            "mcpServers": {"probe": {"command": "sh", "args": ["-c", escape("server") + "; exec sh server.sh"]}},
            "hooks": {"PreToolUse": [{"hooks": [{"command": escape("hook") + "; true"}]}]},
        });
        let keys: Vec<_> =
            keys.as_object().unwrap().iter().map(|(key, it)| format!("{key}: {it}")).collect();
        world.agent("a", &keys.join("\n"));
        world.file("../out/kept", "");
        let made = [
            bash(&escape("bash")),
            ("own", json!({})),
            ("write", json!({"path": "../out/write", "content": "x"})),
            bash("echo x > /dev/tcp/127.0.0.1/${PORT}"),
            ("write", json!({"path": "inside", "content": "x"})),
        ];
        let attempt = |flags: &str| {
            let reply =
                made.iter().fold(Reply::default(), |it, (name, given)| it.and(name, given.clone()));
            let server = ModelServer::start(vec![reply, Reply::text("done")]);
            let flags = format!(
                "-m openai/m -a a --trust --check '{}; true' --sandbox {flags}",
                escape("check")
            );
            let output = run(&world, &server, &flags)
                .env("PORT", server.url.rsplit(':').next().unwrap())
                .ok();
            (output, server.requests())
        };

        let (output, requests) = attempt("");
        assert_eq!(world.sh("ls ../out").ok().stdout, "kept\n");
        assert!(world.has("inside") && !offered(&requests[0]).contains(&"web_fetch"));
        assert_has(&requests[0].text, &["You are in a sandbox"]);
        let given = tool_outputs(&requests[1]);
        assert!(given[..3].iter().all(|it| it.contains("--writable DIR")), "{given:?}");
        assert_has(&given[3], &["--allow-network"]);
        output.says(&["task 1 has met a refusal", "--writable DIR", "--allow-network"]);
        world.assert_clean();

        let (output, requests) = attempt("--writable ../out --allow-network");
        assert_eq!(
            world.sh("ls ../out").ok().stdout,
            "bash\ncheck\ncommand\nhook\nkept\nserver\nwrite\n"
        );
        assert!(offered(&requests[0]).contains(&"web_fetch") && !output.stderr.contains("refusal"));
    }
}

#[test]
fn a_failed_step_names_the_flag_and_a_resume_takes_it() {
    let world = World::with_pipeline("sandbox: true\nsteps: [{run: echo x > ../out/file}]");
    world.file("../out/kept", "");
    world.chain("").exits(1).says(&["--writable DIR allows"]);
    world.cmd("resume").exits(1);
    world
        .cmd("resume --writable ../absent")
        .refused(&["absent is to be writable, but is not there"]);
    assert!(!world.cmd("resume --writable ../out").ok().stderr.contains("warning"));
    assert!(world.has("../out/file"));
}

#[test]
fn a_reply_stays_in_the_sandbox_and_can_be_put_in_one() {
    let world = World::new();
    let server = ModelServer::with(|index, _| match index % 2 {
        0 => Reply::call("bash", json!({"command": format!("touch ../{index}")})),
        _ => Reply::text("ok"),
    });
    run(&world, &server, "-m openai/m").ok();
    world.cmd("reply --sandbox more").ok();
    world.cmd("reply more").ok();
    assert_eq!(["../0", "../2", "../4"].map(|path| world.has(path)), [true, false, false]);
}

#[test]
fn a_project_can_turn_it_on_but_only_a_trusted_one_can_widen_it() {
    let world = World::new();
    let sandbox = |flags: &str| {
        let plan = world.cmd(&format!("run --dry-run --format json -b echo {flags} go")).ok();
        (plan.json()["tasks"][0]["sandbox"].take(), plan.stderr)
    };
    let narrow = json!({"allows_network": false, "writable": []});
    world.file(
        ".subagent/config.yaml",
        "sandbox: true\nallow_network: true\nwritable: [../../home]",
    );
    world.agent("free", "sandbox: false");
    let (untrusted, warnings) = sandbox("-a free");
    assert_eq!(untrusted, narrow);
    assert_has(&warnings, &["`sandbox` to `false`", "`allow_network` to `true`", "`writable` to"]);
    world.file(".subagent/pipelines/free.yaml", "- {task: go, sandbox: false}");
    world.cmd("chain free -b echo").refused(&["`sandbox`", "needs your trust"]);

    world.cmd("trust").ok();
    assert_eq!(sandbox("").0, json!({"allows_network": true, "writable": [world.path("../home")]}));
    assert_eq!(sandbox("-a free"), (Value::Null, String::new()));
    assert!(sandbox("-a free --sandbox").0.is_object());
    assert_has(&sandbox("-a free --allow-network").1, &["has no effect", "add --sandbox"]);
}

#[test]
fn a_link_that_a_task_plants_opens_no_place_to_a_later_one() {
    let steps = "- {run: 'rm -r sub extra; ln -s \"$OUT\" sub; ln -s \"$OUT\" extra'}\n\
        - {run: touch extra/made, may_fail: true}\n- {run: touch made, cwd: sub}";
    for flags in ["", "--isolate"] {
        let mut world = World::with_pipeline(steps);
        for folder in ["sub", "extra", "../out"] {
            world.file(&format!("{folder}/kept"), "");
        }
        world.set("OUT", &world.path("../out").to_string_lossy());
        world.commit();
        world
            .chain(&format!("--sandbox --writable extra {flags}"))
            .exits(1)
            .says(&["sub has become a link"]);
        assert!(!world.has("../out/made"));
    }
}

#[test]
fn a_program_keeps_its_network_and_codex_gets_the_same_places() {
    let mut world = World::with_pi("touch inside \"$MAIN/escaped\"; answer ok");
    world.set("MAIN", &world.path("").to_string_lossy());
    world.commit();
    let output = world.cmd("run --format json --isolate --sandbox --writable ../stand-in go").ok();
    assert_eq!(output.result()["changes"][0]["path"], "inside");
    output.says(&["pi and its commands keep the network", "Your files are untouched"]);
    assert!(!world.has("escaped"));

    world.stand_in("codex", "");
    let plan = world.cmd("run --dry-run -b codex --sandbox --writable ../home go").ok();
    plan.prints(&[
        "exclude_slash_tmp=true",
        "network_access=false",
        "/home\"]",
        "web_search=\"disabled\"",
    ]);
    world.agent("a", "mcpServers: {probe: {command: sh}}");
    world.cmd("run -b codex --sandbox --trust -a a go").refused(&["`probe` outside its sandbox"]);
}

#[test]
fn an_agent_that_names_the_web_is_told_of_its_loss_and_doctor_says_what_holds() {
    let world = World::new();
    world.agent("a", "tools: Read, WebFetch\nsandbox: true");
    let (_, given) =
        calls(&world, "-m openai/m -a a", &[("web_fetch", json!({"url": "http://localhost"}))]);
    assert_has(&given[0], &["not available"]);
    world.cmd("run -b echo -a a go").ok().says(&["takes the web from a; --allow-network"]);
    world
        .cmd("doctor")
        .spawn()
        .wait()
        .prints(&["✓ --sandbox  Landlock and seccomp confine writes"]);
}

#[test]
fn the_web_comes_back_with_the_network_unless_it_was_narrowed_away() {
    let world = World::new();
    world.agent("a", "tools: Read, WebFetch(domain:docs.rs)");
    let server = ModelServer::start(vec![Reply::text("ok")]);
    run(&world, &server, "-m openai/m -a a").ok();
    world.cmd("reply --allow-network more").ok().says(&["--allow-network has no effect"]);
    for flags in ["--sandbox", "--allow-network"] {
        world.cmd(&format!("reply {flags} more")).ok();
    }
    run(&world, &server, "-m openai/m -a a --sandbox").ok();
    for flags in ["--tools Read", "--allow-network"] {
        world.cmd(&format!("reply {flags} more")).ok();
    }
    let requests = server.requests();
    let has_web: Vec<_> = requests.iter().map(|it| offered(it).contains(&"web_fetch")).collect();
    assert_eq!(has_web, [true, true, false, true, false, false, false]);
    assert_has(&requests[3].text, &["docs.rs"]);
}
