//! The two sorts of guest, and the built-in ones of each.

use crate::builtin::{MODES, POLICIES};

/// Whether a guest is a submission mode or a policy.
#[derive(Clone, Copy, Debug, PartialEq, strum_macros::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Role {
    Mode,
    Policy,
}

impl Role {
    /// Returns the component of the built-in guest with that name.
    pub fn builtin(self, name: &str) -> Option<&'static [u8]> {
        let (_, component) = self.builtins().iter().find(|(known, _)| *known == name)?;
        Some(component)
    }

    pub fn builtin_names(self) -> Vec<&'static str> {
        self.builtins().iter().map(|(name, _)| *name).collect()
    }

    /// Returns the name of the built-in guest that has exactly this component.
    pub fn builtin_name(self, component: &[u8]) -> Option<&'static str> {
        let (name, _) = self.builtins().iter().find(|(_, known)| *known == component)?;
        Some(name)
    }

    /// Returns what `build` calls a component, which is also its usual key in a ConfigMap.
    pub fn file_name(self) -> String {
        format!("{self}.wasm")
    }

    /// Whether the role's WIT world offers an import of that name.
    pub(crate) fn offers(self, import: &str) -> bool {
        let interfaces: &[&str] = match self {
            Self::Mode => &["log", "types"],
            Self::Policy => &["log", "reads", "types"],
        };
        interfaces
            .iter()
            .any(|interface| import == format!("rayprism:{self}/{interface}@1.0.0"))
    }

    fn builtins(self) -> &'static [(&'static str, &'static [u8])] {
        match self {
            Self::Mode => &MODES,
            Self::Policy => &POLICIES,
        }
    }
}
