//! `--trusted-keys`, against what real cosign writes.

use std::fs;
use std::path::{Path, PathBuf};

use rayprism_api::object::Kind;
use serde_json::{Value, json};

use crate::lab::{Lab, assert_contains, stdout};
use crate::manifests::*;
use crate::rollout::{guest_version, start_registry};

const UNSIGNED: &str = "the module is not signed";
const OTHER_KEY: &str = "no trusted key has signed this module";
const OLD_FORMAT: &str = "--new-bundle-format=false";

impl Lab {
    /// With the keys `ours` and `theirs`, of which the operator trusts the first, after one that signs nothing.
    fn with_keys(name: &str) -> Self {
        let mut lab = Self::without_operator(name);
        for key in ["unused", "ours", "theirs"] {
            lab.cosign(&["generate-key-pair", "--output-key-prefix", key]);
        }
        let keys = ["unused", "ours"]
            .map(|key| fs::read_to_string(lab.path(&format!("{key}.pub"))).unwrap())
            .concat();
        fs::write(
            lab.path("trusted.pem"),
            format!("\u{feff}{}", keys.replace('\n', "\r\n")),
        )
        .unwrap();
        lab.start_trusting_operator();
        lab
    }

    fn start_trusting_operator(&mut self) {
        self.start_operator(&["--trusted-keys", "trusted.pem"]);
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn cosign(&self, arguments: &[&str]) {
        stdout(
            self.command("cosign")
                .args(arguments)
                .env("COSIGN_PASSWORD", "")
                .output()
                .unwrap(),
        );
    }

    /// With no transparency log, and so with no network.
    fn sign(&self, verb: &str, key: &str, arguments: &[&str]) {
        let key = format!("--key={key}.key");
        self.cosign(
            &[
                &[verb, &key, "--use-signing-config=false", "--tlog-upload=false", "--yes"],
                arguments,
            ]
            .concat(),
        );
    }

    fn sign_file(&self, key: &str, file: &Path) {
        self.sign(
            "sign-blob",
            key,
            &["--bundle", &format!("{}.sig", file.display()), file.to_str().unwrap()],
        );
    }

    /// The condition `Ready` of a new mode or policy with that source.
    fn load(&self, role: &str, name: &str, source: Value) -> Value {
        let spec = json!({"source": source});
        let status = if role == "mode" {
            self.apply_mode(name, spec)
        } else {
            self.apply_policy(name, spec)
        };
        assert_eq!(
            status["revision"].is_string(),
            condition(&status, "Ready")["status"] == "True",
            "{status:#}"
        );
        condition(&status, "Ready").clone()
    }

    #[track_caller]
    fn assert_loads(&self, role: &str, name: &str, source: Value) {
        let ready = self.load(role, name, source);
        assert_eq!(ready["status"], "True", "{role} {name}: {ready}");
    }

    #[track_caller]
    fn assert_untrusted(&self, role: &str, name: &str, source: Value, cause: &str) {
        let ready = self.load(role, name, source);
        assert_eq!(ready["reason"], "UntrustedModule", "{role} {name}: {ready}");
        assert_contains(&ready["message"], cause);
    }

    /// Two different components in that role.
    fn two_components(&self, role: &str) -> [PathBuf; 2] {
        let files = match role {
            "mode" => [guest_version(self, 1), guest_version(self, 2)],
            _ => [policy_component("rogue"), policy_component("team")],
        };
        let copy = |index: usize| {
            Some(self.path(&format!("{role}{index}.wasm")))
                .filter(|to| fs::copy(&files[index], to).is_ok())
                .unwrap()
        };
        [copy(0), copy(1)]
    }
}

#[test]
fn only_what_a_trusted_key_has_signed_loads_from_a_registry() {
    let lab = Lab::with_keys("signed-oci");
    let (_registry, address) = start_registry(&lab, json!({}));
    let oras = |arguments: &[&str]| stdout(lab.command("oras").args(arguments).output().unwrap());
    for role in ["mode", "policy"] {
        let [signed, other] = lab.two_components(role);
        // Each in a repository of its own, since a signature belongs to a manifest there.
        let push = |name: &str, file: &Path| {
            let reference = format!("{address}/{role}/{name}:1");
            lab.rayprism(&[role, "push", file.to_str().unwrap(), &reference, "--insecure"]);
            reference
        };
        let sign = |key, reference: &str, format: &[&str]| {
            lab.sign("sign", key, &[format, &["--allow-http-registry", reference]].concat())
        };
        let source = |reference: &str| json!({"oci": {"reference": reference, "insecure": true}});

        lab.assert_untrusted(role, "unsigned", source(&push("unsigned", &signed)), UNSIGNED);
        for (name, format) in [("bundle", &[][..]), ("tag", &[OLD_FORMAT])] {
            let reference = push(name, &signed);
            sign("theirs", &reference, format);
            lab.assert_untrusted(role, &format!("{name}-theirs"), source(&reference), OTHER_KEY);
            sign("ours", &reference, format);
            lab.assert_loads(role, name, source(&reference));

            let signature_tag = || {
                let hex = oras(&["resolve", "--plain-http", &reference]).trim().replace(':', "-");
                format!("{hex}{}", if format.is_empty() { "" } else { ".sig" })
            };
            let before = signature_tag();
            push(name, &other);
            lab.assert_untrusted(role, &format!("{name}-moved"), source(&reference), UNSIGNED);
            oras(&[
                "tag",
                "--plain-http",
                &format!("{address}/{role}/{name}:{before}"),
                &signature_tag(),
            ]);
            lab.assert_untrusted(
                role,
                &format!("{name}-copied"),
                source(&reference),
                "has its tag been moved?",
            );
        }

        let attested = push("attested", &signed);
        fs::write(lab.path("predicate.json"), r#"{"verdict": "unsafe"}"#).unwrap();
        lab.sign(
            "attest",
            "ours",
            &[
                "--predicate=predicate.json",
                "--type=custom",
                "--allow-http-registry",
                &attested,
            ],
        );
        lab.assert_untrusted(role, "attested", source(&attested), "has signed something else");
    }
}

#[test]
fn only_what_a_trusted_key_has_signed_loads_from_a_file_or_a_config_map() {
    let lab = Lab::with_keys("signed-blobs");
    for role in ["mode", "policy"] {
        let [file, other] = lab.two_components(role);
        let signature = PathBuf::from(format!("{}.sig", file.display()));
        let both_sources = |name: &str| {
            let copy = lab.path(&format!("{role}-{name}.wasm"));
            fs::copy(&file, &copy).unwrap();
            let mut files = vec![format!("--from-file={role}.wasm={}", file.display())];
            if fs::copy(&signature, format!("{}.sig", copy.display())).is_ok() {
                files.push(format!("--from-file={role}.wasm.sig={}", signature.display()));
            }
            let map = format!("{role}-{name}");
            stdout(
                lab.command("kubectl")
                    .args(["create", "configmap", &map])
                    .args(files)
                    .output()
                    .unwrap(),
            );
            [
                (format!("{name}-file"), json!({"file": copy})),
                (format!("{name}-map"), json!({"configMap": {"name": map}})),
            ]
        };
        let refused =
            |name, cause| both_sources(name).map(|(name, source)| lab.assert_untrusted(role, &name, source, cause));
        let loads = |name| both_sources(name).map(|(name, source)| lab.assert_loads(role, &name, source));

        refused("unsigned", UNSIGNED);
        lab.sign_file("theirs", &file);
        refused("theirs", OTHER_KEY);
        lab.sign_file("ours", &file);
        loads("bundle");
        lab.sign(
            "sign-blob",
            "ours",
            &[
                OLD_FORMAT,
                "--output-signature",
                signature.to_str().unwrap(),
                file.to_str().unwrap(),
            ],
        );
        loads("plain");
        fs::copy(&other, &file).unwrap();
        refused("swapped", OTHER_KEY);
    }
    lab.assert_loads("mode", "built-in", json!({"builtin": "HTTPMode"}));
    assert_eq!(
        condition(
            &lab.apply_policy("built-in", builtin("Limits", json!({"maxWorkers": 1}))),
            "Ready"
        )["status"],
        "True"
    );
}

#[test]
fn saved_revisions_and_the_mode_flag_need_a_signature_too() {
    let mut lab = Lab::with_keys("signed-saved");
    let [first, second] = lab.two_components("mode");
    let said = lab
        .try_rayprism(&[
            "operator",
            "--trusted-keys",
            "trusted.pem",
            "--mode",
            first.to_str().unwrap(),
        ])
        .stderr;
    assert_contains(String::from_utf8_lossy(&said), UNSIGNED);
    let said = lab.try_rayprism(&["operator", "--trusted-keys", "ours.key"]).stderr;
    assert_contains(String::from_utf8_lossy(&said), "it holds no PUBLIC KEY block");

    lab.start_operator(&[]);
    lab.install_rogue(&first, &[]);
    lab.start_trusting_operator();
    let status = || lab.find(&Kind::SUBMISSION_MODE, &lab.mode_name("RogueMode")).unwrap()["status"].take();
    lab.until_true("the unsigned copy to be dropped", || {
        condition(&status(), "Serving")["reason"] == "NoRevision"
    });

    for file in [&first, &second] {
        lab.sign_file("ours", file);
        lab.install_rogue(file, &[]);
    }
    stdout(lab.mode_command(&["rollback", &lab.mode_name("RogueMode")]));
    // Only the saved copy, with its saved signature, is left to serve.
    lab.apply_mode("RogueMode", json!({"source": {"configMap": {"name": "absent"}}}));
    lab.start_trusting_operator();
    lab.apply(&job_on_shared("served", "RogueMode", "true"));
    lab.job_saying("served", "rogue-version-1");
}
