//! Being `kubectl rayprism`: kubectl runs this program under the name `kubectl-rayprism`.

use std::ffi::OsString;
use std::path::Path;

use clap::builder::StyledStr;
use clap::{Command, Parser};

const KUBECTL_FLAGS: [&str; 4] = ["-n", "--namespace", "--context", "--kubeconfig"];

/// As [`Parser::parse_from`], under whichever name the program was run.
pub fn parse<T: Parser>(arguments: Vec<OsString>) -> T {
    let mut root = T::command();
    if arguments
        .first()
        .is_some_and(|program| Path::new(program).ends_with("kubectl-rayprism"))
    {
        root = rename_in_help(root).bin_name("kubectl rayprism");
    }
    let arguments = command_first(&root, arguments);
    let mut matches = root
        .try_get_matches_from_mut(arguments)
        .unwrap_or_else(|error| error.exit());
    T::from_arg_matches_mut(&mut matches).unwrap_or_else(|error| error.format(&mut root).exit())
}

/// The examples must name the program as the user has it.
fn rename_in_help(command: Command) -> Command {
    let renamed = |text: Option<&StyledStr>| {
        let rename =
            |text: String, lead| text.replace(&format!("{lead}rayprism "), &format!("{lead}kubectl rayprism "));
        text.map(|text| StyledStr::from(["`", "(", "  ", "| "].into_iter().fold(text.to_string(), rename)))
    };
    let (about, examples) = (renamed(command.get_about()), renamed(command.get_after_help()));
    let command = about.into_iter().fold(command, Command::about);
    let command = examples.into_iter().fold(command, Command::after_help);
    command
        .mut_args(|flag| renamed(flag.get_help()).into_iter().fold(flag, clap::Arg::help))
        .mut_subcommands(rename_in_help)
}

/// kubectl's users put its flags anywhere, as in `-n team explain job`, but here they belong to the last command.
fn command_first(root: &Command, arguments: Vec<OsString>) -> Vec<OsString> {
    let (mut rest, mut command, mut flags) = (arguments.into_iter().peekable(), root, Vec::new());
    let mut path = Vec::from_iter(rest.next());
    while command.has_subcommands() {
        let word = rest
            .peek()
            .map(|word| word.to_string_lossy().into_owned())
            .unwrap_or_default();
        let name = word.split('=').next().unwrap_or_default();
        if let Some(inner) = command.find_subcommand(&word) {
            command = inner;
            path.extend(rest.next());
        } else if KUBECTL_FLAGS.contains(&word.as_str()) {
            flags.extend(rest.by_ref().take(2));
        } else if KUBECTL_FLAGS.contains(&name) || word.starts_with("-n") {
            flags.extend(rest.next());
        } else {
            // Nothing will run, and the help or the error should not be about these.
            flags.clear();
            break;
        }
    }
    path.into_iter().chain(flags).chain(rest).collect()
}
