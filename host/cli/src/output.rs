//! Prints results to standard output, and progress, warnings and errors to standard error.

use std::fmt::Display;
use std::io::{ErrorKind, IsTerminal, Write, stderr, stdout};

use anyhow::Result;
use rayprism_api::text::{keep_start, without_escapes};
use rayprism_api::yaml;
use serde_json::{Value, json};

/// The exit code of a command that has worked, and has found what it looks for: a violation or a difference.
pub const EXIT_CODE_FOUND: u8 = 2;

const COLUMN_GAP: usize = 2;
/// No message of a guest is longer, nor any of its outputs.
const LINE_BYTES: usize = 4096;

// These are the ANSI codes of the colours.
const RED: u8 = 31;
const YELLOW: u8 = 33;
const CYAN: u8 = 36;

/// How Kubernetes objects are printed.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Yaml,
    Json,
}

impl Format {
    /// Prints the objects as several YAML documents, or as one JSON `List`.
    pub fn print_objects(self, objects: Vec<Value>) -> Result<()> {
        match self {
            Self::Yaml => {
                for object in &objects {
                    write!(stdout(), "---\n{}", yaml::to_string(object)?)?;
                }
                Ok(())
            }
            Self::Json => {
                let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
                print(format_args!("{list:#}"))
            }
        }
    }
}

/// Prints a line. Unlike `println!`, it does not panic when the reader has gone.
pub fn print(line: impl Display) -> Result<()> {
    Ok(writeln!(stdout(), "{line}")?)
}

/// Says whether an error only means that the reader of our output has gone, as `head` does.
pub fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error
        .downcast_ref::<std::io::Error>()
        .is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
}

/// Makes text that a workload's author can write fit for one line of a terminal.
pub fn one_line(text: &str) -> String {
    keep_start(&without_escapes(text).replace(char::is_control, " "), LINE_BYTES)
}

pub fn print_table(rows: &[Vec<String>]) -> Result<()> {
    Ok(write!(stdout(), "{}", table(rows))?)
}

/// Lays rows out so that each column is as wide as its widest cell.
pub fn table(rows: &[Vec<String>]) -> String {
    let widths = column_widths(rows);
    let mut text = String::new();
    for row in rows {
        let mut line = String::new();
        for (cell, &width) in row.iter().zip(&widths) {
            // `format!` panics at a width above 65,535.
            let padding = width - cell.chars().count() + COLUMN_GAP;
            line.push_str(cell);
            line.push_str(&" ".repeat(padding));
        }
        text.push_str(line.trim_end());
        text.push('\n');
    }
    text
}

fn column_widths(rows: &[Vec<String>]) -> Vec<usize> {
    let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
    let mut widths = vec![0; columns];
    for row in rows {
        for (cell, width) in row.iter().zip(&mut widths) {
            *width = cell.chars().count().max(*width);
        }
    }
    widths
}

pub fn progress(message: impl Display) {
    print_to_stderr("==>", CYAN, message);
}

pub fn warning(message: impl Display) {
    print_to_stderr("warning:", YELLOW, message);
}

pub fn error(message: impl Display) {
    print_to_stderr("error:", RED, message);
}

/// Prints a message after its tag, which has a colour only on a terminal. A failure to write is ignored, since there
/// is nowhere left to report it.
fn print_to_stderr(tag: &str, colour: u8, message: impl Display) {
    let uses_colour = stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    if uses_colour {
        _ = writeln!(stderr(), "\x1b[1;{colour}m{tag}\x1b[0m {message}");
    } else {
        _ = writeln!(stderr(), "{tag} {message}");
    }
}
