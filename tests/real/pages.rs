//! The pages of `--html` in headless Chromium.

use serde_json::{Value, json};

use super::browser::Browser;
use crate::pages::{hostile_page, large_page, pipeline_page};
use crate::support::World;

const SHOWN: &str = "[...document.querySelectorAll('.task')].filter(it => it.checkVisibility()).map(it => it.querySelector('b').textContent)";

/// Opens `page.html`, with the tools that a browser's launcher needs on PATH.
fn open(mut world: World) -> (Browser, World) {
    world.set("PATH", "/usr/bin:/bin");
    let mut browser = Browser::start(&world);
    browser.open(&world.path("../page.html"));
    (browser, world)
}

/// Also that it is no wider than a phone in either scheme, with everything unfolded.
#[track_caller]
fn assert_quiet(browser: &mut Browser, name: &str) {
    for (width, scheme) in [(1100, "light"), (1100, "dark"), (360, "light"), (360, "dark")] {
        browser.screen(width, if width > 400 { 1500 } else { 2400 }, scheme);
        browser.value("scrollTo(0, 0)");
        browser.capture(&format!("{name}-{width}-{scheme}"));
        let is_dark = browser
            .value("parseInt(getComputedStyle(document.body).backgroundColor.slice(4)) < 100");
        assert_eq!(is_dark, scheme == "dark");
    }
    browser.value(
        "[...document.querySelectorAll('details')].slice(0, 200).forEach(it => it.open = true)",
    );
    assert_eq!(browser.value("document.documentElement.scrollWidth"), 360);
    let is_noise = |event: &&Value| match event["method"].as_str().unwrap() {
        "Network.requestWillBeSent" => event["params"]["type"] != "Document",
        "Log.entryAdded"
        | "Runtime.consoleAPICalled"
        | "Runtime.exceptionThrown"
        | "Page.javascriptDialogOpening" => true,
        _ => false,
    };
    assert_eq!(browser.events.iter().filter(is_noise).collect::<Vec<_>>(), [] as [&Value; 0]);
    let documents = browser.events.iter().filter(|it| it["method"] == "Network.requestWillBeSent");
    assert_eq!(documents.count(), 1);
}

#[test]
#[ignore = "needs Chromium"]
fn hostile_text_is_inert() {
    let (mut browser, _world) = open(hostile_page());
    assert_quiet(&mut browser, "hostile");
    let active = "img, iframe, object, embed, form, base, body script, body style, body link, body meta, a:not([href^='#']), [style], [onerror], [onload]";
    assert_eq!(browser.value(&format!("document.querySelectorAll({active:?}).length")), 0);
    assert_eq!(browser.value("typeof window.pwned"), "undefined");
    assert_eq!(
        browser.value("document.body.innerText.includes('<script>window.pwned=1</script>')"),
        true
    );

    // Had something got through, the policy would stop it.
    let planted = "document.body.insertAdjacentHTML('beforeend', '<img src=http://127.0.0.1:9/x onerror=window.pwned=1>');
        new Promise(done => document.addEventListener('securitypolicyviolation', it => it.effectiveDirective.startsWith('script') && done(typeof window.pwned)))";
    assert_eq!(browser.value(planted), "undefined");
}

#[test]
#[ignore = "needs Chromium"]
fn the_filter_and_the_links_work_by_keyboard() {
    let (mut browser, _world) = open(pipeline_page());
    browser.screen(1100, 1900, "light");
    browser.capture("pipeline");
    assert_eq!(browser.value(SHOWN)[0], "✗ lint");
    browser.press(&["/", "T", "h", "o", "r", "o", "u", "g", "h"]);
    assert_eq!(browser.value(SHOWN), json!(["✓ build.judge", "✓ build"]));
    browser.press(&["Tab", "Tab", "Enter"]);
    assert_eq!(browser.value("document.activeElement.parentElement.open"), true);
    browser.press(&["/"]);
    browser.press(&["Backspace"; 8]);
    browser.press(&["Tab", " "]);
    assert_eq!(browser.value(SHOWN), json!(["✗ lint", "○ ship"]));
    browser
        .value("[...document.querySelectorAll('.flow a')].find(it => it.text == 'plan').focus()");
    browser.press(&["Enter"]);
    let focused = "[document.activeElement.firstChild.textContent, document.activeElement.parentElement.open]";
    assert_eq!(browser.value(focused), json!(["✓ plan", true]));
    assert_quiet(&mut browser, "pipeline");
    browser.screen(1100, 3000, "dark");
    browser.value("document.querySelector('#tasks').scrollIntoView()");
    browser.capture("pipeline-unfolded");
}

/// The README's picture is `eval.png` of this test.
#[test]
#[ignore = "needs Chromium"]
fn an_eval_has_its_plot_and_its_grid() {
    let world = World::with_pi(
        r#"case "$*" in *large*) misses=1 replies=6;; *medium*) misses=3 replies=2;; *) misses=6 replies=0;; esac
for _ in $(seq "$replies"); do tool read '{"path": "notes.md"}'; done
luck=$(echo "$SUBAGENT_TASK_ID" | cksum | sed 's/ .*//')
sleep "0.$((replies + luck % 3))"
if [ $((luck % 10)) -lt "$misses" ]; then answer 0; else answer "$(sed -n "s/^${SUBAGENT_TASK_ID%%@*},.*,//p" "$CASES")"; fi"#,
    );
    let example = crate::support::repository("examples/evals");
    let flags = "--template 'What does print({expression}) print?' --matrix model=small,medium,large --repeat 3 -j8 --read-only --label nightly --html ../page.html";
    let eval = world.cmd(&format!("parallel {flags} --check")).arg(example.join("check"));
    let cases = example.join("cases.csv");
    eval.arg("-f").arg(&cases).env("CASES", cases.to_str().unwrap()).exits(1);
    let (mut browser, _world) = open(world);
    browser.screen(1060, 986, "light");
    browser.capture("eval");
    let places =
        "[...document.querySelectorAll('.point circle')].map(it => it.getBoundingClientRect())";
    let rises = format!(
        "{places}.every((it, at, all) => !at || (it.x > all[at - 1].x && it.y < all[at - 1].y))"
    );
    assert_eq!(
        (browser.value(&format!("{places}.length")), browser.value(&rises)),
        (json!(3), json!(true))
    );
    browser.value("document.querySelector('.grid td.bad a').click()");
    assert!(browser.value("document.activeElement.textContent").as_str().unwrap().starts_with('✗'));
    assert_quiet(&mut browser, "eval");
}

#[test]
#[ignore = "needs Chromium"]
fn ten_thousand_tasks_can_be_filtered() {
    let (mut browser, world) = open(large_page(10_000, 400));
    assert!(world.read("../page.html").len() < 20_000_000);
    browser.press(&["/", "c", "a", "s", "e", "-", "9", "9", "9", "9"]);
    assert_eq!(browser.value("document.querySelector('#shown').value"), "1 of 10000");
    browser.press(&["Backspace"; 9]);
    assert_quiet(&mut browser, "large");
}
