//! A Secret and a ConfigMap that a pool's Pods read, and the promise that a job never gets an earlier value of either.

use rayprism_api::object::{Kind, ObjectRef};
use serde_json::{Value, json};

use crate::scenario::DECOY;
use crate::world::{NAMESPACE, World, uid};

pub fn the_secret() -> ObjectRef {
    Kind::SECRET.named(NAMESPACE, "password")
}

pub fn the_config_map() -> ObjectRef {
    Kind::CONFIG_MAP.named(NAMESPACE, "code")
}

/// Has the template's first container read the Secret as a variable, or the ConfigMap as a file.
pub fn read_input(template: &mut Value, input: &ObjectRef) {
    let ray = &mut template["spec"]["containers"][0];
    if input.kind == Kind::SECRET {
        let variable = json!({"name": "PW", "valueFrom": {"secretKeyRef": {"name": input.name, "key": "value"}}});
        ray["env"] = ray["env"]
            .as_array()
            .into_iter()
            .flatten()
            .cloned()
            .chain([variable])
            .collect();
    } else {
        ray["volumeMounts"] = json!([{"name": "code", "mountPath": "/train.py", "subPath": "value"}]);
        template["spec"]["volumes"] = json!([{"name": "code", "configMap": {"name": input.name}}]);
    }
}

fn reads(pod: &Value, input: &ObjectRef) -> bool {
    let spec = &pod["spec"];
    let (list, name) = match input.kind == Kind::SECRET {
        true => (&spec["containers"][0]["env"], "/valueFrom/secretKeyRef/name"),
        false => (&spec["volumes"], "/configMap/name"),
    };
    list.as_array()
        .into_iter()
        .flatten()
        .any(|item| item.pointer(name).is_some_and(|name| *name == input.name))
}

impl World {
    /// Creates it, or gives it a value that it has never had.
    pub fn change_input(&mut self, input: &ObjectRef) {
        let metadata = json!({"labels": {DECOY: "true"}, "managedFields": [{"time": self.timestamp()}]});
        let object = json!({"metadata": metadata, "data": {"value": format!("value-{}", self.version)}});
        if self.create(input, object.clone()).is_err() {
            self.edit(input, object);
        }
        self.input_changes.push((input.clone(), self.version));
        self.note(format_args!("user: changes {input}"));
    }

    /// Often does nothing. For the moment before a job is created.
    pub fn perhaps_change_an_input(&mut self) {
        if self.has_pool && self.chance(0.2) {
            let input = self.random.choice([the_secret(), the_config_map()]).unwrap();
            self.change_input(&input);
        }
    }

    /// A cold job's Pods start after the job was created, and so they see every change from before.
    pub fn check_pod_has_current_inputs(&mut self, target: &ObjectRef, pod: &Value, job_uid: &str) {
        let Some(started) = self
            .progress
            .get(uid(pod))
            .and_then(|progress| progress.started_at_version)
        else {
            return;
        };
        // A UID holds the last version before its object's.
        let created: u64 = job_uid.trim_start_matches("uid-").parse().unwrap();
        let missed = self
            .input_changes
            .iter()
            .find(|(input, at)| started < *at && *at <= created && reads(pod, input));
        if let Some((input, _)) = missed.cloned() {
            self.require(
                false,
                format_args!("a job runs on {target}, which has an earlier value of {input}"),
            );
        }
    }
}
