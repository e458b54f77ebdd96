//! Results go to standard output; progress and complaints go to standard error, in colour only on a terminal.

use std::fmt::Display;
use std::io::{ErrorKind, IsTerminal, Write, stderr, stdout};

use anyhow::Result;
use rayprism_api::yaml;
use serde_json::{Value, json};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Yaml,
    Json,
}

impl Format {
    /// As several YAML documents, or as one JSON `List`.
    pub fn print_objects(self, objects: Vec<Value>) -> Result<()> {
        match self {
            Self::Yaml => objects
                .iter()
                .try_for_each(|object| Ok(write!(stdout(), "---\n{}", yaml::to_string(object)?)?)),
            Self::Json => print(format_args!(
                "{:#}",
                json!({"apiVersion": "v1", "kind": "List", "items": objects})
            )),
        }
    }
}

/// Unlike `println!`, this does not panic when the reader has gone.
pub fn print(line: impl Display) -> Result<()> {
    Ok(writeln!(stdout(), "{line}")?)
}

pub fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error
        .downcast_ref::<std::io::Error>()
        .is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
}

pub fn print_table(rows: &[Vec<String>]) -> Result<()> {
    Ok(write!(stdout(), "{}", table(rows))?)
}

/// Rows in columns of equal width.
pub fn table(rows: &[Vec<String>]) -> String {
    let width = |column| {
        rows.iter()
            .filter_map(|row| row.get(column))
            .map(|cell: &String| cell.chars().count())
            .max()
            .unwrap_or(0)
    };
    let line = |row: &Vec<String>| {
        let cells: Vec<_> = row
            .iter()
            .enumerate()
            .map(|(column, cell)| format!("{cell:0$}", width(column)))
            .collect();
        format!("{}\n", cells.join("  ").trim_end())
    };
    rows.iter().map(line).collect()
}

pub fn progress(message: impl Display) {
    tell("==>", 36, message);
}

pub fn warning(message: impl Display) {
    tell("warning:", 33, message);
}

pub fn error(message: impl Display) {
    tell("error:", 31, message);
}

fn tell(tag: &str, colour: u8, message: impl Display) {
    _ = match stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none() {
        true => writeln!(stderr(), "\x1b[1;{colour}m{tag}\x1b[0m {message}"),
        false => writeln!(stderr(), "{tag} {message}"),
    };
}
