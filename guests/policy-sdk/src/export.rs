//! Joins a [`Policy`] to the WIT world. Only [`export_policy!`](crate::export_policy) needs this module.
#![allow(missing_docs, unsafe_code, reason = "generated bindings")]

use std::marker::PhantomData;

use serde::de::DeserializeOwned;

use self::rayprism::policy::log;
use crate::{Patch, Policy, reads};

wit_bindgen::generate!({
    path: "wit",
    world: "policy",
    additional_derives: [PartialEq, Clone],
    pub_export_macro: true,
    export_macro_name: "export_world",
    default_bindings_module: "rayprism_policy_sdk::export",
});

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

pub trait Config: DeserializeOwned {}

impl<T: DeserializeOwned> Config for T {}

pub trait Declaration {
    fn policy() -> Policy<impl Config>;
}

pub struct Adapter<D>(PhantomData<D>);

impl<D: Declaration> Guest for Adapter<D> {
    fn describe() -> Descriptor {
        let Policy {
            name,
            version,
            mutate,
            validate,
            ..
        } = D::policy();
        let (mutates, validates) = (mutate.is_some(), validate.is_some());
        Descriptor {
            name: name.to_owned(),
            version: version.to_owned(),
            mutates,
            validates,
            extensions: "{}".to_owned(),
        }
    }

    fn check_config(config: Json) -> Result<Vec<Violation>, String> {
        guarded(|| {
            let check = D::policy().check_config.unwrap_or(|_| Vec::new());
            Ok(
                parse_strictly(serde_json::from_str(&config)?)
                    .map_or_else(|wrong| vec![wrong], |config| check(&config)),
            )
        })
    }

    fn mutate(subject: Subject, config: Json) -> Result<Json, String> {
        guarded(|| {
            let subject = subject.try_into()?;
            let mut patch = Patch::new(&subject);
            if let Some(mutate) = D::policy().mutate {
                mutate(&subject, &serde_json::from_str(&config)?, &mut patch)?;
            }
            reads::declare();
            Ok(patch.into_json())
        })
    }

    fn validate(subject: Subject, config: Json) -> Result<Vec<Violation>, String> {
        guarded(|| match D::policy().validate {
            Some(validate) => {
                validate(&subject.try_into()?, &serde_json::from_str(&config)?).inspect(|_| reads::declare())
            }
            None => Ok(Vec::new()),
        })
    }
}

/// A panic is a bare trap to the host, which quotes the last error that was logged before it.
fn guarded<T>(call: impl FnOnce() -> crate::Result<T>) -> Result<T, String> {
    std::panic::set_hook(Box::new(|panic| log::write(log::Level::Error, &panic.to_string())));
    call().map_err(|error| error.to_string())
}

/// A misspelt setting would otherwise be a rule that silently does not hold.
fn parse_strictly<T: Config>(config: serde_json::Value) -> Result<T, Violation> {
    let field = |path: &str| format!("config.{path}").trim_end_matches('.').to_owned();
    let mut unknown = None;
    let mut note = |path: serde_ignored::Path| _ = unknown.get_or_insert_with(|| path.to_string().replace("?.", ""));
    let parsed = serde_path_to_error::deserialize(serde_ignored::Deserializer::new(config, &mut note));
    match unknown {
        Some(path) => Err(Violation::new(field(&path), "unknown field")),
        None => parsed.map_err(|error| Violation::new(field(&error.path().to_string()), error.inner().to_string())),
    }
}
