//! Headless Chromium, driven through its debugging pipe.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use crate::Scratch;
use crate::browser::chromium_flags;

pub(super) struct Tab {
    browser: Child,
    replies: BufReader<ChildStdout>,
    session: Value,
}

impl Tab {
    pub(super) fn open(scratch: &Scratch, url: &str) -> Self {
        let mut command = Command::new("sh");
        command
            .args(["-c", r#"exec chromium --remote-debugging-pipe "$@" 3<&0 4>&1 >/dev/null 2>&1"#, "sh"])
            .args(chromium_flags(scratch));
        let mut browser = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut tab =
            Self { replies: BufReader::new(browser.stdout.take().unwrap()), browser, session: Value::Null };
        let target = tab.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        tab.session =
            tab.call("Target.attachToTarget", json!({"targetId": target, "flatten": true}))["sessionId"]
                .take();
        tab.go(url);
        tab
    }

    pub(super) fn go(&mut self, url: &str) {
        self.call("Page.navigate", json!({"url": url}));
        self.wait(&format!("location.href.startsWith({url:?}) && document.readyState === 'complete'"));
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        let mut message = json!({"id": 1, "method": method, "params": params});
        if !self.session.is_null() {
            message["sessionId"] = self.session.clone();
        }
        write!(self.browser.stdin.as_mut().unwrap(), "{message}\0").unwrap();
        let mut messages = (&mut self.replies)
            .split(0)
            .map(|bytes| serde_json::from_slice::<Value>(&bytes.unwrap()).unwrap());
        messages.find(|reply| reply["id"] == 1).unwrap()["result"].take()
    }

    /// An expression's value in the page; null if it throws.
    pub(super) fn value(&mut self, expression: &str) -> Value {
        self.call("Runtime.evaluate", json!({"expression": expression, "returnByValue": true}))["result"]["value"].take()
    }

    pub(super) fn text(&mut self, selector: &str) -> String {
        self.value(&format!("document.querySelector({selector:?}).textContent")).as_str().unwrap().to_owned()
    }

    pub(super) fn wait(&mut self, condition: &str) {
        let mut holds = |_| {
            (
                std::thread::sleep(std::time::Duration::from_millis(50)),
                self.value(&format!("Boolean({condition})")) == true,
            )
                .1
        };
        assert!((0..2_400).any(&mut holds), "{condition} never held: {}", self.text("body"));
    }

    pub(super) fn click(&mut self, selector: &str) {
        self.value(&format!("document.querySelector({selector:?}).click()"));
    }

    pub(super) fn type_into(&mut self, selector: &str, text: &str) {
        self.value(&format!("document.querySelector({selector:?}).focus()"));
        self.call("Input.insertText", json!({"text": text}));
    }

    pub(super) fn press(&mut self, key: &str) {
        self.call("Input.dispatchKeyEvent", json!({"type": "keyDown", "key": key}));
    }
}

impl Drop for Tab {
    fn drop(&mut self) {
        // It quits when its pipe closes.
        drop(self.browser.stdin.take());
        self.browser.wait().ok();
    }
}
