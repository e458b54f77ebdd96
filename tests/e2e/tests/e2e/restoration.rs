//! Puts a release's objects into a test's namespace, while no operator runs.

use std::fs;
use std::process::Output;

use serde_json::{Value, json};

use crate::lab::{Lab, name_of, stdout};

#[path = "../../../released/mod.rs"]
pub mod released;
use released::{ATTEMPT, Scene, attempt_record, text};

pub struct Restoration<'a> {
    lab: &'a Lab,
    scene: &'a Scene,
    /// What cannot be as it was (the namespace, UIDs, Ray's session), with what takes its place.
    replacements: Vec<(String, String)>,
}

impl<'a> Restoration<'a> {
    pub fn new(lab: &'a Lab, scene: &'a Scene) -> Self {
        let jobs = scene.objects("rayjobs");
        let namespace = text(&jobs[0]["metadata"]["namespace"]);
        let replacements = vec![
            (namespace.to_owned(), lab.namespace.clone()),
            (released::keeper(namespace), released::keeper(&lab.namespace)),
        ];
        let mut restoration = Self {
            lab,
            scene,
            replacements,
        };

        // A policy's name has its namespace in it, and goes into the names of its revisions.
        for saved in scene.saved_revisions() {
            let name = released::revision_name(&restoration.translate(&saved));
            restoration.replace(text(&saved["revision"]), &name);
        }
        restoration
    }

    pub fn replace(&mut self, old: &str, new: &str) {
        self.replacements.push((old.to_owned(), new.to_owned()));
    }

    pub fn translate_text(&self, text: &str) -> String {
        self.replacements
            .iter()
            .fold(text.to_owned(), |text, (old, new)| text.replace(old, new))
    }

    fn translate(&self, object: &Value) -> Value {
        serde_json::from_str(&self.translate_text(&object.to_string())).unwrap()
    }

    /// Owners must come first, since their children name their UIDs.
    pub fn create_all(&mut self, plural: &str) {
        for original in self.scene.objects(plural) {
            self.create(&original);
        }
    }

    pub fn create(&mut self, original: &Value) {
        let path = self.lab.folder.path().join("object.json");
        fs::write(&path, without_servers_fields(self.translate(original)).to_string()).unwrap();
        let uid = self
            .lab
            .kubectl(&["create", "-f", "object.json", "-o", "jsonpath={.metadata.uid}"]);
        let old_uid = text(&original["metadata"]["uid"]);
        self.replace(old_uid, &uid);

        // The name of a saved log ends like its job's UID.
        let name_end = |uid: &str| format!("-log-1-{}", &uid[uid.len() - 5..]);
        self.replace(&name_end(old_uid), &name_end(&uid));
    }

    /// Puts the session that Ray now has in `head` in the place of the one that `job` has on record.
    pub fn replace_session(&mut self, job: &Value, head: &str) {
        let version = stdout(
            self.lab
                .run_in(head, &["curl", "-fsS", "http://127.0.0.1:8265/api/version"]),
        );
        let version: Value = serde_json::from_str(&version).unwrap();
        self.replace(
            text(&attempt_record(job).unwrap()["session"]),
            text(&version["session_name"]),
        );
    }

    /// Gives Ray the job as it had it then, with nothing that a later operator would add.
    pub fn submit(&self, job: &Value, head: &str) {
        let submissions = self.scene.objects("ray-submissions");
        let submission = submissions
            .iter()
            .find(|in_ray| in_ray["submission_id"] == job["status"]["jobId"])
            .unwrap();
        self.post(submission, head);
    }

    pub fn post(&self, submission: &Value, head: &str) {
        let body = self.translate(submission).to_string();
        stdout(
            self.lab
                .run_in(head, &["curl", "-fsS", "-d", &body, "http://127.0.0.1:8265/api/jobs/"]),
        );
    }

    pub fn restore_record(&self, job: &Value) {
        let Some(original) = attempt_record(job) else { return };
        let mut record = self.translate(&original);
        if original["seal"].is_string() {
            let saved = self.scene.saved_revision(&original["revision"]);
            assert_eq!(
                original["seal"],
                released::seal(&original, &saved),
                "the formula is not the release's"
            );
            record["seal"] = json!(released::seal(&record, &saved));
        }
        self.lab.patch(
            "rayjob",
            &name_of(job),
            json!({"metadata": {"annotations": {ATTEMPT: record.to_string()}}}),
        );
    }

    /// Writes the annotations again, since they may name the UIDs of Pods, which were created later.
    pub fn restore_annotations(&self, plural: &str) {
        for original in self.scene.objects(plural) {
            let object = self.translate(&original);
            let patch = json!({"metadata": {"annotations": object["metadata"]["annotations"]}});
            self.lab.patch(plural, &name_of(&object), patch);
        }
    }

    pub fn restore_status(&self, plural: &str) {
        for original in self
            .scene
            .objects(plural)
            .iter()
            .filter(|object| object["status"].is_object())
        {
            let mut object = self.translate(original);
            // Generations have started again.
            object["status"]["observedGeneration"] = json!(1);
            let patch = json!({"status": object["status"]}).to_string();
            let name = name_of(&object);
            self.lab.kubectl(&[
                "patch",
                plural,
                &name,
                "--subresource=status",
                "--type=merge",
                "-p",
                &patch,
            ]);
        }
    }
}

impl Lab {
    pub fn run_in(&self, pod: &str, command: &[&str]) -> Output {
        self.command("kubectl")
            .args(["exec", pod, "--"])
            .args(command)
            .output()
            .unwrap()
    }
}

fn without_servers_fields(mut object: Value) -> Value {
    let job_uid = ["controller-uid", "batch.kubernetes.io/controller-uid"];
    let fields: [(&str, &[&str]); 6] = [
        ("", &["status"]),
        (
            "/metadata",
            &["uid", "resourceVersion", "creationTimestamp", "generation"],
        ),
        ("/metadata/labels", &job_uid),
        ("/spec/template/metadata/labels", &job_uid),
        ("/spec", if object["kind"] == "Job" { &["selector"] } else { &[] }),
        (
            "/spec",
            if object["spec"]["clusterIP"] == "None" {
                &[]
            } else {
                &["clusterIP", "clusterIPs"]
            },
        ),
    ];
    for (pointer, names) in fields {
        if let Some(parent) = object.pointer_mut(pointer).and_then(Value::as_object_mut) {
            parent.retain(|name, _| !names.contains(&name.as_str()));
        }
    }
    object
}
