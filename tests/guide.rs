//! The guide, typed into a terminal as it stands.

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};

use crate::support::{Terminal, World, repository};

const AGENT: &str = r#"remember; case $task in
    Where*) tool read '{"path":"cart.py"}'; answer 'In `total`, at cart.py:3.';;
    Is*) answer 'No. It takes the highest price, and should add them up.';;
    Make*) use edit '{"path":"cart.py"}' 'sed s/max/sum/ cart.py >new && mv new cart.py'; answer 'The total is now a sum.';;
    *) answer 'No findings.';;
esac"#;
const QUESTION: &str = "decide later: ";

/// Each command, and what the guide shows below it.
fn commands() -> Vec<(String, String)> {
    let page = std::fs::read_to_string(repository("docs/guide.md")).unwrap();
    let mut commands = Vec::<(String, String)>::new();
    for pair in Parser::new(&page).collect::<Vec<_>>().windows(2) {
        let [Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))), Event::Text(text)] =
            pair
        else {
            continue;
        };
        match &**language {
            "sh" => commands.push((text.to_string(), String::new())),
            "console" => text.lines().for_each(|line| match line.strip_prefix("$ ") {
                Some(command) => commands.push((command.to_owned(), String::new())),
                None => commands.last_mut().unwrap().1 += &format!("{line}\n"),
            }),
            _ => {}
        }
    }
    commands
}

/// What one shell leaves on the screen for each command.
fn follow(world: &World, commands: &[(String, String)]) -> Vec<String> {
    world.add_python();
    let script = commands.iter().map(|(command, _)| command.as_str()).collect::<Vec<_>>();
    let shell = world.sh("exec bash -eo pipefail -c \"$0\"").arg(script.join("\necho ---\n"));
    let terminal = Terminal::converse(shell, 80, &[(QUESTION, "y\n")]);
    let screen = terminal.replay().0;
    assert_eq!(terminal.code, Some(0), "{screen}");
    screen.split("---\n").map(|it| it.trim_end_matches("---").to_owned()).collect()
}

fn timeless(text: &str) -> String {
    let changing = regex::Regex::new(r"\d{8}-\d{6}-\w{7}|\b\d+(\.\d)?s\b|(?m) +$").unwrap();
    changing.replace_all(text.trim(), "").into_owned()
}

#[test]
fn it_shows_what_is_really_printed() {
    let mut world = World::with_pi(AGENT);
    // So that tasks end in the order of the guide.
    world.set("SUBAGENT_JOBS", "1");
    let commands = commands();
    let screens = follow(&world, &commands);
    assert_eq!(screens.len(), commands.len());
    for ((command, shown), screen) in commands.iter().zip(&screens) {
        assert!(
            timeless(shown) == timeless(screen),
            "after `{command}`, in:\n{}",
            screens.join("---\n")
        );
    }
    assert_eq!(world.read("review.md").matches("No findings.").count(), 3);
    assert_eq!(world.sh("cd shop && git log --oneline").ok().stdout.lines().count(), 3);
}

#[test]
fn it_can_be_followed_without_a_model() {
    let mut world = World::new();
    world.set("SUBAGENT_BACKEND", "echo");
    let mut commands = commands();
    let (chain, _) = commands.iter_mut().find(|(it, _)| it.starts_with("subagent chain")).unwrap();
    *chain =
        format!("{chain} || test $? = 1\nsed s/max/sum/ cart.py >new && mv new cart.py\n{chain}");
    let screens = follow(&world, &commands).concat();
    assert!(
        screens.contains("reused 2 of 3") && screens.contains("✓ run · step commit"),
        "{screens}"
    );
}
