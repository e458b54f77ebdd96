//! Compares a command's output with the output that a page shows.
//!
//! A line that is only `...` stands for any number of lines, and `...` within a line for any text in that line. A
//! timestamp stands for any timestamp. Colours do not count. Nor does the width of a space, since a table's columns
//! follow their cells.

use jiff::Timestamp;
use rayprism_api::text::without_escapes;

pub const ANYTHING: &str = "...";

pub fn matches(shown: &[String], printed: &str) -> bool {
    let shown: Vec<_> = shown.iter().map(|line| normalize(line)).collect();
    let printed: Vec<_> = without_escapes(printed).trim_end().lines().map(normalize).collect();
    lines_match(&shown, &printed)
}

fn normalize(line: &str) -> String {
    let words = line.split_whitespace().map(|word| {
        let is_time = word.trim_end_matches(['.', ',', ';']).parse::<Timestamp>().is_ok();
        if is_time { "TIME" } else { word }
    });
    words.collect::<Vec<_>>().join(" ")
}

fn lines_match(shown: &[String], printed: &[String]) -> bool {
    match (shown, printed) {
        ([], _) => printed.is_empty(),
        ([gap, rest @ ..], _) if gap == ANYTHING => {
            (0..=printed.len()).any(|skipped| lines_match(rest, &printed[skipped..]))
        }
        (_, []) => false,
        ([pattern, rest @ ..], [line, later @ ..]) => line_matches(pattern, line) && lines_match(rest, later),
    }
}

fn line_matches(pattern: &str, line: &str) -> bool {
    let Some((start, rest_of_pattern)) = pattern.split_once(ANYTHING) else {
        return pattern == line;
    };
    let Some(rest) = line.strip_prefix(start) else {
        return false;
    };
    (0..=rest.len())
        .filter_map(|skipped| rest.get(skipped..))
        .any(|end| line_matches(rest_of_pattern, end))
}

#[test]
fn only_gaps_times_and_spaces_may_differ() {
    let shows = |shown: &str, printed: &str| {
        let shown: Vec<_> = shown.lines().map(str::to_owned).collect();
        matches(&shown, printed)
    };
    assert!(shows("", ""));
    assert!(shows("done", "\x1b[32mdone\x1b[39m"));
    assert!(shows("NAME  AGE", "NAME      AGE\n"));
    assert!(shows("a\n...\nd", "a\nb\nc\nd"));
    assert!(shows("a\n...\nd", "a\nd"));
    assert!(shows("job-... is done.", "job-é7 is done."));
    assert!(shows("due at 2027-01-05T02:30:00Z.", "due at 2030-06-01T00:00:00Z."));

    assert!(!shows("", "a warning"));
    assert!(!shows("a", "a\nb"));
    assert!(!shows("a\nb", "a"));
    assert!(!shows("...\nb\na\n...", "a\nb"));
    assert!(!shows("a...d", "a\nd"));
    assert!(!shows("job-... is done.", "job-7 is done. Or not."));
    assert!(!shows("due at 2027-01-05T02:30:00Z.", "due at noon."));
}
