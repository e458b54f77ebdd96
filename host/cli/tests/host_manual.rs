//! The manual's pages for operators and for authors of guests are right.
//!
//! Each example that needs no cluster runs as it is written, and must print what the page shows. A page marks its
//! examples by the language of their code blocks:
//!
//! - A `yaml` block whose first line is a comment such as `# values.yaml` is a file that the reader saves.
//! - A `sh` block is a step that the reader runs.
//! - A `text` block directly after a step is that step's output, in which `...` stands for any text.
#![allow(clippy::unwrap_used, reason = "a helper's panic fails its test")]

use std::collections::{BTreeSet, VecDeque};
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use rayprism_core::CauseKind;
use tempfile::TempDir;

/// Shell functions that stand in for the commands which need a cluster or a network.
const STAND_INS: &str = r#"
helm() {
  if [[ $1 == install || $1 == upgrade ]]; then set -- install "${@:2}" --dry-run=client; fi
  command helm "$@"
}
npm() {
  # `scripts/with node` has run `npm ci` on the same lock file.
  if [[ $1 == ci ]]; then ln -s "$(dirname "$(dirname "$(command -v jco)")")" node_modules; else command npm "$@"; fi
}
"#;

fn workspace() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn read(path: &str) -> String {
    fs::read_to_string(workspace().join(path)).unwrap()
}

/// One of a page's fenced code blocks.
struct Block {
    language: String,
    text: String,
}

fn blocks_of(page: &str) -> VecDeque<Block> {
    let text = read(&format!("docs/{page}"));
    let mut blocks = VecDeque::new();
    for fenced in text.split("```").skip(1).step_by(2) {
        let (language, text) = fenced.split_once('\n').unwrap();
        blocks.push_back(Block {
            language: language.to_owned(),
            text: text.to_owned(),
        });
    }
    blocks
}

/// Installs the tools that are missing. Two tests must not install the same tool at once.
fn install(tools: &[&str]) {
    static INSTALLING: Mutex<()> = Mutex::new(());
    let _turn = INSTALLING.lock();
    let mut with = Command::new(workspace().join("scripts/with"));
    let status = with.args(tools).arg("true").status().unwrap();
    assert!(status.success(), "cannot install {tools:?}");
}

/// What a step printed, on both streams, and whether it exited with 0.
struct Outcome {
    printed: String,
    succeeded: bool,
}

/// Follows one page from top to bottom, in a temporary folder.
struct Reader {
    unread: VecDeque<Block>,
    /// The tools that the page's steps need, as `scripts/with` names them.
    tools: &'static [&'static str],
    home: TempDir,
    /// Where the last step left the shell.
    folder: PathBuf,
}

impl Reader {
    fn open(page: &str, tools: &'static [&'static str]) -> Self {
        install(tools);
        let home = tempfile::tempdir().unwrap();
        for name in ["deploy", "samples"] {
            symlink(workspace().join(name), home.path().join(name)).unwrap();
        }
        Self {
            unread: blocks_of(page),
            tools,
            folder: home.path().to_owned(),
            home,
        }
    }

    /// Runs the next step that has `words` in it. The step must succeed, and print what the page shows, if anything.
    #[track_caller]
    fn follow(&mut self, words: &str) {
        let outcome = self.run_step(words);
        assert!(outcome.succeeded, "`{words}` failed:\n{}", outcome.printed);
    }

    /// Like `follow`, for a step that shows an error.
    #[track_caller]
    fn follow_to_error(&mut self, words: &str) {
        let outcome = self.run_step(words);
        assert!(!outcome.succeeded, "`{words}` succeeded:\n{}", outcome.printed);
    }

    #[track_caller]
    fn run_step(&mut self, words: &str) -> Outcome {
        let step = self.read_on_to_step(words);
        let outcome = self.shell(&step);
        if let Some(shown) = self.unread.front()
            && shown.language == "text"
        {
            assert!(
                is_shown_by(&outcome.printed, &shown.text),
                "for `{words}` the page shows:\n{}\nbut it prints:\n{}",
                shown.text,
                outcome.printed
            );
        }
        outcome
    }

    /// Returns the next step that has `words` in it. Saves the files on the way, and passes over other steps.
    #[track_caller]
    fn read_on_to_step(&mut self, words: &str) -> String {
        while let Some(block) = self.unread.pop_front() {
            if block.language == "sh" && block.text.contains(words) {
                return block.text;
            }
            self.save_if_file(&block);
        }
        panic!("the page has no further step with `{words}`");
    }

    fn save_remaining_files(&mut self) {
        while let Some(block) = self.unread.pop_front() {
            self.save_if_file(&block);
        }
    }

    fn save_if_file(&self, block: &Block) {
        let first_line = block.text.lines().next().unwrap_or_default();
        if block.language == "yaml"
            && let Some(name) = first_line.strip_prefix("# ")
        {
            fs::write(self.folder.join(name), &block.text).unwrap();
        }
    }

    /// Runs a command that is not on the page, such as one that the page takes for granted.
    #[track_caller]
    fn run(&mut self, script: &str) {
        let outcome = self.shell(script);
        assert!(outcome.succeeded, "`{script}` failed:\n{}", outcome.printed);
    }

    fn shell(&mut self, script: &str) -> Outcome {
        let binary = Path::new(env!("CARGO_BIN_EXE_rayprism"));
        let last_folder = self.home.path().join(".last-folder");
        let script = format!(
            r#"exec 2>&1
            PATH=$BINARIES:$PATH
            cd "$FOLDER"
            trap 'printf %s "$PWD" >"$LAST_FOLDER"' EXIT
            {STAND_INS}
            {script}"#
        );
        let output = Command::new(workspace().join("scripts/with"))
            .args(self.tools)
            .args(["bash", "-euo", "pipefail", "-c", &script])
            .env("BINARIES", binary.parent().unwrap())
            .env("FOLDER", &self.folder)
            .env("LAST_FOLDER", &last_folder)
            // No step may reach the developer's cluster.
            .env("KUBECONFIG", self.home.path().join("no-kubeconfig"))
            // Other tests build their scaffolds there too, so the SDKs' dependencies are built once.
            .env("CARGO_TARGET_DIR", workspace().join("target/scaffolds"))
            .env("CARGO_NET_OFFLINE", "true")
            .env_remove("RUSTFLAGS")
            .env_remove("RAYPRISM_BLESS")
            .output()
            .unwrap();
        self.folder = fs::read_to_string(&last_folder).unwrap().into();
        Outcome {
            printed: String::from_utf8_lossy(&output.stdout).into_owned(),
            succeeded: output.status.success(),
        }
    }
}

/// Whether a page's output block, in which `...` stands for any text, describes all that was printed.
fn is_shown_by(printed: &str, shown: &str) -> bool {
    let printed = stable_part(printed);
    // A line of dots may stand for no lines at all.
    let shown = stable_part(shown).replace("\n...\n", "\n...");
    let mut parts: Vec<&str> = shown.split("...").collect();

    let Some(mut rest) = printed.strip_prefix(parts.remove(0)) else {
        return false;
    };
    let Some(last) = parts.pop() else {
        return rest.is_empty();
    };
    for part in parts {
        let Some((_, after)) = rest.split_once(part) else {
            return false;
        };
        rest = after;
    }
    rest.ends_with(last)
}

/// Leaves out what changes with the compiler or the machine: a call's fuel and memory, pytest's time, and Helm's
/// remark on where the chart's link to the CRDs leads. Each line of the result has a newline on both sides.
fn stable_part(text: &str) -> String {
    let mut result = String::from("\n");
    for line in text.lines() {
        if line.contains("found symbolic link in path") {
            continue;
        }
        let kept = if let Some((name_and_fuel, _)) = line.split_once(" fuel ") {
            name_and_fuel.trim_end_matches(|character: char| character.is_ascii_digit())
        } else if let Some((counts, _)) = line.split_once(" passed in ") {
            counts
        } else {
            line
        };
        result.push_str(kept.trim_end());
        result.push('\n');
    }
    result
}

#[test]
fn dots_stand_for_any_text_and_the_rest_must_be_printed() {
    assert!(is_shown_by("a\nb\nc\n", "a\n...\nc\n"));
    assert!(is_shown_by("a\nb\n", "...\na\nb\n...\n"));
    assert!(is_shown_by("Error: at 3: no\n", "Error: ... no\n"));
    assert!(is_shown_by("ok  a  12 fuel  3 KiB\n", "ok  a   9 fuel  4 KiB\n"));
    assert!(!is_shown_by("FAIL a  12 fuel  3 KiB\n", "ok  a  12 fuel  3 KiB\n"));
    assert!(!is_shown_by("a\nb\n", "a\n"));
    assert!(!is_shown_by("a\nb\n", "b\n"));
    assert!(!is_shown_by("a\nb\nc\n", "...\nb\n"));
    assert!(!is_shown_by("a\nb\n", "...\nb\n...\na\n"));
}

#[test]
fn the_chart_installs() {
    Reader::open("installing.md", &["deploy"]).follow("helm install");
}

#[test]
fn the_chart_takes_the_values_for_namespaces_and_for_the_log_budget() {
    for page in ["namespaces.md", "log-budget.md"] {
        Reader::open(page, &["deploy"]).follow("helm upgrade");
    }
}

#[test]
fn the_chart_takes_the_values_for_settings_and_for_monitoring() {
    for page in ["operating.md", "monitoring.md"] {
        let mut reader = Reader::open(page, &["deploy"]);
        reader.follow("helm template");
        reader.follow("helm upgrade");
    }
}

#[test]
fn the_chart_takes_a_trusted_key() {
    let mut reader = Reader::open("signatures.md", &["deploy"]);
    reader.run("touch values.yaml");
    reader.run("echo '-----BEGIN PUBLIC KEY-----' >cosign.pub");
    reader.follow("helm upgrade");
}

#[test]
fn kuberays_values_are_rejected_and_then_converted() {
    let mut reader = Reader::open("chart-values.md", &["deploy"]);
    reader.follow_to_error("helm template");
    reader.follow("helm template");
}

#[test]
fn render_names_a_field_that_is_not_served() {
    Reader::open("compatibility.md", &[]).follow_to_error("rayprism render");
}

#[test]
fn the_submission_modes_are_valid() {
    let mut reader = Reader::open("modes.md", &[]);
    reader.save_remaining_files();
    for manifest in ["vision.yaml", "archive.yaml"] {
        reader.run(&format!("rayprism render samples/k8s-job.yaml --under {manifest}"));
    }
}

#[test]
fn a_mode_in_rust_is_written_tested_and_previewed() {
    let mut reader = Reader::open("writing-a-mode.md", &[]);
    reader.follow("rayprism mode new");
    reader.follow("cat >src/lib.rs");
    reader.follow("rayprism mode test");
    reader.follow("rayprism mode test --bless");
    reader.follow("rayprism render");
}

#[test]
fn the_example_of_a_case_file_passes() {
    let mut reader = Reader::open("mode-reference.md", &[]);
    reader.run("rayprism mode new FreshMode; cd FreshMode");
    reader.follow("rayprism mode test");
}

#[test]
fn a_policy_in_rust_is_written_tested_and_tried_on_manifests() {
    let mut reader = Reader::open("writing-a-policy.md", &[]);
    reader.follow("rayprism policy new");
    reader.follow("rayprism policy test --bless");
    reader.follow("grep");
    reader.follow("cat >policy.yaml");
    reader.follow("rayprism render");
}

#[test]
fn a_supervisor_in_rust_is_written_and_played() {
    let mut reader = Reader::open("supervisors.md", &[]);
    reader.follow("rayprism policy new");
    reader.follow("mkdir scenarios");
}

/// The end-to-end test of this page also builds the component, which is slow.
#[test]
fn a_mode_and_a_policy_in_python_are_written_and_tested() {
    let mut reader = Reader::open("python.md", &["python"]);
    reader.follow("rayprism mode new");
    reader.follow("cat >app.py");
    reader.follow("pytest");
    reader.follow("RAYPRISM_BLESS=1 pytest");
    reader.follow("rayprism policy new");
    reader.follow("RAYPRISM_BLESS=1 pytest");
    reader.follow("rayprism policy new Caretaker");
    reader.follow("mkdir scenarios");
}

/// `guests/tests` builds components in TypeScript, which is slow.
#[test]
fn a_mode_and_a_policy_in_typescript_are_written_and_tested() {
    let mut reader = Reader::open("typescript.md", &["node"]);
    reader.follow("rayprism mode new");
    reader.follow("cat >app.ts");
    reader.follow("npm test");
    reader.follow("rayprism policy new");
    reader.follow("npm test");
    reader.follow("rayprism policy new Caretaker");
    reader.follow("mkdir scenarios");
}

/// Returns the names that a page's tables have in their first column, if they begin with `prefix`.
fn rows_of(page: &str, prefix: &str) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for line in read(&format!("docs/{page}")).lines() {
        if let Some(row) = line.strip_prefix("| `")
            && let Some((name, _)) = row.split_once('`')
            && name.starts_with(prefix)
        {
            names.insert(name.to_owned());
        }
    }
    names
}

#[test]
fn the_table_of_alerts_has_the_charts_alerts() {
    let rules = read("deploy/chart/files/alerts.yaml");
    let alerts = rules.lines().filter_map(|line| line.trim().strip_prefix("- alert: "));
    assert_eq!(rows_of("monitoring.md", "Rayprism"), alerts.map(String::from).collect());
}

#[test]
fn the_tables_of_metrics_have_every_released_metric() {
    let documented = rows_of("monitoring.md", "rayprism_");
    let mut released = BTreeSet::new();
    for entry in fs::read_dir(workspace().join("tests/released")).unwrap() {
        let metrics = fs::read_to_string(entry.unwrap().path().join("metrics.txt")).unwrap_or_default();
        for line in metrics.lines() {
            if let Some(declaration) = line.strip_prefix("# TYPE ")
                && let Some((name, _)) = declaration.split_once(' ')
                && name.starts_with("rayprism_")
            {
                released.insert(name.to_owned());
            }
        }
    }
    assert!(!released.is_empty());
    let missing: Vec<_> = released.difference(&documented).collect();
    assert!(missing.is_empty(), "docs/monitoring.md lacks {missing:?}");
}

#[test]
fn the_tables_of_causes_have_every_kind_that_a_status_can_name() {
    let source = read("host/core/src/cause/kind.rs");
    let kinds: BTreeSet<String> = source
        .lines()
        .filter_map(|line| CauseKind::from_name(line.trim().strip_suffix(',')?))
        .filter(|kind| *kind != CauseKind::Unknown)
        .map(|kind| kind.name().to_owned())
        .collect();
    assert!(kinds.contains("ImagePull"));
    assert_eq!(rows_of("causes.md", ""), kinds);
}
