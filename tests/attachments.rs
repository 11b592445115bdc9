use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::api::{WIRES, run, tool_outputs};
use crate::support::model_server::{ModelServer, Reply};
use crate::support::{PDF, PNG, PNG_DATA, World, assert_has};

fn pictured() -> World {
    let world = World::with_pi("answer ok");
    world.file("shot.png", PNG);
    world.file("paper.pdf", PDF);
    world
}

#[test]
fn every_wire_takes_an_image_and_a_pdf_in_its_own_form() {
    let world = pictured();
    let url = format!("data:image/png;base64,{PNG_DATA}");
    let forms = [
        ("/messages/0/content", "/source/data", PNG_DATA, "\"type\":\"document\""),
        ("/messages/1/content", "/image_url/url", &url, "\"filename\":\"paper.pdf\""),
        ("/contents/0/parts", "/inlineData/data", PNG_DATA, "application/pdf"),
        ("/input/1/content", "/image_url", &url, "input_file"),
    ];
    for (wire, (parts, place, image, pdf)) in WIRES.into_iter().zip(forms) {
        let server = ModelServer::start(vec![Reply::text("ok")]);
        run(&world, &server, &format!("{wire} --attach shot.png --attach paper.pdf")).ok();
        world.cmd("reply more").ok();
        for request in server.requests() {
            let parts = request.body.pointer(parts).unwrap();
            assert_eq!(parts[1].pointer(place), Some(&json!(image)), "{wire}");
            assert_has(&parts[2].to_string(), &[pdf]);
            assert_eq!(request.text.matches(PNG_DATA).count(), 1);
        }
    }
}

#[test]
fn read_shows_an_image_on_every_wire() {
    let world = pictured();
    world.file("words.txt", "GIF89a is the name of a format.");
    for wire in WIRES {
        let both = Reply::call("read", json!({"path": "shot.png"}))
            .and("read", json!({"path": "words.txt"}));
        let server = ModelServer::start(vec![both, Reply::text("ok")]);
        run(&world, &server, &format!("-a scout {wire}")).ok();
        assert_has(&server.requests()[1].text, &[PNG_DATA, "image/png", "name of a format"]);
    }
}

#[test]
fn a_model_without_eyes_goes_on_after_a_read_but_fails_on_an_attachment() {
    let world = pictured();
    let server = ModelServer::with(|index, request| match index {
        _ if request.text.contains(PNG_DATA) => Reply::error(400, "image input is not supported"),
        0 => Reply::call("read", json!({"path": "shot.png"})),
        _ => Reply::text("ok"),
    });
    run(&world, &server, "-m openai/m").ok().says(&["goes on without the images"]);
    assert_has(&tool_outputs(&server.requests()[2])[0], &["cannot be shown to you"]);
    run(&world, &server, "-m openai/m --attach shot.png").exits(1).says(&["not supported"]);
}

#[test]
fn what_cannot_be_sent_is_refused_before_anything_starts() {
    let world = pictured();
    world.stand_in("gemini", "");
    world.user_config("backends: {own: {command: [cat]}}");
    world.file("notes.png", "words");
    world.file("huge.png", [PNG, &vec![0; 6 << 20]].concat());
    for (flags, words) in [
        ("-b gemini --attach shot.png", "gemini cannot take an attachment"),
        ("-b own --attach shot.png", "own cannot take an attachment"),
        ("--fallback gemini --attach shot.png", "gemini cannot take an attachment"),
        ("--attach paper.pdf", "pi takes images, but no PDF"),
        ("--attach absent.png", "absent.png: No such file"),
        ("--attach notes.png", "it is no PNG"),
        ("--attach huge.png", "may have 5 MiB"),
    ] {
        world.cmd(&format!("run {flags} go")).refused(&[words]);
    }
    assert!(world.calls().is_empty());
}

#[test]
fn each_row_has_its_own_file_which_is_a_source() {
    let world = World::with_pi(
        "for a; do case $a in @*) answer \"$(cksum <\"${a#@}\") ${a##*/}\";; esac; done",
    );
    world.file("a, b.jpg", PNG);
    world.file("c.png", [PNG, b"c"].concat());
    let batch = || {
        let line = "parallel -f - --template 'Describe {item}' --attach '{item}' --cache --read-only --format json";
        world.cmd(line).stdin("a, b.jpg\nc.png\n").ok()
    };
    let outputs = batch().column("/output");
    assert_has(outputs[0].as_str().unwrap(), &[&format!(" {} 1-a-b.png", PNG.len())]);
    assert_has(outputs[1].as_str().unwrap(), &[&format!(" {} 1-c.png", PNG.len() + 1)]);
    world.file("c.png", [PNG, b"d"].concat());
    assert_eq!(batch().says(&["c.png changed"]).column("/cached")[0], true);
    assert_eq!(world.calls().len(), 3);
    world.assert_clean();
}

fn has_attachment(world: &World) -> Vec<bool> {
    world.calls().iter().map(|call| call.args.iter().any(|arg| arg.starts_with('@'))).collect()
}

#[test]
fn a_step_can_attach_what_an_earlier_one_has_made_and_sends_it_once() {
    let world = pictured();
    world.file("p.yaml", "- {run: cp shot.png made.png}\n- {id: look, task: go, attach: made.png}\n- {continue: look, task: go}");
    world.commit();
    world.chain("--isolate").ok();
    world.cmd("reply --attach shot.png again").ok();
    assert_eq!(has_attachment(&world), [true, false, true]);
}

#[test]
fn only_the_user_can_name_a_file_outside_the_project() {
    let world = pictured();
    world.file("../private.png", PNG);
    symlink("../private.png", world.path("link.png")).unwrap();
    world.cmd("run --attach ../private.png go").ok();

    world.file("p.yaml", "- {id: name, run: echo link.png}\n- {task: go, attach: '{steps.name}'}");
    let errors: Vec<Value> = world.chain("").exits(1).column("/error/message");
    assert_has(errors[1].as_str().unwrap(), &["outside the project"]);

    world.file(".subagent/pipelines/look.yaml", "- {task: go, attach: link.png}");
    world.cmd("chain look").refused(&["`attach`", "needs your trust"]);
    assert_eq!(world.calls().len(), 1);
    world.cmd("chain look --trust").ok();
}
