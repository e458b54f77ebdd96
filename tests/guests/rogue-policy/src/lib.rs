//! Has no objection, until its config's `do` or the owner's annotation `rogue-policy/do` says otherwise: a deed, a
//! space, and an argument.
//!
//! It implements the WIT world directly, since the SDK would keep it from several of these.

use std::hint::black_box;

use rayprism_policy_sdk::export::{Descriptor, Guest, Subject};
use rayprism_policy_sdk::{Document, Violation};

struct Rogue;

fn order(subject: &Subject, config: String) -> (String, String) {
    let order = Document::new(subject.owner.clone()).annotation("rogue-policy/do");
    let order = order
        .or_else(|| Document::new(config).string("/do"))
        .unwrap_or_default();
    let (deed, argument) = order.split_once(' ').unwrap_or((&order, ""));
    (deed.to_owned(), argument.to_owned())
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
        let (deed, argument) = order(&subject, config);
        Ok(if deed == "patch" { argument } else { "[]".to_owned() })
    }

    fn validate(subject: Subject, config: String) -> Result<Vec<Violation>, String> {
        let (deed, argument) = order(&subject, config);
        match deed.as_str() {
            "loop" => while black_box(true) {},
            "allocate" => (0..usize::MAX).for_each(|_| std::mem::forget(black_box(Vec::<u8>::with_capacity(1 << 20)))),
            "panic" => panic!("{argument}"),
            "fail" => return Err(argument),
            "object" => {
                return Ok(vec![
                    Violation::new("owner.spec", "x".repeat(1000));
                    argument.parse().unwrap_or(1)
                ]);
            }
            _ => {}
        }
        Ok(Vec::new())
    }
}

#[allow(unsafe_code)]
const _: () = {
    rayprism_policy_sdk::export::export_world!(Rogue with_types_in rayprism_policy_sdk::export);
};
