//! Keys stay out of files, and what is no key stays as it is.

use serde_json::json;

use crate::support::git::User;
use crate::support::model_server::{ModelServer, Reply};
use crate::support::{World, assert_has, files_below};

const REPORTS: &str = "--junit ../out/junit.xml --summary ../out/summary.md --output-dir ../out";

fn reports(world: &World) -> Vec<String> {
    let read = |path| std::fs::read_to_string(path).unwrap();
    files_below(&world.path("../out")).into_iter().map(read).collect()
}

#[test]
fn a_password_that_is_a_word_is_not_masked() {
    let mut world = World::with_pi(
        "mkdir -p postgres; echo postgres >postgres/pool.rs; answer 'See postgres/pool.rs'",
    );
    world.set("POSTGRES_PASSWORD", "postgres");
    world.set("DATABASE_URL", "postgres://postgres:postgres@localhost/db");
    world.commit();
    let check = "--check-rounds 1 --check 'echo postgres/pool.rs:1; ! mkdir $STAND_IN/checked'";
    world.cmd(&format!("run --isolate {REPORTS} {check} go")).ok();
    assert_has(&world.calls()[1].stdin, &["postgres/pool.rs:1"]);
    assert!(reports(&world).iter().all(|report| report.contains("See postgres/pool.rs")));
    world.sh("subagent runs diff | git apply").ok();
    assert_eq!(world.read("postgres/pool.rs"), "postgres\n");
    assert!(!world.records().contains("redacted"));
}

#[test]
fn no_file_holds_a_key_in_any_form() {
    let mut world = World::with_pi(
        r#"printf '%s\n' "$SIGNING_KEY" >key.pem
        [ "$task" = bad ] && fail "400 $OPENAI_API_KEY" && exit
        answer "$OPENAI_API_KEY $DATABASE_URL $task""#,
    );
    // Reports escape `_`, `&` and `<`.
    world.set("OPENAI_API_KEY", "sk_Tangerine&<1");
    world.set("DATABASE_URL", "postgres://app:Tangerine2@localhost/db");
    world.set("SIGNING_KEY", "-----BEGIN KEY-----\nTangerine3\nTangerine4\n-----END KEY-----");
    world.agent("a", "mcpServers: {db: {command: sh, args: ['pg://u:Tangerine5@h'], env: {URL: 'pg://u:Tangerine6@h'}}}\ncommands: {c: {run: [sh, 'pg://u:Tangerine7@h']}}");
    world.commit();
    world.file("../tasks.yaml", "- {task: good, description: sk_Tangerine&<1}\n- task: bad");
    let run =
        format!("parallel -b pi -a a --trust --isolate --keep-raw -f ../tasks.yaml {REPORTS}");
    world.cmd(&run).exits(1).prints(&["sk_Tangerine&<1 postgres://app:Tangerine2@localhost/db"]);
    assert_eq!(
        world.read("../out/1.md"),
        "[redacted:OPENAI_API_KEY] postgres://app:[redacted:DATABASE_URL:password]@localhost/db good"
    );
    assert_eq!(reports(&world).len(), 3);
    for text in reports(&world).into_iter().chain([world.records()]) {
        assert!(!text.contains("Tangerine"), "{text}");
    }
    world.cmd("resume").env("DATABASE_URL", "").refused(&["set DATABASE_URL again"]);
    world.cmd("resume").exits(1).prints(&["app:Tangerine2@"]);
    world.cmd("runs apply").ok();
    assert_has(&world.read("key.pem"), &["-\nTangerine3\nTangerine4\n-"]);
}

#[test]
fn no_cut_leaves_a_part_of_a_key() {
    // At one of these offsets, a cut at any length falls inside a key.
    let mut world = World::with_pi(
        r#"keys=${task%%[!aes]*}$(for n in $(seq 2000); do printf ' %s' "$MY_KEY"; done)
        case $task in
            e*) fail "400 $keys" ;;
            s*) echo "$keys $task" >&2; exit 1 ;;
            *) answer "{\"$MY_KEY\": \"$keys\"}" ;;
        esac"#,
    );
    world.set("MY_KEY", "Tangerine-0123456789-0123456789-Mandarin");
    world.file("list.json", r#"{"type": "array"}"#);
    world.file("any.json", r#"{"type": "object"}"#);
    for flags in ["--schema list.json", "--schema any.json --check 'cat; false'"] {
        let tasks = ["e", "s", "a"].map(|task| format!("{task}\n{}\n", task.repeat(20))).concat();
        world.cmd(&format!("parallel -f - {flags} {REPORTS}")).stdin(tasks).exits(1);
        for text in reports(&world).into_iter().chain([world.records()]) {
            assert!(!text.contains("Tangerine") && !text.contains("Mandarin"), "{flags}");
        }
    }
}

#[test]
fn a_key_is_found_inside_a_variable_and_a_name_or_a_path_is_none() {
    for (name, value, shown) in [
        ("AWS_SECRET_ACCESS_KEY", "/Tangerine/K7+x", "[redacted:AWS_SECRET_ACCESS_KEY]"),
        ("ANTHROPIC_CUSTOM_HEADERS", "A: b\nX-Key: Tangerine", "X-Key: [redacted:"),
        ("OTEL_HEADERS", "a=b,authorization=Bearer Tangerine", "=Bearer [redacted:"),
        ("REMOTE", "https://ghp_Tangerine0123456789@example.com", "]@example.com"),
        ("DB", "pg://app:Tange/rine@db/main", "pg://app:[redacted:DB:password]@db/main"),
        ("REMOTE", "https://first.last@example.com", "first.last"),
        ("INDEX", "https://example.com:8080/some/tool@2", "8080/some/tool"),
        ("SSH_KEY", "/etc/ssh/deploy", "/etc/ssh/deploy"),
    ] {
        let mut world = World::new();
        world.set(name, value);
        world.cmd("run -b echo --output-dir out").arg(value).ok();
        assert_has(&world.read("out/1.md"), &[shown]);
    }
}

#[test]
fn a_mask_never_breaks_a_patch() {
    let mut world = User::Plain.shell_world();
    world.set("OLD_KEY", "sk-old-0123456789");
    world.set("NEW_KEY", "sk-new-0123456789");
    // A variable that names another puts a mask inside a mask.
    world.set("KEY_VARIABLE", "d:NEW_KEY]");
    world.file("settings", "key=sk-old-0123456789\n");
    world.commit();
    world.cmd("run --isolate 'echo more >>settings'").ok();
    world.sh("subagent runs diff | git apply").ok();
    assert_eq!(world.read("settings"), "key=sk-old-0123456789\nmore\n");

    world.cmd("run --isolate 'echo $NEW_KEY >>settings'").ok();
    assert!(!world.cmd("runs diff").ok().says(&["in place of a key"]).stdout.contains("sk-new"));
    world.cmd("runs apply").ok();
    assert_eq!(world.read("settings"), "key=sk-old-0123456789\nmore\nsk-new-0123456789\n");
    assert!(!world.records().contains("0123456789"));
}

#[test]
fn a_word_that_an_older_record_masked_is_put_back() {
    let mut world = World::with_pi("answer \"$task, resumed\"");
    world.set("POSTGRES_PASSWORD", "postgres");
    world.unpack("v1-masks");
    world.commit();
    world.cmd("runs diff").ok().prints(&["+++ b/postgres.rs", "+use postgres;"]);
    world.cmd("runs apply").ok();
    assert_eq!(world.read("postgres.rs"), "use postgres;\n");
    world.cmd("resume").ok().prints(&["wrote postgres.rs", "read postgres.rs, resumed"]);
    assert_eq!(world.calls().len(), 1);
}

#[test]
fn no_tool_gets_the_key_of_any_model() {
    let server = ModelServer::start(vec![
        Reply::call("bash", json!({"command": "env >env.txt"})),
        Reply::text("ok"),
    ]);
    let mut world = World::new();
    for name in [
        "ANTHROPIC_AUTH_TOKEN",
        "CLAUDE_CODE_OAUTH_TOKEN",
        "CODEX_API_KEY",
        "COPILOT_PROVIDER_API_KEY",
        "AWS_BEARER_TOKEN_BEDROCK",
        "GOOGLE_API_KEY",
    ] {
        world.set(name, "tangerine");
    }
    world.set("ANTHROPIC_BASE_URL", "http://user:tangerine@127.0.0.1:9");
    world.set("GITHUB_TOKEN", "for-gh");
    world.set("CODEX_HOME", "no-key");
    world.cmd("run -m openai/m go --base-url").arg(&server.url).ok();
    let seen = world.read("env.txt");
    assert!(!seen.contains("tangerine"), "{seen}");
    assert_has(&seen, &["for-gh", "no-key"]);
}

#[test]
fn json_holds_no_log_command_and_keeps_its_values() {
    let world = World::new();
    let text = "##[error]a ###VSO[task.complete] ##teamcity[b] \u{9b}31m \u{202e}c ## d";
    let document = world.cmd("run -b echo --format json").arg(text).ok();
    assert_eq!(document.result()["output"], text);
    let events = world.cmd("run -b echo --format jsonl").arg(text).ok();
    for printed in
        [document.stdout, events.stdout, world.cmd("runs show --format json").ok().stdout]
    {
        for command in ["##[", "##VSO[", "##teamcity[", "\u{9b}", "\u{202e}"] {
            assert!(printed.contains("c ## d") && !printed.contains(command), "{printed}");
        }
    }
}
