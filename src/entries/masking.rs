//! Turns an error message into the pattern of its cause, with `*` for whatever varies from entry to entry.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::text;

const LONGEST_MESSAGE: usize = 4000;
const LONGEST_PATTERN: usize = 240;

/// After one of these, a quoted identifier names a part of the program, and tells one fault from another.
const NAMING_WORDS: &[&str] = &[
    "attribute",
    "column",
    "constraint",
    "field",
    "function",
    "invoke",
    "method",
    "named",
    "property",
    "reading",
    "relation",
    "setting",
    "table",
    "type",
];

/// Two capitals that are a word rather than a code such as a country's.
const ABBREVIATIONS: &[&str] = &["DB", "ID", "IO", "IP", "OK", "OS", "TX", "UI", "VM", "BY", "ON", "OR"];

const CALENDAR: &[&str] = &[
    "Mon",
    "Tue",
    "Wed",
    "Thu",
    "Fri",
    "Sat",
    "Sun",
    "Jan",
    "Feb",
    "Mar",
    "Apr",
    "May",
    "Jun",
    "Jul",
    "Aug",
    "Sep",
    "Oct",
    "Nov",
    "Dec",
    "Monday",
    "Tuesday",
    "Wednesday",
    "Thursday",
    "Friday",
    "Saturday",
    "Sunday",
    "January",
    "February",
    "March",
    "April",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
    "AM",
    "PM",
    "UTC",
    "GMT",
];

const DOMAIN_ENDINGS: &[&str] = &[
    "com", "org", "net", "io", "dev", "app", "cloud", "local", "internal", "svc", "lan", "example", "test", "co", "uk",
    "de", "eu", "pdf", "csv", "json", "xml", "txt", "png", "jpg", "zip",
];

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is a constant")
}

/// An apostrophe inside a word, as in "can't", opens nothing.
static QUOTED: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r#""(?:[^"\\]|\\.)*(?:"|$)|(?-u:\B)b?'(?:[^'\\]|\\.|'(?-u:\w))*'|(?-u:\b)b'[^']*'|`[^`]*[`']|“[^”]*”|‘[^’]*’|「[^」]*」|«[^»]*»"#,
    )
});
static ASSIGNED: LazyLock<Regex> = LazyLock::new(|| regex(r"=\([^)]*\)|=[^\s,;)=]+"));
static ROW: LazyLock<Regex> = LazyLock::new(|| regex(r"\([^(),]*(?:,[^(),]*)+\)"));
static WORD: LazyLock<Regex> =
    LazyLock::new(|| regex(r"[a-z]+://\S+|[0-9A-Za-z_À-ɏ０-９@/\\~$%+#*-]+(?:[.:]+[0-9A-Za-z_À-ɏ@/\\~$%+#*-]+)*"));
static NAMED_LIST: LazyLock<Regex> = LazyLock::new(|| {
    regex(r"((?:[a-rt-z]s|\(s\)): )[\w.*-]+(?:, ?[\w.*-]+)*(\.?$|;)|(: )[\w.*-]+(?:, ?[\w.*-]+)+(\.?$|;)")
});
static RUN: LazyLock<Regex> = LazyLock::new(|| regex(r"\*(?:(?:[ ,;:、=]| and | or |, and |, or )*\*)+"));

pub fn pattern(message: &str) -> String {
    let unwrapped = unwrapped(message).map(text::storable);
    let line = text::start(telling_line(unwrapped.as_deref().unwrap_or(message)), LONGEST_MESSAGE);
    let line = QUOTED.replace_all(line, |found: &Captures| {
        let quoted = found.get_match();
        let before = line[..quoted.start()].trim_end().rsplit([' ', '(']).next().unwrap_or_default();
        let name = quoted.as_str().trim_matches(['"', '\'', '`']);
        let is_identifier = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.()".contains(c));
        if is_identifier && NAMING_WORDS.iter().any(|word| word.eq_ignore_ascii_case(before)) {
            quoted.as_str()
        } else {
            "*"
        }
        .to_owned()
    });
    let line = without_brackets(&line);
    let line = ASSIGNED.replace_all(&line, "=*");
    let line = ROW.replace_all(&line, "(*)");
    let line = WORD.replace_all(&line, |found: &Captures| {
        let (word, before) = (&found[0], line[..found.get_match().start()].trim_end_matches([' ', ':']));
        // The class of an HTTP status tells the caller's fault from the server's.
        match word.parse::<u16>() {
            Ok(status @ 400..600) if ["status code", "status", "HTTP"].iter().any(|lead| before.ends_with(lead)) => {
                format!("{}xx", status / 100)
            }
            _ if varies(word) => "*".into(),
            _ => word.into(),
        }
    });
    let line = line.split_whitespace().collect::<Vec<_>>().join(" ");
    let line = NAMED_LIST.replace_all(&line, "$1$3*$2$4");
    text::start(&RUN.replace_all(&line, "*"), LONGEST_PATTERN).to_owned()
}

/// The line that says what went wrong: the one after a Python traceback's frames, and otherwise the first.
fn telling_line(message: &str) -> &str {
    let mut lines = message.lines().filter(|line| !line.trim().is_empty());
    let first = lines.next().unwrap_or_default().trim();
    if first.starts_with("Traceback (most recent call last)") {
        let last_frame = message.rfind("\n  File ").map_or(message, |at| &message[at + 1..]);
        return last_frame.lines().skip(1).find(|line| !line.is_empty() && !line.starts_with(' ')).unwrap_or(first);
    }
    // Pretty-printed JSON, or a heading, says nothing on its first line.
    if first.ends_with(['{', '[', ':']) { message.trim() } else { first }
}

/// Replaces whatever stands in square or curly brackets.
fn without_brackets(line: &str) -> String {
    let (mut kept, mut depth) = (String::with_capacity(line.len()), 0_usize);
    for c in line.chars() {
        match c {
            '[' | '{' => {
                kept.extend((depth == 0).then_some('*'));
                depth += 1;
            }
            ']' | '}' if depth > 0 => depth -= 1,
            _ if depth == 0 => kept.push(c),
            _ => {}
        }
    }
    kept
}

fn varies(word: &str) -> bool {
    let has_digit = word.contains(char::is_numeric);
    let capitals = word.bytes().filter(u8::is_ascii_uppercase).count();
    let is_path = word.starts_with(['/', '~'])
        || word.contains('\\')
        || word.contains('/') && (word.len() > 12 || word.contains('.'));
    let is_hash = word.len() >= 7 && word.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    let is_host_or_file = word.rsplit_once('.').is_some_and(|(_, ending)| DOMAIN_ENDINGS.contains(&ending));
    let is_code = word.len() == 2 && capitals == 2 && !ABBREVIATIONS.contains(&word);
    // Random letters change case about every other one; CamelCase does so far less often.
    let turns =
        word.as_bytes().windows(2).filter(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase()).count();
    let is_random = word.len() >= 10 && turns >= 2 && capitals * 10 >= word.len() * 3;
    has_digit
        || word.contains(['@', '*'])
        || is_path
        || is_hash
        || is_host_or_file
        || is_code
        || is_random
        || CALENDAR.contains(&word)
}

/// A message that is a JSON object, as its `message` or `error` member if it has one.
fn unwrapped(message: &str) -> Option<String> {
    let members = super::json::members(text::start(message, LONGEST_MESSAGE))?;
    let member = |name: &str| members.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
    let (_, value) = ["message", "error", "detail", "msg", "title", "code"].into_iter().find_map(member)?;
    let inner = super::json::text(value.get());
    Some(unwrapped(&inner).unwrap_or(inner))
}
