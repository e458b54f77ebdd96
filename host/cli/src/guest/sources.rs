//! The files that `build.rs` embeds in the binary, from which a new project is made.

/// The path in the workspace and the text of each embedded file.
pub const SOURCES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/sources.rs"));

/// A file of a new project.
pub struct File {
    /// The path below the project's folder.
    pub path: String,
    pub text: String,
}

impl File {
    pub fn new(path: &str, text: String) -> Self {
        Self {
            path: path.to_owned(),
            text,
        }
    }
}

/// Copies the embedded files whose paths begin with `from`, and puts `to` in place of that beginning. The two are
/// either folders, with a final slash, or single files.
pub fn copy(from: &str, to: &str) -> Vec<File> {
    let mut files = Vec::new();
    for (path, text) in SOURCES {
        if let Some(rest) = path.strip_prefix(from) {
            files.push(File {
                path: format!("{to}{rest}"),
                text: (*text).to_owned(),
            });
        }
    }
    files
}

/// Copies files as [`copy`] does, from the folder of templates.
pub fn copy_template(from: &str, to: &str) -> Vec<File> {
    copy(&format!("host/cli/templates/{from}"), to)
}

/// Replaces `old` with `new` in the text of each file.
pub fn replace_in(files: &mut [File], old: &str, new: &str) {
    for file in files {
        file.text = file.text.replace(old, new);
    }
}
