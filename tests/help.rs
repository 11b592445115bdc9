//! The pages of help, and what a mistyped command is told.

use crate::support::{Terminal, World};

/// A command and all below it, found in their own pages.
fn commands(world: &World, command: &str) -> Vec<String> {
    let page = world.cmd(&format!("{command} -h")).ok().stdout;
    let listed = page.lines().skip_while(|line| *line != "Commands:").skip(1);
    let names = listed.map_while(|line| line.split_whitespace().next()).filter(|it| *it != "help");
    let below = names.flat_map(|name| commands(world, &format!("{command} {name}")));
    below.chain([command.to_owned()]).collect()
}

#[test]
fn every_short_page_fits_a_screen() {
    let world = World::new();
    let all = commands(&world, "");
    assert!(all.len() > 35, "{all:?}");
    for command in all {
        let page = Terminal::run(world.cmd(&format!("{command} -h")), 80, "").replay().0;
        let is_narrow = page.lines().all(|line| line.chars().count() <= 80);
        assert!(page.lines().count() <= 23 && is_narrow, "{command}:\n{page}");
    }
}

#[test]
fn the_long_page_has_every_flag_and_says_once_which_have_variables() {
    let world = World::new();
    let short = world.cmd("run -h").ok();
    short.prints(&["--agent", "--max-cost", "Examples:", "--help has every flag"]);
    assert!(!short.stdout.contains("--stagger"));
    let long = world.cmd("run --help").ok();
    long.prints(&["--stagger", "--junit", "Each flag has a variable", "SUBAGENT_AGENT"]);
    assert!(!long.stdout.contains("[env:"));
    assert_eq!(world.cmd("help run").ok().stdout, long.stdout);
    world.cmd("resume --help").ok().prints(&["SUBAGENT_MAX_COST"]);
    world.cmd("").exits(2).says(&["Commands:"]);
}

#[test]
fn a_likely_mistake_is_told_what_to_type() {
    let world = World::with_pi("answer done");
    for (typed, hint) in [
        ("run scout 'find the cache'", "subagent run --agent scout 'find the cache'"),
        ("run scout find -b pi", "subagent run --agent scout find"),
        ("run where is auth", "in quotes"),
        ("run -a scout where is", "in quotes"),
        ("reply and why", "in quotes"),
        ("reply -m opus why", "keeps the agent, backend and model"),
        ("parallel a b", "--task AGENT"),
        ("chain scout 'find it'", "--step AGENT"),
        ("parallel -f tasks.txt --refresh 2", "--refresh=2"),
        ("apply", "subagent runs apply"),
        ("'where is auth?'", "subagent run 'where is auth?'"),
        ("run --agnet scout go", "--agent"),
    ] {
        world.cmd(typed).refused(&[hint]);
    }
    assert!(world.calls().is_empty());
}
