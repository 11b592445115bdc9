//! Drives headless Chromium by its debugging protocol, over a pair of pipes.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use base64::Engine;
use serde_json::{Value, json};

use crate::support::World;

pub(super) struct Browser {
    process: Child,
    replies: BufReader<ChildStdout>,
    session: Option<Value>,
    calls: u64,
    /// Since the page was opened.
    pub(super) events: Vec<Value>,
}

impl Browser {
    pub(super) fn start(world: &World) -> Self {
        let program = std::env::var("CHROMIUM").expect("run this with scripts/check-real");
        // It will not start as root with its own sandbox.
        let unconfined = if rustix::process::geteuid().is_root() { "--no-sandbox" } else { "" };
        let script = format!(
            "exec \"$0\" --headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
             --disable-component-update --disable-sync --hide-scrollbars --user-data-dir=\"$HOME/browser\" \
             --remote-debugging-pipe {unconfined} 3<&0 4>&1 </dev/null >/dev/null 2>&1"
        );
        // Its socket's path must be short.
        let mut command = world.sh(&script).arg(program).env("TMPDIR", "/tmp").command;
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let replies = BufReader::new(process.stdout.take().unwrap());
        let mut browser = Self { process, replies, session: None, calls: 0, events: Vec::new() };
        let target =
            browser.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        let attached =
            browser.call("Target.attachToTarget", json!({"targetId": target, "flatten": true}));
        browser.session = Some(attached["sessionId"].clone());
        for domain in ["Page", "Runtime", "Log", "Network"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser.screen(1100, 900, "light");
        browser
    }

    fn next(&mut self) -> Value {
        let mut message = Vec::new();
        self.replies.read_until(0, &mut message).unwrap();
        assert_eq!(message.pop(), Some(0), "the browser has ended");
        serde_json::from_slice(&message).unwrap()
    }

    #[expect(clippy::needless_pass_by_value, reason = "every caller makes them on the spot")]
    pub(super) fn call(&mut self, method: &str, params: Value) -> Value {
        self.calls += 1;
        let mut request = json!({"id": self.calls, "method": method, "params": params});
        if let Some(session) = &self.session {
            request["sessionId"] = session.clone();
        }
        write!(self.process.stdin.as_ref().unwrap(), "{request}\0").unwrap();
        loop {
            let mut message = self.next();
            if message["id"] == self.calls {
                assert!(message["error"].is_null(), "{method}: {message}");
                return message["result"].take();
            }
            self.events.push(message);
        }
    }

    pub(super) fn open(&mut self, page: &std::path::Path) {
        self.events.clear();
        self.call("Page.navigate", json!({"url": format!("file://{}", page.display())}));
        while !self.events.iter().any(|event| event["method"] == "Page.loadEventFired") {
            let event = self.next();
            self.events.push(event);
        }
    }

    pub(super) fn screen(&mut self, width: u32, height: u32, scheme: &str) {
        let size =
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", size);
        self.call(
            "Emulation.setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
        );
    }

    pub(super) fn value(&mut self, expression: &str) -> Value {
        let request =
            json!({"expression": expression, "returnByValue": true, "awaitPromise": true});
        let mut reply = self.call("Runtime.evaluate", request);
        assert!(reply["exceptionDetails"].is_null(), "{reply}");
        reply["result"]["value"].take()
    }

    /// Each is a character, or the name of a key such as `Tab`.
    pub(super) fn press(&mut self, keys: &[&str]) {
        for key in keys {
            let (text, code) = match *key {
                "Tab" => ("", 9),
                "Enter" => ("\r", 13),
                "Backspace" => ("", 8),
                character => (character, 0),
            };
            for kind in ["keyDown", "keyUp"] {
                let event =
                    json!({"type": kind, "key": key, "text": text, "windowsVirtualKeyCode": code});
                self.call("Input.dispatchKeyEvent", event);
            }
        }
    }

    /// Saves what is on the screen, if `SCREENSHOTS` names a folder.
    pub(super) fn capture(&mut self, name: &str) {
        let Some(folder) = std::env::var_os("SCREENSHOTS").filter(|it| !it.is_empty()) else {
            return;
        };
        let picture = self.call("Page.captureScreenshot", json!({}));
        let bytes =
            base64::engine::general_purpose::STANDARD.decode(picture["data"].as_str().unwrap());
        std::fs::write(std::path::Path::new(&folder).join(format!("{name}.png")), bytes.unwrap())
            .unwrap();
    }
}

impl Drop for Browser {
    /// It ends, with all its helpers, once its pipe is closed.
    fn drop(&mut self) {
        drop(self.process.stdin.take());
        let _ = self.process.wait();
    }
}
