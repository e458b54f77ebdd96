//! Prints one of Serve's log files, or what it has gained since it was last read.
//!
//! The dashboard can send a file's last lines, but cannot start at a given byte. So a log is followed by asking for
//! somewhat more lines than it takes to recognise the last ones that were printed.

use std::io::Write;

use anyhow::{Context, Result};
use rayprism_operator::ray::{Node, ServeLogs};

use super::lines::{Lines, prefixed};
use super::reader::Reading;
use super::trail::{self, Trail};
use crate::logs::printer::Printer;

/// Each try allows for this many new lines, and the last reads the whole file.
const NEW_LINES_PER_TRY: [Option<usize>; 5] = [Some(20), Some(500), Some(10_000), Some(200_000), None];

/// How far a log has been printed.
pub struct Progress {
    /// The value of `--tail`, until the log's first read has succeeded.
    tail: Option<usize>,
    trail: Trail,
}

impl Progress {
    pub fn new(tail: Option<usize>) -> Self {
        let trail = Trail::default();
        Self { tail, trail }
    }
}

/// A log file that a node has just listed.
pub struct Log<'a> {
    pub ray: &'a ServeLogs<'a>,
    pub node: &'a Node,
    pub file: String,
    /// Each line is printed after this, in brackets.
    pub label: String,
}

impl Log<'_> {
    pub async fn print(&self, progress: &mut Progress, reading: Reading, output: impl Write) -> Result<()> {
        let printed = match (reading, progress.tail) {
            (Reading::Once, tail) => self.print_once(tail, output).await,
            (Reading::Repeatedly, Some(tail)) => self.print_first_tail(progress, tail, output).await,
            (Reading::Repeatedly, None) => self.print_new(&mut progress.trail, output).await,
        };
        printed.with_context(|| format!("cannot read {} on the node {}", self.file, self.node.ip))
    }

    async fn print_once(&self, tail: Option<usize>, mut output: impl Write) -> Result<()> {
        let mut lines = self.open(tail).await?;
        while let Some(line) = lines.next().await? {
            output.write_all(&prefixed(&self.label, &line))?;
        }
        if let Some(line) = lines.unfinished() {
            output.write_all(&prefixed(&self.label, line))?;
        }
        Ok(())
    }

    /// Prints the log's last `tail` lines. It reads more if that is too few to recognise the place later.
    async fn print_first_tail(&self, progress: &mut Progress, tail: usize, output: impl Write) -> Result<()> {
        // Ray counts an unfinished line too, which is left for a later read.
        let wanted = tail.max(trail::MAX_LINES).saturating_add(1);
        let lines = self.open(Some(wanted)).await?;
        // The printer holds the lines back, so a read that fails halfway has printed nothing and can be repeated.
        let mut printer = Printer::new(output, Some(tail));
        let mut trail = Trail::default();
        self.print_rest(lines, &mut trail, &mut printer).await?;
        printer.flush()?;
        *progress = Progress { tail: None, trail };
        Ok(())
    }

    async fn print_new(&self, trail: &mut Trail, output: impl Write) -> Result<()> {
        let lines = self.open_after(trail).await?;
        self.print_rest(lines, trail, &mut Printer::new(output, None)).await
    }

    /// Returns the lines that follow the trail. If the file has been rotated or replaced, it clears the trail and
    /// returns all of the lines.
    async fn open_after(&self, trail: &mut Trail) -> Result<Lines> {
        if trail.is_empty() {
            return self.open(None).await;
        }
        for new_lines in NEW_LINES_PER_TRY {
            let wanted = new_lines.map(|new_lines| trail.len() + new_lines);
            let mut lines = self.open(wanted).await?;
            let mut search = trail.search();
            while let Some(line) = lines.next().await? {
                if search.ends_at(&line) {
                    return Ok(lines);
                }
            }
            // An empty reply may be a failure in disguise, so it does not show that the file was replaced.
            if search.has_seen_nothing() {
                return Ok(lines);
            }
        }
        *trail = Trail::default();
        self.open(None).await
    }

    async fn print_rest(&self, mut lines: Lines, trail: &mut Trail, printer: &mut Printer<impl Write>) -> Result<()> {
        while let Some(line) = lines.next().await? {
            printer.receive(&prefixed(&self.label, &line))?;
            trail.push(&line);
        }
        Ok(())
    }

    async fn open(&self, last_lines: Option<usize>) -> Result<Lines> {
        let chunks = self.ray.read(self.node, &self.file, last_lines).await?;
        Ok(Lines::new(chunks))
    }
}
