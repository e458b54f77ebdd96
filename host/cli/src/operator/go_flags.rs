//! Accepts flags in the forms that a Go program takes, so that KubeRay's chart can run this one.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use clap::{Arg, ArgAction};

/// Rewrites a command line that was meant for KubeRay. Its chart runs `/manager` with no subcommand, and Go also takes
/// a long flag with a single dash.
pub fn translate_kuberay_arguments(mut arguments: Vec<OsString>) -> Vec<OsString> {
    let is_manager = arguments
        .first()
        .is_some_and(|program| Path::new(program).ends_with("manager"));
    let has_subcommand = arguments
        .get(1)
        .is_some_and(|first| !first.to_string_lossy().starts_with('-'));
    if is_manager && !has_subcommand {
        arguments.insert(1, "operator".into());
    }

    let runs_operator = arguments.get(1).is_some_and(|subcommand| subcommand == "operator");
    if !runs_operator {
        return arguments;
    }
    for argument in &mut arguments {
        if is_long_flag_with_one_dash(argument) {
            let mut with_two_dashes = OsString::from("-");
            with_two_dashes.push(&argument);
            *argument = with_two_dashes;
        }
    }
    arguments
}

fn is_long_flag_with_one_dash(argument: &OsStr) -> bool {
    matches!(argument.as_encoded_bytes(), [b'-', b'a'..=b'z', _, ..])
}

/// Adds `go_bool()` to what an `#[arg]` attribute can say.
pub trait GoBool {
    /// Makes a boolean flag take an optional value: `--flag` means `--flag=true`, and `--flag=false` turns it off.
    fn go_bool(self) -> Self;
}

impl GoBool for Arg {
    fn go_bool(self) -> Self {
        self.value_name("BOOL")
            .action(ArgAction::Set)
            .num_args(0..=1)
            .default_missing_value("true")
    }
}
