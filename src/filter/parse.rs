//! The grammar of a filter: `OR` binds loosest, then terms side by side, then `-`.

use winnow::{
    Parser,
    combinator::{opt, peek, terminated},
    error::ParserError,
    token::{one_of, take_while},
};

use super::{Filter, FilterError, MAX_BYTES, MAX_DEPTH, Status, Subject, Term, Value, term::term};

/// An error, placed by the length of the input that was left.
#[derive(Debug)]
pub(super) struct Fault {
    left: usize,
    length: usize,
    message: String,
    suggestion: Option<String>,
}

pub(super) type Parsed<T> = Result<T, Fault>;

impl Fault {
    pub fn at(rest: &str, message: impl Into<String>) -> Self {
        Self { left: rest.len(), length: 1, message: message.into(), suggestion: None }
    }

    /// Marks `text` as the part at fault, with what could stand in its place.
    pub fn over(self, text: &str, suggestion: Option<String>) -> Self {
        Self { length: text.chars().count(), suggestion, ..self }
    }
}

impl ParserError<&str> for Fault {
    type Inner = Self;

    fn from_input(rest: &&str) -> Self {
        match rest.chars().next() {
            Some(found) => Self::at(rest, format!("`{found}` is not expected")),
            None => Self::at(rest, "the filter ends too soon"),
        }
    }

    fn into_inner(self) -> Result<Self, Self> {
        Ok(self)
    }
}

impl std::str::FromStr for Filter {
    type Err = FilterError;

    fn from_str(text: &str) -> Result<Self, FilterError> {
        whole(text).map_err(|Fault { left, length, message, suggestion }| FilterError {
            position: text[..text.len() - left].chars().count(),
            length,
            message,
            suggestion,
        })
    }
}

fn whole(text: &str) -> Parsed<Filter> {
    if text.len() > MAX_BYTES {
        return Err(Fault::at(&text[text.floor_char_boundary(MAX_BYTES)..], "the filter passes its limit of 4 KiB"));
    }
    if let Some(nul) = text.find('\0') {
        return Err(Fault::at(&text[nul..], "a filter cannot hold the NUL character"));
    }
    let input = &mut text.trim_start();
    if input.is_empty() {
        return Ok(Filter::default());
    }
    let filter = alternatives(input, 0)?;
    if input.is_empty() { Ok(filter) } else { Err(Fault::at(input, "this `)` closes nothing")) }
}

fn alternatives(input: &mut &str, depth: usize) -> Parsed<Filter> {
    let mut parts = vec![conjunction(input, depth)?];
    while keyword(input, "OR")? {
        let start = input.trim_start();
        let next = conjunction(input, depth)?;
        if let Some((subject, value)) = parts.last().and_then(|previous| stray_value(previous, &next)) {
            let message = format!(
                "after OR this would be text to find anywhere; add it to `{subject}:` with a comma, or quote it"
            );
            return Err(Fault::at(start, message).over(&value.text, None));
        }
        parts.push(next);
    }
    Ok(if parts.len() == 1 { parts.remove(0) } else { Filter::Or(parts) })
}

/// As in `status:dead OR waiting` and `id:1 OR 2`, which would match far more than is meant.
fn stray_value<'a>(previous: &'a Filter, next: &'a Filter) -> Option<(&'a Subject, &'a Value)> {
    let (Term::Is(subject, _), _) = *previous.terms().last()? else { return None };
    let (Term::Text(value), _) = *next.terms().first()? else { return None };
    (value.number().is_some() || !value.quoted && value.text.parse::<Status>().is_ok()).then_some((subject, value))
}

fn conjunction(input: &mut &str, depth: usize) -> Parsed<Filter> {
    let mut parts = vec![unary(input, depth)?];
    loop {
        spaces(input)?;
        if input.is_empty() || input.starts_with(')') || keyword(&mut { *input }, "OR")? {
            return Ok(if parts.len() == 1 { parts.remove(0) } else { Filter::And(parts) });
        }
        keyword(input, "AND")?;
        parts.push(unary(input, depth)?);
    }
}

fn unary(input: &mut &str, depth: usize) -> Parsed<Filter> {
    spaces(input)?;
    let start = *input;
    if depth > MAX_DEPTH {
        return Err(Fault::at(start, "the filter passes its limit of 32 levels"));
    }
    if start.is_empty() || start.starts_with(')') || keyword(input, "OR")? || keyword(input, "AND")? {
        return Err(Fault::at(start, "a term is missing"));
    }
    let negated = opt(terminated('-', peek(one_of::<_, _, Fault>(|c: char| !c.is_whitespace())))).parse_next(input)?;
    if negated.is_some() || keyword(input, "NOT")? {
        return Ok(Filter::Not(Box::new(unary(input, depth + 1)?)));
    }
    if !eat(input, "(") {
        return term(input).map(Filter::Term);
    }
    let inner = alternatives(input, depth + 1)?;
    if eat(input, ")") { Ok(inner) } else { Err(Fault::at(start, "this `(` is never closed")) }
}

/// Takes `word` if it stands alone. `or` and `and` may be in any case; `not` is too common in errors for that.
fn keyword(input: &mut &str, word: &str) -> Parsed<bool> {
    let mut rest = *input;
    let found = take_while(0.., |c: char| !c.is_whitespace() && !"()".contains(c)).parse_next(&mut rest)?;
    let is_keyword = found == word || word != "NOT" && found.eq_ignore_ascii_case(word);
    if is_keyword {
        *input = rest;
    }
    Ok(is_keyword)
}

pub(super) fn spaces(input: &mut &str) -> Parsed<()> {
    take_while(0.., char::is_whitespace).void().parse_next(input)
}

pub(super) fn eat(input: &mut &str, token: &str) -> bool {
    input.strip_prefix(token).map(|rest| *input = rest).is_some()
}
