//! Joins a [`Policy`] to the WIT world. Only [`export_policy!`](crate::export_policy) needs this module.
#![allow(missing_docs, reason = "hidden from the documentation")]

use std::marker::PhantomData;

use serde::de::DeserializeOwned;

use crate::actions::Actions;
pub use crate::bindings::exports::rayprism::supervisor::supervisor::Guest as Supervisor;
use crate::bindings::rayprism::policy::log;
pub use crate::bindings::*;
use crate::config::parse_strictly;
use crate::patch::Patch;
use crate::policy::{self, Policy};
use crate::reads;

/// Makes a [`Policy`] the component's entry point. Use it once in a crate.
#[macro_export]
macro_rules! export_policy {
    ($policy:expr) => {
        #[allow(unsafe_code)]
        const _: () = {
            struct Declared;
            impl $crate::export::Declaration for Declared {
                fn policy() -> $crate::Policy<impl $crate::export::Config> {
                    $policy
                }
            }
            type Exported = $crate::export::Adapter<Declared>;
    $crate::export::export_world!(Exported with_types_in $crate::export);
        };
    };
}

/// Lets the macro ask for a type that can be deserialized, without naming serde in the author's crate.
pub trait Config: DeserializeOwned {}

impl<T: DeserializeOwned> Config for T {}

/// A type that stands for one [`Policy`], since the bindings export a type and not a value.
pub trait Declaration {
    fn policy() -> Policy<impl Config>;
}

/// Implements the WIT world with the policy that `D` declares.
pub struct Adapter<D>(PhantomData<D>);

impl<D: Declaration> Guest for Adapter<D> {
    fn describe() -> Descriptor {
        let policy = D::policy();
        Descriptor {
            name: policy.name.to_owned(),
            version: policy.version.to_owned(),
            mutates: policy.mutate.is_some(),
            validates: policy.validate.is_some(),
            extensions: serde_json::to_string(&policy.declarations).unwrap_or_default(),
        }
    }

    fn check_config(config: Json) -> Result<Vec<Violation>, String> {
        guarded(|| {
            let policy = D::policy();
            let config = match parse_strictly(serde_json::from_str(&config)?) {
                Ok(config) => config,
                Err(violation) => return Ok(vec![violation]),
            };
            match policy.check_config {
                Some(check_config) => Ok(check_config(&config)),
                None => Ok(Vec::new()),
            }
        })
    }

    fn mutate(subject: Subject, config: Json) -> Result<Json, String> {
        guarded(|| {
            let subject = subject.try_into()?;
            let mut patch = Patch::new(&subject);
            if let Some(mutate) = D::policy().mutate {
                let config = serde_json::from_str(&config)?;
                mutate(&subject, &config, &mut patch)?;
            }
            reads::declare();
            Ok(patch.into_json())
        })
    }

    fn validate(subject: Subject, config: Json) -> Result<Vec<Violation>, String> {
        guarded(|| {
            let Some(validate) = D::policy().validate else {
                return Ok(Vec::new());
            };
            let subject = subject.try_into()?;
            let config = serde_json::from_str(&config)?;
            let violations = validate(&subject, &config)?;
            reads::declare();
            Ok(violations)
        })
    }
}

impl<D: Declaration> Supervisor for Adapter<D> {
    fn supervise(view: Json, config: Json) -> Result<Json, String> {
        guarded(|| {
            let Some(supervise) = D::policy().supervise else {
                return Ok("{}".to_owned());
            };
            let view = serde_json::from_str(&view)?;
            let config = serde_json::from_str(&config)?;
            let mut actions = Actions::new(&view);
            supervise(&view, &config, &mut actions)?;
            Ok(serde_json::to_string(&actions)?)
        })
    }

    fn validation_lookups(subject: Subject, config: Json) -> Result<Json, String> {
        guarded(|| {
            let Some(validation_lookups) = D::policy().validation_lookups else {
                return Ok("[]".to_owned());
            };
            let subject = subject.try_into()?;
            let config = serde_json::from_str(&config)?;
            let lookups = validation_lookups(&subject, &config)?;
            reads::declare();
            Ok(serde_json::to_string(&lookups)?)
        })
    }
}

/// Runs `call` so that both an error and a panic reach the host as text.
///
/// A panic is a bare trap to the host, which quotes the last error that was logged before it.
fn guarded<T>(call: impl FnOnce() -> policy::Result<T>) -> Result<T, String> {
    std::panic::set_hook(Box::new(|panic| log::write(log::Level::Error, &panic.to_string())));
    call().map_err(|error| error.to_string())
}
