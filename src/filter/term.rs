//! Reads one term of a filter, and refuses any that would not mean what its writer thinks.

use winnow::{
    Parser,
    ascii::dec_uint,
    combinator::{alt, delimited, repeat},
    token::{none_of, take_while},
};

use super::{
    Field, Order, Root, Status, Step, Subject, Term, Value,
    parse::{Fault, Parsed, eat, spaces},
};
use crate::text;

pub(super) fn is_key_char(c: char) -> bool {
    c.is_alphanumeric() || "_-$".contains(c)
}

pub(super) fn term(input: &mut &str) -> Parsed<Term> {
    let start = *input;
    let word = &start[..start.find(|c: char| c.is_whitespace() || "()".contains(c)).unwrap_or(start.len())];
    let head = &word[..word.find(|c| !is_key_char(c)).unwrap_or(word.len())];
    let has_operator = |text: &str| text.contains([':', '<', '>', '=']) || text.contains("@?");
    let spaced_operator = start[word.len()..].trim_start().starts_with([':', '<', '>', '=', '!']);
    let is_path = head.parse::<Root>().is_ok() && word.len() > head.len();
    let term = if start.starts_with(['"', '“']) || !(has_operator(word) || spaced_operator || is_path) {
        match value(input, "")? {
            Value { text, quoted: false } if text == "*" => Term::Everything,
            Value { text, quoted: false } if text == "-" => {
                return Err(Fault::at(start, "a term is missing after `-`"));
            }
            Value { text, quoted: false } if text == "&&" || text == "||" => {
                let word = if text == "&&" { "AND" } else { "OR" };
                return Err(Fault::at(start, format!("there is no `{text}`")).over(&text, Some(word.into())));
            }
            Value { text, .. } if text.is_empty() => return Err(Fault::at(start, "there is no text to look for")),
            value => Term::Text(value),
        }
    } else if word.get(..4).is_some_and(|prefix| prefix.eq_ignore_ascii_case("has:")) {
        *input = start[4..].trim_start();
        Term::Has(subject(input)?)
    } else {
        let subject = subject(input)?;
        condition(input, subject)?
    };
    match input.chars().next() {
        Some(next) if !next.is_whitespace() && next != ')' => {
            Err(Fault::at(input, format!("`{next}` is not expected; put a value that holds it in double quotes")))
        }
        _ => Ok(term),
    }
}

fn subject(input: &mut &str) -> Parsed<Subject> {
    let start = *input;
    let head = take_while(0.., is_key_char).parse_next(input)?;
    if let Ok(root) = head.parse() {
        return path(input, root);
    }
    *input = start;
    let name = take_while(0.., |c| is_key_char(c) || c == '.').parse_next(input)?;
    if name.is_empty() {
        return Err(Fault::at(start, "a field is missing; put text to look for in double quotes"));
    }
    name.parse().map(Subject::Field).map_err(|_| {
        let fields = Field::ALL.iter().map(|field| field.as_str());
        let root = text::closest(head, Root::ALL.iter().map(|root| root.as_str()));
        let suggestion = match (name.to_lowercase().as_str(), root) {
            ("event_type" | "event", _) => "type".into(),
            ("state", _) => "status".into(),
            (_, Some(root)) if name.len() > head.len() => format!("{root}{}", &name[head.len()..]),
            _ => text::closest(name, fields).map_or_else(|| format!("payload.{name}"), String::from),
        };
        Fault::at(start, format!("`{name}` is not a field")).over(name, Some(suggestion))
    })
}

fn path(input: &mut &str, root: Root) -> Parsed<Subject> {
    let mut steps = Vec::new();
    loop {
        let start = *input;
        if eat(input, ".") {
            let key = match input.starts_with('"') {
                true => quoted(input)?,
                false => take_while(1.., is_key_char)
                    .map(String::from)
                    .parse_next(input)
                    .map_err(|_: Fault| Fault::at(input, "a key is missing; put an awkward one in double quotes"))?,
            };
            steps.push(Step::Key(if root == Root::Header { key.to_lowercase() } else { key }));
        } else if eat(input, "[*]") || eat(input, "[]") {
            // A path looks into every element of an array anyway.
        } else if input.starts_with('[') {
            let index: Parsed<u16> = delimited('[', dec_uint, ']').parse_next(input);
            steps.push(Step::Index(index.map_err(|_| Fault::at(start, "an index is a number, as in `[0]`"))?.into()));
        } else {
            return Ok(Subject::Path(root, steps));
        }
        if steps.len() > super::MAX_DEPTH {
            return Err(Fault::at(start, "the path passes its limit of 32 levels"));
        }
    }
}

fn condition(input: &mut &str, subject: Subject) -> Parsed<Term> {
    spaces(input)?;
    let start = *input;
    if let Subject::Path(root, steps) = &subject
        && steps.is_empty()
    {
        if eat(input, "@>") {
            let json = single_quoted(input)?;
            return match serde_json::from_str::<&serde_json::value::RawValue>(&json) {
                Ok(_) => Ok(Term::Contains(*root, json)),
                Err(error) => Err(Fault::at(&start[2..], format!("this is not JSON ({error})"))),
            };
        }
        if eat(input, "@?") {
            return Ok(Term::Matches(*root, single_quoted(input)?));
        }
    }
    // `total:>5` is how several other tools write a range.
    let is_equality = eat(input, ":");
    if let Some(order) = Order::ALL.iter().find(|order| eat(input, order.as_str())) {
        return Ok(Term::Compare(subject.clone(), *order, checked_value(input, &subject, true)?));
    }
    if !is_equality {
        let equals = &start[..start.len() - start.trim_start_matches('=').len()];
        return Err(match (equals, start.starts_with("!=")) {
            (_, true) => Fault::at(start, format!("there is no `!=`; write `-{subject}:VALUE`")),
            ("", _) => Fault::at(start, format!("`{subject}` needs `:` and a value, or `has:` before it")),
            _ => Fault::at(start, "equality is written with a colon").over(equals, Some(":".into())),
        });
    }
    let mut values = vec![checked_value(input, &subject, false)?];
    while eat(input, ",") {
        let (comma, value) = (*input, checked_value(input, &subject, false)?);
        let is_digits = |value: &Value| !value.quoted && value.text.bytes().all(|byte| byte.is_ascii_digit());
        if value.text.len() == 3
            && value.text.starts_with('0')
            && is_digits(&value)
            && values.last().is_some_and(|last| is_digits(last) && !last.text.starts_with('0'))
        {
            return Err(Fault::at(comma, "a comma separates values; write a number without one, or quote each value"));
        }
        values.push(value);
    }
    Ok(Term::Is(subject, values))
}

/// A value that makes sense for `subject`.
fn checked_value(input: &mut &str, subject: &Subject, in_range: bool) -> Parsed<Value> {
    let before = *input;
    spaces(input)?;
    let start = *input;
    let mut value = value(input, ",")?;
    // After a space, something like `status:dead` is the next term and not this one's value.
    let is_next_term = start.len() < before.len() && value.text.contains([':', '<', '>']) && !in_range;
    if !value.quoted && (value.text.is_empty() || is_next_term) {
        return Err(Fault::at(before, format!("a value for `{subject}` is missing")));
    }
    let written = &start[..start.len() - input.len()];
    let refuse =
        |message: String, fix: Option<&str>| Err(Fault::at(start, message).over(written, fix.map(String::from)));
    let Subject::Field(field) = subject else { return Ok(value) };
    match field {
        Field::Failed if value.time(chrono::Utc::now()).is_none() => {
            let ago = format!("-{written}");
            let fix = written.parse::<crate::Span>().is_ok().then_some(ago.as_str());
            refuse(format!("`{written}` is not a time, such as -2h, 2027-01-31 or 2027-01-31T09:30Z"), fix)
        }
        Field::Failed if !in_range && value.text.parse::<chrono::NaiveDate>().is_err() => {
            refuse("`failed:` takes a day; compare with a time, as in `failed>-2h`".into(), None)
        }
        Field::Id | Field::Cause | Field::Operation | Field::Attempts | Field::Priority
            if value.text.parse::<i64>().is_err() =>
        {
            refuse(format!("`{field}` takes a whole number, not `{written}`"), None)
        }
        Field::Failed | Field::Id | Field::Attempts | Field::Priority => Ok(value),
        _ if in_range => refuse(format!("`{field}` has no order; write `{field}:VALUE`"), None),
        Field::Error | Field::Stack if value.text.is_empty() => refuse("there is no text to look for".into(), None),
        Field::Status => match value.text.parse::<Status>() {
            Ok(status) => {
                value = Value::exact(status.as_str());
                Ok(value)
            }
            Err(error) => refuse(error.to_string(), text::closest(written, Status::ALL.iter().map(|s| s.as_str()))),
        },
        _ => Ok(value),
    }
}

fn value(input: &mut &str, also_ends_at: &str) -> Parsed<Value> {
    let start = *input;
    if input.starts_with(['"', '“']) {
        return Ok(Value { text: quoted(input)?, quoted: true });
    }
    if let Some(rest) = input.strip_prefix(['\'', '‘']) {
        let inner = rest.find(['\'', '’']).map(|end| &rest[..end]);
        let written: String = start.chars().take(inner.map_or(1, |inner| inner.chars().count() + 2)).collect();
        return Err(
            Fault::at(start, "text goes in double quotes").over(&written, inner.map(|inner| format!("\"{inner}\"")))
        );
    }
    let is_bare = |c: char| !c.is_whitespace() && !"()\"".contains(c) && !also_ends_at.contains(c);
    Ok(Value { text: take_while(0.., is_bare).parse_next(input)?.into(), quoted: false })
}

/// Text in double quotes, where a backslash keeps a quote or a backslash.
fn quoted(input: &mut &str) -> Parsed<String> {
    let start = *input;
    let character = alt(("\\\"".value('"'), "\\\\".value('\\'), none_of('"')));
    let straight = delimited('"', repeat(0.., character), '"');
    let curly = delimited('“', repeat(0.., none_of('”')), '”');
    alt((straight, curly)).parse_next(input).map_err(|_: Fault| Fault::at(start, "this quote is never closed"))
}

/// Text in single quotes, where two quotes stand for one, as in SQL.
fn single_quoted(input: &mut &str) -> Parsed<String> {
    spaces(input)?;
    let start = *input;
    delimited('\'', repeat(0.., alt(("''".value('\''), none_of('\'')))), '\'')
        .parse_next(input)
        .map_err(|_: Fault| Fault::at(start, "text in single quotes is expected"))
}
