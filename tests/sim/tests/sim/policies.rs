//! Policies in a seed: what is in force, how users try to get round it, and what no Pod may be.

use std::time::Duration;

use rayprism_api::keys;
use rayprism_api::object::{Kind, ObjectRef};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::kubelet::SUBMITTER;
use crate::scenario::size_of_group;
use crate::world::{World, label, text};

pub const GPU_CAP: u64 = 8;
pub const BAD_IMAGE: &str = "ray:bad";
const NAMES: [&str; 3] = ["cap", "images", "team"];

fn spec_of(policy: &str) -> Value {
    let (guest, config) = match policy {
        "cap" => ("Limits", json!({"maxResources": {"nvidia.com/gpu": GPU_CAP}})),
        "images" => ("Images", json!({"forbiddenTags": ["bad"]})),
        _ => ("Defaults", json!({"env": [{"name": "TEAM", "value": "vision"}]})),
    };
    json!({"source": {"builtin": guest}, "config": config})
}

pub fn named(policy: &str) -> ObjectRef {
    Kind::RAY_POLICY.named("", policy)
}

/// A Pod template that is fine, or that breaks a rule in one of three ways.
pub fn template(way: u8) -> Value {
    let container =
        |name, image, gpus| json!({"name": name, "image": image, "resources": {"limits": {"nvidia.com/gpu": gpus}}});
    let (ray, init) = match way {
        0 => (json!({"name": "ray", "image": "ray"}), Value::Null),
        1 => (container("ray", BAD_IMAGE, 0), Value::Null),
        2 => (container("ray", "ray", GPU_CAP + 1), Value::Null),
        _ => (
            container("ray", "ray", 0),
            json!([container("init", "ray", GPU_CAP + 1)]),
        ),
    };
    json!({"spec": {"containers": [ray], "initContainers": init}})
}

impl World {
    pub fn install_policies(&mut self) {
        self.has_policies = true;
        NAMES
            .iter()
            .for_each(|name| _ = self.create(&named(name), json!({"spec": spec_of(name)})));
    }

    pub fn cause_policy_mishap(&mut self) -> Option<String> {
        let name = self.random.choice(NAMES).unwrap();
        Some(match self.random.u8(0..6) {
            0 => {
                // The limit in `docs/policies.md`: an operator that has never loaded a policy cannot miss it.
                self.get(&named(name))
                    .ok()
                    .filter(|policy| policy["status"]["revision"].is_string())?;
                self.delete(&named(name), "", false).ok()?;
                let returns = Instant::now() + self.up_to(Duration::from_secs(10));
                self.replaced_policies.push((name, returns));
                format!("RayPolicy {name} is being replaced")
            }
            1 => {
                self.edit(&named(name), json!({"spec": {"config": {"misspelt": true}}}));
                format!("RayPolicy {name} gets a wrong config")
            }
            _ => {
                let (target, _) = self
                    .random
                    .choice([self.all(&Kind::RAY_JOB), self.all(&Kind::RAY_CLUSTER)].concat())?;
                let way = self.random.u8(0..4);
                self.set_template(&target, way);
                format!("{target} gets template {way}")
            }
        })
    }

    /// That of the head, or of the submitter of a job that has no head of its own.
    pub fn set_template(&mut self, target: &ObjectRef, way: u8) {
        let (head, resource) = (
            json!({"headGroupSpec": {"template": template(way)}}),
            self.get(target).unwrap(),
        );
        let spec = match resource["spec"].get("clusterSelector") {
            _ if target.kind == Kind::RAY_CLUSTER => head,
            Some(_) => {
                let mut submitter = template(way);
                submitter["spec"]["containers"][0]["name"] = json!(SUBMITTER);
                json!({"submitterPodTemplate": submitter})
            }
            None => json!({"rayClusterSpec": head}),
        };
        // A mode's own containers stay.
        let mut patch = json!({"spec": spec});
        if let Some(containers) = patch
            .pointer_mut("/spec/headGroupSpec/template/spec/containers")
            .and_then(Value::as_array_mut)
        {
            let present = resource["spec"]["headGroupSpec"]["template"]["spec"]["containers"].as_array();
            containers.extend(present.into_iter().flatten().skip(1).cloned());
        }
        self.edit(target, patch);
    }

    pub fn finish_replacing_policies(&mut self) {
        let due: Vec<_> = self
            .replaced_policies
            .extract_if(.., |(_, time)| *time <= Instant::now())
            .collect();
        due.into_iter()
            .for_each(|(name, _)| _ = self.create(&named(name), json!({"spec": spec_of(name)})));
    }

    /// The users and the policies' owners put right what they have broken.
    pub fn correct_violations(&mut self) {
        NAMES
            .iter()
            .for_each(|name| self.edit(&named(name), json!({"spec": {"config": {"misspelt": null}}})));
        for (target, resource) in [self.all(&Kind::RAY_JOB), self.all(&Kind::RAY_CLUSTER)].concat() {
            if resource["spec"].to_string().contains("nvidia.com/gpu") {
                self.set_template(&target, 0);
            }
        }
    }

    /// For every Pod that is created, also while a policy is being replaced.
    pub fn check_pod_keeps_the_rules(&mut self, target: &ObjectRef, pod: &Value) {
        let containers = || {
            ["containers", "initContainers"]
                .into_iter()
                .flat_map(|list| pod["spec"][list].as_array())
                .flatten()
        };
        let gpus = containers().map(|it| {
            it["resources"]["limits"]["nvidia.com/gpu"]
                .to_string()
                .trim_matches('"')
                .parse()
                .unwrap_or(0)
        });
        let of_group = gpus.max().unwrap_or(0) * size_of_group(label(pod, keys::GROUP)) as u64;
        self.require(of_group <= GPU_CAP, format_args!("{target} is over the cap on GPUs"));
        self.require(
            containers().all(|it| text(&it["image"]) != BAD_IMAGE),
            format_args!("{target} has a forbidden image"),
        );
    }
}
