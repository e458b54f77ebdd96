//! Lets the program work as `kubectl rayprism`, for which kubectl runs it under the name `kubectl-rayprism`.

use std::ffi::OsString;
use std::path::Path;

use clap::builder::StyledStr;
use clap::{Arg, Command, Parser};

/// The flags that kubectl's users are used to putting anywhere. Each takes a value.
const KUBECTL_FLAGS: [&str; 4] = ["-n", "--namespace", "--context", "--kubeconfig"];
/// What comes before the program's name where the help shows a command to type.
const BEFORE_A_COMMAND: [&str; 4] = ["`", "(", "  ", "| "];

/// Parses the arguments, and exits on an error or a request for help, as [`Parser::parse_from`] does. It also accepts
/// kubectl's flags before a subcommand. Under the plugin's name, the help says `kubectl rayprism`.
pub fn parse<T: Parser>(arguments: Vec<OsString>) -> T {
    let is_plugin = arguments
        .first()
        .is_some_and(|program| Path::new(program).ends_with("kubectl-rayprism"));
    let mut root = T::command();
    if is_plugin {
        root = rename_in_command(root).bin_name("kubectl rayprism");
    }
    let arguments = move_kubectl_flags(&root, arguments);
    let mut matches = match root.try_get_matches_from_mut(arguments) {
        Ok(matches) => matches,
        Err(error) => error.exit(),
    };
    match T::from_arg_matches_mut(&mut matches) {
        Ok(parsed) => parsed,
        Err(error) => error.format(&mut root).exit(),
    }
}

/// Rewrites the help of a command and of all below it, so that the examples name the program as the user types it.
fn rename_in_command(mut command: Command) -> Command {
    if let Some(about) = command.get_about().map(rename_in_text) {
        command = command.about(about);
    }
    if let Some(examples) = command.get_after_help().map(rename_in_text) {
        command = command.after_help(examples);
    }
    command.mut_args(rename_in_flag).mut_subcommands(rename_in_command)
}

fn rename_in_flag(flag: Arg) -> Arg {
    match flag.get_help().map(rename_in_text) {
        Some(help) => flag.help(help),
        None => flag,
    }
}

fn rename_in_text(text: &StyledStr) -> StyledStr {
    let mut text = text.to_string();
    for before in BEFORE_A_COMMAND {
        text = text.replace(&format!("{before}rayprism "), &format!("{before}kubectl rayprism "));
    }
    text.into()
}

/// Moves kubectl's flags behind the last subcommand, which is where they are defined. For example,
/// `-n team explain job` becomes `explain -n team job`.
fn move_kubectl_flags(root: &Command, arguments: Vec<OsString>) -> Vec<OsString> {
    let mut remaining = arguments.into_iter().peekable();
    // The path is the program and then its subcommands.
    let mut path = Vec::from_iter(remaining.next());
    let mut flags = Vec::new();
    let mut command = root;
    while command.has_subcommands() {
        let word = match remaining.peek() {
            Some(word) => word.to_string_lossy().into_owned(),
            None => String::new(),
        };
        if let Some(subcommand) = command.find_subcommand(&word) {
            command = subcommand;
            path.extend(remaining.next());
        } else if KUBECTL_FLAGS.contains(&word.as_str()) {
            let flag_and_value = remaining.by_ref().take(2);
            flags.extend(flag_and_value);
        } else if is_kubectl_flag_with_value(&word) {
            flags.extend(remaining.next());
        } else {
            // No command will run, and the help or the error that follows should not be about these flags.
            flags.clear();
            break;
        }
    }
    path.into_iter().chain(flags).chain(remaining).collect()
}

/// Recognises a flag and its value in one word, such as `--context=staging` or `-nteam`.
fn is_kubectl_flag_with_value(word: &str) -> bool {
    word.starts_with("-n")
        || word
            .split_once('=')
            .is_some_and(|(name, _)| KUBECTL_FLAGS.contains(&name))
}
