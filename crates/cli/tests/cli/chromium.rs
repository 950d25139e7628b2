//! Headless Chromium: a page read once, or a tab that is driven.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use crate::Scratch;

const LEAVE: &str = r#"document.body.textContent = JSON.stringify(seen).replace(/[<>&]/g, (c) => "\\u00" + c.charCodeAt(0).toString(16));"#;

fn chromium_flags(scratch: &Scratch) -> Vec<String> {
    let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
        --disable-component-update --disable-sync --window-size=500,900";
    // Chromium refuses to start its sandbox as root.
    let as_root = (scratch.path("t.csv").metadata().unwrap().uid() == 0).then_some("--no-sandbox");
    let profile = format!("--user-data-dir={}", scratch.path("profile").display());
    flags.split(' ').chain(as_root).map(String::from).chain([profile]).collect()
}

/// Opens a page, runs `reader` in it, and returns the object `seen` that it made.
pub(crate) fn seen_in_chromium(scratch: &Scratch, file: &str, reader: &str) -> Value {
    scratch.write(
        "page.html",
        scratch.read(file).replace("</body>", &format!("<script>{reader}{LEAVE}</script></body>")),
    );
    let output = Command::new("chromium")
        .args(chromium_flags(scratch))
        .arg("--dump-dom")
        .arg(scratch.path("page.html"))
        .output();
    let page = String::from_utf8(output.unwrap().stdout).unwrap();

    let body = page.split_once("<body>").and_then(|(_, rest)| rest.split_once("</body>")).unwrap().0;
    serde_json::from_str(body).expect("the page's script should run to its end")
}

/// Driven through the debugging pipe.
pub(crate) struct Tab {
    browser: Child,
    replies: BufReader<ChildStdout>,
    session: Value,
}

impl Tab {
    pub(crate) fn open(scratch: &Scratch, url: &str) -> Self {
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

    pub(crate) fn go(&mut self, url: &str) {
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
    pub(crate) fn value(&mut self, expression: &str) -> Value {
        self.call("Runtime.evaluate", json!({"expression": expression, "returnByValue": true}))["result"]["value"].take()
    }

    pub(crate) fn text(&mut self, selector: &str) -> String {
        self.value(&format!("document.querySelector({selector:?}).textContent")).as_str().unwrap().to_owned()
    }

    pub(crate) fn wait(&mut self, condition: &str) {
        let mut holds = |_| {
            std::thread::sleep(std::time::Duration::from_millis(50));
            self.value(&format!("Boolean({condition})")) == true
        };
        assert!((0..2_400).any(&mut holds), "{condition} never held: {}", self.text("body"));
    }

    /// Gives the page this width, the medium `screen` or `print`, and the scheme `light` or `dark`.
    pub(crate) fn emulate(&mut self, width: u32, media: &str, scheme: &str) {
        let size = json!({"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", size);
        self.call("Emulation.setScrollbarsHidden", json!({"hidden": true}));
        let features = json!([{"name": "prefers-color-scheme", "value": scheme}]);
        self.call("Emulation.setEmulatedMedia", json!({"media": media, "features": features}));
    }

    pub(crate) fn click(&mut self, selector: &str) {
        self.value(&format!("document.querySelector({selector:?}).click()"));
    }

    pub(crate) fn type_into(&mut self, selector: &str, text: &str) {
        self.value(&format!("document.querySelector({selector:?}).focus()"));
        self.call("Input.insertText", json!({"text": text}));
    }

    /// Loads the page again, and waits until it has.
    pub(crate) fn reload(&mut self) {
        self.value("window.isOld = true; location.reload()");
        self.wait("!window.isOld && document.readyState === 'complete'");
    }

    /// Clicks, and waits for the download that follows to lie at `file`.
    pub(crate) fn download(&mut self, selector: &str, file: &std::path::Path) {
        self.call("Browser.setDownloadBehavior", json!({"behavior": "allow", "downloadPath": file.parent()}));
        self.click(selector);
        let has_come = |_| {
            std::thread::sleep(std::time::Duration::from_millis(50));
            file.metadata().is_ok_and(|found| found.len() > 0)
        };
        assert!((0..2_400).any(has_come), "nothing was saved");
    }

    pub(crate) fn press(&mut self, key: &str) {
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
