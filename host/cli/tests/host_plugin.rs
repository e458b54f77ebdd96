//! Tests the binary under the name that kubectl gives it. The end-to-end tests run it through kubectl itself.
#![allow(clippy::unwrap_used, reason = "a helper's panic fails its test")]

#[allow(dead_code, reason = "other tests use the rest")]
mod server;

use std::fs;
use std::process::Output;

use serde_json::json;
use server::{PROGRAM, Request, Server, assert_fails, command, reply};
use tempfile::TempDir;

/// Returns a folder that has the binary under both of its names.
fn home() -> TempDir {
    let home = tempfile::tempdir().unwrap();
    for name in ["kubectl-rayprism", "rayprism"] {
        std::os::unix::fs::symlink(PROGRAM, home.path().join(name)).unwrap();
    }
    home
}

fn run(home: &TempDir, program: &str, arguments: &str) -> Output {
    let program = home.path().join(program);
    command(program.to_str().unwrap(), home.path())
        .args(arguments.split_whitespace())
        .output()
        .unwrap()
}

fn printed(home: &TempDir, program: &str, arguments: &str) -> String {
    let output = run(home, program, arguments);
    assert!(
        output.status.success(),
        "{arguments}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

/// Returns the subcommands that a help page lists.
fn commands_in(help: &str) -> Vec<&str> {
    let section = help
        .lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1)
        .take_while(|line| !line.is_empty());
    let first_words = section.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    // A line that continues a description has more spaces before its first word.
    first_words.filter(|word| !word.is_empty() && *word != "help").collect()
}

#[test]
fn every_help_page_names_the_program_as_it_was_run() {
    let home = home();
    let root = printed(&home, "rayprism", "--help");
    let mut pages = vec![String::new()];
    let mut seen = 0;
    while let Some(page) = pages.pop() {
        let arguments = format!("{page} --help");
        let plugin = printed(&home, "kubectl-rayprism", &arguments);
        let plain = printed(&home, "rayprism", &arguments);
        assert!(plugin.contains(&format!("Usage: kubectl rayprism{page}")), "{plugin}");
        assert!(plain.contains(&format!("Usage: rayprism{page}")), "{plain}");
        // A line may break between the words.
        let words = plugin
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ")
            .replace("kubectl rayprism", "PLUGIN");
        for name in commands_in(&root) {
            assert!(!words.contains(&format!("rayprism {name}")), "{plugin}");
        }
        pages.extend(commands_in(&plain).iter().map(|name| format!("{page} {name}")));
        seen += 1;
    }
    assert!(seen > 20, "only {seen} pages were found");
}

/// Answers as an API server that knows RayJobs, but forbids everything else.
fn only_discovery(request: &Request) -> Vec<u8> {
    let jobs = json!({"name": "rayjobs", "singularName": "rayjob", "kind": "RayJob", "namespaced": true, "verbs": []});
    match request.line.as_str() {
        "GET /apis/ray.io/v1" => reply(
            200,
            &[],
            json!({"groupVersion": "ray.io/v1", "resources": [jobs]}).to_string(),
        ),
        _ => reply(403, &[], ""),
    }
}

#[test]
fn kubectls_flags_work_before_within_and_after_the_command() {
    for (arguments, namespace) in [
        ("explain j --kubeconfig other", "first"),
        ("explain j --kubeconfig other --context second", "second"),
        ("--kubeconfig other --context second explain j", "second"),
        ("--kubeconfig=other --context=second logs j", "second"),
        ("--kubeconfig other -n team explain j", "team"),
        ("-nteam logs j --kubeconfig other", "team"),
        ("-n=team logs j --kubeconfig other", "team"),
        ("--namespace logs --kubeconfig other explain j", "logs"),
        ("--kubeconfig other mode --namespace=team repin j", "team"),
    ] {
        let home = home();
        let api = Server::start(only_discovery);
        let context = |name| json!({"name": name, "context": {"cluster": "c", "user": "u", "namespace": name}});
        let kubeconfig = json!({
            "current-context": "first",
            "contexts": [context("first"), context("second")],
            "clusters": [{"name": "c", "cluster": {"server": format!("http://{}", api.address)}}],
            "users": [{"name": "u", "user": {}}],
        });
        fs::write(home.path().join("other"), kubeconfig.to_string()).unwrap();
        assert_fails(run(&home, "kubectl-rayprism", arguments), "cannot read RayJobs");
        let lists = api.requests(&format!("GET /apis/ray.io/v1/namespaces/{namespace}/rayjobs"));
        assert!(!lists.is_empty(), "{arguments}");
    }
}

#[test]
fn a_flag_that_a_command_would_ignore_is_refused() {
    let home = home();
    // To take it silently would install for every namespace.
    assert_fails(
        run(&home, "kubectl-rayprism", "-n team mode install mode.wasm"),
        "unexpected argument '-n'",
    );
    assert_fails(
        run(&home, "kubectl-rayprism", "-n team explian j"),
        "unrecognized subcommand 'explian'",
    );
    assert!(printed(&home, "kubectl-rayprism", "-n team --help").contains("Usage: kubectl rayprism"));
}
