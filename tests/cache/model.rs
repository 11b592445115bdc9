//! Random histories of a project, held against a model of what must be paid for.

use std::collections::{BTreeMap, HashSet};

use super::AGENT;
use crate::support::World;

const NAMES: [&str; 6] = ["a", "b", "c", "d", "e", "f"];

/// Its answer is a function of its prompt, its model, its task and the files that it reads.
const MIND: &str = r#"
seen="$(cksum <"$call/prompt") $(tr '\0' '\n' <"$call/args" | grep -A1 -e --model | tr '\n' ' ')"
review() { look "$1"; look "notes/${1##*/}"; seen="$seen $1 $(cat rules/* 2>/dev/null)"; }
render() { review "$1"; put "out/${1##*/}" "$seen"; }
"#;

struct History {
    world: World,
    random: fastrand::Rng,
    files: BTreeMap<String, String>,
    order: Vec<&'static str>,
    /// The agent's prompt, its model and the wording of the task.
    choices: [u8; 3],
    timeout: u32,
    /// Every state of a task's inputs that has been paid for.
    bought: HashSet<String>,
}

impl History {
    fn set(&mut self, path: &str, content: Option<String>) {
        if let Some(content) = content {
            self.world.file(path, &content);
            self.files.insert(path.to_owned(), content);
        } else if self.files.remove(path).is_some() {
            std::fs::remove_file(self.world.path(path)).unwrap();
        }
    }

    fn change_something(&mut self) {
        let folder = ["src", "src", "src", "notes", "rules", "other"][self.random.usize(..6)];
        let mut path = || format!("{folder}/{}", NAMES[self.random.usize(..NAMES.len())]);
        let (path, other) = (path(), path());
        match self.random.u8(..10) {
            0..3 => {
                let content = self.random.u8(..3).to_string();
                self.set(&path, Some(content));
            }
            3 => self.set(&path, None),
            4 => {
                let moved = self.files.get(&path).cloned();
                self.set(&path, None);
                self.set(&other, moved);
            }
            5 => self.set(&path, self.files.get(&path).cloned()),
            6 => self.random.shuffle(&mut self.order),
            7 | 8 => self.choices[self.random.usize(..3)] ^= 1,
            _ => self.timeout += 1,
        }
    }

    /// The answers, and the patch that the writers make.
    fn run(&self, verb: &str, flags: &str) -> (Vec<serde_json::Value>, String) {
        let [prompt, model, wording] = self.choices;
        self.world.file("../a.md", format!("---\nname: a\n---\nPrompt {prompt}."));
        let command = format!(
            "parallel -a ../a.md -m m{model} --timeout {} -f - --format json --template '{verb} {{item}} #{wording}' {flags}",
            self.timeout
        );
        let items: Vec<_> = self.order.iter().map(|name| format!("src/{name}")).collect();
        let output = self.world.cmd(&command).stdin(items.join("\n")).ok();
        let patch = flags.contains("--isolate").then(|| self.world.cmd("runs diff").ok().stdout);
        (output.column("/output"), patch.unwrap_or_default())
    }

    /// How many tasks have inputs that were never seen before.
    fn buy(&mut self) -> usize {
        let rules: Vec<_> =
            self.files.iter().filter(|(path, _)| path.starts_with("rules/")).collect();
        let inputs = NAMES.map(|name| {
            let own = ["src", "notes"].map(|folder| self.files.get(&format!("{folder}/{name}")));
            format!("{:?}", (name, self.choices, own, &rules))
        });
        inputs.into_iter().filter(|inputs| self.bought.insert(inputs.clone())).count()
    }
}

fn live_through(seed: u64, (verb, flags): (&str, &str), runs: usize) {
    let mut history = History {
        world: World::with_pi(&format!("{MIND}{AGENT}")),
        random: fastrand::Rng::with_seed(seed),
        files: BTreeMap::new(),
        order: NAMES.to_vec(),
        choices: [0; 3],
        timeout: 100,
        bought: HashSet::new(),
    };
    for name in NAMES {
        history.set(&format!("src/{name}"), Some("0".to_owned()));
    }
    history.world.commit();
    for number in 0..runs {
        let fresh = history.run(verb, flags);
        let before = history.world.calls().len();
        let cached =
            history.run(verb, &format!("{flags} --sources '{{item}}' --sources 'rules/*'"));
        let paid = history.world.calls().len() - before;
        assert_eq!((cached, paid), (fresh, history.buy()), "seed {seed}, run {number}");
        (0..history.random.usize(..4)).for_each(|_| history.change_something());
    }
}

/// `CACHE_SEEDS` makes it a longer search.
fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..std::env::var("CACHE_SEEDS").map_or(usual, |count| count.parse().unwrap())
}

#[test]
fn readers_give_what_a_fresh_run_gives_and_buy_nothing_twice() {
    seeds(2).for_each(|seed| live_through(seed, ("review", ""), 14));
}

#[test]
fn so_do_isolated_writers() {
    seeds(1).for_each(|seed| live_through(1000 + seed, ("render", "--isolate"), 10));
}
