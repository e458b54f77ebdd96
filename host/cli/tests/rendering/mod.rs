//! Runs `rayprism render` on documents.

use std::io::Write;
use std::process::Command;

use serde_json::{Value, json};

/// The result of one run.
pub struct Rendered {
    pub code: Option<i32>,
    pub objects: Vec<Value>,
    /// The standard error, which has the notes, the warnings and any error.
    pub said: String,
}

pub fn render_bytes(input: &[u8], flags: &[&str]) -> Rendered {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(input).unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_rayprism"))
        .args(["render", "-o", "json"])
        .arg(file.path())
        .args(flags)
        .output()
        .unwrap();
    let objects = match serde_json::from_slice::<Value>(&output.stdout) {
        Ok(list) => list["items"].as_array().unwrap().clone(),
        // A run that fails prints no list.
        Err(_) => Vec::new(),
    };
    Rendered {
        code: output.status.code(),
        objects,
        said: String::from_utf8(output.stderr).unwrap(),
    }
}

pub fn render(documents: &[Value]) -> Rendered {
    render_bytes(json!({"kind": "List", "items": documents}).to_string().as_bytes(), &[])
}

impl Rendered {
    /// Asserts the exit code, and that the standard error contains `part`.
    #[track_caller]
    pub fn expect(self, code: i32, part: &str) -> Self {
        assert!(
            self.code == Some(code) && self.said.contains(part),
            "expected {code} and {part:?}, not {:?}:\n{}",
            self.code,
            self.said
        );
        self
    }
}
