//! The filter language: its syntax tree, how it is read and how it is printed.

mod edit;
mod parse;
mod print;
mod term;

pub use crate::error::FilterError;
use crate::{Span, Time};

pub const MAX_BYTES: usize = 4096;
pub const MAX_DEPTH: usize = 32;

word_enum!(
    /// Where an entry stands.
    Status {
        Dead = "dead",
        Waiting = "waiting",
        Retrying = "retrying",
        Resent = "resent",
        Resolved = "resolved",
        Purged = "purged",
    }
);

impl Status {
    pub fn is_unresolved(self) -> bool {
        !matches!(self, Self::Resolved | Self::Purged)
    }
}

word_enum!(
    /// A field that every entry has.
    Field {
        Source = "source",
        Status = "status",
        Error = "error",
        ErrorType = "error.type",
        Type = "type",
        Key = "key",
        Failed = "failed",
        Attempts = "attempts",
        Priority = "priority",
        Stack = "stack",
        Cause = "cause",
        Operation = "operation",
        Id = "id",
    }
);

word_enum!(
    /// A JSON document of an entry.
    Root { Payload = "payload", Context = "context", Header = "header" }
);

word_enum!(Order { AtLeast = ">=", AtMost = "<=", Above = ">", Below = "<" });

#[derive(Clone, Debug, PartialEq)]
pub enum Filter {
    /// With no parts, matches everything.
    And(Vec<Filter>),
    Or(Vec<Filter>),
    Not(Box<Filter>),
    Term(Term),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Term {
    /// `*`
    Everything,
    /// Text in the error, key or body.
    Text(Value),
    Has(Subject),
    /// Any of the values.
    Is(Subject, Vec<Value>),
    Compare(Subject, Order, Value),
    /// `@>`, with JSON.
    Contains(Root, String),
    /// `@?`, with a JSONPath.
    Matches(Root, String),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Subject {
    Field(Field),
    Path(Root, Vec<Step>),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Step {
    Key(String),
    Index(u32),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Value {
    pub text: String,
    /// A quoted value is a string, taken literally.
    pub quoted: bool,
}

impl Value {
    /// The plainest value that matches exactly `text`.
    pub fn exact(text: &str) -> Self {
        let plain = |c: char| c.is_alphanumeric() || "_-.@/+".contains(c);
        Self { text: text.into(), quoted: text.is_empty() || !text.chars().all(plain) }
    }

    /// The parts between the stars, if the value is a wildcard.
    pub fn wildcard(&self) -> Option<Vec<&str>> {
        (!self.quoted && self.text.contains('*')).then(|| self.text.split('*').collect())
    }

    /// The value, if it is a JSON number that PostgreSQL can hold.
    pub fn number(&self) -> Option<&str> {
        let is_number = self.text.starts_with(|c: char| c == '-' || c.is_ascii_digit())
            && serde_json::from_str::<&serde_json::value::RawValue>(&self.text).is_ok();
        (!self.quoted && is_number && number_fits(&self.text)).then_some(&self.text)
    }

    /// The instant that a date, a time or an offset such as `-2h` stands for.
    pub fn time(&self, now: Time) -> Option<Time> {
        match self.text.strip_prefix('-') {
            Some(ago) => ago.parse::<Span>().ok().map(|ago| now - ago.0),
            None => crate::text::time(&self.text),
        }
    }
}

/// Whether a JSON number is short enough, and its exponent small enough, to be searched as a number.
pub(crate) fn number_fits(number: &str) -> bool {
    let exponent = number.split_once(['e', 'E']).map_or(Ok(0), |(_, exponent)| exponent.parse::<i32>());
    number.len() <= 1000 && exponent.is_ok_and(|exponent| exponent.unsigned_abs() <= 1000)
}

impl Default for Filter {
    fn default() -> Self {
        Self::And(Vec::new())
    }
}

impl Filter {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Every term, with whether it is asked for rather than excluded.
    pub fn terms(&self) -> Vec<(&Term, bool)> {
        match self {
            Self::And(parts) | Self::Or(parts) => parts.iter().flat_map(Self::terms).collect(),
            Self::Not(part) => part.terms().into_iter().map(|(term, wanted)| (term, !wanted)).collect(),
            Self::Term(term) => vec![(term, true)],
        }
    }

    pub fn asks_for(&self, status: Status) -> bool {
        self.asking(&|term| term.names(status)).is_some()
    }

    /// The filter without those of its alternatives that ask for no such term; nothing if none does.
    pub(crate) fn asking(&self, is_such: &impl Fn(&Term) -> bool) -> Option<Self> {
        let (Self::And(parts) | Self::Or(parts)) = self else {
            return self.terms().into_iter().any(|(term, wanted)| wanted && is_such(term)).then(|| self.clone());
        };
        let asking: Vec<_> = parts.iter().filter_map(|part| part.asking(is_such)).collect();
        match self {
            _ if asking.is_empty() => None,
            Self::Or(_) => Some(Self::Or(asking)),
            _ if asking.iter().any(|part| parts.contains(part)) => Some(self.clone()),
            _ => Some(Self::And([&parts[..], &[Self::Or(asking)]].concat())),
        }
    }
}

impl Term {
    pub(crate) fn names(&self, status: Status) -> bool {
        matches!(self, Self::Is(Subject::Field(Field::Status), values) if values.iter().any(|value| value.text == status.as_str()))
    }
}
