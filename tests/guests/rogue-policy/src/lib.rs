//! A policy for tests. It allows everything, unless the owner's annotation `rogue-policy/do` or else the config's `do`
//! orders it to misbehave. An order is an action, a space, and an argument.
//!
//! It implements the WIT world directly, since the SDK would keep it from several of these.

use std::hint::black_box;

use rayprism_policy_sdk::export::{Descriptor, Guest, Subject, Supervisor};
use rayprism_policy_sdk::{Document, Violation};

struct Rogue;

struct Order {
    action: String,
    argument: String,
}

impl Order {
    fn read(subject: Subject, config: String) -> Self {
        let text = match Document::new(subject.owner).annotation("rogue-policy/do") {
            Some(annotation) => annotation,
            None => Document::new(config).string("/do").unwrap_or_default(),
        };
        let (action, argument) = text.split_once(' ').unwrap_or((&text, ""));
        Self {
            action: action.to_owned(),
            argument: argument.to_owned(),
        }
    }
}

impl Guest for Rogue {
    fn describe() -> Descriptor {
        Descriptor {
            name: "Rogue".into(),
            version: "1".into(),
            mutates: true,
            validates: true,
            extensions: "{}".into(),
        }
    }

    fn check_config(_config: String) -> Result<Vec<Violation>, String> {
        Ok(Vec::new())
    }

    fn mutate(subject: Subject, config: String) -> Result<String, String> {
        let Order { action, argument } = Order::read(subject, config);
        Ok(if action == "patch" { argument } else { "[]".to_owned() })
    }

    fn validate(subject: Subject, config: String) -> Result<Vec<Violation>, String> {
        let serve_config = Document::new(subject.owner.clone())
            .string("/spec/serveConfigV2")
            .unwrap_or_default();
        let Order { action, argument } = Order::read(subject, config);
        match action.as_str() {
            "loop" => while black_box(true) {},
            "allocate" => loop {
                std::mem::forget(black_box(Vec::<u8>::with_capacity(1 << 20)));
            },
            "panic" => panic!("{argument}"),
            "fail" => return Err(argument),
            // Returns that many violations, of a kilobyte each.
            "object" => {
                let violation = Violation::new("owner.spec", "x".repeat(1000));
                return Ok(vec![violation; argument.parse().unwrap_or(1)]);
            }
            "forbid-in-serve-config" if serve_config.contains(&argument) => {
                return Ok(vec![Violation::new(
                    "owner.spec.serveConfigV2",
                    format!("must not have {argument}"),
                )]);
            }
            _ => {}
        }
        Ok(Vec::new())
    }
}

/// The descriptor declares neither of these, so a host that calls one is at fault.
impl Supervisor for Rogue {
    fn supervise(_view: String, _config: String) -> Result<String, String> {
        Err("this policy does not supervise".to_owned())
    }

    fn validation_lookups(_subject: Subject, _config: String) -> Result<String, String> {
        Err("this policy looks nothing up".to_owned())
    }
}

#[allow(unsafe_code)]
const _: () = {
    rayprism_policy_sdk::export::export_world!(Rogue with_types_in rayprism_policy_sdk::export);
};
