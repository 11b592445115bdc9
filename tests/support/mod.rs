//! A scratch world to run the binary in. It sees no variable, file or program of the real user.

pub(crate) mod git;
pub(crate) mod mcp_http;
pub(crate) mod model_server;
mod terminal;

use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal};
use serde_json::Value;
use tempfile::TempDir;

pub(crate) use terminal::Terminal;

/// The only programs on PATH besides the stand-ins, so that no real agent can be found.
const SYSTEM_TOOLS: &str = "sh bash env cat cp dd head tr sed awk grep wc ls rm rmdir mkdir mktemp sleep touch git setsid unshare nohup ln chmod mkfifo seq find sort stat cksum mv perl";

pub(crate) const BINARY: &str = env!("CARGO_BIN_EXE_subagent");

/// One red pixel, and the same in base64.
pub(crate) const PNG: &[u8] = include_bytes!("../fixtures/pixel.png");
pub(crate) const PNG_DATA: &str =
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC";
pub(crate) const PDF: &[u8] = b"%PDF-1.4\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj\n3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 9 9]>>endobj\ntrailer<</Root 1 0 R>>\n%%EOF\n";

pub(crate) fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub(crate) struct World {
    _folder: TempDir,
    pub(crate) root: PathBuf,
    pub(crate) project: PathBuf,
    env: Vec<(String, String)>,
    /// Only for `subagent` and what it starts, not for the test's own commands.
    product_env: &'static [(&'static str, &'static str)],
    /// The id of another user, as whom every program runs.
    user: Option<u32>,
}

impl World {
    pub(crate) fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let root = folder.path().canonicalize().unwrap();
        for name in ["project", "home", "bin", "tmp", "stand-in/calls"] {
            fs::create_dir_all(root.join(name)).unwrap();
        }
        for tool in SYSTEM_TOOLS.split(' ') {
            if let Ok(path) = which::which(tool) {
                symlink(path, root.join("bin").join(tool)).unwrap();
            }
        }
        symlink(BINARY, root.join("bin/subagent")).unwrap();
        let mut world = Self {
            _folder: folder,
            project: root.join("project"),
            root,
            env: Vec::new(),
            product_env: &[],
            user: None,
        };
        for (name, path) in [
            ("PATH", "bin"),
            ("HOME", "home"),
            ("TMPDIR", "tmp"),
            ("SUBAGENT_HOME", "home/subagent"),
            ("SUBAGENT_SYSTEM_DIR", "system"),
            ("STAND_IN", "stand-in"),
        ] {
            world.set(name, &world.root.join(path).to_string_lossy());
        }
        world.set("SUBAGENT_STAGGER", "0");
        world.set("GIT_CONFIG_NOSYSTEM", "1");
        world.file(
            "../home/.gitconfig",
            "[user]\nname = test\nemail = test@example.com\n[init]\ndefaultBranch = main\n",
        );
        world
    }

    /// One for the present user, and for root a second in which all runs as an ordinary user.
    pub(crate) fn for_each_user() -> Vec<Self> {
        const NOBODY: u32 = 65534;
        let mut ordinary = Self::new();
        if std::os::unix::fs::chown(&ordinary.root, Some(NOBODY), Some(NOBODY)).is_err() {
            return vec![ordinary];
        }
        // That user may not get through to the build's folder.
        let copy = ordinary.path("../bin/subagent");
        fs::remove_file(&copy).unwrap();
        fs::hard_link(BINARY, &copy).or_else(|_| fs::copy(BINARY, &copy).map(drop)).unwrap();
        ordinary.user = Some(NOBODY);
        vec![Self::new(), ordinary]
    }

    /// A world whose only backend is a stand-in for pi.
    pub(crate) fn with_pi(script: &str) -> Self {
        let world = Self::new();
        world.stand_in("pi", script);
        world
    }

    /// A world with a pipeline in `p.yaml`, whose agent runs the first line of its task as a script.
    pub(crate) fn with_pipeline(yaml: &str) -> Self {
        let world = Self::with_pi("eval \"$(echo \"$task\" | head -n 1)\"");
        world.file("p.yaml", yaml);
        world
    }

    /// Runs that pipeline, with the result as JSON.
    pub(crate) fn chain(&self, flags: &str) -> Cmd {
        self.cmd(&format!("chain -f p.yaml --format json {flags}"))
    }

    /// The one on PATH may be a shim that needs its own environment.
    pub(crate) fn add_python(&self) {
        let asked = Command::new("python3")
            .args(["-c", "import sys; print(sys.executable, end='')"])
            .output();
        let path = String::from_utf8(asked.expect("the test needs python3").stdout).unwrap();
        symlink(path, self.root.join("bin/python3")).unwrap();
    }

    pub(crate) fn set(&mut self, name: &str, value: &str) {
        self.env.push((name.to_owned(), value.to_owned()));
    }

    /// Paths are relative to the project.
    pub(crate) fn path(&self, path: &str) -> PathBuf {
        path.strip_prefix("../")
            .map_or_else(|| self.project.join(path), |outside| self.root.join(outside))
    }

    pub(crate) fn file(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    #[track_caller]
    pub(crate) fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    pub(crate) fn has(&self, path: &str) -> bool {
        self.path(path).symlink_metadata().is_ok()
    }

    /// Copies in what a released version stored, and the repository that it worked in.
    pub(crate) fn unpack(&self, fixture: &str) {
        let stored = repository("tests/fixtures/stored").join(fixture);
        for file in files_below(&stored) {
            let text = fs::read_to_string(&file)
                .unwrap()
                .replace("/PROJECT", &self.project.to_string_lossy())
                .replace("/USER", &self.path("../home").to_string_lossy());
            self.file(&format!("../{}", file.strip_prefix(&stored).unwrap().display()), text);
        }
        if self.has("../repository.export") {
            self.sh(
                "git init -qb main . && git fast-import <../repository.export && git reset --hard",
            )
            .ok();
        }
    }

    pub(crate) fn agent(&self, name: &str, keys: &str) {
        self.file(&format!(".subagent/agents/{name}.md"), agent_file(name, keys));
    }

    pub(crate) fn user_config(&self, yaml: &str) {
        self.file("../home/subagent/config.yaml", yaml);
    }

    pub(crate) fn stand_in(&self, name: &str, script: &str) {
        self.file(&format!("../stand-in/{name}.sh"), script);
        let _ = symlink(repository("tests/support/stand-in.sh"), self.root.join("bin").join(name));
    }

    /// A stand-in that prints a recorded stream of that backend.
    pub(crate) fn recording(&self, backend: &str, name: &str) {
        let stream = repository(&format!("tests/fixtures/streams/{backend}/{name}.jsonl"));
        self.stand_in(backend, &format!("cat '{}'", stream.display()));
    }

    /// The starts of every stand-in, in order.
    pub(crate) fn calls(&self) -> Vec<Call> {
        let order = fs::read_to_string(self.path("../stand-in/order")).unwrap_or_default();
        let call = |folder: &str| {
            let read = |name| fs::read_to_string(Path::new(folder).join(name)).unwrap_or_default();
            let args = read("args").split_terminator('\0').map(str::to_owned).collect();
            let stdin = match read("stdin").parse::<Value>() {
                Ok(line) if line["type"] == "user" => {
                    line["message"]["content"].as_str().map_or_else(|| read("stdin"), str::to_owned)
                }
                _ => read("stdin"),
            };
            Call { args, stdin, prompt: read("prompt"), env: read("env") }
        };
        order.lines().map(call).collect()
    }

    pub(crate) fn await_hanging(&self, count: usize) {
        let hanging = || {
            files_below(&self.root.join("stand-in"))
                .iter()
                .filter(|path| path.to_string_lossy().contains("hanging."))
                .count()
        };
        await_that("the stand-ins hang", || hanging() >= count);
    }

    /// The processes that were started in this world and are still alive, where that can be told.
    pub(crate) fn survivors(&self) -> Vec<String> {
        let marker = format!("STAND_IN={}", self.root.display());
        let processes =
            fs::read_dir("/proc").into_iter().flatten().flatten().map(|entry| entry.path());
        let read = |path: PathBuf| {
            String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
        };
        // Only a process that works in this world can be one of its own.
        let here = processes.filter(|path| {
            fs::read_link(path.join("cwd")).is_ok_and(|cwd| cwd.starts_with(&self.root))
        });
        here.filter(|path| read(path.join("environ")).contains(&marker))
            .map(|path| read(path.join("cmdline")))
            .collect()
    }

    #[track_caller]
    pub(crate) fn assert_clean(&self) {
        assert_eq!(self.survivors(), Vec::<String>::new());
        assert_eq!(
            fs::read_dir(self.path("../tmp")).unwrap().count(),
            0,
            "temporary files are left"
        );
    }

    /// Everything in every run record.
    pub(crate) fn records(&self) -> String {
        files_below(&self.path("../home/subagent/runs"))
            .iter()
            .filter(|path| !path.ends_with("control"))
            .map(|path| fs::read_to_string(path).unwrap())
            .collect()
    }

    /// Runs `subagent` with arguments as a shell would split them.
    pub(crate) fn cmd(&self, args: &str) -> Cmd {
        let copy = self.user.map(|_| self.path("../bin/subagent").to_string_lossy().into_owned());
        let mut cmd = self.program(copy.as_deref().unwrap_or(BINARY), &shlex::split(args).unwrap());
        cmd.command.envs(self.product_env.iter().copied());
        cmd
    }

    pub(crate) fn sh(&self, script: &str) -> Cmd {
        self.program("/bin/sh", &["-c".to_owned(), script.to_owned()])
    }

    fn program(&self, program: &str, args: &[String]) -> Cmd {
        let mut command = Command::new(program);
        command.args(args).env_clear().envs(self.env.iter().cloned()).current_dir(&self.project);
        if let Some(user) = self.user {
            let mut chown = Command::new("chown");
            chown.args(["-hR", &format!("{user}:{user}")]).current_dir(&self.root);
            let places = fs::read_dir(&self.root).unwrap().map(|entry| entry.unwrap().file_name());
            assert!(chown.args(places.filter(|name| name != "bin")).status().unwrap().success());
            command.uid(user).gid(user);
        }
        Cmd { command, stdin: None }
    }

    /// Makes the project a repository with everything committed.
    pub(crate) fn commit(&self) {
        self.sh("git init -q . && git add -A && git commit -q --allow-empty -m files").ok();
    }
}

pub(crate) fn agent_file(name: &str, keys: &str) -> String {
    format!("---\nname: {name}\ndescription: About {name}.\n{keys}\n---\nYou are {name}.\n")
}

pub(crate) fn files_below(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut files: Vec<_> = entries
        .flat_map(|path| if path.is_dir() { files_below(&path) } else { vec![path] })
        .collect();
    files.sort();
    files
}

#[track_caller]
pub(crate) fn await_that(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(40);
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub(crate) struct Call {
    pub(crate) args: Vec<String>,
    pub(crate) stdin: String,
    pub(crate) prompt: String,
    pub(crate) env: String,
}

impl Call {
    pub(crate) fn option(&self, flag: &str) -> Option<&str> {
        self.args.iter().position(|arg| arg == flag).map(|at| self.args[at + 1].as_str())
    }
}

#[must_use]
pub(crate) struct Cmd {
    pub(crate) command: Command,
    stdin: Option<Vec<u8>>,
}

impl Cmd {
    pub(crate) fn arg(mut self, arg: impl AsRef<std::ffi::OsStr>) -> Self {
        self.command.arg(arg);
        self
    }

    pub(crate) fn env(mut self, name: &str, value: &str) -> Self {
        self.command.env(name, value);
        self
    }

    pub(crate) fn stdin(self, input: impl AsRef<[u8]>) -> Self {
        Self { stdin: Some(input.as_ref().to_vec()), ..self }
    }

    pub(crate) fn spawn(mut self) -> Running {
        let stdin = if self.stdin.is_some() { Stdio::piped() } else { Stdio::null() };
        let mut child = self
            .command
            .stdin(stdin)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        if let (Some(mut pipe), Some(input)) = (child.stdin.take(), self.stdin) {
            std::thread::spawn(move || pipe.write_all(&input));
        }
        Running(child)
    }

    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Output {
        self.spawn().exits(code)
    }

    #[track_caller]
    pub(crate) fn ok(self) -> Output {
        self.exits(0)
    }

    /// Exit code 2, nothing on stdout, and an error that has each of `words`.
    #[track_caller]
    pub(crate) fn refused(self, words: &[&str]) {
        assert_eq!(self.exits(2).says(words).stdout, "");
    }
}

pub(crate) struct Running(pub(crate) Child);

impl Running {
    pub(crate) fn signal(&self, signal: Signal) {
        rustix::process::kill_process(Pid::from_child(&self.0), signal).unwrap();
    }

    pub(crate) fn wait(self) -> Output {
        let output = self.0.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Output {
            code: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Output {
        let output = self.wait();
        assert_eq!(
            output.code,
            Some(code),
            "\n--- stdout\n{:.3000}\n--- stderr\n{:.3000}",
            output.stdout,
            output.stderr
        );
        output
    }

    pub(crate) fn crash(self, world: &World) {
        self.end(Signal::KILL, world);
    }

    /// Signals the runner, and waits until its keepers have cleaned up.
    pub(crate) fn end(self, signal: Signal, world: &World) {
        self.signal(signal);
        self.wait();
        await_that("nothing is left running", || world.survivors().is_empty());
    }
}

pub(crate) struct Output {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Output {
    /// Asserts that stderr has each of `words`.
    #[track_caller]
    #[allow(clippy::return_self_not_must_use)]
    pub(crate) fn says(self, words: &[&str]) -> Self {
        assert_has(&self.stderr, words);
        self
    }

    #[track_caller]
    pub(crate) fn prints(&self, words: &[&str]) {
        assert_has(&self.stdout, words);
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error}: {}\n{}", self.stdout, self.stderr))
    }

    /// The first result of the document.
    #[track_caller]
    pub(crate) fn result(&self) -> Value {
        self.json()["results"][0].take()
    }

    /// The id and the status of every result, as in `plan ok, gate waiting`.
    #[track_caller]
    pub(crate) fn statuses(&self) -> String {
        let spell = |(id, status): (Value, Value)| {
            format!("{} {}", id.as_str().unwrap(), status.as_str().unwrap())
        };
        let pairs = self.column("/id").into_iter().zip(self.column("/status"));
        pairs.map(spell).collect::<Vec<_>>().join(", ")
    }

    /// The result with this id.
    #[track_caller]
    pub(crate) fn step(&self, id: &str) -> Value {
        self.column("").into_iter().find(|result| result["id"] == id).unwrap()
    }

    /// One value of every result, by JSON pointer.
    #[track_caller]
    pub(crate) fn column(&self, pointer: &str) -> Vec<Value> {
        self.json()["results"]
            .as_array()
            .unwrap()
            .iter()
            .map(|result| result.pointer(pointer).cloned().unwrap_or_default())
            .collect()
    }
}

#[track_caller]
pub(crate) fn assert_has(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.contains(word), "`{word}` is not in:\n{text:.6000}");
    }
}

/// Input, output, cache reads and cache writes.
pub(crate) fn tokens(usage: &Value) -> [Option<u64>; 4] {
    ["input", "output", "cache_read", "cache_write"].map(|key| usage[key].as_u64())
}
