//! The payload paths whose values a list shows beside each entry.

use std::sync::LazyLock;

use regex::Regex;

use super::query::json_path;
use crate::{
    Error, Result,
    filter::{Filter, Root, Subject, Term},
};

const MOST: usize = 8;

/// Spaces and commas part the paths, except within a quoted key.
static PATH: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"(?:"(?:\\.|[^"\\])*"|[^\s,])+"#).expect("it is valid"));

#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    /// As in a filter, such as `payload.total`.
    pub path: String,
    pub(super) json_path: String,
}

/// Reads a list of paths, each with or without `payload.` before it.
pub fn read(list: &str) -> Result<Vec<Column>> {
    let paths: Vec<_> = PATH.find_iter(list).map(|path| path.as_str()).take(MOST + 1).collect();
    if paths.len() > MOST {
        return Err(Error::Invalid(format!("a list may have {MOST} payload columns")));
    }
    let parse = |path: String| match format!("has:{path}").parse() {
        Ok(Filter::Term(Term::Has(Subject::Path(Root::Payload, steps)))) => {
            Some(Column { path, json_path: json_path(&steps) })
        }
        _ => None,
    };
    let column = |path: &str| {
        let refused = || Error::Invalid(format!("the column `{path}` is not a payload path, such as payload.total"));
        parse(path.into()).or_else(|| parse(format!("payload.{path}"))).ok_or_else(refused)
    };
    paths.into_iter().map(column).collect()
}
