//! Loads the modes that the operator serves wherever no SubmissionMode does.

use anyhow::{Context, Result};
use bytes::Bytes;
use rayprism_operator::guests::signature::{self, TrustedKeys};
use rayprism_operator::guests::{Component, DefaultMode};
use rayprism_runtime::compile::off_heap;
use rayprism_runtime::{Limits, builtin};

use crate::local::{Host, ModuleArg, read_component};

/// Loads the modes of `--mode`, and then each built-in mode that none of those replaces.
pub fn load_default_modes(
    host: &Host,
    from_flags: &[ModuleArg],
    trusted_keys: Option<&TrustedKeys>,
) -> Result<Vec<DefaultMode>> {
    let mut modes = Vec::new();
    for flag in from_flags {
        modes.push(load_from_file(host, flag, trusted_keys)?);
    }
    for (name, component) in builtin::MODES {
        let is_replaced = modes.iter().any(|mode| mode.name == name);
        if !is_replaced {
            modes.push(load_builtin(host, name, component)?);
        }
    }
    Ok(modes)
}

/// Loads the component of one `--mode` flag, under the name in the flag or else its own. If there are trusted keys, one
/// of them must have made a signature that lies beside the file.
fn load_from_file(host: &Host, flag: &ModuleArg, trusted_keys: Option<&TrustedKeys>) -> Result<DefaultMode> {
    let file_name = || flag.path.display().to_string();
    let bytes = read_component(&flag.path)?;
    let signature = match trusted_keys {
        Some(keys) => {
            let candidates = signature::beside(&flag.path);
            Some(keys.verify(&bytes, candidates).with_context(file_name)?)
        }
        None => None,
    };
    let module = host.load_mode(&bytes, &Limits::default()).with_context(file_name)?;
    // The component is kept so that its revision can be saved again, and one in Python is large.
    let kept = off_heap(&bytes).with_context(|| format!("cannot copy {} to a temporary file", file_name()))?;
    Ok(DefaultMode {
        name: flag.name.as_ref().unwrap_or(&module.descriptor.name).clone(),
        module,
        component: Component {
            bytes: Bytes::from_owner(kept),
            signature,
        },
    })
}

fn load_builtin(host: &Host, name: &str, bytes: &'static [u8]) -> Result<DefaultMode> {
    Ok(DefaultMode {
        name: name.to_owned(),
        module: host.load_mode(bytes, &Limits::default())?,
        component: Component {
            bytes: bytes.into(),
            signature: None,
        },
    })
}
