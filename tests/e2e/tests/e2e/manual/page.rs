//! Parses a page of the manual into its prose and its blocks of code, and those blocks into steps to follow.
//!
//! Three kinds of block are steps. Any other block is only an illustration.
//!
//! - A `yaml` block whose first line is a comment with a file's name, such as `# job.yaml`, is saved under that name.
//! - A `diff` block is an edit to the file that was saved last.
//! - A `console` block has commands, each after `$ `, and the output of each. [`super::output`] says how that output is
//!   compared. A command must succeed, unless `echo $?` follows it and shows another exit code.

use std::fs;
use std::path::Path;

use crate::paths::workspace;

const FENCE: &str = "```";

pub struct Page {
    parts: Vec<Part>,
}

enum Part {
    /// One line outside any block.
    Prose(String),
    Block {
        language: String,
        lines: Vec<String>,
    },
}

#[derive(Debug, PartialEq)]
pub enum Step {
    /// A place at which a test can pause.
    Heading(String),
    Save {
        file: String,
        text: String,
    },
    Edit {
        old: String,
        new: String,
    },
    Run(Example),
}

/// A command, with the result that the page shows for it.
#[derive(Debug, PartialEq)]
pub struct Example {
    pub command: String,
    pub output: Vec<String>,
    pub ending: Ending,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Exits(i32),
    /// The output ends in `^C`: the command runs until the reader stops it.
    Interrupted,
    /// The command ends in `&`, and runs for the rest of the page.
    InBackground,
}

impl Page {
    /// Reads a page of `docs/`.
    pub fn named(name: &str) -> Self {
        Self::read(&workspace().join("docs").join(name))
    }

    pub fn read(path: &Path) -> Self {
        Self::parse(&fs::read_to_string(path).unwrap())
    }

    pub fn parse(text: &str) -> Self {
        let mut parts = Vec::new();
        let mut lines = text.lines();
        while let Some(line) = lines.next() {
            let Some(language) = line.trim_start().strip_prefix(FENCE) else {
                parts.push(Part::Prose(line.to_owned()));
                continue;
            };
            let body = lines.by_ref().take_while(|line| line.trim() != FENCE);
            parts.push(Part::Block {
                language: language.to_owned(),
                lines: body.map(str::to_owned).collect(),
            });
        }
        Self { parts }
    }

    /// The lines outside the blocks.
    pub fn prose(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().filter_map(|part| match part {
            Part::Prose(line) => Some(line.as_str()),
            Part::Block { .. } => None,
        })
    }

    pub fn headings(&self) -> impl Iterator<Item = &str> {
        self.prose().filter_map(heading)
    }

    /// Joins the page's `sh` blocks, for a tutorial whose commands share one shell.
    pub fn script(&self) -> String {
        let mut script = String::new();
        for part in &self.parts {
            if let Part::Block { language, lines } = part
                && language == "sh"
            {
                script.push_str(&join(lines));
            }
        }
        script
    }

    pub fn steps(&self) -> Vec<Step> {
        let mut steps = Vec::new();
        for part in &self.parts {
            match part {
                Part::Prose(line) => steps.extend(heading(line).map(|title| Step::Heading(title.to_owned()))),
                Part::Block { language, lines } => match language.as_str() {
                    "yaml" => steps.extend(parse_file(lines)),
                    "diff" => steps.push(parse_edit(lines)),
                    "console" => steps.extend(parse_examples(lines).into_iter().map(Step::Run)),
                    _ => {}
                },
            }
        }
        steps
    }
}

fn heading(line: &str) -> Option<&str> {
    line.strip_prefix('#')?.trim_start_matches('#').strip_prefix(' ')
}

fn join(lines: &[String]) -> String {
    lines.join("\n") + "\n"
}

fn parse_file(lines: &[String]) -> Option<Step> {
    let comment = lines.first()?.strip_prefix("# ")?;
    let is_file_name = comment.ends_with(".yaml") && !comment.contains(' ');
    is_file_name.then(|| Step::Save {
        file: comment.to_owned(),
        text: join(lines),
    })
}

fn parse_edit(lines: &[String]) -> Step {
    let without = |sign: char| {
        let kept = lines.iter().filter(|line| !line.starts_with(sign));
        let texts: Vec<_> = kept.map(|line| line.chars().skip(1).collect()).collect();
        join(&texts)
    };
    Step::Edit {
        old: without('+'),
        new: without('-'),
    }
}

fn parse_examples(lines: &[String]) -> Vec<Example> {
    let mut examples: Vec<Example> = Vec::new();
    let mut lines = lines.iter();
    while let Some(line) = lines.next() {
        if let Some(command) = line.strip_prefix("$ ")
            && command != "echo $?"
        {
            examples.push(Example::of(command));
            continue;
        }
        let example = examples.last_mut().expect("a console block begins with a command");
        match line.as_str() {
            "$ echo $?" => example.ending = Ending::Exits(lines.next().unwrap().parse().unwrap()),
            "^C" => example.ending = Ending::Interrupted,
            _ if example.command.ends_with('\\') => example.command += &format!("\n{line}"),
            _ => example.output.push(line.clone()),
        }
    }
    examples
}

impl Example {
    fn of(command: &str) -> Self {
        let (command, ending) = match command.strip_suffix(" &") {
            Some(command) => (command, Ending::InBackground),
            None => (command, Ending::Exits(0)),
        };
        Self {
            command: command.to_owned(),
            output: Vec::new(),
            ending,
        }
    }
}

#[test]
fn files_edits_and_commands_are_steps_and_other_blocks_are_not() {
    let page = Page::parse(
        "## Try it\n\
         ```yaml\n# job.yaml\na: 1\n```\n\
         ```yaml\n# Only a fragment\nb: 2\n```\n\
         ```sh\n# No heading\n```\n\
         ```diff\n-a: 1\n+a: 2\n```\n\
         ```console\n$ check \\\n  job.yaml\nbad\n$ echo $?\n2\n$ serve &\n$ watch\nwaiting\n^C\n```\n",
    );
    let run = |command: &str, output: &[&str], ending| {
        Step::Run(Example {
            command: command.to_owned(),
            output: output.iter().map(|line| line.to_string()).collect(),
            ending,
        })
    };
    let expected = [
        Step::Heading("Try it".to_owned()),
        Step::Save {
            file: "job.yaml".to_owned(),
            text: "# job.yaml\na: 1\n".to_owned(),
        },
        Step::Edit {
            old: "a: 1\n".to_owned(),
            new: "a: 2\n".to_owned(),
        },
        run("check \\\n  job.yaml", &["bad"], Ending::Exits(2)),
        run("serve", &[], Ending::InBackground),
        run("watch", &["waiting"], Ending::Interrupted),
    ];
    assert_eq!(page.steps(), expected);
}
