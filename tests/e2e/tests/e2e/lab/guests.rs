//! Installs modes and policies. They are cluster-scoped, so each is confined to its test's namespace.

use std::path::Path;
use std::process::Output;

use rayprism_api::object::Kind;
use serde_json::{Value, json};

use super::helpers::{name_of, stdout};
use super::namespace::Lab;
use crate::manifests::{Adjust, ROGUE_KINDS};

impl Lab {
    /// A `mode` command that has to find this test's operator among the others.
    pub fn mode_command(&self, arguments: &[&str]) -> Output {
        self.try_rayprism(&[&["mode"], arguments, &["--operator-namespace", &self.namespace]].concat())
    }

    pub fn install(&self, component: &Path, arguments: &[&str]) {
        let fixed = [
            "install",
            component.to_str().unwrap(),
            "--only-namespace",
            &self.namespace,
        ];
        stdout(self.mode_command(&[&fixed, arguments].concat()));
    }

    /// Runs `policy install` for this namespace and its operator.
    pub fn try_install_policy(&self, component: &Path, arguments: &[&str]) -> Output {
        let install = ["policy", "install", component.to_str().unwrap()];
        let namespaces = [
            "--only-namespace",
            &self.namespace,
            "--operator-namespace",
            &self.namespace,
        ];
        self.try_rayprism(&[&install, arguments, &namespaces].concat())
    }

    /// Installs a version of the rogue mode, with all the kinds that it declares.
    pub fn install_rogue(&self, component: &Path, arguments: &[&str]) {
        self.install(component, &[&ROGUE_KINDS, arguments].concat());
    }

    /// The name that `mode install` gives a SubmissionMode for this namespace, and `policy install` a RayPolicy.
    pub fn mode_name(&self, mode: &str) -> String {
        format!("{}.{}", mode.to_lowercase(), self.namespace)
    }

    /// A SubmissionMode for this namespace alone.
    pub fn submission_mode(&self, mode: &str, spec: Value) -> Value {
        let object = json!({
            "apiVersion": "rayprism.dev/v1alpha1",
            "kind": "SubmissionMode",
            "metadata": {"name": self.mode_name(mode)},
            "spec": {"mode": mode, "namespaceSelector": self.selector()},
        });
        object.with(spec)
    }

    /// Applies a SubmissionMode for this namespace, and returns its status once the operator has tried to load it.
    pub fn apply_mode(&self, mode: &str, spec: Value) -> Value {
        self.apply_guest(&Kind::SUBMISSION_MODE, &self.submission_mode(mode, spec))
    }

    /// Applies a RayPolicy for this namespace alone, and returns its status once the operator has tried to load it.
    pub fn apply_policy(&self, name: &str, spec: Value) -> Value {
        let policy = json!({
            "apiVersion": "rayprism.dev/v1alpha1",
            "kind": "RayPolicy",
            "metadata": {"name": self.mode_name(name)},
            "spec": {"namespaceSelector": self.selector()},
        });
        self.apply_guest(&Kind::RAY_POLICY, &policy.with(spec))
    }

    pub fn policy(&self, name: &str) -> Value {
        self.find(&Kind::RAY_POLICY, &self.mode_name(name)).unwrap()
    }

    fn apply_guest(&self, kind: &Kind, manifest: &Value) -> Value {
        self.apply(manifest);
        let name = name_of(manifest);
        let is_tried = |guest: &Value| guest["status"]["observedGeneration"] == guest["metadata"]["generation"];
        let mut guest = self.until(&name, || self.find(kind, &name).filter(is_tried));
        guest["status"].take()
    }
}
