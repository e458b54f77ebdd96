//! Tests that what earlier releases made still works. `tests/released/README.md` describes the fixtures.
#![allow(clippy::unwrap_used, reason = "a helper's panic fails its test")]

#[path = "../../../tests/released/mod.rs"]
mod released;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use k8s_openapi::ByteString;
use rayprism_api::job::AttemptRecord;
use rayprism_api::json::to_value;
use rayprism_operator::guests::saved::Saved;
use rayprism_runtime::{Digest, harness};
use released::{Release, attempt_record, files_in, folders_in, text};
use serde_json::Value;

fn workspace() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../..")
        .canonicalize()
        .unwrap()
}

fn rayprism(folder: &Path, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_rayprism"));
    command
        .current_dir(folder)
        .args(arguments.split(' '))
        .env_remove("RUSTFLAGS");
    // The end-to-end tests build there too, so the SDK's dependencies are built once.
    command
        .env("CARGO_TARGET_DIR", workspace().join("target/scaffolds"))
        .env("CARGO_NET_OFFLINE", "true");
    command
}

/// Runs a command, asserts that it succeeds, and returns its standard output.
#[track_caller]
fn run(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let stdout = String::from_utf8_lossy(&output.stdout);
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?}\n{stdout}\n{stderr}");
    stdout.into_owned()
}

/// Returns the folder at that path in each release that has one.
fn in_each_release(path: &str) -> Vec<PathBuf> {
    let folders = released::all().into_iter().map(|release| release.0.join(path));
    folders.filter(|folder| folder.exists()).collect()
}

#[test]
fn released_guests_pass_their_released_cases() {
    for release in released::all() {
        for guest in folders_in(&release.0.join("guests")) {
            run(&mut rayprism(&guest, "mode test mode.wasm"));
        }
    }
}

#[test]
fn released_policies_pass_their_released_cases() {
    let folders = in_each_release("policies");
    let policies: Vec<_> = folders.iter().flat_map(|folder| folders_in(folder)).collect();
    assert!(!policies.is_empty());
    for policy in policies {
        run(&mut rayprism(&policy, "policy test policy.wasm"));
    }
}

/// Builds a released scaffold in a new folder, with today's SDK in place of its own copy.
fn build_with_todays_sdk(role: &str, scaffold: &Path, variables: &[(&str, &str)]) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let project = folder.path().join("Released");
    run(&mut rayprism(folder.path(), &format!("{role} new Today")));
    run(Command::new("cp").arg("-R").arg(scaffold).arg(&project));
    fs::rename(folder.path().join("Today/sdk"), project.join("sdk")).unwrap();
    run(rayprism(&project, &format!("{role} test")).envs(variables.iter().copied()));
    fs::read(project.join(format!("dist/{role}.wasm"))).unwrap()
}

#[test]
fn a_released_policy_scaffold_passes_its_cases_with_todays_sdk() {
    let scaffolds = in_each_release("scaffolds/RustPolicy");
    assert!(!scaffolds.is_empty());
    for scaffold in scaffolds {
        let component = build_with_todays_sdk("policy", &scaffold, &[]);
        assert_names_no_builder("the scaffold's component", &component);
    }
}

#[test]
fn a_released_scaffold_passes_its_cases_with_todays_sdk_and_builds_the_same_in_any_folder() {
    for release in released::all() {
        let scaffold = release.0.join("scaffolds/RustMode");
        let here = build_with_todays_sdk("mode", &scaffold, &[]);
        assert_names_no_builder("the scaffold's component", &here);
        // Cargo drops the flags of its configuration when this is set, even to nothing.
        let there = build_with_todays_sdk("mode", &scaffold, &[("RUSTFLAGS", "")]);
        assert_eq!(Digest::of(&here), Digest::of(&there));
    }
}

/// Asserts that a file holds no path of the machine that built it.
#[track_caller]
fn assert_names_no_builder(what: &str, bytes: &[u8]) {
    let home = env::home_dir().unwrap();
    let workspace = workspace();
    let paths = [
        format!("{}/.", home.display()),
        format!("{}/.", workspace.display()),
        workspace.join("guests").display().to_string(),
        workspace.join("target").display().to_string(),
        // Cargo names the folders in `registry/src` after each registry's host.
        "registry/src".to_owned(),
        ".cargo/".to_owned(),
        "/tmp/.tmp".to_owned(),
    ];
    let content = String::from_utf8_lossy(bytes);
    for path in paths {
        assert!(!content.contains(&path), "{what} holds {path}");
    }
}

#[test]
fn no_guest_and_no_fixture_names_its_builders_folders() {
    let mut files = files_in(harness::workspace_component("http-mode").parent().unwrap());
    for release in released::all() {
        files.extend(files_in(&release.0));
    }
    for path in files {
        // With -f, gzip passes on a file that is not compressed.
        let content = Command::new("gzip").arg("-dcf").arg(&path).output().unwrap();
        assert!(content.status.success(), "{}", path.display());
        assert_names_no_builder(&path.display().to_string(), &content.stdout);
    }
}

#[test]
fn a_released_wit_package_is_not_edited() {
    let todays: Vec<_> = files_in(&workspace().join("wit"))
        .iter()
        .map(|path| fs::read(path).unwrap())
        .collect();
    let scaffolds = released::all()
        .into_iter()
        .flat_map(|release| files_in(&release.0.join("scaffolds")));
    for path in scaffolds.filter(|path| path.extension().is_some_and(|extension| extension == "wit")) {
        assert!(
            todays.contains(&fs::read(&path).unwrap()),
            "wit/ has no copy of {}",
            path.display()
        );
    }
}

#[test]
fn released_attempt_records_of_every_phase_are_read_whole_and_their_seals_hold() {
    for release in released::all() {
        let mut phases = BTreeSet::new();
        for scene in release.scenes() {
            for job in scene.objects("rayjobs") {
                let Some(record) = attempt_record(&job) else { continue };
                phases.insert(text(&job["status"]["jobDeploymentStatus"]).to_owned());
                let read: AttemptRecord = serde_json::from_value(record.clone()).unwrap();
                assert_keeps(&record, &to_value(&read));
                if record["revision"].is_string() {
                    let saved = scene.saved_revision(&record["revision"]);
                    assert_eq!(record["seal"], released::seal(&record, &saved));
                    assert_only_its_own_seal_holds(&serde_json::from_str(&saved.to_string()).unwrap(), read);
                }
            }
        }
        let all = "Complete Failed Initializing Retrying Running Suspended Suspending ValidationFailed Waiting";
        assert_eq!(Vec::from_iter(phases).join(" "), all);
    }
}

/// Asserts that a record's seal holds, in the released form and in today's, and that no changed copy of it does.
#[track_caller]
fn assert_only_its_own_seal_holds(saved: &Saved, released: AttemptRecord) {
    let todays_seal = saved.seal(released.submission_mode(), &released.uid, &released.mode);
    // Only format version 1 has a seal of another length and formula.
    assert_eq!(todays_seal == released.seal, todays_seal.len() == released.seal.len());
    let mut resealed = released.clone();
    resealed.seal = todays_seal;

    for record in [resealed, released] {
        let uid = &record.uid;
        assert!(saved.has_sealed(uid, &record));
        assert!(!saved.has_sealed("another", &record));

        let mut of_another_mode = record.clone();
        of_another_mode.mode = "Another".to_owned();
        assert!(!saved.has_sealed(uid, &of_another_mode));

        let seal = &record.seal;
        let wrong_seals = [
            format!("another{seal}"),
            seal[..seal.len() - 2].to_owned(),
            format!("{seal}00"),
            String::new(),
        ];
        for seal in wrong_seals {
            assert!(!saved.has_sealed(uid, &AttemptRecord { seal, ..record.clone() }));
        }
    }
}

/// Asserts that today's form of a value has all that was stored. It may have more fields.
#[track_caller]
fn assert_keeps(stored: &Value, rewritten: &Value) {
    let Some(fields) = stored.as_object() else {
        assert_eq!(stored, rewritten);
        return;
    };
    for (name, field) in fields {
        assert_keeps(field, &rewritten[name]);
    }
}

#[test]
fn released_saved_revisions_are_read_whole_and_load() {
    for release in released::all() {
        assert!(
            release.jobs().saved_revisions().len() > 4,
            "the built-in modes and a custom one"
        );
    }
    for scene in released::all().iter().flat_map(Release::scenes) {
        let config_maps = scene.objects("configmaps");
        for saved in scene.saved_revisions() {
            let read: Saved = serde_json::from_str(&saved.to_string()).unwrap();
            assert_keeps(&saved, &to_value(&read));
            assert_eq!(saved["revision"], released::revision_name(&saved));

            let name = format!(
                "rayprism-revision-{}-{}-wasm",
                text(&saved["revision"]),
                text(&saved["keeper"])
            );
            let config_map = config_maps.iter().find(|map| map["metadata"]["name"] == name).unwrap();
            let packed: ByteString = serde_json::from_value(config_map["binaryData"]["mode.wasm"].clone()).unwrap();
            let folder = tempfile::tempdir().unwrap();
            fs::write(folder.path().join("mode.wasm.gz"), packed.0).unwrap();
            run(Command::new("gzip").args(["-d", "mode.wasm.gz"]).current_dir(&folder));
            assert_names_no_builder(&name, &fs::read(folder.path().join("mode.wasm")).unwrap());
            let role = if saved["policy"].is_string() { "policy" } else { "mode" };
            let description = run(&mut rayprism(folder.path(), &format!("{role} inspect mode.wasm")));
            assert!(description.contains(text(&saved["digest"])), "{description}");
        }
    }
}

#[test]
fn every_released_command_and_flag_is_accepted() {
    // Arguments are parsed in order, so `--help` ends the command after the others are checked and before it acts.
    let parse = |line: &str| rayprism(&workspace(), &format!("{line} --help"));
    for wrong in [
        "mode no-such-command",
        "operator --no-such-flag",
        "render --output no-such-format",
    ] {
        assert!(!parse(wrong).output().unwrap().status.success(), "{wrong}");
    }
    for release in released::all() {
        for line in release.read("commands.txt").lines() {
            run(&mut parse(line));
        }
    }
}
