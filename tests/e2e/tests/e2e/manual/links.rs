//! Checks the relative links of the top folder's pages and of `docs/`. This needs no cluster.

use std::fs;
use std::path::{Path, PathBuf};

use super::Page;
use crate::paths::workspace;

#[test]
fn every_relative_link_leads_to_a_file_and_every_anchor_to_a_heading() {
    let pages = ["", "docs", "docs/reference"].map(|folder| pages_in(&workspace().join(folder)));
    let mut checked = 0;
    let mut errors = Vec::new();
    for path in pages.concat() {
        for link in relative_links(&Page::read(&path)) {
            checked += 1;
            if let Err(error) = check(&path, &link) {
                errors.push(format!("{}: {link}: {error}", path.display()));
            }
        }
    }
    assert!(checked > 100, "only {checked} links were found");
    assert!(errors.is_empty(), "{}", errors.join("\n"));
}

#[test]
fn a_missing_file_or_heading_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("page.md");
    let text = "# What needs `--auth=off`?\n[a](#what-needs---authoff), [b](page.md#gone), [c](gone.md), `d[0](e)`, \
                [f](https://example.com)\n```\n[g](in-a-block.md)\n```\n";
    fs::write(&path, text).unwrap();
    let links = relative_links(&Page::read(&path));
    let results: Vec<_> = links.iter().map(|link| check(&path, link)).collect();
    assert_eq!(results, [Ok(()), Err("no such heading"), Err("no such file")]);
}

fn pages_in(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension() == Some("md".as_ref())).collect()
}

fn relative_links(page: &Page) -> Vec<String> {
    let prose = page.prose().collect::<Vec<_>>().join("\n");
    // Every other piece is between backticks, and is code.
    let without_code: String = prose.split('`').step_by(2).collect();
    without_code
        .split("](")
        .skip(1)
        .filter_map(|rest| rest.split_once(')'))
        .map(|(link, _)| link.to_owned())
        .filter(|link| !link.contains("://"))
        .collect()
}

fn check(page: &Path, link: &str) -> Result<(), &'static str> {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = match file {
        "" => page.to_owned(),
        _ => page.with_file_name(file),
    };
    if !target.exists() {
        return Err("no such file");
    }
    if !anchor.is_empty() && !Page::read(&target).headings().any(|title| anchor_of(title) == anchor) {
        return Err("no such heading");
    }
    Ok(())
}

/// Makes the anchor that GitHub gives a heading.
fn anchor_of(heading: &str) -> String {
    let mut anchor = heading.to_lowercase().replace(' ', "-");
    anchor.retain(|character| character.is_alphanumeric() || "-_".contains(character));
    anchor
}
