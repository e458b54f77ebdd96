//! Follows a page's steps on the local cluster, as a person would. [`super::page`] says what the steps are.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rayprism_api::yaml;
use tempfile::NamedTempFile;

use super::output::{self, ANYTHING};
use super::page::{Ending, Example, Page, Step};
use crate::lab::{Lab, PATIENCE, Process};
use crate::paths::workspace;

/// These commands only look. A person would look again if the cluster had not yet caught up, so they are repeated.
const REPEATED: [&str; 3] = ["kubectl get ", "rayprism explain ", "curl "];
const PAUSE: Duration = Duration::from_millis(300);
/// The pages are written for this namespace, and each test has one of its own.
const NAMESPACE: &str = "default";
/// The pages show this revision for a built-in mode. The real one changes with the mode's code.
pub const REVISION: &str = "461d8439f87ff021";

/// Someone who is part of the way through a page.
pub struct Reader<'a> {
    lab: &'a Lab,
    steps: VecDeque<Step>,
    /// Each pair is a text in the page's files, and the text that is saved in its place.
    substitutions: Vec<(String, String)>,
    /// Texts in the page's output that stand for anything.
    varying: Vec<&'static str>,
    last_file: PathBuf,
    background: Vec<Process>,
}

impl<'a> Reader<'a> {
    /// Opens a page of `docs/`. The reader's folder has the samples, as a checkout does.
    pub fn open(lab: &'a Lab, page: &str) -> Self {
        std::os::unix::fs::symlink(workspace().join("samples"), lab.folder.path().join("samples")).unwrap();
        Self {
            lab,
            steps: Page::named(page).steps().into(),
            substitutions: vec![(format!(": {NAMESPACE}"), format!(": {}", lab.namespace))],
            varying: Vec::new(),
            last_file: PathBuf::new(),
            background: Vec::new(),
        }
    }

    /// Changes the page's files where the local cluster differs from a real one.
    pub fn substituting(mut self, in_page: &str, in_file: &str) -> Self {
        self.substitutions.push((in_page.to_owned(), in_file.to_owned()));
        self
    }

    /// Lets a part of the output differ, where the page reads better with a real value than with `...`.
    pub fn varying(mut self, text: &'static str) -> Self {
        self.varying.push(text);
        self
    }

    /// Follows the page up to that heading, so that the test can look around before it goes on.
    pub fn follow_until(&mut self, heading: &str) {
        let pause = Step::Heading(heading.to_owned());
        assert!(self.steps.contains(&pause), "no heading {heading:?} is left");
        while let Some(step) = self.steps.pop_front_if(|step| *step != pause) {
            self.follow(step);
        }
    }

    pub fn follow_to_end(&mut self) {
        while let Some(step) = self.steps.pop_front() {
            self.follow(step);
        }
    }

    /// Checks a page's claim that the file which it has just shown is one of `samples/`.
    pub fn assert_saved_sample(&self, sample: &str) {
        let sample = fs::read_to_string(workspace().join("samples").join(sample)).unwrap();
        let saved = fs::read_to_string(&self.last_file).unwrap();
        assert_eq!(
            yaml::documents(&saved).unwrap(),
            yaml::documents(&self.substitute(sample)).unwrap()
        );
    }

    fn follow(&mut self, step: Step) {
        match step {
            Step::Heading(_) => {}
            Step::Save { file, text } => {
                self.last_file = self.lab.folder.path().join(file);
                fs::write(&self.last_file, self.substitute(text)).unwrap();
            }
            Step::Edit { old, new } => {
                let text = fs::read_to_string(&self.last_file).unwrap();
                assert_eq!(text.matches(&old).count(), 1, "the edit must fit one place:\n{old}");
                fs::write(&self.last_file, text.replace(&old, &new)).unwrap();
            }
            Step::Run(example) => match example.ending {
                Ending::Exits(code) => self.run(&example, code),
                Ending::Interrupted => drop(self.start(&example)),
                Ending::InBackground => {
                    let process = self.start(&example);
                    self.background.push(process);
                }
            },
        }
    }

    fn substitute(&self, mut text: String) -> String {
        for (in_page, in_file) in &self.substitutions {
            text = text.replace(in_page, in_file);
        }
        text
    }

    /// Runs a command to its end, and checks its output and its exit code.
    fn run(&self, example: &Example, expected_code: i32) {
        let is_repeated = REPEATED.iter().any(|start| example.command.starts_with(start));
        let deadline = Instant::now() + PATIENCE;
        loop {
            let (mut process, terminal) = self.spawn(&example.command);
            let status = self.lab.until(&example.command, || process.0.try_wait().unwrap());
            let printed = self.read(terminal.path());
            if status.code() == Some(expected_code) && self.is_as_shown(example, &printed) {
                println!("$ {}\n{printed}", example.command);
                return;
            }
            if !is_repeated || Instant::now() > deadline {
                fail(example, &format!("{printed}\n({status})"));
            }
            std::thread::sleep(PAUSE);
        }
    }

    /// Starts a command that does not end by itself, and returns once it has printed what the page shows.
    fn start(&self, example: &Example) -> Process {
        // With `exec`, to end the process ends the command, and not only its shell.
        let (process, terminal) = self.spawn(&format!("exec {}", example.command));
        let deadline = Instant::now() + PATIENCE;
        while !self.is_as_shown(example, &self.read(terminal.path())) {
            if Instant::now() > deadline {
                fail(example, &self.read(terminal.path()));
            }
            std::thread::sleep(PAUSE);
        }
        process
    }

    /// Returns the process, and a file that gets both of its output streams, as a terminal would.
    fn spawn(&self, command: &str) -> (Process, NamedTempFile) {
        let terminal = NamedTempFile::new().unwrap();
        let stream = || File::try_clone(terminal.as_file()).unwrap();
        let mut bash = self.lab.command("bash");
        bash.args(["-o", "pipefail", "-c", command]);
        bash.stdout(stream()).stderr(stream());
        (Process(bash.spawn().unwrap()), terminal)
    }

    fn read(&self, terminal: &Path) -> String {
        String::from_utf8_lossy(&fs::read(terminal).unwrap()).replace(&self.lab.namespace, NAMESPACE)
    }

    fn is_as_shown(&self, example: &Example, printed: &str) -> bool {
        let mut shown = example.output.clone();
        for line in &mut shown {
            for text in &self.varying {
                *line = line.replace(text, ANYTHING);
            }
        }
        output::matches(&shown, printed)
    }
}

fn fail(example: &Example, printed: &str) -> ! {
    let shown = example.output.join("\n");
    panic!(
        "$ {}\n--- The page shows:\n{shown}\n--- It printed:\n{printed}",
        example.command
    );
}
