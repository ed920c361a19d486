//! Reads TOML with `${NAME}` taken from the environment. An error has its line, and never the line's text,
//! which may hold a secret.

use std::sync::LazyLock;

use regex::Regex;
use serde::de::DeserializeOwned;
use toml::{
    Spanned,
    de::{DeTable, DeValue, Deserializer},
};

use crate::{Error, Result};

static VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}").expect("the pattern is a constant"));

/// How `serde` and `url` quote a value that they refuse.
static QUOTED: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#":? "(?:[^"\\]|\\.)*""#).expect("the pattern is a constant"));

/// Tables whose keys are the user's own, so that a `kind` in them means nothing to us.
const FREE: &[&str] = &["params", "tables", "options"];

pub(super) fn from_toml<T: DeserializeOwned>(text: &str, environment: impl Fn(&str) -> Option<String>) -> Result<T> {
    let at = |offset: usize, message: &str| {
        Error::Invalid(format!(
            "line {}: {message}",
            text.as_bytes()[..offset.min(text.len())].iter().filter(|byte| **byte == b'\n').count() + 1
        ))
    };
    let start = |error: &toml::de::Error| error.span().map_or(0, |span| span.start);
    let mut root = DeTable::parse(text).map_err(|error| at(start(&error), error.message()))?;
    let mut keys = Vec::new();
    expand_table(root.get_mut(), false, &environment, &mut keys).map_err(|(offset, message)| at(offset, &message))?;
    T::deserialize(Deserializer::from(root)).map_err(|error| {
        // For a table that has a `kind`, the error is placed at the table rather than at the key.
        let unknown = error.message().strip_prefix("unknown field `").and_then(|rest| rest.split('`').next());
        let key = keys.iter().filter(|(offset, key)| *offset >= start(&error) && Some(key.as_str()) == unknown).min();
        at(
            key.map_or(start(&error), |(offset, _)| *offset),
            &QUOTED
                .replace_all(error.message(), "")
                .replacen("unknown field", "unknown key", 1)
                .replace("expected a sequence", "expected a list in square brackets")
                .replace("relative URL without a base", "a URL begins with https:// or http://"),
        )
    })
}

type Expanded = Result<(), (usize, String)>;

/// Also collects every key, with its offset.
fn expand_table(
    table: &mut DeTable,
    is_free: bool,
    environment: &impl Fn(&str) -> Option<String>,
    keys: &mut Vec<(usize, String)>,
) -> Expanded {
    table.iter_mut().try_for_each(|(key, value)| {
        keys.push((key.span().start, key.get_ref().to_string()));
        let name = key.get_ref().as_ref();
        expand(value, FREE.contains(&name), environment, keys)?;
        if let ("kind", false, DeValue::String(kind)) = (name, is_free, value.get_mut()) {
            *kind = kind.trim().to_lowercase().into();
        }
        Ok(())
    })
}

fn expand(
    value: &mut Spanned<DeValue>,
    is_free: bool,
    environment: &impl Fn(&str) -> Option<String>,
    keys: &mut Vec<(usize, String)>,
) -> Expanded {
    let offset = value.span().start;
    match value.get_mut() {
        DeValue::Table(table) => expand_table(table, is_free, environment, keys),
        DeValue::Array(values) => values.iter_mut().try_for_each(|value| expand(value, is_free, environment, keys)),
        DeValue::String(text) => {
            if let Some(unset) = VARIABLE.captures_iter(text).find(|found| environment(&found[1]).is_none()) {
                return Err((offset, format!("the environment variable {} is not set", &unset[1])));
            }
            *text = VARIABLE
                .replace_all(text, |found: &regex::Captures| environment(&found[1]).unwrap_or_default())
                .into_owned()
                .into();
            Ok(())
        }
        _ => Ok(()),
    }
}
